"""`wardflow export`: a registered version as one file, without any patient's rows or exact counts."""

import shutil
from pathlib import Path
from tempfile import TemporaryDirectory
from typing import Any, TypedDict, cast

from wardflow.config.branch import TODAYS
from wardflow.core.errors import ConfigError
from wardflow.core.files import hash_tree, sha256, write_json, write_text
from wardflow.core.own_code.sources import own_code_below
from wardflow.core.summary import SUMMARY
from wardflow.operations.audit.lineage import show
from wardflow.operations.contracts import CONTRACT, contract_folder
from wardflow.operations.loading import LoadedModel
from wardflow.operations.pages.card import owners_statements, render_card
from wardflow.operations.pages.standing import standing
from wardflow.operations.pages.version import Subject
from wardflow.operations.portable.mlflow_model import require_mlflow_room, write_mlflow_model
from wardflow.operations.portable.model_file import CARD, FACTS, SUFFIX, ExportFacts, write_model_file
from wardflow.registry.published import public_entry
from wardflow.registry.registry import Registry
from wardflow.registry.version import RECORD


class ExportedModel(TypedDict):
    model: str
    status: str
    out: str
    sha256: str
    own_code: list[str]
    """The import paths of the user's code in it."""
    mlflow: str | None
    """The folder of the MLflow model."""


def export_model(model: LoadedModel, out: Path, *, mlflow: bool = False) -> ExportedModel:
    """Write the file, replacing an earlier one in one step. With `mlflow`, also an MLflow model beside it."""
    version, registry = model.version, Registry.open(model.workspace)
    if out.suffix.lower() != SUFFIX or out.is_dir():
        raise ConfigError(f"--out must name a file that ends in {SUFFIX}.")
    if out.resolve().is_relative_to(model.workspace.registry):
        raise ConfigError("--out must lie outside the workspace's registry/.")
    if setting := model.branch.keeps_rows(version.settings, version.results()):
        raise ConfigError(
            f"{version.name} was trained with {setting}, so it may hold patients' rows, and is not exported. "
            "Train a version without that setting."
        )
    served = out.with_suffix(".mlflow") if mlflow else None
    if served:
        require_mlflow_room(served)
    contract = contract_folder(model.workspace, version, model.model)
    with TemporaryDirectory() as scratch:
        folder = Path(scratch)
        _copy_version(model, folder)
        shutil.copytree(contract, folder / CONTRACT)
        statements = owners_statements(model.workspace, version.model)
        shown, subject = show(registry, version.name), Subject.of(version)
        write_text(folder / CARD, render_card(shown, subject, standing(registry, version), statements))
        write_json(folder / FACTS, _facts(model, registry, hash_tree(folder)))
        write_model_file(folder, out)
        own_code = sorted({code.import_path for code in own_code_below(folder)})
    if served:
        write_mlflow_model(out, version, served)
    return {
        "model": version.name,
        "status": registry.statuses[version.name],
        "out": str(out),
        "sha256": sha256(out),
        "own_code": own_code,
        "mlflow": str(served) if served else None,
    }


def _copy_version(model: LoadedModel, folder: Path) -> None:
    """The stages' summaries hold exact counts, and so does the report of release 0.1.0. Rounded ones go instead."""
    version, results = model.version, model.version.results()
    for step in (version.folder / "model").iterdir():
        if step.name not in model.branch.steps_not_exported:
            summary = shutil.copytree(step, folder / "model" / step.name) / SUMMARY
            if summary.exists():
                write_json(summary, cast(dict[str, Any], results).get(step.name, {}))
    shutil.copytree(version.folder / "probe", folder / "probe")
    shutil.copyfile(version.folder / RECORD, folder / RECORD)
    write_json(folder / "report.json", results)


def _facts(model: LoadedModel, registry: Registry, hashes: dict[str, str]) -> ExportFacts:
    version, reading = model.version, model.reading()
    recorded = {**version.record()["files"], RECORD: version.sha256}
    entry = next(e for e in registry.history if e["event"] == "registered" and e["model"] == version.name)
    return {
        "registered": public_entry(entry),
        "history_entries": len(registry.history),
        "history_head": registry.history[-1]["hash"],
        "status": registry.statuses[version.name],
        "mapping": reading.mapping(),
        "source": reading.source.model_dump(mode="json", include=TODAYS - {"path"}),
        "made": {name: value for name, value in hashes.items() if recorded.get(name) != value},
    }
