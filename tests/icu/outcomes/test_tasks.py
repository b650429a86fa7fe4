"""Labels: the ends of their windows, and what counts as unknown."""

import numpy as np
import pytest

from tests.icu.hospital import Hospital, at, event, save, stay
from wardflow.config.document import read_params
from wardflow.core.errors import ConfigError
from wardflow.icu.data.spec import grid_spec
from wardflow.icu.outcomes.reasons import LOST, NOT_KNOWN_ALIVE, OPEN, TOO_EARLY
from wardflow.icu.report.data import sections
from wardflow.icu.report.overview import question
from wardflow.icu.sources.tables import NOT_LISTED

pytestmark = pytest.mark.slow


def study_of(tmp_path, stays, task, events=(), **frames):
    rows = [event(1, "HR", 80, stay=row["stay_id"]) for row in stays] + list(events)
    stays = [{name: value for name, value in row.items() if name != "outcome"} for row in stays]
    return Hospital(
        tmp_path / "study", save(tmp_path / "export", stays=stays, events=rows, **frames), task=task
    )


def verdicts(study):
    stays = study.run().stays()
    return stays["unknown_reason"].astype(object).fillna(stays["label"]).to_dict()


def test_a_window_leaves_out_its_start_and_includes_its_end(tmp_path):
    onsets = {"at prediction": 24, "in gap": 26, "just in": 26.01, "at end": 38, "after": 38.01}
    outcomes = [{"stay_id": name, "label": 1, "onset": at(hour)} for name, hour in onsets.items()]
    outcomes += [{"stay_id": name, "label": 0} for name in ("open", "short", "well", "nobody")]
    outcomes += [{"stay_id": "uncoded"}, {"stay_id": "lost", "label": 0, "seen": at(30)}]
    stays = [stay(name, end=50) for name in (*onsets, "well", "uncoded", "unlisted", "lost")]
    stays += [stay("open", end=None), stay("short", end=20)]
    task = {"hourly": False, "gap_hours": 2, "horizon_hours": 12}
    study = study_of(tmp_path, stays, task, outcomes=outcomes)
    study.set(source={"tables": {"outcomes": {"columns": {"end": "seen"}}}})
    assert verdicts(study) == {
        "at prediction": TOO_EARLY, "in gap": TOO_EARLY, "just in": 1, "at end": 1, "after": 0, "well": 0,
        "uncoded": "the outcome is not coded as 0 or 1", "unlisted": NOT_LISTED, "lost": LOST, "open": OPEN,
        "short": "it ends before the prediction time",
    }  # fmt: skip
    assert sum(study.summary("grid")["flow"]["left_out"].values()) == 7
    assert study.summary("ingest")["unmatched_outcomes"] == 1


def test_an_hourly_rule_stops_before_onset_and_hides_its_variable(tmp_path):
    lactate = [event(3, "Lactate", 2, stay="ill"), event(8, "Lactate", ">2", stay="ill", stored=11)]
    rule = {
        "outcome": "rule",
        "rule": [{"variable": "lactate", "above": 2}],
        "hourly": True,
        "horizon_hours": 3,
    }
    study = study_of(tmp_path, [stay("ill"), stay("well", end=4.5)], rule, lactate)
    grid = study.run().grid()
    assert grid.spec.variable_names == ["heart_rate"]
    assert grid.labels.tolist() == [0, 0, 0, 0, 0, 1, 1, 1] + [0] * 5
    assert "lactate" in grid_spec(study.set(task={"permit": ["lactate"]}).config).variable_names
    with pytest.raises(ConfigError, match="Did you mean 'lactate'"):
        grid_spec(study.set(task={"rule": [{"variable": "lactat"}]}).config)


def test_death_and_stays_that_make_no_sense(tmp_path):
    stays = [stay("died", end=30, deathtime=at(30)), stay("later", end=30, deathtime=at(200))]
    stays += [stay("alive", end=30), stay("ghost", end=30, deathtime=at(-48))]
    stays += [stay(name, start, start + 40, patient_id="twice") for name, start in (("a", 0), ("b", 10))]
    study = study_of(tmp_path, stays, {})
    others = {"a": 0, "b": 0, "ghost": "the patient's death is recorded before it"}
    assert verdicts(study) == {"died": 1, "later": 0, "alive": 0, **others}
    assert verdicts(study.set(task={"horizon_hours": 720}, contract={"max_lost": 1})) == {
        "died": 1,
        "later": 1,
        **others,
        **dict.fromkeys(["alive", "a", "b"], NOT_KNOWN_ALIVE),
    }


def test_a_label_file_predicts_from_the_last_whole_hour(tmp_path):
    labels = [
        {"subject_id": patient, "prediction_time": at(hour), "boolean_value": label}
        for patient, hour, label in (("ps1", 2.9, False), ("ps1", 5, True), ("ps2", 99, True))
    ]
    study = study_of(tmp_path, [stay(), stay("s2")], {}, labels=labels)
    assert verdicts(study) == {"s1": 0, "s2": "no label falls in it"}
    assert study.grid().labels.tolist() == [-1, -1, 0]
    assert study.set(task={"hourly": True}).run().grid().labels.tolist() == [-1, -1, 0, -1, -1, 1]


def test_gil_tells_apart_groups_that_differ_only_in_what_was_ordered(tmp_path):
    from sklearn.metrics import roc_auc_score

    from wardflow.icu.data.sequences import sequences
    from wardflow.methods.gil.classifier import GILClassifier

    random, rows = np.random.default_rng(0), []
    stays = [stay(f"s{number}", end=8, outcome=number % 2) for number in range(400)]
    for row in stays:
        rows += [event(hour, "HR", round(random.normal(90, 10)), stay=row["stay_id"]) for hour in range(8)]
        order = ["Blood culture", "PCR panel"][row["outcome"]]
        rows.append(event(random.uniform(0, 6), order, None, stay=row["stay_id"]))
    export = save(tmp_path / "export", stays=stays, events=rows)
    variables = {"pcr": {"codes": "PCR panel", "kind": "presence"}}
    study = Hospital(tmp_path / "study", export, variables=variables, task={"prediction_hour": 6})

    def auroc(permit):
        grid = study.set(task={"permit": permit}).run().grid()
        inputs, label = sequences(grid), grid.stays["label"].to_numpy(int)
        model = GILClassifier(units=8, max_epochs=15, batch_size=32, learning_rate=0.02, random_state=0)
        return roc_auc_score(
            label[300:], model.fit(inputs[:300], label[:300]).predict_proba(inputs[300:])[:, 1]
        )

    assert auroc(["order"]) > 0.95
    assert auroc([]) < 0.7


def test_the_report_states_the_window_the_delays_and_what_is_withheld(tmp_path):
    rule = {"outcome": "rule", "rule": [{"variable": "map", "below": 65}], "gap_hours": 1, "hourly": True}
    study = study_of(tmp_path, [stay()], rule, [event(9, "MAP", 50), event(2.5, "Lactate", 1)]).run()
    found = sections({step: study.summary(step) for step in ("ingest", "validate", "labels", "grid")})
    text = " ".join(block.striptags() for section in found for block in section.blocks)
    asked = question(read_params(tmp_path / "study/params.yaml").icu, study.summary("grid")["task"])
    assert "mean arterial pressure below 65, 1 to 13 hours later" in asked
    assert "lab1060" in text and "Mean arterial pressuredefines the label" in text
