"""When a rule first holds in each stay."""

from collections.abc import Mapping, Sequence

import numpy as np
import pandas as pd
from numpy.typing import NDArray

from wardflow.icu.data.kinds import fits
from wardflow.icu.data.masking import is_outside
from wardflow.icu.rules.language import Condition
from wardflow.icu.sources.tables import HOUR_S, Tables, numbers, positions
from wardflow.icu.sources.variables import Mapped, wildcards

_Floats = NDArray[np.floating]


def rule_onset(tables: Tables, rule: Sequence[Condition], variables: Mapping[str, Mapped]) -> _Floats:
    """The first time at which every condition holds, by when things happened and not when they were charted."""
    spans = [_spans(tables, condition, variables[condition.variable]) for condition in rule]
    moments = pd.concat(spans)[["stay", "from_s"]].sort_values("from_s")
    moments["from_s"] = moments["from_s"].clip(lower=0)
    for span in spans:
        found = pd.merge_asof(moments, span, on="from_s", by="stay")
        moments = found.loc[found["to_s"] >= found["from_s"], ["stay", "from_s"]]
    onset_s = moments.groupby("stay")["from_s"].min().reindex(range(len(tables.stays))).to_numpy(dtype=float)
    return np.where(onset_s <= numbers(tables.stays["end_s"]), onset_s, np.nan)


def _spans(tables: Tables, condition: Condition, variable: Mapped) -> pd.DataFrame:
    """From when each value meets the condition, and until when it or an earlier one does. Both ends count."""
    chosen = positions(tables.events["variable"], [variable.name]) == 0
    events = tables.events.filter(chosen)
    number = numbers(events["number"])
    met = events["absent_reason"].is_null().to_numpy() & events["superseded_s"].is_null().to_numpy()
    met &= ~is_outside(number, variable.entry.low, variable.entry.high)
    # ">2" is above 2, and "<2" is below it.
    step = np.array([-np.inf, np.inf, np.nan], np.float32)[positions(events["comparator"], ["<", ">"])]
    number = np.where(np.isnan(step), number, np.nextafter(number, step))
    for test, bound in (
        (np.greater, condition.above),
        (np.greater_equal, condition.at_least),
        (np.less, condition.below),
        (np.less_equal, condition.at_most),
    ):
        met &= True if bound is None else test(number, np.float32(bound))
    if condition.category is not None:
        met &= fits(events["category"], wildcards(variable.settings.categories[condition.category]))
    from_s = numbers(events["measured_s"])
    to_s = (
        np.nan_to_num(numbers(events["end_s"]), nan=np.inf) if variable.entry.kind == "interval" else from_s
    )
    spans = pd.DataFrame(
        {"stay": tables.stay_of_event[chosen], "from_s": from_s, "to_s": to_s + condition.for_hours * HOUR_S}
    )
    spans = spans[met].sort_values("from_s")
    return spans.assign(to_s=spans.groupby("stay")["to_s"].cummax())
