"""The class densities with their decision regions, and what is found without labels."""

from collections.abc import Mapping

import numpy as np
from markupsafe import Markup
from matplotlib.axes import Axes
from matplotlib.lines import Line2D

from wardflow.core.privacy import MIN_PATIENTS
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
    table,
)
from wardflow.rhythm.results import DensitiesSummary, MeasureCurves, Surface, UnlabelledFit

NAMES = {
    "learned": "Learned measure",
    "leakage": "Leakage",
    "tcsc": "TCSC",
    "sample_entropy": "Sample entropy",
    "fsmn": "FSMN",
    "a2": "A2",
    "phase_space_fill": "Phase-space fill",
}
CLASSES = ("Non-shockable", "Shockable")

# Under a two-dimensional Gaussian's peak by this much lie the ellipses that hold 90% and 50% of it.
_CONTOURS = (-np.log(10), -np.log(2))


def sections(summary: DensitiesSummary) -> list[Section]:
    unlabelled = [_unlabelled(summary["unlabelled"])] if "unlabelled" in summary else []
    return [Section("Densities and decision regions", _decision(summary)), *unlabelled]


def measure_name(name: str) -> str:
    return NAMES.get(name, name.replace("_", " ").replace(" hz", " Hz"))


def describe_rule(summary: DensitiesSummary) -> str:
    decision = summary["decision"]
    return (
        f"The decision rests on: {', '.join(measure_name(name).lower() for name in decision['measures'])}. Each class "
        f"has a {summary['density']} density there. With a prior of {decision['prior']:g} for a shockable rhythm, and "
        f"a miss costing {decision['miss_cost']:g} where a false alert costs 1, an alert has the lesser expected loss "
        f"from a risk of {summary['threshold']:.3f}. The learned measure is a weighted sum of "
        f"{len(summary['weights'])} measures of the window's shape and spectrum."
    )


def draw_densities(axes: Axes, name: str, curves: MeasureCurves) -> None:
    low, high = curves["range"]
    grid = np.linspace(low, high, len(curves["alerts"]))
    edges = np.linspace(low, high, len(curves["histograms"][0]) + 1)
    for label, colour, bars, line in zip(
        CLASSES, COLOURS, curves["histograms"], curves["densities"], strict=False
    ):
        axes.stairs(bars, edges, fill=True, color=colour, alpha=0.25)
        axes.plot(grid, line, color=colour, label=label)
    shading = {"color": COLOURS[4], "alpha": 0.15, "linewidth": 0, "label": "Alert"}
    axes.fill_between(grid, 0, 1, where=curves["alerts"], transform=axes.get_xaxis_transform(), **shading)  # type: ignore[arg-type]
    axes.set(title=f"{measure_name(name)}, AUROC {curves['auroc']:.3f}", xlim=curves["range"], yticks=[])


def _decision(summary: DensitiesSummary) -> list[Markup]:
    weights = sorted(summary["weights"].items(), key=lambda item: -abs(item[1]))
    return [
        paragraph(describe_rule(summary)),
        _densities(summary["measures"])
        if "measures" in summary
        else note(f"The densities are not drawn: a class has under {MIN_PATIENTS} training patients."),
        details(
            "Which family of density fits held-out patients",
            table(["Density", "Mean log-likelihood"], summary["held_out"].items()),
        ),
        details(
            "The learned measure's weights",
            table(["Measure", "Weight per standard deviation"], ((measure_name(n), w) for n, w in weights)),
        ),
    ]


def _densities(measures: Mapping[str, MeasureCurves]) -> Markup:
    panels = [panel(2.9, 2.3) for _ in measures]
    for axes, (name, curves) in zip(panels, measures.items(), strict=True):
        draw_densities(axes, name, curves)
        legend(axes, 3, columnspacing=0.8, handlelength=1)
    return figure(
        panels,
        "Each class's histogram and fitted density on training patients. Where it is shaded, that measure alone "
        "would alert.",
    )


def _unlabelled(found: UnlabelledFit) -> Section:
    ends = np.array([path[-1] for path in found["paths"]])
    blocks = [
        paragraph(
            "EM fitted two Gaussians to leakage and TCSC without seeing a label. Its components need not be the "
            f"clinical classes: their agreement (adjusted Rand index, 0 by chance) is {cell(found['agreement'], 2)}. "
            f"{(ends > ends.max() - 1e-3).sum()} of {len(ends)} random starts reached the best likelihood."
        ),
        _em_figure(found),
    ]
    if found["shares"]:
        rows = (
            [f"Component {k + 1}", *(f"{s:.1%}" for s in shares)] for k, shares in enumerate(found["shares"])
        )
        blocks.append(table(["Share of each true class", *CLASSES], rows))
    return Section("Without labels", blocks)


def _em_figure(found: UnlabelledFit) -> Markup:
    truth, fitted, climb = (panel(2.9, 3.2) for _ in range(3))
    _contours(truth, found["axes"], dict(zip(CLASSES, found["classes"], strict=True)), COLOURS)
    truth.set_title("True classes")
    components = {f"Component {k + 1}": surface for k, surface in enumerate(found["components"] or ())}
    _contours(fitted, found["axes"], components, COLOURS[2:])
    fitted.set_title("EM, without labels")
    fitted.plot(*np.reshape(found["modes"], (-1, 2)).T, "x", color=COLOURS[6])
    for path in found["paths"]:
        climb.plot(
            np.arange(1, len(path) + 1),
            path,
            color=GREY,
            linewidth=1,
            marker="o",
            markevery=[-1],
            markersize=3,
        )
    best = max(path[-1] for path in found["paths"])
    lowest = min(path[1] for path in found["paths"])
    climb.set(title="EM from several starts", xlabel="Step", ylabel="Mean log-likelihood")
    climb.set_ylim(lowest - 0.02, best + 0.02)
    return figure(
        [truth, fitted, climb],
        "Ellipses hold 50% and 90% of each Gaussian. Crosses are the modes that mean shift finds.",
    )


def _contours(
    axes: Axes,
    spans: Mapping[str, tuple[float, float]],
    surfaces: Mapping[str, Surface],
    colours: tuple[str, ...],
) -> None:
    (across, across_span), (up, up_span) = spans.items()
    handles = []
    for (label, surface), colour in zip(surfaces.items(), colours, strict=False):
        grids = (np.linspace(low, high, len(surface)) for low, high in (across_span, up_span))
        axes.contour(*grids, surface, _CONTOURS, colors=colour, linestyles="solid", linewidths=[0.8, 1.6])
        handles.append(Line2D([], [], color=colour, label=label))
    axes.set(xlabel=measure_name(across), ylabel=measure_name(up), xlim=across_span, ylim=up_span)
    legend(axes, handles=handles)
