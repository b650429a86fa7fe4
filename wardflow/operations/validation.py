"""Figures of a run that stopped before its test, beside the champion's. No test patient counts in any of them."""

from pathlib import Path
from typing import TYPE_CHECKING

from wardflow.config.branch import BranchSettings
from wardflow.core.branch import branch_named
from wardflow.core.errors import WardflowError
from wardflow.core.privacy import MIN_PATIENTS, rounded_count, rounded_figure
from wardflow.core.results import Headline
from wardflow.core.workspace import Workspace
from wardflow.operations.last_run import Compared, Validated
from wardflow.registry.published import publish, read_summaries
from wardflow.registry.registry import Registry
from wardflow.registry.version import Version

if TYPE_CHECKING:
    import pandas as pd

_FIGURES = ("auroc", "auprc", "log_loss", "utility")


def validation_figures(workspace: Workspace, model: str, rows: "pd.DataFrame") -> Validated:
    """What a model's step `select` found, and how its choice compares with the champion.

    `rows` has the validation patients' `patient_id` and `label` by the keys of scores, and perhaps `gain`.
    """
    params, folder = workspace.params(), workspace.root / "models" / model
    choice = dict(publish(params.models[model], read_summaries([folder / "select"])))["select"]
    assert isinstance(choice, dict)
    champion = Registry.open(workspace).champion(model)
    try:
        found = (
            _compare(workspace, params.model(model), folder, champion, rows) if champion else "there is none"
        )
    except WardflowError as error:  # The champion is damaged, or cannot read today's data.
        found = str(error).rstrip(".")
    return {
        "patients": choice["patients"],
        "cases": choice["cases"],
        "shipped": choice["shipped"],
        "candidates": {
            name: {key: row[key] for key in _FIGURES if row[key] is not None}
            for name, row in choice["candidates"].items()
        },
        "compared": None if isinstance(found, str) else found,
        "not_compared": found if isinstance(found, str) else None,
    }


def _compare(
    workspace: Workspace, config: BranchSettings, folder: Path, champion: Version, rows: "pd.DataFrame"
) -> Compared | str:
    """Both on the same rows, or why they cannot be."""
    import pandas as pd

    from wardflow.evaluation.binary import count_patients
    from wardflow.evaluation.stays import can_judge
    from wardflow.operations.loading import LoadedModel
    from wardflow.registry.version_data import MEMBERS, VersionData

    branch, version_data = branch_named(champion.branch), VersionData(Registry.open(workspace))
    rival = LoadedModel(workspace, champion).model
    members = pd.read_parquet(version_data.checked(version_data.files(champion)[MEMBERS]))
    if keys := branch.outcome(config, champion.results()).differences(champion.outcome):
        return f"{champion.name} predicts {champion.predicts}, and this run differs in {', '.join(keys)}"
    # After a change of the split, some of today's validation patients trained or tested the champion.
    rows = rows[~rows["patient_id"].isin(members.loc[members["split"] != "validation", "patient_id"])]
    ingested, patients = workspace.data / branch.name / "ingest", set(rows["patient_id"])
    for side, scorer in (("ours", branch.load(folder)), ("theirs", rival)):
        scores = scorer.score_ingested(ingested, patients).dropna(subset="risk")
        keys = [key for key in rows if key in scores and key != "patient_id"]
        named = scores.set_index(keys)[["risk", "alert"]].add_prefix(f"{side}_")
        rows = rows.merge(named.reset_index(), on=keys)
    if not can_judge(rows["label"], rows["patient_id"]):
        return (
            f"under {MIN_PATIENTS} cases or controls are left among the validation patients whom {champion.name} "
            "scores, and was neither trained nor tested on"
        )
    everyone, cases = count_patients(rows["label"], rows["patient_id"])
    return {
        "champion": champion.name,
        "patients": rounded_count(everyone),
        "cases": rounded_count(cases),
        "this_run": _figures(rows, "ours"),
        "its_figures": _figures(rows, "theirs"),
    }


def _figures(rows: "pd.DataFrame", side: str) -> Headline:
    from sklearn.metrics import log_loss

    from wardflow.evaluation.binary import Ranking
    from wardflow.evaluation.utility import utility

    risk = rows[f"{side}_risk"].to_numpy(dtype=float)
    exact = {**Ranking(rows["label"], risk).metrics(), "log_loss": log_loss(rows["label"], risk)}
    if "gain" in rows:
        exact["utility"] = utility(rows["gain"].to_numpy(), rows[f"{side}_alert"].to_numpy(dtype=bool))
    return {name: rounded_figure(name, float(exact[name])) for name in _FIGURES if name in exact}
