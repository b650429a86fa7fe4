"""The workspace's report: the newest version of each branch on one page."""

from pathlib import Path

from wardflow.core.files import write_json, write_text
from wardflow.core.workspace import Workspace
from wardflow.registry.registry import Registry
from wardflow.reports.index import render_index
from wardflow.reports.model import Subject, render_report


def write_report(workspace: Workspace, folder: Path) -> None:
    registry = Registry.open(workspace)
    versions = [version for branch in workspace.params().branches if (version := registry.latest(branch))]
    subjects = [
        Subject(version.record(), version.results(), version.predicts, registry.verdicts.get(version.name))
        for version in versions
    ]
    write_text(folder / "report.html", render_report(subjects))
    write_json(
        folder / "report.json",
        {
            version.branch: {
                "model": version.name,
                "outcome": version.predicts,
                "synthetic": version.synthetic,
                "headline": subject.results["evaluate"]["headline"],
                "results": subject.results,
            }
            for version, subject in zip(versions, subjects, strict=True)
        },
    )
    write_index(workspace)


def write_index(workspace: Workspace) -> None:
    write_text(workspace.reports / "index.html", render_index(Registry.open(workspace)))
