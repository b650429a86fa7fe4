"""A second unit for a quantity."""

from dataclasses import dataclass


@dataclass(frozen=True)
class OtherUnit:
    """A unit that a variable is also charted in: `value * scale + shift` is in the variable's own."""

    name: str
    scale: float
    shift: float = 0.0
