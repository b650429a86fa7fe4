"""What a new version publishes, given what the versions before it did.

Where nothing has changed but that patients were forgotten, measuring again could only describe those patients: by a
group that falls under 11, or by the direction in which an unchanged model's figures move. So the measurement stands.
"""

import re
from collections import Counter
from collections.abc import Iterable, Mapping
from typing import Any

from wardflow.core.dvc_repo.cache import Blob
from wardflow.core.errors import WardflowError
from wardflow.core.files import read_json
from wardflow.core.privacy import COUNT_STEP
from wardflow.registry.lineage import by_step, cohort_steps
from wardflow.registry.published import publish
from wardflow.registry.registry import Registry
from wardflow.registry.version import Version
from wardflow.registry.version_data import VersionData

Results = Mapping[str, Any]


def public_results(
    version_data: VersionData,
    model: str,
    branch: str,
    summaries: Results,
    stages: Results,
    files: Mapping[str, Blob],
) -> tuple[dict[str, Any], str | None]:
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
        _drift(summaries, earlier) <= COUNT_STEP
        and _is_made_alike(latest, stages, cohort)
        and _has_source(version_data, latest, files)
    ):
        results |= {step: earlier[step] for step in cohort if step in earlier}
    first = registry.versions[latest.tested_as or latest.name]
    if (
        first.name in registry.amendments("versions")
        and not first.faults()
        and _drift(summaries, first.results()) <= 2 * COUNT_STEP
        and _is_made_alike(first, stages, ["evaluate"])
        and _weights(first.record()["stages"]) == _weights(stages)
    ):
        return {**results, "evaluate": first.results()["evaluate"]}, first.name
    return results, None


def public_findings(
    registry: Registry, version: Version, findings: list[dict[str, Any]]
) -> list[dict[str, Any]]:
    """The gate judges afresh. Where a version repeats test figures, each verdict that stands repeats its value."""
    verdict = registry.verdicts.get(version.tested_as or "")
    said = {(f["criterion"], f["passed"]): f for f in verdict["findings"]} if verdict else {}
    return [said.get((finding["criterion"], finding["passed"]), finding) for finding in findings]


def _drift(summaries: Results, published: Results) -> int:
    return abs(summaries["validate"]["kept"] - (published["validate"]["kept"] or 0))


def _is_made_alike(version: Version, stages: Results, steps: Iterable[str]) -> bool:
    """Whether these steps have the version's code and settings."""
    theirs, ours = by_step(version.record()["stages"]), by_step(stages)
    return all(
        theirs.get(step, {}).get(key) == ours[step][key] for step in steps for key in ("code", "params")
    )


def _weights(stages: Results) -> dict[str, list[str]]:
    return {name: stage["outputs"] for name, stage in stages.items() if stage["folder"].startswith("models/")}


def _has_source(version_data: VersionData, version: Version, files: Mapping[str, Blob]) -> bool:
    """Whether the export is the version's, from whose manifest `forget` takes the files that are a patient's own."""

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
        is_amended = version.name in version_data.registry.amendments("versions")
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
