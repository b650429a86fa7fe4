"""How two versions differ."""

from collections.abc import Iterator, Mapping
from typing import TypedDict

from wardflow.core.errors import ConfigError
from wardflow.core.files import digest
from wardflow.core.results import SharedResults
from wardflow.operations.audit.lineage import merged_code
from wardflow.registry.lineage import cohort_steps
from wardflow.registry.registry import Registry
from wardflow.registry.version import Version

Changes = dict[str, list[object]]
"""[before, after] for each key that differs, with None for absent or too few to show."""


class Difference(TypedDict):
    models: list[str]
    changes: dict[str, Changes]
    """By topic."""


def diff(registry: Registry, first: str, second: str) -> Difference:
    """Compare two versions of one model."""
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


def changes(before: Mapping[str, object], after: Mapping[str, object]) -> Changes:
    keys = dict.fromkeys([*before, *after])
    return {key: [before.get(key), after.get(key)] for key in keys if before.get(key) != after.get(key)}


def _topics(version: Version, results: SharedResults) -> dict[str, Mapping[str, object]]:
    record, test = version.record(), results["evaluate"]
    outputs = {f"output of {name}": digest(stage["outputs"]) for name, stage in record["stages"].items()}
    counts = {step: results.get(step) for step in cohort_steps(record["stages"])}
    return {
        "data": {f"source {key}": value for key, value in results["manifest"].items()} | outputs,
        "cohort": {key: value for key, value in flatten(counts) if type(value) is int},
        "configuration": dict(flatten(record["params"])),
        "code": merged_code(record)["code"],
        "libraries": {"python": record["environment"]["python"], **record["environment"]["packages"]},
        "results": {**test["headline"], "threshold": test.get("threshold")},
    }


def flatten(content: Mapping[str, object], prefix: str = "") -> Iterator[tuple[str, object]]:
    for key, value in content.items():
        if isinstance(value, Mapping):
            yield from flatten(value, f"{prefix}{key}.")
        else:
            yield f"{prefix}{key}", value
