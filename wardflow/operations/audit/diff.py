"""How two versions differ."""

from collections.abc import Iterator, Mapping
from typing import Any

from wardflow.core.errors import ConfigError
from wardflow.core.files import digest
from wardflow.operations.audit.lineage import merged
from wardflow.registry.lineage import cohort_steps
from wardflow.registry.registry import Registry
from wardflow.registry.version import Version


def diff(registry: Registry, first: str, second: str) -> dict[str, Any]:
    """What changed, by topic. Each change is [before, after], with None for absent or too few to show."""
    versions = [registry.resolve(first), registry.resolve(second)]
    if versions[0].model != versions[1].model:
        raise ConfigError("Compare two versions of the same model, such as icu@1 and icu@2.")
    for version in versions:
        version.verify()
    earlier = versions[0].results()
    before, after = _topics(versions[0], earlier), _topics(versions[1], versions[1].results(earlier))
    return {
        "models": [version.name for version in versions],
        "changes": {topic: changes(before[topic], after[topic]) for topic in before},
    }


def changes(before: Mapping[str, Any], after: Mapping[str, Any]) -> dict[str, list[Any]]:
    keys = dict.fromkeys([*before, *after])
    return {key: [before.get(key), after.get(key)] for key in keys if before.get(key) != after.get(key)}


def _topics(version: Version, results: Mapping[str, Any]) -> dict[str, dict[str, Any]]:
    record, test = version.record(), results["evaluate"]
    outputs = {f"output of {name}": digest(stage["outputs"]) for name, stage in record["stages"].items()}
    counts = {step: results[step] for step in cohort_steps(record["stages"]) if step in results}
    return {
        "data": {f"source {key}": value for key, value in results["manifest"].items()} | outputs,
        "cohort": {key: value for key, value in flatten(counts) if type(value) is int},
        "configuration": dict(flatten(record["params"])),
        "code": merged(record, "code"),
        "libraries": {"python": record["environment"]["python"], **record["environment"]["packages"]},
        "results": {**test["headline"], "threshold": test.get("threshold")},
    }


def flatten(content: Mapping[str, Any], prefix: str = "") -> Iterator[tuple[str, Any]]:
    for key, value in content.items():
        if isinstance(value, Mapping):
            yield from flatten(value, f"{prefix}{key}.")
        else:
            yield f"{prefix}{key}", value
