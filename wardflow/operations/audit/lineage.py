"""Where a version came from."""

from collections.abc import Mapping
from typing import Any

from wardflow.files import digest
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
        entry
        for entry in registry.history
        if version.name in (entry.get("model"), *entry.get("versions", ()))
    ]
    return {
        "model": version.name,
        "status": registry.statuses[version.name],
        "outcome": version.predicts,
        "registered": version.created,
        "synthetic": version.synthetic,
        "sha256": version.sha256,
        "source": {"format": record["params"][version.branch]["source"]["format"], **results["manifest"]},
        "stages": stages,
        "scoring_code_sha256": digest(record["scoring"]["code"]) if "scoring" in record else None,
        "mapping_sha256": digest(registry.mapping(version)),
        "metrics": version.headline,
        "threshold": results["evaluate"].get("threshold"),
        "gate": registry.verdicts.get(version.name),
        "history": events,
        "python": record["environment"]["python"],
        "libraries": merged(record, "libraries"),
    }


def merged(record: Mapping[str, Any], key: str) -> dict[str, str]:
    parts = [*record["stages"].values(), *filter(None, [record.get("scoring")])]
    return dict(sorted(item for part in parts for item in part[key].items()))
