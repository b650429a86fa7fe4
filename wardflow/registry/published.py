"""Round a run's summaries and the history's figures, so that anybody may see them."""

from collections.abc import Iterable
from pathlib import Path
from typing import Any, TypeVar, cast

from wardflow.core.branch import branch_named
from wardflow.core.files import read_json
from wardflow.core.privacy import significant
from wardflow.core.results import SharedResults
from wardflow.core.summary import SUMMARY, Summary
from wardflow.registry.entries import Entry
from wardflow.reports.rounding.rules import count, figure
from wardflow.reports.rounding.walk import Field, Rules, apply

AnyEntry = TypeVar("AnyEntry", bound=Entry)


def read_summaries(folders: Iterable[Path]) -> SharedResults:
    """The exact summaries in stages' folders, by step. They are private."""
    paths = (folder / SUMMARY for folder in folders)
    return cast(SharedResults, {path.parent.name: read_json(path) for path in paths if path.exists()})


def publish(branch: str, summaries: SharedResults, earlier: SharedResults | None = None) -> SharedResults:
    """The stages' summaries by step, hidden and rounded. `earlier` is what the version before published."""
    return apply(branch_named(branch).rounding(), Field(summaries, earlier), _unclassed)


def round_by(rules: Rules, exact: Summary) -> Summary:
    """Figures that belong to no stage, hidden and rounded."""
    return apply(rules, Field(exact), _unclassed)


def public_entry(entry: AnyEntry) -> AnyEntry:
    """An entry of the history with its figures rounded. Release 0.1.0 recorded every digit."""
    rules: dict[str, Rules] = {"headline": figure, "findings": {"value": figure}}
    figures = {key: value for key, value in entry.items() if key in rules}
    return cast(AnyEntry, {**entry, **apply(rules, Field(figures), _unclassed)})


def _unclassed(field: Field) -> Any:
    """Round a number that has no rule. That fails a test, but must not stop a hospital's run or go out exact."""
    return count(field) if isinstance(field.exact, int) else significant(field.exact, 2)
