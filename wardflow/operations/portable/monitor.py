"""`wardflow monitor` for an exported model: new data against the input contract, which is all that it has."""

from collections.abc import Iterator
from pathlib import Path

import pandas as pd

from wardflow.core.errors import DataRefused
from wardflow.core.files import digest, hash_tree
from wardflow.core.privacy import MIN_PATIENTS, rounded_count
from wardflow.evaluation.drift_checks import MIN_JUDGED_PATIENTS
from wardflow.operations.monitor.results import ReportedResult
from wardflow.operations.portable.model import private_folder
from wardflow.operations.scorer import Scorer

COMMON = 0.25
"""A caution, or a reason for no score, is a cause once it touches this share of the rows."""
_NOT_JUDGED = (
    "A model file holds aggregates only, so only large changes show. Smaller shifts, scores and performance are not "
    "judged: that takes `monitor` in the version's workspace, or `evaluate`."
)


def monitor_file(model: Scorer, path: str | Path, format: str | None = None) -> ReportedResult:
    """Name what the contract refuses, or finds in many of the rows. Nothing is stored."""
    config, stored = model.config(path, format), model.branch.stored()
    with private_folder() as scratch:
        model.ingest(path, config, inputs := scratch / "inputs")
        known = stored.identities(inputs).drop_duplicates("id").set_index("id")
        patient = known["patient_id"].astype("str").fillna(known.index.to_series())
        content, is_judged = digest(hash_tree(inputs)), patient.nunique() >= MIN_JUDGED_PATIENTS
        causes = list(_causes(model, inputs, config, patient)) if is_judged else []
    too_small = f"The new data are too small to judge: that takes {MIN_JUDGED_PATIENTS} patients or more."
    return {
        "model": model.version.name,
        "synthetic": model.version.synthetic,
        "input_sha256": content,
        "rounded": True,
        "status": "drift" if causes else "no drift" if is_judged else "too small to judge",
        "causes": causes,
        "notes": [_NOT_JUDGED if is_judged else too_small],
        "patients": rounded_count(patient.nunique()),
        "reference_patients": None,
        "sites": {},
        "performance": [],
        "checks": [],
        "report": None,
    }


def _causes(model: Scorer, inputs: Path, config: object, patient: pd.Series) -> Iterator[str]:
    try:
        scores = model.model.score_checked(inputs, model.contract, config).reset_index(drop=True)
    except DataRefused as refusal:
        yield f"`score` would refuse it. {refusal}"
        return
    yield from model.branch.shifts(inputs, model.contract)
    scores = scores[~scores["not_scored"].isin(model.branch.early_reasons())]
    texts = pd.concat(["not scored: " + scores["not_scored"], scores["caution"]]).dropna()
    findings = texts.map({text: list(_findings(text)) for text in texts.unique()}).explode()
    patients = scores[model.branch.stored().ID].map(patient).loc[findings.index]
    found = (
        patients.groupby(findings.to_numpy()).agg(["size", "nunique"]).sort_values("size", ascending=False)
    )
    common = found[(found["size"] >= COMMON * len(scores)) & (found["nunique"] >= MIN_PATIENTS)]
    for text, rows in common["size"].items():
        yield f"{text}, in about {round(rows / len(scores), 1):.0%} of the rows"


def _findings(text: str) -> Iterator[str]:
    """One for each variable that a caution names, so that rows with other company count together.

    >>> list(_findings("no value: lactate, ph; the stay is long"))
    ['no value: lactate', 'no value: ph', 'the stay is long']
    """
    for part in text.split("; "):
        head, colon, names = part.partition(": ")
        is_list = colon and head != "not scored"
        yield from [f"{head}: {name}" for name in names.split(", ")] if is_list else [part]
