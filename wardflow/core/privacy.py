"""What may be shown about a group of patients.

Rounding alone gives a patient away whenever their leaving tips a figure over to the next step. So a figure that was
shown `earlier` is shown again, for as long as it is still near the truth.
"""

import math

MIN_PATIENTS = 11
COUNT_STEP = 10
# Ten would read as a group that should have been hidden.
_LEAST_COUNT = 15
# Just under a tenth, so that shares still move in twentieths.
_WIDEST_SHARE = 0.099


def shown(count: int) -> int | None:
    """A count of patients, or None when it is small enough to point at somebody."""
    return None if 0 < count < MIN_PATIENTS else int(count)


def step_within(tolerance: float) -> float:
    """The largest of 1, 2 or 5 times a power of ten that is no larger."""
    power = 10.0 ** math.floor(math.log10(max(tolerance, 1e-9)))
    return power * max((digit for digit in (2, 5) if digit * power <= tolerance), default=1)


def near(exact: float, tolerance: float, earlier: float | None = None) -> float:
    """A round number within `tolerance` of the exact one."""
    if earlier is not None and abs(exact - earlier) <= tolerance:
        return earlier
    step = step_within(tolerance)
    return round(round(exact / step) * step, 9)


def rounded_count(exact: int, earlier: int | None = None, tolerance: float = COUNT_STEP) -> int | None:
    """A count that may be published. It is None from 1 to 10."""
    if exact < MIN_PATIENTS:
        return shown(exact)
    return max(int(near(exact, tolerance, earlier or None)), _LEAST_COUNT)


def total_tolerance(total: float, patients: float) -> float:
    """How far to round a total of hours, values or ECGs: by thirty patients' worth, as a few have very many."""
    return max(COUNT_STEP, min(COUNT_STEP + 30 * (total / max(patients, 1) - 1), total / 2))


def share_tolerance(patients: float) -> float:
    """How far to round a share of patients: by five patients' worth."""
    return min(5 / max(patients, 1), _WIDEST_SHARE)


def narrow_tolerance(cases: float) -> float:
    """How far to round a figure such as an AUROC, which one case moves by 1 / `cases` at most: by two cases."""
    return share_tolerance(2.5 * cases)


def mean_tolerance(share: float, patients: float) -> float:
    """How far to round a share of patients' hours or values. Near 0 and 1, one patient moves it less."""
    return min(20 * math.sqrt(max(share * (1 - share), 1e-4)) / max(patients, 1), _WIDEST_SHARE)


def rounded_figure(name: str, value: float) -> float:
    """Round a figure of a model's quality over a whole split. Every digit would give away the counts behind it."""
    # The change in this rate's third digit would be about one stay's hours.
    return significant(value, 2) if name == "alerts_per_100_days" else round(value, 3)


def significant(value: float, digits: int) -> float:
    return float(f"{value:.{digits}g}")
