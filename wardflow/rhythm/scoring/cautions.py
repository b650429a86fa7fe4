"""Cautions for windows that were repaired, and for those that cannot alert but may well be shockable."""

import pandas as pd

from wardflow.rhythm.data.windows import FLAT
from wardflow.rhythm.models.detector import Detector

LOOKS_SHOCKABLE = "the rhythm is not scored but looks shockable"
AFTER_ALERT = "the signal is lost or spoilt just after an alert"
REPAIRED = "the window has gaps or is clipped, and is scored on what is left"

_SHARE_OF_THRESHOLD = 0.5  # what spoils a window lowers its risk, and a caution costs less than an alert
_WINDOWS_AFTER_ALERT = 3


def cautions(windows: pd.DataFrame, detector: Detector) -> pd.Series:
    """For one strip's windows in order, with their decisions and all their measures. No later window counts."""
    unscored = windows[windows["not_scored"].notna()]
    found = pd.Series(index=windows.index, dtype="str")
    found[windows["repaired"] & windows["not_scored"].isna()] = REPAIRED
    if len(unscored):
        # Fibrillation often saturates the amplifier, and then leaves too little to measure.
        trusted = windows["risk"].where(windows["alert"] | ~windows["repaired"])
        last_risk = trusted.ffill(limit=_WINDOWS_AFTER_ALERT)[unscored.index]
        found[unscored.index[(last_risk >= detector.threshold) & (unscored["not_scored"] != FLAT)]] = (
            AFTER_ALERT
        )
        measures = detector.learned.extend(unscored)
        risk = detector.densities.predict_proba(measures[detector.deciding])[:, 1]
        # Far out the wider density wins, whichever class it is, but the learned log odds keep their sign.
        is_suspect = (risk >= _SHARE_OF_THRESHOLD * detector.threshold) | (measures["learned"] > 0)
        found[unscored.index[is_suspect]] = LOOKS_SHOCKABLE
    return found
