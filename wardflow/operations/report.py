"""The pages under reports/: the newest versions on one page, the list, and each version's report and card.

A sealed report never changes, and was written before its gate. These pages are copies of it with the verdict, the
status and the links of today, which each decision renews without drawing a figure again.
"""

from collections.abc import Mapping, Sequence
from functools import cache
from importlib import metadata
from pathlib import Path

from markupsafe import Markup

from wardflow.core.errors import VerificationFailed
from wardflow.core.files import digest, read_json, write_json, write_text
from wardflow.core.locks import hold
from wardflow.core.workspace import Workspace
from wardflow.operations.audit.lineage import events_of, show
from wardflow.operations.pages import addresses
from wardflow.operations.pages.card import owners_statements, render_card
from wardflow.operations.pages.decisions import gate_blocks, history_table
from wardflow.operations.pages.index import render_index
from wardflow.operations.pages.links import links_from
from wardflow.operations.pages.standing import standing
from wardflow.operations.pages.version import Subject, live_parts, render_report
from wardflow.registry.registry import WAIT_S, Registry
from wardflow.registry.version import Version
from wardflow.reports.blocks import note
from wardflow.reports.page import has_slots, refill, render_page

_WRITTEN = "versions/written.json"
"""By version, a digest of what its pages were last written from."""


def write_report(workspace: Workspace, folder: Path) -> None:
    registry = Registry.open(workspace)
    versions = [version for model in workspace.params().models if (version := registry.latest(model))]
    subjects = list(map(Subject.of, versions))
    page = render_report(subjects)
    with hold(workspace, "pages", WAIT_S):
        write_text(folder / "report.html", page)
    write_json(
        folder / "report.json",
        {
            version.model: {
                "model": version.name,
                "outcome": version.predicts,
                "synthetic": version.synthetic,
                "headline": subject.results["evaluate"]["headline"],
                "results": subject.results,
            }
            for version, subject in zip(versions, subjects, strict=True)
        },
    )
    refresh_pages(workspace)


def refresh_pages(workspace: Workspace) -> None:
    """Bring the list, the latest report and the versions' pages up to the history."""
    with hold(workspace, "pages", WAIT_S):
        registry, reports = Registry.open(workspace), workspace.reports
        release = metadata.version("wardflow")
        written = read_json(reports / _WRITTEN) if (reports / _WRITTEN).exists() else {}
        statements, sources = cache(lambda model: owners_statements(workspace, model)), {}
        for name, version in registry.versions.items():
            parts = _live_parts(registry, version, addresses.report_of(name))
            sources[name] = digest([release, parts, statements(version.model)])
            pages = (reports / page for page in addresses.pages_of(name))
            if sources[name] == written.get(name) and all(page.exists() for page in pages):
                continue
            try:
                _write_version(registry, version, parts, statements(version.model))
            except VerificationFailed:
                # It must not stand in the way of a rollback, and is tried again until it has been restored.
                _write_damaged(registry, version)
                del sources[name]
        if sources != written:
            write_json(reports / _WRITTEN, sources)
        if workspace.latest_report.exists():
            page = workspace.latest_report.read_text(encoding="utf-8")
            for version in registry.versions.values():
                if f"standing of {version.name}-" in page:
                    page = refill(page, _live_parts(registry, version, addresses.LATEST))
            write_text(workspace.latest_report, page)
        write_text(reports / addresses.INDEX, render_index(registry))


def _links(registry: Registry, version: Version, page: str) -> Markup:
    name, drift = version.name, addresses.drift_of(version.model)
    targets = {"All versions": addresses.INDEX, "Report": addresses.report_of(name)}
    if page == addresses.LATEST:
        del targets["Report"]
    targets["Card and lineage"] = addresses.card_of(name)
    if (registry.workspace.reports / drift).exists():
        targets["Drift"] = drift
    return links_from(page, targets)


def _live_parts(registry: Registry, version: Version, page: str) -> Mapping[str, Sequence[Markup]]:
    events = events_of(registry, version.name)
    judged = next((entry for entry in reversed(events) if entry["event"] == "gated"), None)
    gate = [*gate_blocks(judged), history_table(events)]
    return live_parts(version.name, _links(registry, version, page), standing(registry, version), gate)


def _write_version(
    registry: Registry, version: Version, parts: Mapping[str, Sequence[Markup]], statements: Mapping[str, str]
) -> None:
    name, reports = version.name, registry.workspace.reports
    report_page, card_page = addresses.pages_of(name)
    shown, subject = show(registry, name), Subject.of(version)
    report = (version.folder / "report.html").read_text(encoding="utf-8")
    if not has_slots(report):
        # Release 0.1.0 sealed exact counts. Drawing hundreds of such reports again would hold up a decision.
        sealed = {"The rest, as sealed: private, for its counts are exact": addresses.sealed_report_of(name)}
        report = render_report([subject], in_place_of_the_rest=links_from(report_page, sealed))
    links = _links(registry, version, card_page)
    write_text(reports / report_page, refill(report, parts))
    write_text(
        reports / card_page, render_card(shown, subject, standing(registry, version), statements, links)
    )


def _write_damaged(registry: Registry, version: Version) -> None:
    name = version.name
    lead = [
        links_from(addresses.report_of(name), {"All versions": addresses.INDEX}),
        note(f"The files of {name} are not those that were registered. Run `wardflow audit verify`."),
        standing(registry, version),
    ]
    for address in addresses.pages_of(name):
        write_text(registry.workspace.reports / address, render_page(f"{name} is damaged", [], lead))
