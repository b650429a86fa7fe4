"""Whether an export can be trusted as a whole: complete, fresh, and about as large as before."""

import time
from contextlib import suppress
from pathlib import Path
from typing import TYPE_CHECKING

from wardflow.config.branch import BranchSettings
from wardflow.config.operations import Arrival, Feed
from wardflow.core.branch import branch_named
from wardflow.core.errors import DataRefused, SourceUnavailable, WardflowError
from wardflow.core.privacy import COUNT_STEP, MIN_PATIENTS, rounded_count, share_tolerance
from wardflow.core.progress import progress
from wardflow.core.results import ValidatedCounts
from wardflow.core.workspace import Workspace
from wardflow.registry.registry import Registry
from wardflow.registry.version import Version
from wardflow.registry.version_data import VersionData

if TYPE_CHECKING:
    import pandas as pd

# Rarer variables come and go by chance.
COMMON_SHARE = 0.2


def await_export(workspace: Workspace, branch: str, feed: Feed) -> None:
    """`await_arrival` of a branch's source. Before its first version, an absent source is a wrong setting instead."""
    path = workspace.locate(workspace.params().branch(branch).source.path)
    has_version = Registry.open(workspace).newest_from(branch) is not None
    await_arrival(path, feed, f"{branch}.source.path", f"{branch}.feed", must_exist=has_version)


def await_arrival(
    path: str | Path, feed: Arrival, path_setting: str, feed_setting: str, *, must_exist: bool = True
) -> None:
    """Wait for an export's marker file, then refuse an export that is absent or stale. Errors name the settings."""
    _await_marker(path, feed, feed_setting)
    if must_exist and isinstance(path, Path) and not path.exists():
        raise SourceUnavailable(f"The export is not there. Check its drive, and {path_setting}.")
    _require_fresh(path, feed, feed_setting)


def _await_marker(path: str | Path, feed: Arrival, setting: str) -> None:
    if not (feed.marker and isinstance(path, Path)):
        return
    marker = (path if path.suffix == "" or path.is_dir() else path.parent) / feed.marker
    deadline = time.monotonic() + 60 * feed.wait_minutes
    if feed.wait_minutes and not marker.exists():
        progress(f"Waiting up to {feed.wait_minutes:g} minutes for the export's marker")
    while not marker.exists():
        if time.monotonic() >= deadline:
            raise DataRefused(f"The export is not complete: the marker of {setting}.marker did not appear.")
        time.sleep(1)


def _require_fresh(path: str | Path, feed: Arrival, setting: str) -> None:
    if feed.max_age_hours and (age_hours := file_age_hours(path)) > feed.max_age_hours:
        raise DataRefused(
            f"The export is stale: its newest file is {age_hours:,.0f} hours old, and {setting}.max_age_hours "
            f"is {feed.max_age_hours:g}. Check the job that writes it."
        )


def file_age_hours(path: str | Path) -> float:
    """The age of an export's newest file. It is 0 for a database."""
    if not isinstance(path, Path) or not path.exists():
        return 0
    files = (file for file in (path, *path.rglob("*")) if file.is_file())
    return (time.time() - max((file.stat().st_mtime for file in files), default=0)) / 3600


def compare_with_earlier(workspace: Workspace, branch: str, feed: Feed, summary: ValidatedCounts) -> None:
    """Refuse a validation summary whose records or `coverage` fell far under the newest version's."""
    latest = Registry.open(workspace).newest_from(branch)
    if latest is None or latest.synthetic != workspace.is_synthetic(branch):
        return
    before, floor = latest.results()["validate"], 1 - feed.max_drop
    falls = []
    # A version's figures are rounded, so a fall must hold against the least that they can stand for.
    kept = before["kept"] or 0
    if (kept_now := summary["kept"] or 0) < floor * (kept - COUNT_STEP):
        falls.append(f"{kept_now:,} {summary['unit']} against about {kept:,}")
    for name, share in before.get("coverage", {}).items():
        now = summary.get("coverage", {}).get(name) or 0
        if share and share >= COMMON_SHARE and now < floor * (share - share_tolerance(kept - COUNT_STEP)):
            falls.append(f"{name} in {now:.0%} of {summary['unit']} against {share:.0%}")
    if falls:
        raise DataRefused(
            f"The export has shrunk since {latest.name}: {'; '.join(falls)}. Check the extract and its codes. "
            f"If the fall is meant, set {branch}.feed.max_drop to 1 for one run."
        )


def compare_labelled(workspace: Workspace, model: str, config: BranchSettings, labels: Path) -> None:
    """Refuse the output of a step `labels` whose cohort or cases fell far under those of the same outcome before.

    A cut file of outcomes leaves the source's records as they were.
    """
    if not (found := _newest_alike(workspace, model, config)):
        return
    version, before = found
    branch = branch_named(version.branch)
    now = branch.stored().labelled(labels)
    counts = {version.results()["validate"]["unit"]: (len(now), len(before))}
    if "label" in before:
        counts["cases"] = (int(now["label"].sum()), int(before["label"].sum()))
    falls = [
        f"{_about(today)} {unit} against {_about(earlier)}"
        for unit, (today, earlier) in counts.items()
        if today < (1 - config.feed.max_drop) * (earlier - COUNT_STEP)
    ]
    if falls:
        raise DataRefused(
            f"The labelled cohort has shrunk since {version.name}: {'; '.join(falls)}. Check that the export of "
            f"outcomes is whole. If the fall is meant, set {branch.name}.feed.max_drop to 1 for one run."
        )


def _newest_alike(
    workspace: Workspace, model: str, config: BranchSettings
) -> "tuple[Version, pd.DataFrame] | None":
    """The model's newest version of the same outcome that still has its cohort, with that cohort."""
    registry, branch = Registry.open(workspace), branch_named(workspace.params().models[model])
    for version in reversed(registry.of(model)):
        is_alike = (version.branch, version.synthetic) == (branch.name, workspace.is_synthetic(branch.name))
        with suppress(WardflowError):  # It was retired, or is damaged.
            version.verify()
            if is_alike and not branch.outcome(config, version.results()).differences(version.outcome):
                return version, VersionData(registry).members(version)
    return None


def _about(count: int) -> str:
    return f"about {rounded_count(count):,}" if count >= MIN_PATIENTS else f"under {MIN_PATIENTS}"
