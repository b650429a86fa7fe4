"""What ECG settings predict: in words, and as the settings that two comparable models must share."""

from collections.abc import Collection

from wardflow.config.outcome import Outcome
from wardflow.ecg.config import EcgData

_MOST_LABELS_NAMED = 8


def outcome_of(section: EcgData, labels: Collection[str]) -> Outcome:
    """`labels` are those that the model learnt."""
    config = section.labels
    definition = {f"labels.{key}": sorted(getattr(config, key)) for key in ("columns", "only", "future")}
    definition |= {f"labels.{key}": getattr(config, key) for key in ("set", "gap_days", "horizon_days")}
    named = ", ".join(labels) if 0 < len(labels) <= _MOST_LABELS_NAMED else f"{len(labels)} findings"
    if not config.future:
        return Outcome(f"{named} on this ECG", definition)
    end = f"to {config.horizon_days:g}" if config.horizon_days else "or more"
    return Outcome(f"{named} {config.gap_days:g} {end} days after this ECG", definition)
