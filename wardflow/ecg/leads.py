"""The standard form of an ECG: twelve leads in a fixed order, one rate, and why a sample may be masked."""

from enum import IntEnum

LEADS = ("I", "II", "III", "aVR", "aVL", "aVF", "V1", "V2", "V3", "V4", "V5", "V6")
RATE_HZ = 100

_POSITION = {name.casefold(): position for position, name in enumerate(LEADS)}
_PREFIXES = ("mdc_ecg_lead_", "lead ", "lead_", "ecg ", "ecg_")


class Reason(IntEnum):
    """Why a sample is masked. The numbers are stored, so they never change."""

    OBSERVED = 0
    LEAD_ABSENT = 1
    NOT_MEASURED = 2
    IMPLAUSIBLE = 3
    FLAT = 4
    CLIPPED = 5

    @property
    def text(self) -> str:
        return self.name.lower().replace("_", " ")


def lead_position(name: str) -> int | None:
    """Where a channel of this name belongs in LEADS, or None: a bare V, an MCL1 or an MLII is never guessed.

    >>> [lead_position(name) for name in ("AVR", "Lead II", "V")]
    [3, 1, None]
    """
    plain = name.strip().casefold()
    for prefix in _PREFIXES:
        plain = plain.removeprefix(prefix)
    return _POSITION.get(plain.strip())
