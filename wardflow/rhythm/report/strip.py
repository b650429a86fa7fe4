"""One patient's strip, with each window's decision and the measures behind it."""

from collections.abc import Mapping

import numpy as np
import pandas as pd
from markupsafe import Markup
from matplotlib.axes import Axes

from wardflow.reports.blocks import (
    COLOURS,
    GREY,
    Section,
    cell,
    details,
    figure,
    legend,
    note,
    panel,
    paragraph,
    tiles,
)
from wardflow.rhythm.data.windows import WINDOW_S, Strip
from wardflow.rhythm.report.densities import NAMES, describe_rule, draw_densities, measure_name
from wardflow.rhythm.report.sections import CAUTION
from wardflow.rhythm.results import DensitiesSummary
from wardflow.rhythm.scoring.cautions import REPAIRED

MAX_DRAWN = 300
"""Windows of one record: 40 minutes."""

_MAX_NAMED = 50
_KINDS = {
    "shockable": "unscored windows that look shockable",
    "spoilt": "a signal that is lost or spoilt just after an alert",
    "alert": "alerts",
    "repaired": "windows that were scored despite gaps or clipping",
}
_WIDTH, _HEIGHT, _POINTS = 1000, 70, 1000
_WINDOW = Markup(
    '<figure class="{kind}" style="margin:0 0 .7rem;padding-left:.5rem;border-left:4px solid {colour}">'
    '<div><b style="color:{colour}">{time}: {verdict}</b></div>'
    '<svg role="img" aria-label="The ECG from {time}" viewBox="0 0 {width} {height}" preserveAspectRatio="none" '
    'style="width:100%;min-height:3.5rem;display:block;'
    'background:#fffafa" fill="none" stroke-linejoin="round"><path d="{grid}" stroke="#f0cccc"/>'
    '<path d="{trace}" stroke="#222" vector-effect="non-scaling-stroke"/></svg>'
    "<figcaption>{reasons}</figcaption></figure>"
)


def sections(
    strip: Strip, windows: pd.DataFrame, terms: pd.DataFrame, model: DensitiesSummary
) -> list[Section]:
    """`terms` has what each measure added to the learned one, and `model` is the densities' summary."""
    counts = {
        "Windows": len(windows),
        "Alerts": windows["alert"].sum(),
        "Not scored": windows["not_scored"].count(),
    }
    drawn = _chosen(windows)
    scope = (
        "Every window"
        if len(drawn) == len(windows)
        else f"The {len(drawn)} windows nearest to a change of decision"
    )
    alerts = windows[windows["alert"]]
    first = (
        Section(
            f"The first alert, at {_clock(int(alerts['start_s'].iloc[0]))}",
            [*_warnings(windows), _window(strip, alerts.iloc[0], terms, "first")],
        )
        if len(alerts)
        else Section(
            "No alert", [*_warnings(windows), paragraph("No window of this record raised an alert.")]
        )
    )
    return [
        first,
        Section(
            "Decisions",
            [
                note(CAUTION),
                tiles({name: cell(int(count)) for name, count in counts.items()}),
                *_overview(windows, model),
                details("How the detector decides", paragraph(describe_rule(model))),
            ],
        ),
        Section(
            "The strip",
            [
                paragraph(f"{scope}, each scaled to its own height. Vertical lines are 1 s apart."),
                *(_window(strip, window, terms) for _, window in drawn.iterrows()),
            ],
        ),
    ]


def choice_section(shown: int, total: int, left_out: pd.DataFrame, problems: Mapping[str, str]) -> Section:
    """`left_out` counts the windows of each of _KINDS by record, and `problems` say why a record was not read."""
    texts = [
        f"This page shows {shown} of {total:,} records: first those whose unscored windows look shockable, then "
        "those with other cautions or alerts. Name one file to see another."
    ]
    for kind, words in _KINDS.items():
        if names := left_out.index[left_out[kind] > 0].tolist():
            texts.append(f"Not shown, with {words}: {_listed(names)}.")
    if problems:
        texts.append(f"Not read: {_listed([f'{name} ({why})' for name, why in problems.items()])}.")
    return Section("Records left out", [note(text) for text in texts])


def _listed(names: list[str]) -> str:
    more = len(names) - _MAX_NAMED
    return ", ".join(names[:_MAX_NAMED]) + (
        f" and {more:,} more, which `wardflow score` lists" if more > 0 else ""
    )


def _warnings(windows: pd.DataFrame) -> list[Markup]:
    return [
        note(
            f"{caution.capitalize()} in {len(starts_s):,} of {len(windows):,} windows, first at "
            f"{_clock(starts_s.min())}. "
            + ("Such a decision is less sure" if caution == REPAIRED else "Such a window cannot alert")
            + ": look at the strip."
        )
        for caution, starts_s in windows.dropna(subset="caution").groupby("caution")["start_s"]
    ]


def _clock(seconds: int) -> str:
    return f"{seconds // 3600}:{seconds // 60 % 60:02}:{seconds % 60:02}"


def _chosen(windows: pd.DataFrame) -> pd.DataFrame:
    places = np.arange(len(windows))
    changes = np.flatnonzero(np.diff(windows["alert"] | windows["caution"].notna(), prepend=False))
    marks = np.concatenate([[-np.inf], changes if len(changes) else [0], [np.inf]])
    after = marks.searchsorted(places)
    distance = np.minimum(marks[after] - places, places - marks[after - 1])
    return windows.iloc[np.sort(np.argsort(distance, kind="stable")[:MAX_DRAWN])]


def _overview(windows: pd.DataFrame, model: DensitiesSummary) -> list[Markup]:
    """One window has no course to draw."""
    panels = [_course(windows, model["threshold"])] if len(windows) > 1 else []
    captions = ["Each window's risk of a shockable rhythm, and its decision."] * len(panels)
    if "measures" in model:
        name, axes = model["decision"]["measures"][0], panel(height_in=2.6)
        draw_densities(axes, name, model["measures"][name])
        values = windows.reindex(columns=[name])[name].dropna().clip(*axes.get_xlim()).round(2).unique()
        axes.plot(values, np.zeros(len(values)), "|", color="#222", markersize=14, label="This record")
        axes.set_title(measure_name(name))
        legend(axes)
        panels.append(axes)
        captions.append("This record's windows on the densities of training patients.")
    return [figure(panels, " ".join(captions))] if panels else []


def _course(windows: pd.DataFrame, threshold: float) -> Axes:
    axes, edges_min = panel(height_in=2.6), np.arange(len(windows) + 1) * WINDOW_S / 60
    axes.stairs(
        windows["not_scored"].notna(), edges_min, fill=True, color=GREY, alpha=0.4, label="Not scored"
    )
    axes.stairs(windows["alert"], edges_min, fill=True, color=COLOURS[1], alpha=0.25, label="Alert")
    if (cautioned := windows["caution"].notna()).any():
        axes.stairs(cautioned, edges_min, color=COLOURS[1], hatch="//", label="Caution")
    axes.stairs(windows["risk"], edges_min, baseline=None, color=COLOURS[6], label="Risk")
    axes.axhline(threshold, color=GREY, linestyle=":")
    axes.set(xlabel="Minutes", ylabel="Risk", xlim=(0, edges_min[-1]), ylim=(-0.02, 1.02))
    legend(axes)
    return axes


def _window(strip: Strip, window: pd.Series, terms: pd.DataFrame, kind: str = "window") -> Markup:
    start_s = int(window["start_s"])
    is_cautioned = pd.notna(window["caution"]) and pd.notna(window["not_scored"])
    if is_cautioned:
        colour, verdict = COLOURS[1], f"{window['caution']} ({window['not_scored']})"
    elif pd.notna(window["not_scored"]):
        colour, verdict = "#5c6570", f"not scored, {window['not_scored']}"
    else:
        colour, verdict = (COLOURS[1], "alert") if window["alert"] else (COLOURS[0], "no alert")
        verdict += f", risk {window['risk']:.3f}" + (f" ({REPAIRED})" if window["repaired"] else "")
    samples = strip.millivolts[int(start_s * strip.rate_hz) :][: int(WINDOW_S * strip.rate_hz)]
    valid = samples[np.isfinite(samples)]
    reasons = [f"{np.ptp(valid):.2f} mV peak to peak."] if len(valid) else []
    if is_cautioned or window["repaired"] or pd.isna(window["gated"]):
        is_for = window["alert"] or is_cautioned
        pulls = terms.loc[window.name].sort_values(ascending=not is_for)[:4]
        reasons.append(", ".join(f"{title} {window[name]:.2f}" for name, title in NAMES.items()) + ".")
        reasons.append(
            f"Strongest terms {'for' if is_for else 'against'} a shockable rhythm: "
            + ", ".join(f"{measure_name(n)} {v:+.2f}" for n, v in pulls.items())
            + "."
        )
    return _WINDOW.format(
        kind=kind,
        colour=colour,
        verdict=verdict,
        time=_clock(start_s),
        width=_WIDTH,
        height=_HEIGHT,
        grid="".join(f"M{x} 0V{_HEIGHT}" for x in range(0, _WIDTH + 1, _WIDTH // WINDOW_S)),
        trace=_trace(samples, valid) if len(valid) else "",
        reasons=" ".join(reasons),
    )


def _trace(samples: np.ndarray, valid: np.ndarray) -> str:
    """The pen lifts over invalid samples."""
    places = np.arange(0, len(samples), max(len(samples) // _POINTS, 1))
    heights = _HEIGHT - 2 - (_HEIGHT - 4) * (samples[places] - valid.min()) / max(np.ptp(valid), 0.2)
    is_drawn = np.isfinite(heights)
    starts = is_drawn & ~np.append(False, is_drawn[:-1])
    points = zip(starts[is_drawn], places[is_drawn] * _WIDTH / len(samples), heights[is_drawn], strict=True)
    return "".join(f"{'M' if start else ' '}{x:.4g} {y:.1f}" for start, x, y in points)
