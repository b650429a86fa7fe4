"""The first screen of a rhythm detector's report, and the two tables that follow it."""

from markupsafe import Markup

from wardflow.core.privacy import MIN_PATIENTS
from wardflow.reports import validation
from wardflow.reports.blocks import aside, count, note
from wardflow.reports.overview import Overview
from wardflow.rhythm.config import RhythmSettings
from wardflow.rhythm.outcomes.definition import outcome_of
from wardflow.rhythm.report.sections import CAUTION, labels_section, with_models_rules
from wardflow.rhythm.results import GroupFigures, RhythmResults

_SET_ASIDE = "data/quarantine/rhythm/set-aside.csv"


def overview(config: RhythmSettings, results: RhythmResults) -> Overview:
    test, source = results["evaluate"], with_models_rules(results)
    how = f"Measured by {test['folds']}-fold cross-validation, so on patients that each detector did not learn from."
    return Overview(
        f"For each 8 seconds of one ECG lead, the detector decides whether they show {outcome_of(config).words}.",
        [*answer(test["protocols"][0]), aside(how), note(CAUTION)],
        [
            labels_section(results),
            validation.faults_section(source, [_SET_ASIDE] if source["set_aside"] else []),
        ],
    )


def answer(figures: GroupFigures) -> list[Markup]:
    """Of 100 windows of each kind, how many alert, and what that comes to in episodes and false alarms."""
    found, quiet = figures["sensitivity"], figures["specificity"]
    if not (found and quiet):
        return [note(f"Too few to judge: that takes {MIN_PATIENTS} patients with each kind of rhythm.")]
    text = Markup(
        "<p><b>It alerts for {:.0f} of 100 shockable windows, and for {:.1f} of 100 others.</b> The shockable "
        "windows are those of about {} patients.</p>"
    )
    shockable, others = 100 * (found["value"] or 0), 100 * (1 - (quiet["value"] or 0))
    return [text.format(shockable, others, count(figures["patients"]["sensitivity"])), *_alarms(figures)]


def _alarms(figures: GroupFigures) -> list[Markup]:
    alarms = figures.get("alarms")
    if not (alarms and alarms["episodes_found"] and alarms["false_alarms_per_hour"]):
        return []
    wait_s = alarms["seconds_to_alert"]
    text = Markup("<p><b>It finds {:.0f} of 100 episodes{}, and raises {:.1f} false alarms an hour.</b></p>")
    wait = "" if wait_s is None else f", half of them within {wait_s:.0f} seconds"
    found, false = alarms["episodes_found"]["value"] or 0, alarms["false_alarms_per_hour"]["value"] or 0
    return [text.format(100 * found, wait, false)]
