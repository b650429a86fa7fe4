"""From a prediction or a patient to the versions involved."""

from pathlib import Path
from typing import NotRequired, TypedDict

import pandas as pd

from wardflow.core.branch import branch_named
from wardflow.core.errors import ConfigError, VerificationFailed
from wardflow.operations.loading import LoadedModel
from wardflow.operations.probe import TOLERANCE, largest_gap
from wardflow.registry.entries import Promoted
from wardflow.registry.prediction_log import PredictionLog
from wardflow.registry.registry import Registry
from wardflow.registry.version_data import MEMBERS, VersionData

_POSITIONS = ("hour", "start_s")
_PRIVATE = ("patient_id", "time")


class Replay(TypedDict):
    matches: bool
    gap: float
    tolerance: float


class PredictionTrace(TypedDict):
    prediction_id: str
    time: str
    account: str
    model: str
    input_sha256: str
    mapping_sha256: str
    status_then: str
    approval: Promoted | None
    threshold: float | None
    logged: dict[str, object]
    """Its row of scores, without ids or dates."""
    replay: NotRequired[Replay]


class PatientUse(TypedDict):
    model: str
    split: str
    records: int


class PatientScores(TypedDict):
    model: str
    time: str
    prediction_ids: list[str]


class PatientTrace(TypedDict):
    used_by: list[PatientUse]
    scored_by: list[PatientScores]
    unknown_for: list[str]
    """Retired versions, whose members are gone."""
    forgotten: bool


def trace_prediction(registry: Registry, prediction_id: str, *, replay: bool = True) -> PredictionTrace:
    """The version, threshold, approval and input behind a logged score, and whether its risk comes out again."""
    log = PredictionLog(registry.workspace)
    batch, row = log.find(prediction_id)
    entry = batch.entry
    if faults := batch.faults(registry.amended_batches()):
        raise VerificationFailed(f"{'; '.join(faults)}.")
    logged = pd.read_parquet(batch.scores(), filters=[("row", "==", row)]).drop(columns="row")
    if logged.empty:
        forgotten = "That prediction was removed when its patient was forgotten."
        raise ConfigError(forgotten if row < entry["rows"] else "No logged prediction has that id.")
    version, then = (
        registry.resolve(entry["model"]),
        Registry(registry.workspace, registry.history[: entry["history_entries"]]),
    )
    approvals = [e for e in then.history if e["event"] == "promoted" and e["model"] == version.name]
    shown = logged.drop(
        columns=[branch_named(version.branch).stored().ID, *_PRIVATE], errors="ignore"
    ).astype(object)
    trace: PredictionTrace = {
        "prediction_id": prediction_id,
        "time": entry["time"],
        "account": entry["account"],
        "model": entry["model"],
        "input_sha256": entry["input_sha256"],
        "mapping_sha256": entry["mapping_sha256"],
        "status_then": then.statuses[version.name],
        "approval": approvals[-1] if approvals else None,
        "threshold": version.results()["evaluate"].get("threshold"),
        "logged": shown.where(shown.notna(), None).iloc[0].to_dict(),
    }
    if replay and logged["not_scored"].isna().all():
        with log.inputs(batch) as inputs:
            gap = _replay(LoadedModel(registry.workspace, version), inputs, logged)
        trace["replay"] = {"matches": gap <= TOLERANCE, "gap": min(gap, 1.0), "tolerance": TOLERANCE}
    return trace


def _replay(loaded: LoadedModel, inputs: Path, logged: pd.DataFrame) -> float:
    stored = branch_named(loaded.version.branch).stored()
    known = stored.identities(inputs)
    patients = known.loc[known["id"].isin(logged[stored.ID]), "patient_id"]
    again = loaded.model.score_ingested(inputs, set(patients) if patients.notna().all() else None)
    keys = [stored.ID, *(key for key in _POSITIONS if key in logged)]
    return largest_gap(logged, again.merge(logged[keys], on=keys).head(1))


def trace_patient(registry: Registry, patient_id: str) -> PatientTrace:
    """The versions that used a patient, in which split, and the batches that scored them."""
    patient_id, version_data = patient_id.strip(), VersionData(registry)
    used, ids = list[PatientUse](), dict[str, set[str]]()
    for version in registry.versions.values():
        if version.name not in registry.retired:
            path = version_data.checked(version_data.files(version)[MEMBERS])
            theirs = pd.read_parquet(path, filters=[("patient_id", "==", patient_id)])
            ids.setdefault(version.branch, set()).update(theirs["id"])
            if len(theirs):
                used.append({"model": version.name, "split": theirs["split"].iloc[0], "records": len(theirs)})
    log, scored = PredictionLog(registry.workspace), list[PatientScores]()
    for batch in log.batches():
        entry = batch.entry
        stored = branch_named(branch := registry.resolve(entry["model"]).branch).stored()
        with log.inputs(batch) as inputs:
            known = stored.identities(inputs)
        # Scored files need not say whose they are; the cohorts may.
        is_theirs = (known["patient_id"].fillna(known["id"]) == patient_id) | known["id"].isin(
            ids.get(branch, ())
        )
        if is_theirs.any():
            wanted = [(stored.ID, "in", list(known.loc[is_theirs, "id"]))]
            rows = pd.read_parquet(batch.scores(), columns=["row"], filters=wanted)["row"]
            predictions = [f"{entry['batch']}-{row}" for row in rows]
            scored.append({"model": entry["model"], "time": entry["time"], "prediction_ids": predictions})
    return {
        "used_by": used,
        "scored_by": scored,
        "unknown_for": sorted(registry.retired),
        "forgotten": registry.workspace.forgotten().covers("", patient_id),
    }
