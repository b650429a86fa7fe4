"""The first screen of an ICU model's report, and the two tables that follow it."""

from markupsafe import Markup

from wardflow.evaluation.paired_results import Comparison, best_comparison
from wardflow.icu.config import Icu
from wardflow.icu.report import data as icu_data
from wardflow.icu.report.alarm import comparator_name, in_time, too_small, window_of
from wardflow.icu.results import IcuResults
from wardflow.icu.results.data import TaskSummary
from wardflow.icu.results.evaluation import HeldOutFigures
from wardflow.icu.sources.catalog import format_of
from wardflow.icu.words import in_words
from wardflow.reports.blocks import aside, count, note, paragraph, table
from wardflow.reports.overview import Crowd, Overview, listed, patients_section

_FINDS = {
    1: "It finds clearly more cases than the best comparator, given as many alerts.",
    0: "Any difference from the best comparator, given as many alerts, could be chance.",
    -1: "It finds clearly fewer cases than the best comparator, given as many alerts.",
}
_UNLIKE = "The comparison is not like for like: the comparator may have had values that were corrected since."


def overview(config: Icu, results: IcuResults) -> Overview:
    test = results["evaluate"]
    shipped = test["candidates"][test["shipped"]]
    patients = patients_section(
        test["subgroups"], shipped["patients"], shipped["cases"], results["grid"].get("learnt_from", ())
    )
    return Overview(question(config, test["task"]), answer(test), [patients, icu_data.faults(results)])


def question(config: Icu, task: TaskSummary) -> str:
    """What is predicted, for whom and when. The outcome and its window are in the words that scores carry."""
    outcome = format_of(config.source).outcome(config).words.rpartition(", predicted ")[0]
    if task["name"] == "rule":
        outcome = in_words(outcome)
    if task["hourly"]:
        when = "Every hour of an ICU stay"
    elif task["prediction_hour"] is None:
        when = "As a patient leaves the ICU"
    else:
        when = f"Once, at hour {task['prediction_hour']} of an ICU stay"
    if task["name"] == "labels":
        when = (
            "At the times that the label files give"
            if task["hourly"]
            else "Once, at an ICU stay's first label"
        )
    rules = config.task
    limits = [
        f"aged {rules.min_age:g} or over" if rules.min_age else "",
        "in their first stay" if rules.first_stay_only else "",
        f"who stay {rules.min_stay_hours:g} hours or more" if rules.min_stay_hours else "",
    ]
    who = f" It is for patients {listed([limit for limit in limits if limit])}." if any(limits) else ""
    return f"{when}, the model gives the risk of {outcome}.{who}"


def answer(test: HeldOutFigures) -> list[Markup]:
    """Of 100 patients, the cases found in time and the others alerted, beside the best comparator."""
    shipped = test["candidates"][test["shipped"]]
    if best := best_comparison(test.get("beside", [])):
        return _beside(best, test)
    alarm, by_stay = test["alarm"], test["per_stay"] or shipped
    if not (alarm and by_stay["prevalence"]):
        return [too_small()]
    crowd = Crowd.with_rate(by_stay["prevalence"])
    found, others = crowd.caught(alarm["sensitivity"]["value"], 1 - (alarm["specificity"]["value"] or 0))
    when = " at some time before it begins" if test["task"]["hourly"] else ""
    return [
        paragraph(
            f"Of {crowd.size:,} stays, about {crowd.cases} have the outcome. The model alerts for {found} of "
            f"them{when}, and for {others} of the other {crowd.others:,}."
        ),
        aside("It was not measured beside another score at the same number of alerts."),
    ]


def _beside(best: Comparison, test: HeldOutFigures) -> list[Markup]:
    task, figures, stays, case_stays = test["task"], best["figures"], best["stays"], best["case_stays"]
    if not (figures and stays and case_stays):
        return [too_small()]
    crowd, found = Crowd.with_rate(case_stays / stays), figures["found"]
    own = crowd.caught(found["model"]["value"], figures["others_alerted"]["model"]["value"])
    rows, cautions = [["This model", *own]], []
    # A hospital looks for its own score, even where that is not the best.
    for other in [best, *(one for one in test["beside"] if one["kind"] != "baseline" and one is not best)]:
        name, theirs = comparator_name(other["name"], task), other["figures"]
        if theirs and (other is best or other["patients_without"] == best["patients_without"] == 0):
            shares = theirs["found"]["other"]["value"], theirs["others_alerted"]["other"]["value"]
            rows.append([name, *crowd.caught(*shares)])
        else:
            cautions.append(aside(f"{name} is compared further down, on the patients who have that score."))
        cautions += [note(f"{name}: {text}") for text in other["notes"]]
    low, high = found["difference"]["low"] or 0, found["difference"]["high"] or 0
    text = Markup(
        "<p>Of {size:,} {noun}, about {cases} have the outcome. <b>The model finds {own[0]} of them{when}, and also "
        "alerts for {own[1]} of the other {others:,}.</b> {finds}</p>"
    ).format(
        size=crowd.size,
        noun="patients" if stays == best["patients"] else "stays",
        cases=crowd.cases,
        own=own,
        when=" in time" if task["hourly"] else "",
        others=crowd.others,
        finds=_UNLIKE if best.get("is_reread") else _FINDS[(low > 0) - (high < 0)],
    )
    remarks = [f"In time is {in_time(window_of(test))}."] if task["hourly"] else []
    if best["name"] == "bedside":
        remarks.append(f"{rows[1][0]} is that bedside score, from the items that these data hold.")
    remarks.append(f"Measured on about {count(best['patients'])} patients that the model did not learn from")
    who = "." if best["patients_without"] == 0 else ", and who have the comparator's score."
    header = ["", f"Cases found, of {crowd.cases}", f"Others alerted, of {crowd.others:,}"]
    return [text, table(header, rows), aside(" ".join(remarks) + who), *cautions]
