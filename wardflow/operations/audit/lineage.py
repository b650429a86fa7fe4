"""Where a version came from."""

from typing_extensions import TypedDict

from wardflow.core.files import digest
from wardflow.core.results import Headline
from wardflow.core.summary import ManifestSummary
from wardflow.operations.audit.review import review
from wardflow.registry.entries import Entry, Verdict
from wardflow.registry.published import public_entry
from wardflow.registry.record import CodeRecord, Provenance
from wardflow.registry.registry import Registry


class SourceLineage(ManifestSummary):
    format: str


class StageLineage(TypedDict):
    after: list[str]
    files: int
    output_sha256: str
    code_sha256: str
    params: dict[str, object]


class Lineage(TypedDict):
    """The answer of `audit show`."""

    model: str
    branch: str
    status: str
    outcome: str
    registered: str
    synthetic: bool
    sha256: str
    source: SourceLineage
    stages: dict[str, StageLineage]
    scoring_code_sha256: str | None
    mapping_sha256: str
    metrics: Headline
    threshold: float | None
    gate: Verdict | None
    history: list[Entry]
    approved_by_its_trainer: bool
    warnings: list[str]
    python: str
    libraries: dict[str, str]


def show(registry: Registry, model: str) -> Lineage:
    """The graph from the source's files to the model, with the evidence and decisions that followed."""
    version = registry.resolve(model)
    version.verify()
    record, results = version.record(), version.results()
    stages: dict[str, StageLineage] = {
        name: {
            "after": stage["after"],
            "files": len(stage["outputs"]),
            "output_sha256": digest(stage["outputs"]),
            "code_sha256": digest(stage["code"]),
            "params": stage["params"],
        }
        for name, stage in record["stages"].items()
    }
    events = events_of(registry, version.name)
    trainer = next(entry["account"] for entry in events if entry["event"] == "registered")
    by_trainer = any(entry["event"] == "promoted" and entry["account"] == trainer for entry in events)
    numbers = {entry["number"] for entry in events}
    warnings = [remark.text for remark in review(registry.history) if numbers.intersection(remark.entries)]
    if by_trainer:
        warnings.append(f"the account that trained {version.name}, {trainer}, also approved it")
    return {
        "model": version.name,
        "branch": version.branch,
        "status": registry.statuses[version.name],
        "outcome": version.predicts,
        "registered": version.created,
        "synthetic": version.synthetic,
        "sha256": version.sha256,
        "source": {"format": record["params"][version.branch]["source"]["format"], **results["manifest"]},
        "stages": stages,
        "scoring_code_sha256": digest(record["scoring"]["code"]) if "scoring" in record else None,
        "mapping_sha256": digest(registry.scoring_settings(version).mapping()),
        "metrics": results["evaluate"]["headline"],
        "threshold": results["evaluate"].get("threshold"),
        "gate": next((entry for entry in reversed(events) if entry["event"] == "gated"), None),
        "history": events,
        "approved_by_its_trainer": by_trainer,
        "warnings": warnings,
        "python": record["environment"]["python"],
        "libraries": merged_code(record)["libraries"],
    }


def merged_code(record: Provenance) -> CodeRecord:
    """The code and libraries of all of a version's stages and of its scoring, sorted by name."""
    parts = [*record["stages"].values(), *([record["scoring"]] if "scoring" in record else [])]
    return {
        "code": dict(sorted(item for part in parts for item in part["code"].items())),
        "libraries": dict(sorted(item for part in parts for item in part["libraries"].items())),
    }


def events_of(registry: Registry, version: str) -> list[Entry]:
    """The history's entries that concern a version, with their figures rounded."""
    return [public_entry(entry) for entry in registry.history if _concerns(entry, version)]


def _concerns(entry: Entry, version: str) -> bool:
    match entry["event"]:
        case "approvers changed":
            return True
        case "looked" | "barred":
            return False
        case "forgot":
            return version in entry["versions"]
    return entry.get("model") == version
