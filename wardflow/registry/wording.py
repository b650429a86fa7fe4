"""History entries in words."""

from collections.abc import Mapping
from typing import Any


def unmet(verdict: Mapping[str, Any]) -> list[str]:
    """The criteria that a gate found broken."""
    return [_finding(finding) for finding in verdict["findings"] if not finding["passed"]]


def _finding(finding: Mapping[str, Any]) -> str:
    detail = finding["note"] if finding["value"] is None else f"found {finding['value']:.3f}"
    return finding["criterion"] + (f" ({detail})" if detail else "")


def describe_event(entry: Mapping[str, Any]) -> str:
    model = entry.get("model")
    match entry["event"]:
        case "registered":
            repeats = (
                f" It repeats the test figures of {entry['tested_as']}." if entry.get("tested_as") else ""
            )
            return f"{model} was registered.{repeats}"
        case "gated":
            return (
                f"{model} passed its gate."
                if entry["passed"]
                else f"{model} failed its gate: {'; '.join(unmet(entry))}."
            )
        case "approvers changed":
            return _approvers(entry["before"], entry["approvers"])
        case "looked":
            return f"Looked with {entry['command']}{f', at {model}' if model else ''}."
        case "promoted" if entry["override"]:
            what = f"promoted {model} by OVERRIDE, although {'; '.join(entry['obstacles'])}"
        case "promotion refused" | "remap refused" as event:
            verb = "remap" if event == "remap refused" else "promote"
            what = f"asked to {verb} {model} and was refused, because {'; '.join(entry['obstacles'])}"
        case "rolled back":
            what = f"rolled {model} back to {entry['champion']}"
        case "remapped":
            what = f"gave {model} another mapping, which differs in {', '.join(entry['changed'])}"
        case "barred":
            what = "barred an id that no stored data held"
        case "forgot":
            what = f"removed a patient from the data of {', '.join(entry['versions']) or 'no version'}"
        case event:
            what = f"{event} {model}"
    signature = f" Signed with {_key(entry['key'])}." if "key" in entry else ""
    return f"{entry['by']} {what}.{signature} Reason: {entry['reason']}"


def _approvers(before: Mapping[str, str], after: Mapping[str, str]) -> str:
    changes = [
        f"{verb} {name} ({_key(key)})"
        for verb, these, others in (("removed", before, after), ("added", after, before))
        for name, key in these.items()
        if others.get(name) != key
    ]
    left = "" if after else " NONE IS LEFT, so approvals need no key."
    return f"The approvers changed: {'; '.join(changes)}.{left}"


def _key(line: str) -> str:
    """By its end, which anybody can compare with a PEM file. All Ed25519 keys begin alike."""
    return f"key ...{line[-16:]}"
