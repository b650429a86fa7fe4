"""Where a version came from, and how two versions differ."""

from collections.abc import Iterator, Mapping
from typing import Any

from wardflow.errors import ConfigError
from wardflow.files import digest
from wardflow.registry.registry import Registry
from wardflow.registry.version import Version

_COHORT_STEPS = ("ingest", "validate", "grid", "signals", "measures")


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
        "libraries": _merged(record, "libraries"),
    }


def diff(registry: Registry, first: str, second: str) -> dict[str, Any]:
    """What changed, by topic. Each change is [before, after], with None for absent."""
    versions = [registry.resolve(first), registry.resolve(second)]
    if versions[0].branch != versions[1].branch:
        raise ConfigError("Compare two versions of the same model, such as icu@1 and icu@2.")
    for version in versions:
        version.verify()
    before, after = map(_topics, versions)
    return {
        "models": [version.name for version in versions],
        "changes": {topic: changes(before[topic], after[topic]) for topic in before},
    }


def changes(before: Mapping[str, Any], after: Mapping[str, Any]) -> dict[str, list[Any]]:
    keys = dict.fromkeys([*before, *after])
    return {key: [before.get(key), after.get(key)] for key in keys if before.get(key) != after.get(key)}


def _topics(version: Version) -> dict[str, dict[str, Any]]:
    record, results = version.record(), version.results()
    outputs = {f"output of {name}": digest(stage["outputs"]) for name, stage in record["stages"].items()}
    counts = {step: results[step] for step in _COHORT_STEPS if step in results}
    return {
        "data": {f"source {key}": value for key, value in results["manifest"].items()} | outputs,
        "cohort": {key: value for key, value in flatten(counts) if type(value) is int},
        "configuration": dict(flatten(record["params"])),
        "code": _merged(record, "code"),
        "libraries": {"python": record["environment"]["python"], **record["environment"]["packages"]},
        "results": {**version.headline, "threshold": results["evaluate"].get("threshold")},
    }


def flatten(content: Mapping[str, Any], prefix: str = "") -> Iterator[tuple[str, Any]]:
    for key, value in content.items():
        if isinstance(value, Mapping):
            yield from flatten(value, f"{prefix}{key}.")
        else:
            yield f"{prefix}{key}", value


def _merged(record: Mapping[str, Any], key: str) -> dict[str, str]:
    parts = [*record["stages"].values(), *filter(None, [record.get("scoring")])]
    return dict(sorted(item for part in parts for item in part[key].items()))
