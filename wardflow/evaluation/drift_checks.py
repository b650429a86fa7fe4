"""Every check of a cohort against its reference, overall and by site, under one bound on false alarms."""

from collections.abc import Iterator, Mapping
from dataclasses import dataclass, replace
from enum import StrEnum
from functools import cache, partial
from typing import NamedTuple

import numpy as np
import pandas as pd
from numpy.typing import NDArray
from scipy.stats import ks_2samp

from wardflow.core.privacy import MIN_PATIENTS, mean_tolerance, narrow_tolerance, near, share_tolerance
from wardflow.evaluation.drift import Floats, Mean, Ranked, Shift, Tally, compare_aurocs, compare_means
from wardflow.evaluation.drift_observations import BANDS, Entries, Kind, Observations, Signal, band_of

FALSE_ALARM_RATE = 0.02
"""The most that all checks together may raise on unchanged data."""
MIN_JUDGED_PATIENTS = 30
# Later hours count less and less, or the few longest stays would decide.
FULL_WEIGHT_HOURS = 24
# Values that fewer reference patients have are too sparse to compare hour by hour.
_BANDED_PATIENTS = 300
_QUANTILES = np.linspace(0, 1, 201)[1:-1]
_OPEN_SHARE = 0.1
_EVERYONE, _OTHER_SITES = ("everyone",), ("other sites",)

_Group = str | tuple[str]


class Aspect(StrEnum):
    SHARE = "share"
    LEVEL = "level"  # the mean rank among the reference's values
    SPREAD = "spread"  # the share outside the reference's middle 90%
    AUROC = "AUROC"


class Rule(NamedTuple):
    """A change matters from a difference of `enough`, or from `ratio` with a difference of `floor`."""

    enough: float
    ratio: float = np.inf
    floor: float = 0.0
    direction: int = 0  # 1 or -1, where only a rise or only a fall is a problem
    priority: int = 1  # its share of the false alarms

    def matters(self, shift: Shift) -> bool:
        low, high = sorted(mean.value for mean in shift)
        is_large = high - low >= self.enough or (high - low > self.floor and high >= low * self.ratio)
        # A handful of patients are neither a trend nor fit to be described.
        larger = shift.new if shift.difference > 0 else shift.reference
        is_a_few = larger.private and larger.value < 0.5
        return is_large and shift.difference * self.direction >= 0 and not is_a_few


_RANKED = (Kind.VALUE, Kind.QUALITY, Kind.FACTOR, Kind.SCORE)
_OF_PATIENTS = (Kind.SITE, Kind.FACT, Kind.UNKNOWN, Kind.FAULT, Kind.NOT_SCORED, Kind.SENSITIVITY)
RULES = {
    Kind.SITE: Rule(0.25, 3, 0.05),
    Kind.NOT_SCORED: Rule(0.1, 2, 0.02, direction=1),
    # Counts of tests vary the most between stays, so these checks need the most power.
    **dict.fromkeys((Kind.FREQUENCY, Kind.RECORDED), Rule(0.15, 4 / 3, priority=6)),
    Kind.REPEATS: Rule(0.25, 2, 0.1),
    Kind.UNKNOWN_UNIT: Rule(0.1, 2, 0.03, direction=1),
    Kind.UNUSABLE: Rule(0.1, 2, 0.03),
    Kind.UNKNOWN: Rule(0.15, 2, 0.05),
    Kind.FACT: Rule(0.15, 2, 0.05),
    Kind.FAULT: Rule(0.1, 2, 0.03, direction=1),
    Kind.ALERT: Rule(0.15, 4 / 3, 0.005, priority=6),
    Kind.SENSITIVITY: Rule(0.15, direction=-1),
    # In a normal distribution, a rank of 0.58 in place of 0.5 is a shift of 0.3 standard deviations.
    **dict.fromkeys(_RANKED, Rule(0.08)),
    Kind.CASES: Rule(0.05, direction=-1, priority=6),
}


@dataclass(frozen=True)
class Check:
    signal: Signal
    aspect: Aspect
    site: str | None
    """None for all the new data."""
    shift: Shift
    p_value: float
    matters: bool
    drifted: bool = False

    def shown(self, mean: Mean, earlier: float | None = None) -> float | None:
        """One side of the shift, as a report may give it."""
        if mean.private:
            return None
        if self.aspect == Aspect.AUROC:
            return near(mean.value, narrow_tolerance(mean.patients), earlier)
        if self.signal.kind in _OF_PATIENTS:
            return near(mean.value, share_tolerance(mean.patients), earlier)
        # A patient's leaving also moves the scale that everybody is ranked on, so ranks get more room.
        patients = mean.patients * (0.5 if self.signal.kind in _RANKED else 2)
        return near(mean.value, mean_tolerance(mean.value, patients), earlier)


class _Tallies:
    """A cohort's numbers summed by patient, band of hours and group of sites."""

    def __init__(self, seen: Observations, groups: Mapping[_Group, NDArray[np.bool_]]) -> None:
        self.seen = seen
        self._row = seen.members.groupby(["patient", "site"], dropna=False).ngroup().to_numpy()
        self._rows = {group: np.unique(self._row[chosen]) for group, chosen in groups.items()}

    def of(self, entries: Entries, value: Floats, weight: Floats, banded: bool) -> dict[_Group, Tally]:
        cell = self._row[entries.member] * BANDS + (band_of(entries.hour) if banded else 0)
        size = len(self._row) * BANDS
        totals, weights = (np.bincount(cell, x, size).reshape(-1, BANDS) for x in (value * weight, weight))
        return {group: Tally.of(totals[rows], weights[rows]) for group, rows in self._rows.items()}


class Baseline:
    """A reference cohort, ready to check any number of new ones."""

    def __init__(self, seen: Observations) -> None:
        self.seen = seen
        self.sites = sites_to_judge(seen)
        groups = self._groups(seen, self.sites)
        if seen.members["patient"][groups[_OTHER_SITES]].nunique() < MIN_JUDGED_PATIENTS:
            del groups[_OTHER_SITES]
        self._tallies = _Tallies(seen, groups)
        self._scale = cache(self._find_scale)
        self._reference = cache(partial(self._tally, self._tallies))

    def check(self, new: Observations) -> list[Check]:
        """Nothing, if either cohort is too small to judge."""
        if min(new.patients, self.seen.patients) < MIN_JUDGED_PATIENTS:
            return []
        has_sites = bool(self.sites) and new.members["site"].notna().any()
        sites = sites_to_judge(new) if has_sites else []
        known = [site for site in self.sites if new.at(site).any()]
        tallies = _Tallies(new, self._groups(new, [*known, *sites]))
        # One site that holds everybody is checked once, under its name.
        whole = [] if len(sites) == 1 and new.at(sites[0]).all() else [None]
        everyone: list[_Group] = [*known, _OTHER_SITES] if has_sites else [_EVERYONE]
        scopes: dict[str | None, list[_Group]] = dict.fromkeys(whole, everyone)
        scopes.update({site: [site] for site in sites})
        pictures = (False, True) if self.looks_cut_off(new) else (False,)
        checks = [*self._check_means(tallies, scopes, pictures), *self._check_aurocs(new, list(scopes))]
        return _decide([*checks, *self._check_sites(new, sites)] if has_sites else checks, len(sites))

    def looks_cut_off(self, new: Observations) -> bool:
        """Whether the stays may be unfinished: they say so, or their lengths are not the reference's."""
        lengths = [seen.members["last_hour"].dropna() for seen in (new, self.seen)]
        if min(map(len, lengths)) < MIN_PATIENTS:
            return False
        is_open = new.members["is_open"].mean() > _OPEN_SHARE
        return bool(is_open or ks_2samp(*lengths, method="asymp").pvalue < 0.05)

    def values(self, signal: Signal, site: str | None) -> Entries:
        """The reference's entries that a site's are compared with."""
        return self.seen.entries(signal, site if site in self.sites else None)

    def _groups(self, seen: Observations, sites: list[str]) -> dict[_Group, NDArray[np.bool_]]:
        others = ~seen.members["site"].isin(self.sites).to_numpy()
        return {_EVERYONE: seen.at(None), _OTHER_SITES: others, **{site: seen.at(site) for site in sites}}

    def _check_means(
        self, new: _Tallies, scopes: Mapping[str | None, list[_Group]], pictures: tuple[bool, ...]
    ) -> Iterator[Check]:
        for signal in new.seen.signals:
            if signal not in self.seen.signals or signal.kind in (Kind.CASES, Kind.CONTROLS):
                continue
            for aspect in (Aspect.LEVEL, Aspect.SPREAD) if signal.kind in _RANKED else (Aspect.SHARE,):
                found = self._tally(new, signal, aspect, False)
                references = [self._reference(signal, aspect, census) for census in pictures]
                for site, groups in scopes.items():
                    # What cannot be read often has no site, and would be compared with its own kind.
                    parts = [_EVERYONE] if site is None and signal.kind == Kind.NOT_SCORED else groups
                    shifts = [
                        compare_means(
                            [(found[g], old.get(g, old[_EVERYONE])) for g in parts if found[g].count]
                        )
                        for old in references
                    ]
                    yield from _check(signal, aspect, site, shifts)

    def _tally(self, tallies: _Tallies, signal: Signal, aspect: Aspect, census: bool) -> dict[_Group, Tally]:
        """With `census`, as a look at the occupied beds would find this cohort.

        Such a look holds an hour of a stay for as long as that stay goes on, so it favours the long stays.
        """
        entries, banded = tallies.seen.signals[signal], True
        value, weight = entries.value.astype(np.float64), entries.weight.astype(np.float64)
        if signal.kind in _RANKED:
            cuts, banded = self._scale(signal)
            rank = (cuts.searchsorted(value, "left") + cuts.searchsorted(value, "right")) / (2 * len(cuts))
            value = rank if aspect == Aspect.LEVEL else (np.abs(rank - 0.5) > 0.45).astype(np.float64)
        if signal.kind not in (Kind.ALERT, Kind.SENSITIVITY):
            weight *= FULL_WEIGHT_HOURS / np.maximum(entries.hour, FULL_WEIGHT_HOURS)
        if census:
            hours_left = tallies.seen.members["last_hour"].to_numpy()[entries.member] - entries.hour
            weight *= 1 + np.nan_to_num(hours_left).clip(0)
        return tallies.of(entries, value, weight, banded)

    def _find_scale(self, signal: Signal) -> tuple[Floats, bool]:
        entries = self.seen.signals[signal]
        is_dense = len(np.unique(entries.member)) >= _BANDED_PATIENTS
        cuts = np.quantile(entries.value, _QUANTILES, method="nearest").astype(np.float64)
        return cuts, is_dense or signal.kind != Kind.VALUE

    def _check_aurocs(self, new: Observations, sites: list[str | None]) -> Iterator[Check]:
        def ranked(seen: Observations, entries: Entries) -> Ranked:
            return Ranked(seen.patient_of(entries), band_of(entries.hour), entries.value)

        for cases in (signal for signal in new.signals if signal.kind == Kind.CASES):
            controls = cases._replace(kind=Kind.CONTROLS)
            for site in sites:
                shift = compare_aurocs(
                    (ranked(new, new.entries(cases, site)), ranked(new, new.entries(controls, site))),
                    (
                        ranked(self.seen, self.values(cases, site)),
                        ranked(self.seen, self.values(controls, site)),
                    ),
                )
                yield from _check(cases, Aspect.AUROC, site, [shift])

    def _check_sites(self, new: Observations, sites: list[str]) -> Iterator[Check]:
        def tally(seen: Observations, site: str) -> Tally:
            placed = seen.members.dropna(subset="site")
            shares = (placed["site"] == site).groupby(placed["patient"]).mean().to_numpy(float)[:, None]
            return Tally.of(shares, np.ones_like(shares))

        for site in sorted({*self.sites, *sites}):
            shift = compare_means([(tally(new, site), tally(self.seen, site))])
            yield from _check(Signal(Kind.SITE, site), Aspect.SHARE, None, [shift])


def sites_to_judge(seen: Observations) -> list[str]:
    patients: pd.Series = seen.members.groupby("site")["patient"].nunique()
    return sorted(patients.index[patients >= MIN_JUDGED_PATIENTS])


def _check(signal: Signal, aspect: Aspect, site: str | None, shifts: list[Shift | None]) -> Iterator[Check]:
    """A change must stand against every picture of the reference, and on the same side of each."""
    known = [shift for shift in shifts if shift is not None]
    if known:
        agree = len({shift.difference > 0 for shift in known}) == 1
        p_value = max(shift.p_value for shift in known) if agree else 1.0
        matters = agree and all(map(RULES[signal.kind].matters, known))
        yield Check(signal, aspect, site, known[0], p_value, matters)


def _decide(checks: list[Check], sites: int) -> list[Check]:
    """Weighted Bonferroni, which holds however the checks depend on one another."""
    weights = [RULES[check.signal.kind].priority * (1 if check.site else max(sites, 1)) for check in checks]
    level = FALSE_ALARM_RATE / max(sum(weights), 1)
    return [
        replace(check, drifted=check.matters and check.p_value <= level * weight)
        for check, weight in zip(checks, weights, strict=True)
    ]
