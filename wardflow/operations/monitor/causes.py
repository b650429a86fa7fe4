"""The checks that found drift, as sentences: causes before their consequences, and each said once."""

from collections import defaultdict
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from typing import Any, NamedTuple

import numpy as np

from wardflow.core.privacy import MIN_PATIENTS
from wardflow.core.unit_names import usual_unit
from wardflow.evaluation.changed_units import Sample, UnitChange, unit_change
from wardflow.evaluation.drift import Mean
from wardflow.evaluation.drift_checks import Aspect, Baseline, Check
from wardflow.evaluation.drift_observations import Entries, Kind, Observations, Signal
from wardflow.evaluation.observer import Observer

# So many inputs do not change at once for one broken feed.
MANY_INPUTS = 8
_VANISHED = 0.02
_INPUTS = (Kind.FREQUENCY, Kind.RECORDED, Kind.VALUE, Kind.UNKNOWN, Kind.FACT, Kind.QUALITY)
_BROKEN, _POPULATION, _PERFORMANCE, _CHANGED, _FACTORS, _OUTPUTS = range(6)
_ORDER = {
    **dict.fromkeys((Kind.NOT_SCORED, Kind.FAULT), _BROKEN),
    **dict.fromkeys((Kind.CASES, Kind.SENSITIVITY), _PERFORMANCE),
    **dict.fromkeys((Kind.SCORE, Kind.ALERT), _OUTPUTS),
    Kind.SITE: _POPULATION,
    Kind.FACTOR: _FACTORS,
}
_SHARES = {
    Kind.SITE: "site {name} has {new} of the patients",
    Kind.NOT_SCORED: "{new} of the {noun} cannot be scored{where}",
    Kind.REPEATS: "{name} is measured more than once in {new} of its hours{where}",
    Kind.UNKNOWN_UNIT: "{name} has changed unit{where}: {new} of its values are in a unit that cannot be converted",
    Kind.UNUSABLE: "{new} of the values of {name} are implausible or unreadable{where}",
    Kind.UNKNOWN: "{name} is unknown in {new} of the {noun}{where}",
    Kind.FACT: "{name} holds for {new}{where}",
    Kind.FAULT: "{name} in {new} of the {noun}{where}",
    Kind.ALERT: "the alert rate is {new}{where}",
    Kind.SENSITIVITY: "the alert's sensitivity is {new}{where}",
}


class _Cause(NamedTuple):
    order: int
    distance: float
    text: str


def name_causes(
    checks: Sequence[Check], new: Observations, baseline: Baseline, observer: type[Observer[Any]]
) -> list[str]:
    """A sentence for each thing that changed, the most telling first."""
    wording = _Wording(new, baseline, observer)
    causes, left = [], _once_each(checks)
    # A changed unit explains all else about its variable's values.
    for check in sorted(left, key=lambda check: (check.signal.kind != Kind.UNKNOWN_UNIT, bool(check.site))):
        if check in left and (text := wording.changed_unit(check)):
            causes.append(_Cause(_BROKEN, np.inf, text))
            left = [other for other in left if not _follows_from(other, check)]
    causes += map(wording.cause, left)
    texts = [cause.text for cause in sorted(causes, key=lambda cause: (cause.order, -cause.distance))]
    return [*_other_hospital(left), *dict.fromkeys(texts)]


def _follows_from(check: Check, unit: Check) -> bool:
    is_about_values = (
        check.signal.kind in (Kind.VALUE, Kind.UNUSABLE) or unit.signal.kind == Kind.UNKNOWN_UNIT
    )
    return is_about_values and check.signal.name == unit.signal.name and unit.site in (None, check.site)


def _other_hospital(drifted: Sequence[Check]) -> Iterator[str]:
    inputs = {c.signal.name for c in drifted if c.signal.kind in _INPUTS and c.shift.new.value}
    if len(inputs) >= MANY_INPUTS:
        arrived = [
            c.signal.name for c in drifted if c.signal.kind == Kind.SITE and not c.shift.reference.value
        ]
        source = f"(site {', '.join(arrived)})" if arrived else "or charting system"
        yield f"the data look as if they come from another hospital {source}: {len(inputs)} inputs changed at once"


def _once_each(checks: Sequence[Check]) -> list[Check]:
    """Pick each signal's drifted checks: the overall one if every site moved, else its sites'. Level beats spread."""
    families = defaultdict(list)
    for check in checks:
        families[check.signal, check.aspect].append(check)
    chosen: dict[tuple[Signal, str | None], Check] = {}
    for (signal, _), family in families.items():
        overall = next((check for check in family if check.site is None), None)
        sites = [check for check in family if check.site is not None]
        found = [check for check in sites if check.drifted]
        if overall and overall.drifted:
            moved = [c for c in sites if c.matters and c.shift.difference * overall.shift.difference > 0]
            found = [overall] if not found or len(moved) == len(sites) else found
        said = {site for other, site in chosen if other == signal}
        chosen |= {(signal, c.site): c for c in found if not said or (c.site and not {c.site, None} & said)}
    return list(chosen.values())


@dataclass(frozen=True)
class _Wording:
    new: Observations
    baseline: Baseline
    observer: type[Observer[Any]]

    def changed_unit(self, check: Check) -> str | None:
        signal = check.signal
        if signal.kind == Kind.UNKNOWN_UNIT:
            return self._share(check)
        if signal.kind == Kind.UNUSABLE:
            signal = next((s for s in self.new.signals if s[:2] == (Kind.VALUE, signal.name)), signal)
        if signal.kind != Kind.VALUE or not (samples := self._samples(signal, check.site)):
            return None
        change = unit_change(list(self.observer.other_units(signal)), *samples)
        return change and _unit_sentence(signal, change, _where(check), self._typically(signal, check.site))

    def cause(self, check: Check) -> _Cause:
        kind, (new, old) = check.signal.kind, check.shift
        order = _ORDER.get(kind, _CHANGED)
        if kind in (Kind.FREQUENCY, Kind.RECORDED):
            has_vanished = new.value <= _VANISHED * old.value
            order, text = _BROKEN if has_vanished else order, _frequency(check, has_vanished)
            # By ratio, so that a rare test that is halved stands beside a common one.
            return _Cause(order, abs(np.log((new.value + 1e-3) / (old.value + 1e-3))), text)
        if check.aspect == Aspect.SHARE:
            text = self._share(check)
        elif check.aspect == Aspect.AUROC:
            outcome = f" for {check.signal.name}" if check.signal.name else ""
            text = f"the AUROC{outcome} fell to {check.shown(new):.2f}{_where(check)}"
            text += f", from {check.shown(old):.2f} on held-out patients"
        else:
            text = self._values(check)
        return _Cause(order, check.shift.distance, text)

    def _share(self, check: Check) -> str:
        signal, (new, old) = check.signal, check.shift
        text = _SHARES[signal.kind].format(
            name=signal.name, new=percent(check, new), noun=self.observer.noun, where=_where(check)
        )
        whose = "on held-out patients" if signal.kind in (Kind.ALERT, Kind.SENSITIVITY) else "in training"
        text += f", against {percent(check, old)} {whose}"
        if signal.kind == Kind.NOT_SCORED:
            reasons = self.new.members[self.new.at(check.site)].groupby("not_scored")["patient"].nunique()
            text += f" (mostly: {reasons.idxmax()})" if reasons.max() >= MIN_PATIENTS else ""
        return text

    def _values(self, check: Check) -> str:
        signal, rose = check.signal, check.shift.difference > 0
        subject = describe(signal)
        if check.aspect == Aspect.SPREAD:
            new, old = (percent(check, mean) for mean in check.shift)
            spread = "more" if rose else "less"
            return f"{subject} varies {spread}{_where(check)}: {new} lie outside its usual range, against {old} before"
        if signal.kind == Kind.FACTOR:
            return f"{subject} has shifted{_where(check)}"
        figures = self._typically(signal, check.site)
        return f"{subject} is {'higher' if rose else 'lower'}{_where(check)}" + (
            f": {figures}" if figures else ""
        )

    def _typically(self, signal: Signal, site: str | None) -> str:
        if not (samples := self._samples(signal, site)):
            return ""
        new, old = (number(sample.typical()) for sample in samples)
        whose = "on held-out patients" if signal.kind == Kind.SCORE else "in training"
        return "" if new == old else f"typically {new}, against {f'{old} {_unit(signal)}'.strip()} {whose}"

    def _samples(self, signal: Signal, site: str | None) -> tuple[Sample, Sample] | None:
        def sample(seen: Observations, entries: Entries) -> Sample:
            return Sample(seen.patient_of(entries), entries.value.astype(np.float64))

        new = sample(self.new, self.new.entries(signal, site))
        old = sample(self.baseline.seen, self.baseline.values(signal, site))
        return (new, old) if min(len(np.unique(s.patient)) for s in (new, old)) >= MIN_PATIENTS else None


def describe(signal: Signal) -> str:
    if signal.kind == Kind.FACTOR:
        return f"the CorEx factor for {signal.name}"
    if signal.kind == Kind.SCORE:
        return f"the risk score for {signal.name}" if signal.name else "the risk score"
    return signal.name


def percent(check: Check, mean: Mean) -> str:
    share = check.shown(mean)
    if share is None or (share in (0, 1) and share != round(mean.value, 6)):
        return "near 0%" if mean.value < 0.5 else "near 100%"
    return f"{number(100 * share, 2)}%"


def number(value: float, digits: int = 3) -> str:
    return np.format_float_positional(value, digits, unique=False, fractional=False, trim="-")


def _where(check: Check) -> str:
    return "" if check.site is None else f" at site {check.site}"


def _unit(signal: Signal) -> str:
    return usual_unit(signal.unit)


def _frequency(check: Check, has_vanished: bool) -> str:
    name, where, (new, old) = check.signal.name, _where(check), check.shift
    verb = "measured" if check.signal.kind == Kind.FREQUENCY else "recorded"
    if has_vanished:
        extent = "almost never" if new.value else "no longer"
        return f"{name} has vanished{where}: it is {extent} {verb}, so its code or column may have changed"
    if old.value <= _VANISHED * new.value:
        return f"{name} is now {verb}{where}, which it {'almost ' * (old.value > 0)}never was in training"
    ratio = new.value / old.value
    if ratio >= 2:
        return (
            f"{name} is {verb} {'far more' if old.private else f'{number(ratio, 2)} times as'} often{where}"
        )
    amount = "far" if new.private else f"{abs(ratio - 1):.0%}"
    return f"{name} is {verb} {amount} {'more' if ratio > 1 else 'less'}{where}"


def _unit_sentence(signal: Signal, change: UnitChange, where: str, figures: str) -> str:
    if change.share < 1:
        return f"{signal.name} has changed unit{where}: about {change.share:.0%} of its values look like {change.unit}"
    if change.unit:
        return f"{signal.name} has changed unit{where}, probably to {change.unit}: {figures}"
    how = f"{number(change.factor, 2)} times" if change.factor > 1 else f"1/{number(1 / change.factor, 2)} of"
    return f"{signal.name} has probably changed unit or scale{where}, to {how} what it was: {figures}"
