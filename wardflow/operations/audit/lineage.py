"""Where a version came from."""

from collections.abc import Mapping
from typing import Any

from wardflow.core.files import digest
from wardflow.operations.audit.review import review
from wardflow.registry.approvers import CHANGED
from wardflow.registry.looks import LOOKED
from wardflow.registry.published import public_entry
from wardflow.registry.registry import Registry


def show(registry: Registry, model: str) -> dict[str, Any]:
    """The graph from the source's files to the model, with the evidence and decisions that followed."""
    version = registry.resolve(model)
    version.verify()
    record, results = version.record(), version.results()
    stages = {
        name: {
            "after": stage["after"],
            "files": len(stage["outputs"]),
            "output_sha256": digest(stage["outputs"]),
            "code_sha256": digest(stage["code"]),
            "params": stage["params"],
        }
        for name, stage in record["stages"].items()
    }
    events = [
        public_entry(entry)
        for entry in registry.history
        if entry["event"] == CHANGED
        or (entry["event"] != LOOKED and version.name in (entry.get("model"), *entry.get("versions", ())))
    ]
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
        "libraries": merged(record, "libraries"),
    }


def merged(record: Mapping[str, Any], key: str) -> dict[str, str]:
    parts = [*record["stages"].values(), *filter(None, [record.get("scoring")])]
    return dict(sorted(item for part in parts for item in part[key].items()))
