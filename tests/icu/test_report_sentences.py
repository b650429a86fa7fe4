"""What the report says that a model predicts."""

import pytest

from wardflow.config.document import parse_params
from wardflow.icu.report.overview import question
from wardflow.icu.results.data import task_summary
from wardflow.icu.sources.catalog import format_of
from wardflow.reports.overview import Crowd

AT_24, HOURLY = "Once, at hour 24 of an ICU stay", "Every hour of an ICU stay"


@pytest.mark.parametrize(
    ("task", "when", "risk"),
    [
        ({"outcome": "death"}, AT_24, "death in hospital."),
        ({"outcome": "death", "horizon_hours": 720}, AT_24, "death within 720 hours."),
        ({"outcome": "sepsis-3", "gap_hours": 4}, HOURLY, "sepsis (Sepsis-3), 4 to 16 hours later."),
        (
            {"outcome": "aki", "stage": 2},
            HOURLY,
            "acute kidney injury of KDIGO stage 2 or higher within 12 hours.",
        ),
        (
            {"outcome": "readmission"},
            "As a patient leaves the ICU",
            "readmission to the ICU within 720 hours.",
        ),
        (
            {"outcome": "long-stay", "min_age": 18, "first_stay_only": True},
            AT_24,
            "a stay of 7 days or more. It is for patients aged 18 or over and in their first stay.",
        ),
        (
            {"outcome": "rule", "rule": [{"variable": "map", "below": 65}]},
            HOURLY,
            "mean arterial pressure below 65 within 12 hours.",
        ),
    ],
)
def test_the_question_is_that_of_the_task(task, when, risk):
    config = parse_params({"icu": {"source": {"format": "mimic-iv", "path": "export"}, "task": task}}).icu
    summary = task_summary(format_of(config.source).task(config))
    assert question(config, summary) == f"{when}, the model gives the risk of {risk}"


def test_a_rounded_share_promises_neither_none_nor_all():
    assert Crowd(100, 31).caught(1.0, 0.0) == ("all or nearly all", "few or none")
    assert Crowd(100, 31).caught(0.5, 0.05) == ("16", "3")
