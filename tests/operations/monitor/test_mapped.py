"""A hospital's own tables, which declare units and have stays that are still open."""

import pandas as pd
import pytest

from tests.icu.hospital import Hospital, save, ward
from wardflow.core.forgotten import Forgotten
from wardflow.evaluation.drift_checks import Baseline
from wardflow.evaluation.drift_observations import Observations
from wardflow.evaluation.observer import members_of
from wardflow.icu.data.spec import grid_spec
from wardflow.icu.scoring.observed_inputs import icu_inputs
from wardflow.icu.scoring.observer import IcuObserver, icu_labels
from wardflow.icu.sources.stored import identities, ingest_for_scoring
from wardflow.operations.monitor.causes import name_causes


@pytest.fixture(scope="module")
def causes(tmp_path_factory):
    root, (stays, events) = tmp_path_factory.mktemp("mapped"), ward(150)
    config = Hospital(root / "study", save(root / "export", stays=stays, events=events)).config

    def observe(stays, events):
        folder = tmp_path_factory.mktemp("new")
        ingest_for_scoring(
            save(folder / "export", stays=stays, events=events), config, folder / "in", Forgotten()
        )
        patient = identities(folder / "in").set_index("id")["patient_id"]
        facts, signals = icu_inputs(folder / "in", grid_spec(config), pd.Index(patient.index))
        return Observations.gather(members_of(patient, facts).reset_index(drop=True), signals)

    baseline = Baseline(observe(stays, events))

    def find(stays, events):
        new = observe(stays, events)
        return name_causes(baseline.check(new), new, baseline, IcuObserver)

    return find


@pytest.mark.parametrize(
    ("unit", "sentence"),
    [
        ("°C", "temperature has changed unit, probably to Fahrenheit"),
        ("degR", "temperature has changed unit: 100% of its values are in a unit that cannot be converted"),
    ],
)
def test_a_wrong_or_unknown_unit_is_not_taken_for_a_vanished_code(unit, sentence, causes):
    stays, events = ward(90, seed=1)
    [cause] = causes(stays, events.replace({"unit": {"°F": unit}}))
    assert cause.startswith(sentence)


def test_a_renamed_code_has_vanished(causes):
    stays, events = ward(90, seed=1)
    [cause] = causes(stays, events.replace({"code": {"HR": "X-2201"}}))
    assert cause.startswith("heart_rate has vanished")


def test_open_stays_are_no_drift(causes):
    stays, events = ward(90, seed=1)
    now = stays["intime"].iloc[-1]
    is_past = events[["charttime", "storetime"]].fillna("").max(axis=1) <= now
    assert (
        causes(stays.assign(outtime=stays["outtime"].where(stays["outtime"] <= now)), events[is_past]) == []
    )


def test_labels_follow_the_task_and_wait_for_open_stays(tmp_path):
    stays, events = ward(12)
    stays.loc[stays.index[-3:], ["outtime", "outcome"]] = None
    hospital = Hospital(tmp_path / "study", save(tmp_path / "export", stays=stays, events=events)).run(
        "ingest"
    )
    labels = icu_labels(hospital.out("ingest"), hospital.config, grid_spec(hospital.config))
    assert (
        labels.set_index("stay_id")["label"].to_dict()
        == stays.set_index("stay_id")["outcome"].dropna().to_dict()
    )
