"""The sections on a branch's validation, from the summary that `wardflow.core.validation.conclude` wrote."""

from collections.abc import Callable, Mapping, Sequence

from markupsafe import Markup

from wardflow.core.privacy import MIN_PATIENTS
from wardflow.core.summary import CheckSummary, ValidationSummary
from wardflow.reports.blocks import Section, aside, count, details, paragraph, table
from wardflow.reports.overview import listed, sentence_case

_SHOWN_RULES = 8


def faults_section(
    summary: ValidationSummary,
    lists: Sequence[str] = (),
    others: Mapping[str, int | None] | None = None,
    in_words: Callable[[str], str] = str,
) -> Section:
    """What was set aside, masked or against a rule.

    `lists` are the private files that name each fault, `others` are further counts by what they count, and
    `in_words` puts plain names into a rule.
    """
    unit = sentence_case(summary["unit"])
    counts = {
        **{f"{unit} set aside: {reason}": number for reason, number in summary["set_aside"].items()},
        **{f"Masked: {reason}": number for reason, number in summary["masked"].items()},
        **(others or {}),
    }
    faults = [[what, count(number)] for what, number in counts.items() if number != 0]
    unmet = [
        [
            sentence_case(in_words(check["name"])),
            "–" if check["unexpected"] == 0 else count(check["unexpected"]),
            in_words(check["advice"]),
        ]
        for check in summary["checks"]
        if not check["passed"]
    ]
    title = "What was wrong with the data"
    if not faults and not unmet:
        return Section(title, [paragraph(f"{_kept(summary)}. The checks found nothing wrong.")])
    blocks = [
        paragraph(f"{_kept(summary)}. A bad value is left out with its reason, and never clipped or guessed.")
    ]
    if faults:
        blocks.append(table(["Fault", "How many"], faults))
    if unmet:
        rules = table(["Rule that was broken", "Times", "What followed"], unmet)
        blocks.append(
            rules if len(unmet) <= _SHOWN_RULES else details(f"{len(unmet)} rules were broken", rules)
        )
    if lists:
        blocks.append(
            aside(
                f"The workspace's owner finds them listed in {listed(lists)}. Such a list is private: it names "
                "patients. Each run writes it anew."
            )
        )
    return Section(title, blocks)


def section(summary: ValidationSummary, in_words: Callable[[str], str] = str) -> Section:
    """Every rule of the contract."""
    checks = summary["checks"]
    held = sum(check["passed"] for check in checks)
    text = paragraph(f"{held} of the contract's {len(checks)} rules held without exception.")
    return Section("Validation", [text, details(f"All {len(checks)} rules", _checks(checks, in_words))])


def _kept(summary: ValidationSummary) -> str:
    if summary["kept"] is None:
        return f"Under {MIN_PATIENTS} {summary['unit']} were kept"
    if summary["kept"] == summary["found"]:
        share = "Nearly all" if summary["set_aside"] else "All"
        return f"{share} of about {summary['kept']:,} {summary['unit']} were kept"
    return f"About {summary['kept']:,} of {count(summary['found'])} {summary['unit']} were kept"


def _checks(checks: Sequence[CheckSummary], in_words: Callable[[str], str]) -> Markup:
    return table(
        ["Rule", "Held", "Checked", "Exceptions", "Advice"],
        (
            [
                sentence_case(in_words(c["name"])),
                c["passed"],
                count(c["rows"]),
                count(c["unexpected"]),
                "" if c["passed"] else c["advice"],
            ]
            for c in checks
        ),
    )
