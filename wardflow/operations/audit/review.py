"""Reads a history whose chain is whole, for approvals and dates that do not hold up."""

from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass
from datetime import datetime, timedelta
from itertools import groupby

from wardflow.registry.approvers import approval_fault, objection
from wardflow.registry.entries import Approval, Entry, is_approval

# Time services step a clock by seconds, and machines that share a workspace differ by as much.
CLOCK_SLACK = timedelta(minutes=1)


@dataclass(frozen=True)
class Remark:
    entries: Sequence[int]
    """The numbers of the entries that it is about."""
    text: str
    is_fault: bool = False
    """Only for what wardflow would never write. No entry can be taken back, and a fault stops every backup."""


def review(history: Sequence[Entry], listed: Mapping[str, str] | None = None) -> list[Remark]:
    """Remarks on approvals and dates. `listed` are the approvers of params.yaml, where there is one."""
    return [*_approvals(history, listed), *_dates(history)]


def _approvals(history: Sequence[Entry], listed: Mapping[str, str] | None) -> Iterator[Remark]:
    """Check each approval against the approvers of its day, and against the newest: a list may have let it in."""
    lists = [entry["approvers"] for entry in history if entry["event"] == "approvers changed"]
    newest: Mapping[str, str] = next(filter(None, [listed, *reversed(lists)]), {})
    then: Mapping[str, str] | None = None  # None until there has been a list, and empty once it was emptied.
    for entry in history:
        if entry["event"] == "approvers changed":
            if entry["before"] != (then or {}):
                text = f"history entry {entry['number']} misstates the approvers before it"
                yield Remark([entry["number"]], text, is_fault=True)
            then = entry["approvers"]
        elif is_approval(entry):
            about, what = [entry["number"]], _approval(entry)
            if fault := approval_fault(entry, then or {}):
                yield Remark(about, f"{what} is not valid: {fault}", is_fault=True)
            elif then == {}:
                yield Remark(about, f"{what} was made while the list of approvers was emptied")
            elif then and objection(newest, entry["by"], entry["key"]):
                yield Remark(about, f"{what} was signed with a key that is no longer listed for that name")
    if listed is not None and listed != (then or {}):
        text = (
            "the approvers in params.yaml are not those in the history. The next run or approval records them"
        )
        yield Remark([], text)


def _dates(history: Sequence[Entry]) -> Iterator[Remark]:
    early, latest, gates = [], None, dict[str, Entry]()
    for entry in history:
        if latest and _is_before(entry, latest):
            early.append((latest, entry))
        elif not latest or _time(entry) > _time(latest):
            latest = entry
        if entry["event"] == "gated":
            gates[entry["model"]] = entry
        elif is_approval(entry) and (gate := gates.get(entry["model"])) and _is_before(entry, gate):
            text = f"{_approval(entry)} is dated {entry['time']}, before its own gate of {gate['time']}"
            yield Remark([entry["number"]], text)
    # One entry from a clock that ran ahead makes all after it early, so they share a remark.
    for later, pairs in groupby(early, lambda pair: pair[0]):
        numbers = [entry["number"] for _, entry in pairs]
        which = f"entry {numbers[0]} is"
        if len(numbers) > 1:
            which = f"{len(numbers):,} entries from {numbers[0]} to {numbers[-1]} are"
        text = f"in the history, {which} dated before entry {later['number']} of {later['time']}"
        yield Remark([later["number"], *numbers], f"{text}, so a clock was wrong")


def _approval(entry: Approval) -> str:
    what = "promotion" if entry["event"] == "promoted" else "remap"
    return f"the {what} of {entry['model']} by {entry['by']} (history entry {entry['number']})"


def _is_before(entry: Entry, other: Entry) -> bool:
    return _time(entry) < _time(other) - CLOCK_SLACK


def _time(entry: Entry) -> datetime:
    return datetime.fromisoformat(entry["time"])
