"""Sections on what the gate found and what people decided."""

from collections.abc import Iterable

from markupsafe import Markup

from wardflow.registry.entries import Entry, Verdict
from wardflow.registry.wording import about, describe_event
from wardflow.reports.blocks import Section, note, paragraph, table


def gate_section(verdict: Verdict | None) -> Section:
    return Section("Gate", gate_blocks(verdict))


def gate_blocks(verdict: Verdict | None) -> list[Markup]:
    if verdict is None:
        return [note("This version has not been through the gate.")]
    rival = (
        f"The champion was {verdict['champion']}."
        if verdict["champion"]
        else "There was no champion to compare with."
    )
    blocks = [
        paragraph(
            f"It {'passed' if verdict['passed'] else 'failed'}. {rival} This was use number {verdict['test_uses']} "
            "of the test patients; the more often they are used to choose, the more their figures flatter."
        ),
        table(
            ["Criterion", "Met", "Value", "Note"],
            (
                [
                    f["criterion"],
                    f["passed"] or Markup("<b>NO</b>"),
                    None if f["value"] is None else about(f["value"]),
                    f["note"],
                ]
                for f in verdict["findings"]
            ),
        ),
    ]
    if not verdict["criteria_fixed_before_run"]:
        blocks.append(note("These criteria were changed after this version's results were known."))
    return blocks


def history_table(entries: Iterable[Entry]) -> Markup:
    return table(
        ["Entry", "When (UTC)", "Account", "What"],
        ([e["number"], _when(e["time"]), e["account"], describe_event(e)] for e in entries),
    )


def unbroken(day: str) -> Markup:
    """A date on one line. A browser would break it at its hyphens."""
    return Markup('<span style="white-space: nowrap">{}</span>').format(day)


def _when(time: str) -> Markup:
    return unbroken(time[:10]) + f" {time[11:19]}"
