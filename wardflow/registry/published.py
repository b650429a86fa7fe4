"""A run's summaries, and the history's figures, as anybody may see them."""

from collections.abc import Iterable, Mapping
from pathlib import Path
from typing import Any

from wardflow.core.branch import branch_named
from wardflow.core.files import read_json
from wardflow.core.privacy import significant
from wardflow.reports.rounding.rules import count, figure
from wardflow.reports.rounding.walk import Field, Rules, apply


def read_summaries(folders: Iterable[Path]) -> dict[str, Any]:
    """The exact summaries in stages' folders, by step. They are private."""
    paths = (folder / "summary.json" for folder in folders)
    return {path.parent.name: read_json(path) for path in paths if path.exists()}


def publish(
    branch: str, summaries: Mapping[str, Any], earlier: Mapping[str, Any] | None = None
) -> dict[str, Any]:
    """The stages' summaries by step, hidden and rounded. `earlier` is what the version before published."""
    return apply(branch_named(branch).rounding(), Field(summaries, earlier), _unclassed)


def public_entry(entry: Mapping[str, Any]) -> dict[str, Any]:
    """An entry of the history, to show. Release 0.1.0 recorded every digit."""
    rules: dict[str, Rules] = {"headline": figure, "findings": {"value": figure}}
    return {**entry, **apply(rules, Field({key: entry[key] for key in rules if key in entry}), _unclassed)}


def _unclassed(field: Field) -> Any:
    """A number without a rule fails a test. It should neither stop a hospital's run, nor go out as it is."""
    return count(field) if isinstance(field.exact, int) else significant(field.exact, 2)
