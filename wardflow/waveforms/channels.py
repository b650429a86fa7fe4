"""The names of the twelve leads, and the units of voltage, as files spell them."""

import re
from functools import lru_cache

import numpy as np
from numpy.typing import NDArray

LEADS = ("I", "II", "III", "aVR", "aVL", "aVF", "V1", "V2", "V3", "V4", "V5", "V6")

_POSITION = {name.casefold(): position for position, name in enumerate(LEADS)}
_PREFIXES = re.compile(r"(?:(?:mdc|e[ck]g|lead)[ _]*)*")
_UNITS_PER_MV = {
    **dict.fromkeys(("mv", "millivolt"), 1.0),
    **dict.fromkeys(("uv", "μv", "microvolt"), 1e3),
    **dict.fromkeys(("nv", "nanovolt"), 1e6),
    **dict.fromkeys(("v", "volt"), 1e-3),
}


def lead_position(name: str) -> int | None:
    """Where a channel of this name belongs in LEADS, or None: a bare V, an MCL1 or an MLII is never guessed.

    >>> [lead_position(name) for name in ("AVR", "Lead II", "V")]
    [3, 1, None]
    """
    return _POSITION.get(_PREFIXES.sub("", name.strip().casefold(), count=1))


def units_per_mv(unit: str) -> float | None:
    """None for what is no unit of voltage. Folding case also turns the micro sign into the Greek letter."""
    return _UNITS_PER_MV.get(unit.strip().casefold().removesuffix("s"))


@lru_cache(maxsize=256)
def steps_per_mv_of(units: tuple[str, ...], gains: tuple[float, ...]) -> NDArray[np.float64] | None:
    """Each channel's stored steps per millivolt. None if some unit is no voltage."""
    factors = [units_per_mv(unit) for unit in units]
    return None if None in factors else np.array(factors, dtype=float) * gains
