"""The kinds of number in a summary, and how each is made public."""

import math
import re
from bisect import bisect_right
from collections.abc import Callable, Mapping, Sequence
from itertools import accumulate
from typing import Any

from wardflow.core.privacy import (
    COUNT_STEP,
    MIN_PATIENTS,
    near,
    rounded_count,
    rounded_figure,
    share_tolerance,
    step_within,
    total_tolerance,
)
from wardflow.reports.rounding.walk import Field, Rule

Measure = Callable[[Field], float]

_QUOTED_COUNTS = re.compile(r" \([\d,]+\)|[\d,]+ of [\d,]+ values; ")


def safe(field: Field) -> Any:
    """A setting, or a fact about the model: nothing that counts patients."""
    return field.exact


def figure(field: Field) -> Any:
    """Of a model's quality over a whole split: a number, an estimate or a table of them."""
    if isinstance(field.exact, Mapping | list):
        return field.map(figure)
    return None if field.exact is None else rounded_figure(str(field.key), field.exact)


def count(field: Field) -> int | None:
    """Of patients, or of what a patient has about one of."""
    return rounded_count(field.exact, field.earlier)


def total(patients: Measure) -> Rule:
    """Of hours, values or ECGs, over so many patients."""

    def rule(field: Field) -> int | None:
        if field.exact and patients(field) < MIN_PATIENTS:
            return None
        return rounded_count(field.exact, field.earlier, total_tolerance(field.exact, patients(field)))

    return rule


def faults(field: Field) -> int | None:
    """Of bad values or rows. A handful of patients may have them all, so only their size is told."""
    return rounded_count(field.exact, field.earlier, max(COUNT_STEP, field.exact / 3))


def advice(field: Field) -> str:
    """A rule's advice, without the counts that it quotes for the console."""
    return _QUOTED_COUNTS.sub("", field.exact)


def within(tolerance: Measure) -> Rule:
    """A number, an estimate with its interval, or a list of them."""

    def rule(field: Field) -> Any:
        if isinstance(field.exact, list):
            return field.map(rule)
        if isinstance(field.exact, Mapping):
            return estimate(field.exact, tolerance(field), field.earlier)
        return None if field.exact is None else near(field.exact, tolerance(field), field.earlier)

    return rule


def share(patients: Measure) -> Rule:
    return within(lambda field: share_tolerance(patients(field)))


def rate(patients: Measure) -> Rule:
    """A share's tolerance, in proportion to the value."""

    def tolerance(field: Field) -> float:
        value = field.exact["value"] if isinstance(field.exact, Mapping) else field.exact
        return abs(value or 0) * share_tolerance(patients(field))

    return within(tolerance)


def estimate(exact: Mapping[str, Any], tolerance: float, earlier: Mapping[str, Any] | None) -> dict[str, Any]:
    """Kept or renewed as a whole. With one patient fewer every resample differs, so the bounds get more room."""
    if earlier and None not in (*exact.values(), *earlier.values()):
        room = tolerance + (exact["high"] - exact["low"]) / 3
        if all(abs(exact[key] - earlier[key]) <= (tolerance if key == "value" else room) for key in exact):
            return dict(earlier)
    step = step_within(tolerance)
    # Outwards, so that rounding never makes a figure look surer.
    ways: dict[str, Callable[[float], int]] = {"value": round, "low": math.floor, "high": math.ceil}
    return {key: value and round(step * ways[key](round(value / step, 6)), 9) for key, value in exact.items()}


def curve(across: Measure, up: Measure) -> Rule:
    """A monotone curve on an even grid, through fewer points: its steps would count the patients of each axis."""

    def rule(field: Field) -> list[float]:
        exact, last = field.exact, len(field.exact) - 1
        tolerance, sideways = share_tolerance(up(field)), math.ceil(last / across(field))
        knots = range(0, last + 1, int(step_within(max(last * share_tolerance(across(field)), 1))))

        def height(place: int) -> float:
            beside, earlier = exact[max(place - sideways, 0) : place + sideways + 1], field[place].earlier
            is_near = earlier is not None and min(beside) - tolerance <= earlier <= max(beside) + tolerance
            return earlier if is_near else near(exact[place], tolerance)

        heights = list(accumulate(map(height, knots), max if exact[0] < exact[-1] else min))
        return [round(_between(place, knots, heights), 6) for place in range(last + 1)]

    return rule


def decision_curve(cases: Measure) -> Rule:
    """Net benefit at round thresholds: the exact ones, and the curve's start, are multiples of the prevalence."""

    def rule(field: Field) -> dict[str, Any]:
        exact, earlier = field.exact, field.earlier
        places, end = exact["thresholds"], exact["thresholds"][-1]
        if earlier and abs(earlier["thresholds"][-1] - end) <= end / 4:
            thresholds, before = earlier["thresholds"], earlier["model"]
        else:
            step = step_within(2 * end / len(places)) if end else 1
            thresholds = [round(step * number, 9) for number in range(int(end / step) + 1)]
            before = [None] * len(thresholds)
        tolerance = exact["everyone"][0] * share_tolerance(cases(field))
        lines = {key: [point[key] for point in exact["model"]] for key in ("value", "low", "high")}
        model = [
            estimate({key: _between(at, places, line) for key, line in lines.items()}, tolerance, point)
            for at, point in zip(thresholds, before, strict=True)
        ]
        everyone = [round((model[0]["value"] - at) / (1 - at), 6) for at in thresholds]
        return {"thresholds": thresholds, "model": model, "everyone": everyone}

    return rule


def _between(at: float, places: Sequence[float], values: Sequence[float]) -> float:
    """Linear interpolation, level beyond the last place. Opening the registry should not wait for NumPy."""
    after = bisect_right(places, at)
    if after == len(places):
        return values[-1]
    weight = (at - places[after - 1]) / (places[after] - places[after - 1])
    return values[after - 1] + weight * (values[after] - values[after - 1])
