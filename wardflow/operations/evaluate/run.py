"""`wardflow evaluate` in a workspace: its versions, their patients and their log go to `assess`."""

from collections.abc import Sequence
from pathlib import Path

import pandas as pd

from wardflow.config.branch import BranchSettings
from wardflow.config.document import read_params
from wardflow.core.cluster import working
from wardflow.core.errors import ConfigError
from wardflow.core.files import write_json, write_text
from wardflow.core.workspace import Workspace
from wardflow.evaluation.assessor import Export
from wardflow.operations.evaluate.assess import Learnt, Subject, assess
from wardflow.operations.evaluate.logged import Given
from wardflow.operations.evaluate.results import Evaluation
from wardflow.operations.loading import LoadedModel, load_model
from wardflow.operations.pages.evaluation import render_evaluation
from wardflow.registry.prediction_log import PredictionLog
from wardflow.registry.registry import Registry
from wardflow.registry.version import Version
from wardflow.registry.version_data import MEMBERS, VersionData

PAGE, FIGURES = "report.html", "report.json"


def evaluate_model(
    workspace: Workspace,
    model: str,
    out: Path,
    path: str | None = None,
    *,
    logged: bool = False,
    beside: Sequence[str] = (),
    params: Path | None = None,
) -> Evaluation:
    """Judge a version on a labelled export, by default the source, and write the report to the folder `out`."""
    loaded, registry = load_model(workspace.root, model), Registry.open(workspace)
    export = export_to_evaluate(workspace, loaded.version, path, params)
    require_room(out, export.path, workspace.registry, workspace.data)
    versions = [name for name in beside if "@" in name or name.lower() in registry.models]
    rivals = {rival.version.name: rival for rival in (load_model(workspace.root, name) for name in versions)}
    if loaded.version.name in rivals:
        raise ConfigError(f"--beside names {loaded.version.name}, which is the version that is evaluated.")
    variables, settings = [name for name in beside if name not in versions], workspace.params()
    with workspace.scratch() as scratch, working(workspace, settings.workers):
        subject, *others = (_subject(one, registry, logged) for one in (loaded, *rivals.values()))
        result = assess(subject, export, scratch, others, variables, settings.seed)
    write_evaluation(subject, result, out)
    return result


def write_evaluation(subject: Subject, result: Evaluation, out: Path) -> None:
    page = render_evaluation(result, subject.assessor)
    out.mkdir(parents=True, exist_ok=True)
    write_json(out / FIGURES, dict(result))
    write_text(out / PAGE, page)


def export_to_evaluate(
    workspace: Workspace, version: Version, path: str | None, file: Path | None
) -> Export[BranchSettings]:
    """Where the export lies, and its settings: those in `file`, or else the workspace's."""
    if file and not file.is_file():
        raise ConfigError("--params must name a file, such as another workspace's params.yaml.")
    params = read_params(file) if file else workspace.params()
    if version.branch not in params.branches:
        raise ConfigError(f"{file or 'params.yaml'} has no {version.branch} section.")
    stated = params.branch(version.branch).model(version.model)
    if not path and getattr(stated.source, "mode", "full") != "full":
        raise ConfigError(
            "The source's exports are incremental, so give the PATH of one that holds every stay."
        )
    found = Workspace(Path() if path else file.parent if file else workspace.root).locate(
        path or stated.source.path
    )
    if isinstance(found, Path) and not found.exists():
        raise ConfigError(f"{'PATH' if path else f'{version.branch}.source.path'} does not exist.")
    return Export(found, stated, is_elsewhere=file is not None)


def require_room(out: Path, export: str | Path, *private: Path) -> None:
    """Checked first, so that nobody waits for a report that cannot be written."""
    kept = [*private, *[export] * isinstance(export, Path)]
    if any(out.resolve().is_relative_to(Path(folder).resolve()) for folder in kept):
        raise ConfigError(
            "--out must lie outside the export, and outside the workspace's data/ and registry/."
        )
    if any(place.exists() and not place.is_dir() for place in (out, *out.parents)):
        raise ConfigError("--out must name a folder.")
    is_ours = (out / FIGURES).is_file() and b'"tested_metrics"' in (out / FIGURES).read_bytes()
    if not is_ours and any((out / name).exists() for name in (PAGE, FIGURES)):
        raise ConfigError("--out holds a report that `evaluate` did not write. Choose another folder.")


def _subject(model: LoadedModel, registry: Registry, logged: bool) -> Subject:
    version, workspace, version_data = model.version, model.workspace, VersionData(registry)
    members = pd.read_parquet(version_data.checked(version_data.files(version)[MEMBERS]))

    def marks() -> pd.Series:
        with workspace.scratch() as scratch:
            version_data.check_out(version, ["ingest"], scratch)
            return model.branch.assessor(watched).marks(scratch / "ingest")

    watched, calls = (
        model.watched(),
        PredictionLog(workspace).scores(version.name, registry.amended_batches()),
    )
    return Subject(
        version.name,
        model.branch,
        watched,
        model.contract,
        version.predicts,
        version.synthetic,
        Learnt(set(members.loc[members["split"] != "test", "patient_id"]), marks),
        Given.of(version.name, ((entry["time"], scores) for entry, scores in calls)) if logged else None,
    )
