"""Every version with its status, and its figures over time."""

from collections.abc import Sequence

from markupsafe import Markup
from matplotlib.ticker import MaxNLocator

from wardflow.operations.pages.addresses import card_of, drift_of, report_of
from wardflow.operations.pages.decisions import history_table, unbroken
from wardflow.registry.registry import Registry
from wardflow.registry.version import Version
from wardflow.reports.blocks import (
    Section,
    details,
    figure,
    figure_name,
    headline_figure,
    link,
    links,
    note,
    panel,
    paragraph,
    table,
    verdict,
)
from wardflow.reports.overview import sentence_case
from wardflow.reports.page import Chapter, render_page


def render_index(registry: Registry) -> str:
    """For reports/index.html: links are relative to it."""
    chapters = [Chapter(model, [_versions(registry, model)]) for model in registry.models]
    entries = [entry for entry in reversed(registry.history) if entry["event"] != "looked"]
    log = details(f"All {len(entries):,} entries other than looks at patients' data", history_table(entries))
    return render_page("Model versions", [*chapters, Chapter("History", [Section("Who did what", [log])])])


def _versions(registry: Registry, model: str) -> Section:
    versions, champion = registry.of(model), registry.champion(model)
    names = list(dict.fromkeys(name for version in versions for name in version.headline))
    is_one_outcome = len({version.predicts for version in versions}) == 1
    header = [
        "Version",
        "Status",
        "Registered",
        *map(figure_name, names),
        "Uses of the test patients",
        "More",
    ]
    rows = [_row(registry, version, names) for version in reversed(versions)]
    if not is_one_outcome:
        header.append("Outcome")
        rows = [[*row, version.predicts] for row, version in zip(rows, reversed(versions), strict=True)]
    blocks = [
        verdict(f"{champion.name} is in use.", "good")
        if champion
        else verdict("No version is in use.", "wait"),
        *([paragraph(f"The outcome is {versions[0].predicts}.")] if is_one_outcome else []),
        *(
            [links({"Drift in new data": drift_of(model)})]
            if (registry.workspace.reports / drift_of(model)).exists()
            else []
        ),
        table(header, rows),
    ]
    return Section(
        "Versions",
        [
            *blocks,
            *(_trend(registry, versions, names) if names else [note("Too few cases to judge any version.")]),
        ],
    )


def _row(registry: Registry, version: Version, names: Sequence[str]) -> list[object]:
    status = registry.statuses[version.name] + (" (synthetic data)" if version.synthetic else "")
    status += f" (figures of {version.tested_as})" if version.tested_as else ""
    uses = judged["test_uses"] if (judged := registry.verdicts.get(version.name)) else None
    figures = (headline_figure(name, version.headline.get(name)) for name in names)
    report, card = (
        link(version.name, report_of(version.name)),
        link("Card and lineage", card_of(version.name)),
    )
    return [report, status, unbroken(version.created[:10]), *figures, uses, card]


def _trend(registry: Registry, versions: Sequence[Version], names: Sequence[str]) -> list[Markup]:
    """A figure that only one version has is no trend."""
    promoted, panels = {entry["model"] for entry in registry.history if entry["event"] == "promoted"}, []
    for name in names[:4]:
        known = {v.number: value for v in versions if (value := v.headline.get(name)) is not None}
        if len(known) < 2:
            continue
        axes = panel(height_in=2, title=sentence_case(figure_name(name)), xlabel="Version")
        axes.plot(list(known), list(known.values()), marker=".", linewidth=1)
        ringed = [v.number for v in versions if v.name in promoted and v.number in known]
        axes.plot(ringed, [known[number] for number in ringed], "o", fillstyle="none", markersize=10)
        axes.margins(0.12)
        axes.xaxis.set_major_locator(MaxNLocator(integer=True, min_n_ticks=1))
        panels.append(axes)
    caption = "Each version on the test patients of its day. Rings mark those that were promoted."
    return [figure(panels, caption)] if panels else []
