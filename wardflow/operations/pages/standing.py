"""A version's verdict and status in plain words, with their dates."""

from collections.abc import Iterator
from datetime import date
from typing import Literal

from markupsafe import Markup

from wardflow.registry.entries import Promoted, Retired, RolledBack
from wardflow.registry.published import public_entry
from wardflow.registry.registry import AWAITING, Registry
from wardflow.registry.version import Version
from wardflow.registry.wording import alerted_sentence, unmet
from wardflow.reports.blocks import bullets, note, paragraph, verdict

_UNMET_SHOWN = 3


def standing(registry: Registry, version: Version) -> Markup:
    """Whether the version is in use, since when and on whose word, and what its gate found."""
    status, judged = registry.statuses[version.name], registry.verdicts.get(version.name)
    failures = unmet(public_entry(judged)) if judged else []
    kind: Literal["good", "wait", "bad"] = "wait"
    if status == "champion" and not failures:
        kind = "good"
    elif failures or status == "rolled back":
        kind = "bad"
    if judged is None:
        gate = f"{version.name} was made on {day(version.created)}, and has not been through its checks (the gate)."
    else:
        result = "passed" if judged["passed"] else "failed"
        gate = f"{version.name} {result} its checks (the gate) on {day(judged['time'])}."
    title, *sentences = _status(registry, version)
    if len(failures) > _UNMET_SHOWN:
        failures[_UNMET_SHOWN:] = [f"{len(failures) - _UNMET_SHOWN} more, which the gate's table lists"]
    text = paragraph(" ".join([*sentences, gate, *(["Not met:"] if failures else [])]))
    box = verdict(title, kind, text, *([bullets(failures)] if failures else []))
    return box + note(doubt) if judged and (doubt := alerted_sentence(judged)) else box


def day(time: str) -> str:
    """The day of a stored time, which is in UTC.

    >>> day("2027-01-04T16:47:11+00:00")
    '4 January 2027'
    """
    when = date.fromisoformat(time[:10])
    return f"{when.day} {when:%B %Y}"


def _status(registry: Registry, version: Version) -> list[str]:
    """A heading, and sentences."""
    name, status = version.name, registry.statuses[version.name]
    entries = list(_changes(registry, version))
    last = entries[-1] if entries else None
    if status == "champion" and last:
        approval = next(e for e in reversed(entries) if e["event"] == "promoted" and e["model"] == name)
        by = (
            "It was promoted automatically"
            if approval["by"] == "wardflow"
            else f"{approval['by']} approved it"
        )
        how = ", by OVERRIDE of the rules" if approval["override"] else ""
        if last["event"] == "rolled back":
            again = f"In use again since {day(last['time'])}, after {last['model']} was rolled back."
            return [again, f"{by} on {day(approval['time'])}{how}."]
        return [f"In use since {day(last['time'])}, as the champion.", f"{by}{how}."]
    # Only the newest version's page names the champion, so that a promotion does not rewrite every page.
    instead = []
    if version == registry.latest(version.model):
        champion = registry.champion(version.model)
        instead = [f"{champion.name} is in use." if champion else "No version is in use."]
    own = [entry for entry in entries if entry["model"] == name]
    if own and ((end := own[-1])["event"] == "rolled back" or end["event"] == "retired"):
        return [f"Not in use: {status} on {day(end['time'])}, by {end['by']}.", *instead]
    if status == "former champion":
        began = max(
            e["number"]
            for e in entries
            if name == (e["champion"] if e["event"] == "rolled back" else e["model"])
        )
        after = next(e for e in entries if e["number"] > began)
        return [f"No longer in use: {after['model']} replaced it on {day(after['time'])}.", *instead]
    if status == AWAITING:
        return ["Not in use yet: it awaits approval.", *instead]
    return [f"Not in use: {'it ' * (status != 'not yet judged')}{status}.", *instead]


def _changes(registry: Registry, version: Version) -> Iterator[Promoted | RolledBack | Retired]:
    """The model's promotions and rollbacks, and the version's retirement."""
    for entry in registry.history:
        if entry["event"] == "promoted" or entry["event"] == "rolled back":
            if registry.versions[entry["model"]].model == version.model:
                yield entry
        elif entry["event"] == "retired" and entry["model"] == version.name:
            yield entry
