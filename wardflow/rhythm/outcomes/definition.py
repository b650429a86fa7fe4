"""What rhythm settings predict: in words, and as the settings that two comparable models must share."""

from wardflow.config.outcome import Outcome
from wardflow.rhythm.config import RhythmSettings


def outcome_of(section: RhythmSettings) -> Outcome:
    rate = section.labels.rapid_bpm
    words = f"a shockable rhythm: ventricular fibrillation, flutter, or tachycardia over {rate:g} a minute"
    return Outcome(words, {"labels.rapid_bpm": rate})
