"""The checks of inputs on real sepsis stays, none of which is among the reference's."""

import random
import re

import numpy as np
import pandas as pd
import pytest

from tests.icu.exports import configured
from tests.operations.monitor.feeds import converted, cut_off, export, thinned
from wardflow.core.forgotten import Forgotten
from wardflow.evaluation.drift_checks import Baseline
from wardflow.evaluation.drift_observations import Observations
from wardflow.evaluation.observer import members_of
from wardflow.icu.data.spec import grid_spec
from wardflow.icu.scoring.observed_inputs import icu_inputs
from wardflow.icu.scoring.observer import IcuObserver
from wardflow.icu.sources.stored import identities, ingest_for_scoring
from wardflow.operations.monitor.causes import name_causes


@pytest.fixture(scope="module")
def files(real_data):
    found = sorted(real_data("sepsis-2019").rglob("*.psv"))
    random.Random(1).shuffle(found)
    return found


@pytest.fixture(scope="module")
def observed(tmp_path_factory):
    def observe(files, *changes):
        root = tmp_path_factory.mktemp("stays")
        ingest_for_scoring(export(files, root / "export", *changes), configured(), root / "in", Forgotten())
        patient = identities(root / "in").set_index("id")["patient_id"].sort_index()
        facts, signals = icu_inputs(root / "in", grid_spec(configured()), pd.Index(patient.index))
        return Observations.gather(members_of(patient, facts).reset_index(drop=True), signals)

    return observe


@pytest.fixture(scope="module")
def baseline(files, observed):
    return Baseline(observed(files[-3000:]))


@pytest.fixture(scope="module")
def unchanged(files, observed):
    return observed(files[:2000])


def causes(new, baseline):
    return name_causes(baseline.check(new), new, baseline, IcuObserver)


def draw(pool, seed, chances=None):
    stays = len(pool.members)
    chosen = np.random.default_rng(seed).choice(stays, 500, replace=False, p=chances)
    return pool.take(np.isin(np.arange(stays), chosen))


def test_unchanged_stays_raise_at_most_one_alarm_in_twenty(baseline, unchanged):
    assert sum(bool(causes(draw(unchanged, seed), baseline)) for seed in range(20)) <= 1
    assert causes(unchanged, baseline) == []


def test_stays_that_are_cut_off_at_now_are_no_drift(baseline, files, observed):
    stays = sorted(files[:1200], key=lambda file: file.name)
    cut, hours = observed(stays, cut_off), np.array([file.read_text().count("\n") for file in stays])
    assert causes(cut, baseline) == []
    in_a_bed_now = draw(cut, 0, hours / hours.sum())
    assert causes(in_a_bed_now, baseline) == []


@pytest.mark.parametrize(
    ("change", "sentence"),
    [
        (thinned("Lactate", 0.5), r"lactate is measured [456]\d% less$"),
        (thinned("Lactate", 0.2, "A"), r"lactate is measured [78]\d% less at site A$"),
        (thinned("WBC", 0), "wbc has vanished: it is no longer measured"),
        (
            converted("Temp", 1.8, 32),
            r"temperature has changed unit, probably to Fahrenheit: typically 98\.\d",
        ),
        (converted("Magnesium", 0.4114), "magnesium has changed unit, probably to mmol/L"),
        (
            converted("Creatinine", 88.4, share=0.3),
            r"creatinine has changed unit: about \d\d% .* like µmol/L",
        ),
        (
            converted("Platelets", 40),
            "platelets has probably changed unit or scale, to (3[6-9]|4[0-4]) times",
        ),
        (converted("HR", 1, 15), "heart_rate is higher: typically"),
    ],
)
def test_a_fault_in_500_stays_is_named_and_nothing_else(change, sentence, baseline, files, observed):
    first, *others = causes(observed(files[:500], change), baseline)
    assert re.match(sentence, first)
    assert others == []


def test_hospital_b_in_place_of_a(baseline, unchanged):
    only_a, new = (
        Baseline(baseline.seen.take(baseline.seen.at("A"))),
        draw(unchanged.take(unchanged.at("B")), 0),
    )
    found = causes(new, only_a)
    assert "another hospital (site B)" in found[0]
    assert "etco2 is now measured at site B, which it never was in training" in found
    assert [cause for cause in found if "unit" in cause] == []
    unnamed = Observations(new.members.assign(site=None), new.signals)
    assert "another hospital or charting system" in causes(unnamed, only_a)[0]


def test_a_site_that_sends_nothing_is_named_and_the_other_is_compared_with_itself(baseline, unchanged):
    found = causes(draw(unchanged.take(unchanged.at("B")), 0), baseline)
    assert sorted(cause.partition(",")[0] for cause in found) == [
        "site A has 0% of the patients",
        "site B has 100% of the patients",
    ]
