"""What a new version publishes, given what the versions before it did.

Where nothing has changed but that patients were forgotten, measuring again could only describe those patients: by a
group that falls under 11, or by the direction in which an unchanged model's figures move. So the measurement stands.
"""

import re
from collections import Counter
from collections.abc import Iterable, Mapping
from typing import cast

from wardflow.core.dvc_repo.cache import Blob
from wardflow.core.errors import WardflowError
from wardflow.core.files import read_json
from wardflow.core.privacy import COUNT_STEP
from wardflow.core.results import SharedResults
from wardflow.registry.entries import RecordedFinding
from wardflow.registry.lineage import by_step, cohort_steps
from wardflow.registry.published import publish
from wardflow.registry.record import StageRecord
from wardflow.registry.registry import Registry
from wardflow.registry.version import Version
from wardflow.registry.version_data import VersionData

Stages = Mapping[str, StageRecord]


def public_results(
    version_data: VersionData,
    model: str,
    branch: str,
    summaries: SharedResults,
    stages: Stages,
    files: Mapping[str, Blob],
) -> tuple[SharedResults, str | None]:
    """The results of a model's next version, and the version whose test figures they repeat, if any.

    `stages` are as its record will have them, and `files` are those that it will pin.
    """
    registry = version_data.registry
    latest = registry.latest(model)
    if latest is None or latest.faults():
        return publish(branch, summaries), None
    earlier = latest.results()
    results, cohort = publish(branch, summaries, earlier), cohort_steps(stages)
    if (
        _size_change(summaries, earlier) <= COUNT_STEP
        and _is_made_alike(latest, stages, cohort)
        and _has_source(version_data, latest, files)
    ):
        repeated = {step: summary for step, summary in earlier.items() if step in cohort}
        results = cast(SharedResults, {**results, **repeated})
    first = registry.versions[latest.tested_as or latest.name]
    if (
        first.name in registry.amended_versions()
        and not first.faults()
        and _size_change(summaries, first.results()) <= 2 * COUNT_STEP
        and _is_made_alike(first, stages, ["evaluate"])
        and _weights(first.record()["stages"]) == _weights(stages)
    ):
        return {**results, "evaluate": first.results()["evaluate"]}, first.name
    return results, None


def public_findings(
    registry: Registry, version: Version, findings: list[RecordedFinding]
) -> list[RecordedFinding]:
    """The findings to record. A version that repeats test figures repeats those that ended as before, too."""
    verdict = registry.verdicts.get(version.tested_as or "")
    said = {(f["criterion"], f["passed"]): f for f in verdict["findings"]} if verdict else {}
    return [said.get((finding["criterion"], finding["passed"]), finding) for finding in findings]


def _size_change(summaries: SharedResults, published: SharedResults) -> int:
    """By how many stays or records the cohort differs from the published one."""
    return abs((summaries["validate"]["kept"] or 0) - (published["validate"]["kept"] or 0))


def _is_made_alike(version: Version, stages: Stages, steps: Iterable[str]) -> bool:
    """Whether these steps have the version's code and settings."""
    theirs, ours = by_step(version.record()["stages"]), by_step(stages)
    return all(
        step in theirs
        and theirs[step]["code"] == ours[step]["code"]
        and theirs[step]["params"] == ours[step]["params"]
        for step in steps
    )


def _weights(stages: Stages) -> dict[str, list[str]]:
    return {name: stage["outputs"] for name, stage in stages.items() if stage["folder"].startswith("models/")}


def _has_source(version_data: VersionData, version: Version, files: Mapping[str, Blob]) -> bool:
    """Whether `files` come from the same export as the version, but for the forgotten patients."""

    def listed(pinned: Mapping[str, Blob]) -> set[tuple[str, str]]:
        parts = (
            version_data.checked(blob) for name, blob in pinned.items() if name.startswith("manifest/part-")
        )
        return {item for part in parts for item in read_json(part)["files"].items()}

    try:
        theirs = version_data.files(version)
        if (now := listed(files)) and now == listed(theirs):
            return True
        # A hospital may also erase the patient from its export.
        is_amended = version.name in version_data.registry.amended_versions()
        return is_amended and bool(sums := _rows(version_data, files)) and sums == _rows(version_data, theirs)
    except WardflowError:  # It was retired, or its pinned files are damaged.
        return False


def _rows(version_data: VersionData, pinned: Mapping[str, Blob]) -> Counter[str]:
    """A checksum of each sharded table, whatever the order of its rows and the cuts between its shards."""
    import pandas as pd

    sums = Counter[str]()
    for name, blob in pinned.items():
        if table := re.fullmatch(r"ingest/([^/]+)/[^/]+\.parquet", name):
            rows = pd.read_parquet(version_data.checked(blob), dtype_backend="numpy_nullable")
            rows = rows.loc[:, rows.dtypes != "object"]  # Lists cannot be hashed.
            sums[table[1]] = (
                sums[table[1]] + int(pd.util.hash_pandas_object(rows, index=False).sum())
            ) % 2**64
    return sums
