"""Every version with its status, and its figures over time."""

from collections.abc import Sequence

from markupsafe import Markup
from matplotlib.ticker import MaxNLocator

from wardflow.operations.pages.decisions import history_table
from wardflow.registry.registry import Registry
from wardflow.registry.version import Version
from wardflow.reports.blocks import (
    Section,
    canvas,
    details,
    figure,
    figure_name,
    headline_figure,
    note,
    table,
)
from wardflow.reports.page import Chapter, render_page


def render_index(registry: Registry) -> str:
    """For reports/index.html: links are relative to it."""
    chapters = []
    for model in registry.models:
        versions = registry.of(model)
        names = list(dict.fromkeys(name for version in versions for name in version.headline))
        header = [
            "Version",
            "Status",
            "Outcome",
            "Registered",
            *map(figure_name, names),
            "Uses of the test patients",
        ]
        listing = table(header, (_row(registry, version, names) for version in reversed(versions)))
        trend = _trend(registry, versions, names) if names else note("Too few cases to judge any version.")
        chapters.append(Chapter(model, [Section("Versions", [trend, listing])]))
    entries = [entry for entry in reversed(registry.history) if entry["event"] != "looked"]
    log = details(f"All {len(entries):,} entries other than looks at patients' data", history_table(entries))
    return render_page("Model versions", [*chapters, Chapter("History", [Section("Who did what", [log])])])


def _row(registry: Registry, version: Version, names: Sequence[str]) -> list[object]:
    link = Markup('<a href="../registry/{}/{}/report.html">{}</a>').format(
        version.model, version.number, version.name
    )
    status = registry.statuses[version.name] + (" (synthetic data)" if version.synthetic else "")
    status += f" (figures of {version.tested_as})" if version.tested_as else ""
    uses = verdict["test_uses"] if (verdict := registry.verdicts.get(version.name)) else None
    figures = (headline_figure(version.headline.get(name)) for name in names)
    return [link, status, version.predicts, version.created[:10], *figures, uses]


def _trend(registry: Registry, versions: Sequence[Version], names: Sequence[str]) -> Markup:
    drawing = canvas(9, 2.4)
    promoted = {entry["model"] for entry in registry.history if entry["event"] == "promoted"}
    for axes, name in zip(drawing.subplots(1, len(names[:4]), squeeze=False)[0], names[:4], strict=False):
        known = [version for version in versions if version.headline.get(name) is not None]
        axes.plot([v.number for v in known], [v.headline[name] for v in known], marker=".", linewidth=1)
        champions = [version for version in known if version.name in promoted]
        axes.plot(
            [v.number for v in champions],
            [v.headline[name] for v in champions],
            "o",
            fillstyle="none",
            markersize=10,
        )
        axes.set(title=figure_name(name), xlabel="Version")
        axes.xaxis.set_major_locator(MaxNLocator(integer=True, min_n_ticks=1))
    return figure(
        drawing, "Each version on the test patients of its day. Rings mark those that were promoted."
    )
