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
            return f"{model} was registered."
        case "gated":
            return (
                f"{model} passed its gate."
                if entry["passed"]
                else f"{model} failed its gate: {'; '.join(unmet(entry))}."
            )
        case "promoted" if entry["override"]:
            what = f"promoted {model} by OVERRIDE, although {'; '.join(entry['obstacles'])}"
        case "promotion refused":
            what = f"asked to promote {model} and was refused, because {'; '.join(entry['obstacles'])}"
        case "rolled back":
            what = f"rolled {model} back to {entry['champion']}"
        case "remapped":
            what = f"gave {model} another mapping, which differs in {', '.join(entry['changed'])}"
        case "forgot":
            what = f"removed a patient from the data of {', '.join(entry['versions']) or 'no version'}"
        case event:
            what = f"{event} {model}"
    return f"{entry['by']} {what}. Reason: {entry['reason']}"
