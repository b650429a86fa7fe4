"""History entries in words."""

from collections.abc import Mapping

from wardflow.registry.entries import Decision, Entry, RecordedFinding, Verdict, is_approval

_FIGURES = {"auroc": "AUROC", "auprc": "AUPRC", "found": "share of cases found"}


def unmet(verdict: Verdict) -> list[str]:
    """The criteria that a gate found broken."""
    return [_finding(finding) for finding in verdict["findings"] if not finding["passed"]]


def alerted_sentence(verdict: Verdict) -> str:
    """What delivered alerts may have done to the labels. Empty if they reached no stay of the cohort."""
    if not (alerted := verdict.get("alerted")):
        return ""
    stays = f"about {alerted['stays']:,} stays" if alerted["stays"] else "a few stays"
    figures = ", ".join(
        f"{_FIGURES.get(name, name.replace('_', ' '))} {value:g}"
        for name, value in alerted["without"].items()
    )
    return (
        f"Delivered alerts may have changed the outcome of {stays} of its cohort, so its risks may be too low. "
        + (
            f"On the other test stays: {figures}."
            if figures
            else "Too few test patients are on one side to compare."
        )
        + (" It is not promoted automatically." if alerted["holds_promotion"] else "")
    )


def about(value: float) -> str:
    """A gate's figure. Some are rounded to one digit for privacy, so no further ones are shown."""
    return f"about {value:g}"


def _finding(finding: RecordedFinding) -> str:
    detail = finding["note"] if finding["value"] is None else f"found {about(finding['value'])}"
    return finding["criterion"] + (f" ({detail})" if detail else "")


def describe_event(entry: Entry) -> str:
    model = entry.get("model")
    match entry["event"]:
        case "registered":
            repeats = (
                f" It repeats the test figures of {entry['tested_as']}." if entry.get("tested_as") else ""
            )
            return f"{model} was registered.{repeats}"
        case "gated":
            verdict = "passed its gate" if entry["passed"] else f"failed its gate: {'; '.join(unmet(entry))}"
            return f"{model} {verdict}. {alerted_sentence(entry)}".rstrip()
        case "approvers changed":
            return _approvers(entry["before"], entry["approvers"])
        case "looked":
            return f"Looked with {entry['command']}{f', at {model}' if model else ''}."
    signature = f" Signed with {_key(entry['key'])}." if is_approval(entry) and "key" in entry else ""
    return f"{entry['by']} {_decision(entry)}.{signature} Reason: {entry['reason']}"


def _decision(entry: Decision) -> str:
    model = entry.get("model")
    match entry["event"]:
        case "promoted" if entry["override"]:
            return f"promoted {model} by OVERRIDE, although {'; '.join(entry['obstacles'])}"
        case "promotion refused" | "remap refused":
            verb = "remap" if entry["event"] == "remap refused" else "promote"
            return f"asked to {verb} {model} and was refused, because {'; '.join(entry['obstacles'])}"
        case "rolled back":
            return f"rolled {model} back to {entry['champion']}"
        case "remapped":
            return f"gave {model} another mapping, which differs in {', '.join(entry['changed'])}"
        case "barred":
            return "barred an id that no stored data held"
        case "forgot":
            return f"removed a patient from the data of {', '.join(entry['versions']) or 'no version'}"
        case event:
            return f"{event} {model}"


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
    """Name a key by its end, which anybody can compare with a PEM file. All Ed25519 keys begin alike."""
    return f"key ...{line[-16:]}"
