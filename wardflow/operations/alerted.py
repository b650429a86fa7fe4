"""The stays of a version's cohort whose outcome a delivered alert may have changed.

Where staff act on an alert and the outcome is averted, the label says what happened under treatment. A model that
learns from such labels gives its highest-risk patients too low a risk, and its test figures cannot show that.
"""

from collections.abc import Iterator
from functools import cache

import pandas as pd

from wardflow.config.governance import GATE_FIGURES, Criteria
from wardflow.core.errors import WardflowError
from wardflow.core.privacy import MIN_PATIENTS, near, rounded_count, rounded_figure, share_tolerance
from wardflow.evaluation.gate import gate_figures
from wardflow.evaluation.results import Timing
from wardflow.evaluation.stays import can_judge
from wardflow.evaluation.ward import Ward, flags
from wardflow.registry.entries import Alerted
from wardflow.registry.prediction_log import PredictionLog
from wardflow.registry.registry import Registry
from wardflow.registry.version import Version
from wardflow.registry.version_data import VersionData


def describe_alerted(
    registry: Registry, version: Version, rows: pd.DataFrame, criteria: Criteria, timing: Timing | None
) -> Alerted | None:
    """Their rounded count, and the figures of the other test stays among `rows`. None if there is no such stay."""
    cohort = VersionData(registry).members(version)
    # An alert cannot change what a recording shows, so only branches of stays say when theirs ended.
    if "end_hour" not in cohort or not (changed := _alerted_stays(registry, version, cohort)):
        return None
    share, is_changed = len(changed) / len(cohort), rows["stay_id"].isin(changed)
    others, without = rows[~is_changed], {}
    # Beside the figures of all, those without a handful of patients would describe that handful.
    removed = rows.loc[is_changed, "patient_id"].nunique()
    if not 0 < removed < MIN_PATIENTS and can_judge(others["label"], others["patient_id"]):
        ward, figures = Ward(others, timing), pd.Series(gate_figures(others))[list(GATE_FIGURES)].dropna()
        without = {str(name): rounded_figure(str(name), value) for name, value in figures.items()}
        found = ward.found(flags(others["alert"]))[ward.case].mean()
        without["found"] = near(float(found), share_tolerance(ward.patients_among(ward.case)))
    is_few = cohort.loc[cohort["id"].isin(changed), "patient_id"].nunique() < MIN_PATIENTS
    return {
        "stays": None if is_few else rounded_count(len(changed)),
        "share": 0.0 if is_few else near(share, share_tolerance(len(cohort))),
        "holds_promotion": share > criteria.max_alerted_share,
        "without": without,
    }


def _alerted_stays(registry: Registry, version: Version, cohort: pd.DataFrame) -> set[str]:
    """Those that any champion of the branch alerted on before their onset, while their outcome was still open."""
    stays = cohort.set_index("id")

    @cache
    def settled(entries: int) -> set[str]:
        return _settled(Registry(registry.workspace, registry.history[:entries]), registry, version, stays)

    changed: set[str] = set()
    for entries, alerts in _delivered_alerts(registry, version.branch):
        first = alerts.groupby("stay_id")["hour"].min().astype(float)
        first = first[first.index.isin(stays.index)]
        changed |= set(first.index[~(first >= stays.loc[first.index, "onset_hour"])]) - settled(entries)
    return changed


def _delivered_alerts(registry: Registry, branch: str) -> Iterator[tuple[int, pd.DataFrame]]:
    """For each call that a champion answered: the history's length then, and its rows that alert."""

    @cache
    def champion(model: str, entries: int) -> Version | None:
        return Registry(registry.workspace, registry.history[:entries]).champion(model)

    promoted = {entry["model"] for entry in registry.history if entry["event"] == "promoted"}
    log, amendments = PredictionLog(registry.workspace), registry.amended_batches()
    for version in registry.versions.values():
        if version.branch == branch and version.name in promoted:
            for entry, scores in log.scores(version.name, amendments):
                if champion(version.model, entry["history_entries"]) == version:
                    yield entry["history_entries"], scores[flags(scores["alert"])]


def _settled(then: Registry, now: Registry, version: Version, stays: pd.DataFrame) -> set[str]:
    """The stays that an earlier version already had, whole and labelled. An alert after that came too late.

    The clock cannot tell this, since an export's dates may be shifted or absent.
    """
    alike = then.of(version.model) or [v for v in then.versions.values() if v.branch == version.branch]
    for earlier in reversed(alike):
        try:
            known = VersionData(now).members(earlier).set_index("id")
        except WardflowError:  # It was retired, or its pinned files are damaged.
            continue
        shared = stays.index.intersection(known.index)
        if "end_hour" not in known:  # Release 0.1.0 did not record it.
            return set(shared)
        return set(shared[~(stays.loc[shared, "end_hour"] > known.loc[shared, "end_hour"])])
    return set()
