"""The workspace's report: the newest version of each model on one page."""

from pathlib import Path

from wardflow.core.files import write_json, write_text
from wardflow.core.workspace import Workspace
from wardflow.operations.pages.index import render_index
from wardflow.operations.pages.version import Subject, render_report
from wardflow.registry.registry import Registry


def write_report(workspace: Workspace, folder: Path) -> None:
    registry = Registry.open(workspace)
    versions = [version for model in workspace.params().models if (version := registry.latest(model))]
    subjects = [
        Subject(
            version.branch,
            version.record(),
            version.results(),
            version.predicts,
            registry.verdicts.get(version.name),
        )
        for version in versions
    ]
    write_text(folder / "report.html", render_report(subjects))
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
    write_index(workspace)


def write_index(workspace: Workspace) -> None:
    write_text(workspace.reports / "index.html", render_index(Registry.open(workspace)))
