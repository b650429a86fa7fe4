"""One ICU stay's timeline, and the values and absences behind its risk. It shows the patient's data."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass

import numpy as np
import pandas as pd
from markupsafe import Markup
from matplotlib.axes import Axes
from matplotlib.ticker import PercentFormatter

from wardflow.core.unit_names import usual_unit
from wardflow.icu.data.features_habits import Usual
from wardflow.icu.grid import Reason
from wardflow.icu.words import variable_name
from wardflow.reports.blocks import (
    COLOURS,
    GREY,
    Section,
    aside,
    canvas,
    figure,
    note,
    panel,
    paragraph,
    table,
    tiles,
)
from wardflow.reports.overview import sentence_case
from wardflow.reports.page import Chapter

_DRIVERS, _DRIVERS_EACH_WAY, _VALUES_DRAWN = 10, 6, 6
_SMALLEST_EFFECT = 0.005
_WITHHELD = {
    Reason.IMPLAUSIBLE: "implausible",
    Reason.UNPARSEABLE: "unreadable",
    Reason.NOT_YET_AVAILABLE: "not yet available",
}


@dataclass(frozen=True)
class StayExplanation:
    """Every series and table is indexed by the hour."""

    stay_id: str
    threshold: float
    risk: pd.Series
    notified_hours: Sequence[int]
    values: pd.DataFrame
    reasons: pd.DataFrame
    statics: Mapping[str, float]
    units: Mapping[str, str]
    usual: Usual
    by_value: pd.DataFrame
    """What each variable's values add to the log odds."""
    by_timing: pd.DataFrame
    """What it adds by when it was and was not measured."""
    doubts: pd.DataFrame
    """`not_scored` and `caution`, as the scores have them."""


def chapters(stays: Sequence[StayExplanation], total: int) -> list[Chapter]:
    """`total` is the number of stays that the input holds."""
    lead = []
    if total > len(stays):
        lead = [
            note(
                f"The input holds {total:,} stays. This page explains the first {len(stays)} that can be scored."
            )
        ]
    return [
        Chapter(
            f"Stay {stay.stay_id}",
            [_timeline(stay, lead if number == 0 else []), *_moments(stay), *_measurements(stay)],
        )
        for number, stay in enumerate(stays)
    ]


def _timeline(stay: StayExplanation, lead: Sequence[Markup]) -> Section:
    first_alert = f"hour {stay.notified_hours[0]}" if stay.notified_hours else "none"
    figures = {
        "Highest risk" if len(stay.risk) > 1 else "Risk": f"{stay.risk.max():.1%}",
        "Alerts from a risk of": f"{stay.threshold:.1%}",
        "First alert": first_alert,
    }
    blocks = [*lead, *_doubts(stay), tiles(figures)]
    if not stay.notified_hours:
        blocks.append(
            paragraph("The model raised no alert in this stay. That does not rule the outcome out.")
        )
    if len(stay.risk) > 1:
        blocks.append(_risk_and_effects(stay))
    return Section("Timeline", blocks)


def _doubts(stay: StayExplanation) -> list[Markup]:
    notes = []
    for column, title in (("not_scored", "Not scored"), ("caution", "Caution")):
        texts = stay.doubts[column].dropna().str.split("; ").explode()
        for text, hours in texts.index.groupby(texts.to_numpy()).items():
            runs = np.split(hours.to_numpy(int), np.flatnonzero(np.diff(hours.to_numpy(int)) > 1) + 1)
            spans = ", ".join(f"{run[0]} to {run[-1]}" if len(run) > 1 else f"{run[0]}" for run in runs)
            notes.append(note(f"{title} at hour{'s' * (len(hours) > 1)} {spans}: {text}."))
    return notes


def _effects(stay: StayExplanation) -> pd.DataFrame:
    return pd.concat({"values": stay.by_value, "timing": stay.by_timing}, axis=1)


def _risk_and_effects(stay: StayExplanation) -> Markup:
    effects, hours = _effects(stay), stay.risk.index.to_numpy()
    leading = effects.loc[:, effects.abs().max().nlargest(_DRIVERS).index]
    drawing = canvas(6, 5)
    top, bottom = drawing.subplots(2, 1, sharex=True, height_ratios=(4, 5))
    span = pd.RangeIndex(hours[0], hours[-1] + 1)
    is_withheld = span.isin(stay.doubts.index[stay.doubts["not_scored"].notna()])
    top.step(span, stay.risk.reindex(span, method="ffill").mask(is_withheld), where="mid", label="Risk")
    top.axhline(stay.threshold, color=GREY, linestyle=":", label="Threshold")
    sent = list(stay.notified_hours)
    if sent:
        top.plot(sent, stay.risk.loc[sent], "v", color=COLOURS[1], label="Alert, after silencing")
    top.set(ylabel="Risk", ylim=(0, 1.1 * max(stay.risk.max(), stay.threshold)))
    top.yaxis.set_major_formatter(PercentFormatter(1))
    drawing.legend(*top.get_legend_handles_labels(), loc="outside upper center", ncols=3)
    limit = max(leading.abs().to_numpy().max(initial=0), _SMALLEST_EFFECT)
    every_hour = leading.reindex(span, method="ffill")
    every_hour[is_withheld] = np.nan
    extent = (hours[0] - 0.5, hours[-1] + 0.5, leading.shape[1] - 0.5, -0.5)
    image = bottom.imshow(
        every_hour.T,
        cmap="RdBu_r",
        vmin=-limit,
        vmax=limit,
        aspect="auto",
        extent=extent,
        interpolation="nearest",
    )
    bottom.set_yticks(range(leading.shape[1]), [_driver(*column) for column in leading.columns], fontsize=8)
    bottom.set(xlabel="Hours since admission")
    drawing.colorbar(image, ax=bottom, label="Added to the log odds", location="bottom", shrink=0.7, pad=0.01)
    return figure(drawing, "Risk by the hour, and what raised it (red) or lowered it (blue).")


def _driver(kind: str, name: str) -> str:
    return sentence_case(variable_name(name)) + ("" if kind == "values" else ": timing")


def _measurements(stay: StayExplanation) -> list[Section]:
    """A variable with one value or none has no course to draw."""
    total = stay.by_value[stay.by_timing.columns].abs() + stay.by_timing.abs()
    names = total.max()[stay.values[total.columns].count() > 1].nlargest(_VALUES_DRAWN).index
    if names.empty:
        return []
    panels = [panel(height_in=1.9) for _ in names]
    for axes, name in zip(panels, names, strict=True):
        _measured(axes, stay, name)
    caption = "The variables that mattered most. Dotted: the usual value. Red lines: alerts. Crosses: masked values."
    return [Section("Measurements", [figure(panels, caption)])]


def _measured(axes: Axes, stay: StayExplanation, name: str) -> None:
    seen, hours = stay.values[name].dropna(), stay.values.index
    axes.plot(seen.index, seen, marker="o", markersize=2.5, linewidth=0.8)
    axes.axhline(stay.usual.value[name], color=GREY, linestyle=":", linewidth=1)
    along_the_axis = axes.get_xaxis_transform()
    axes.vlines(
        stay.notified_hours, 0, 1, transform=along_the_axis, color=COLOURS[1], linewidth=0.6, alpha=0.5
    )
    masked = hours[stay.reasons[name].isin([Reason.IMPLAUSIBLE, Reason.UNPARSEABLE])]
    axes.plot(
        masked, np.full(len(masked), 0.04), "x", transform=along_the_axis, color=COLOURS[6], markersize=4
    )
    title = _driver("values", name) + _unit(stay, name, " ({})")
    axes.set(title=title, xlabel="Hours since admission", xlim=(hours[0] - 0.5, hours[-1] + 0.5))


def _moments(stay: StayExplanation) -> list[Section]:
    """The first alert and the highest risk, each with its leading drivers."""
    moments = dict.fromkeys(stay.notified_hours[:1], "the first alert")
    moments.setdefault(int(stay.risk.idxmax()), "the highest risk")
    sections = []
    for hour, what in moments.items():
        effects = _effects(stay).loc[hour]
        blocks = [
            paragraph(f"The risk is {stay.risk.loc[hour]:.1%}."),
            _drivers(stay, hour, effects[effects >= _SMALLEST_EFFECT], "raised"),
            _drivers(stay, hour, effects[effects <= -_SMALLEST_EFFECT], "lowered"),
            aside(
                "Each row compares the odds with those that the model gives when that one thing, up to this hour, is "
                "as in the median training stay. Timing is when a variable was and was not measured. Related variables "
                "cover for one another and time in the ICU also counts, so the rows do not multiply to the whole."
            ),
        ]
        sections.append(Section(f"Hour {hour}" + (f": {what}" if len(stay.risk) > 1 else ""), blocks))
    return sections


def _drivers(stay: StayExplanation, hour: int, effects: pd.Series, did: str) -> Markup:
    if effects.empty:
        return paragraph(f"Nothing {did} the risk by much.")
    rows = (
        [
            _driver(kind, name),
            *(_value if kind == "values" else _timing)(stay, name, hour),
            f"×{np.exp(effects[kind, name]):.2f}",
        ]
        for kind, name in effects.abs().nlargest(_DRIVERS_EACH_WAY).index
    )
    return table(["Variable", "In this stay", "Usual", "Odds"], rows, f"What {did} the risk")


def _value(stay: StayExplanation, name: str, hour: int) -> list[str]:
    unit = _unit(stay, name, " {}")
    usual = f"{stay.usual.value[name]:.3g}{unit}"
    if name in stay.statics:
        return ["unknown" if np.isnan(stay.statics[name]) else f"{stay.statics[name]:.4g}{unit}", usual]
    seen = stay.values.loc[:hour, name].dropna()
    span = f", from {seen.min():.4g} to {seen.max():.4g} so far" if seen.nunique() > 1 else ""
    return [f"{seen.iloc[-1]:.4g}{unit} at hour {seen.index[-1]}{span}", usual]


def _timing(stay: StayExplanation, name: str, hour: int) -> list[str]:
    so_far = stay.values.loc[:hour, name]
    seen = so_far.dropna()
    actual = "absent: no value yet"
    if len(seen):
        actual = f"measured in {len(seen)} of {len(so_far)} hours, last at hour {seen.index[-1]}"
    reasons = set(stay.reasons.loc[seen.index[-1] if len(seen) else None : hour, name])
    if withheld := [text for reason, text in _WITHHELD.items() if reason in reasons]:
        actual += f"; a result was {' or '.join(withheld)}"
    interval_h = stay.usual.interval_h.get(name)
    return [actual, f"every {interval_h} h" if interval_h else "not measured"]


def _unit(stay: StayExplanation, name: str, form: str) -> str:
    return form.format(unit) if (unit := usual_unit(stay.units[name])) else ""
