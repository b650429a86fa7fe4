"""The rate of an ECG in standard form, and why a sample of a lead may be masked."""

from enum import IntEnum

RATE_HZ = 100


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
