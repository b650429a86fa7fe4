"""Several models from one export: each has its own tables, labels and refusals."""

from types import SimpleNamespace

import numpy as np
import pytest

from tests.icu.hospital import Hospital, at, event, save, stay, ward
from tests.stages import run_stages
from wardflow.core.errors import ConfigError, DataRefused
from wardflow.core.files import hash_tree, read_json
from wardflow.core.forgotten import Forgotten
from wardflow.core.workspace import model_data
from wardflow.icu.data.spec import grid_spec
from wardflow.icu.grid import UNKNOWN_LABEL, concatenate, read_grids
from wardflow.icu.scoring.observer import IcuObserver, icu_labels
from wardflow.icu.sources import tables
from wardflow.icu.sources.catalog import format_of
from wardflow.tasks.check import check_sources

pytestmark = pytest.mark.slow

AKI = {"holds": "outcomes", "columns": {"stay": "stay_id", "label": "aki"}}
KIDNEY = {"kidney": {"task": {"outcome": "table", "tables": ["aki"], "onset_after_prediction": True}}}


def two_outcomes(tmp_path, **sections):
    stays, events = ward(12)
    study = Hospital(tmp_path / "study", save(tmp_path / "export", stays=stays, events=events))
    stays = stays.assign(aki=np.arange(12) % 2)
    save(study.export, stays=stays)
    return study.set(source={"tables": {"aki": AKI}}).set(**sections), stays


def folder(study, model, step):
    return study.workspace.root / model_data("icu", model) / step


def labels_of(study, model):
    run_stages(study.workspace, f"{model}_grid")
    stays = concatenate(list(read_grids(folder(study, model, "grid")))).stays
    return stays.set_index("stay_id")["label"].to_dict()


def test_each_model_learns_from_its_own_table(tmp_path):
    study, stays = two_outcomes(tmp_path, task={"tables": "outcomes"}, models=KIDNEY)
    truth = stays.set_index("stay_id")
    assert labels_of(study, "icu") == truth["outcome"].to_dict()
    assert labels_of(study, "kidney") == truth["aki"].to_dict()
    assert not any(len(shard.events) for _, shard in tables.read_tables(folder(study, "kidney", "labels")))


def test_tables_that_contradict_stop_only_the_model_that_mixes_them(tmp_path):
    study, stays = two_outcomes(tmp_path, models=KIDNEY)
    with pytest.raises(
        DataRefused, match=f"for {(stays['aki'] != stays['outcome']).sum()} of 12: .*icu.task.tables"
    ):
        study.run()
    reports = check_sources(study.workspace)
    assert "icu.task.tables" in reports["icu"].refusal
    # Its labels pass every rule. Twelve stays are too few to train on.
    assert reports["kidney"].refusal.startswith("The train split has fewer than 5 patients")
    assert "kidney: 12 stays can be read, 12 have a label" in reports["kidney"].remarks[-1]


def test_tables_of_different_stays_add_up(tmp_path):
    stays, events = ward(6)
    export = save(tmp_path / "export", stays=stays.drop(columns="outcome"), events=events)
    listed = {
        name: {"holds": "outcomes", "name": name, "columns": {"stay": "stay_id", "label": "outcome"}}
        for name in ("north", "south")
    }
    study = Hospital(tmp_path / "study", export, source={"tables": listed})
    save(export, north=stays[["stay_id", "outcome"]][:3], south=stays[["stay_id", "outcome"]][2:5])
    assert labels_of(study, "icu") == stays[:5].set_index("stay_id")["outcome"].to_dict()


@pytest.mark.parametrize(
    ("task", "cause"),
    [
        ({"tables": ["akii"]}, "Did you mean 'aki'"),
        ({"tables": ["events"]}, "that holds outcomes"),
        ({"outcome": "death", "tables": ["aki"]}, "does not apply"),
    ],
)
def test_a_table_that_cannot_give_the_outcome_is_an_error(task, cause, tmp_path):
    with pytest.raises(ConfigError, match=cause):
        grid_spec(two_outcomes(tmp_path, task=task)[0].config)


def test_a_table_for_another_model_leaves_the_outcome_as_it_was(tmp_path):
    study, _ = two_outcomes(tmp_path, task={"tables": ["outcomes"]}, models=KIDNEY)
    now, form = study.config, format_of(study.config.source)
    others = {name: table for name, table in now.source.tables.items() if name != "aki"}
    before = now.changed({"source": {"tables": others}, "task": {"tables": []}})
    assert form.outcome(before) == form.outcome(now) != form.outcome(now.model("kidney"))


def test_the_monitor_reads_the_models_table_though_the_others_has_not_arrived(tmp_path):
    study, stays = two_outcomes(tmp_path, models=KIDNEY)
    config = study.config.model("kidney")
    observer = object.__new__(IcuObserver)
    observer.watched = SimpleNamespace(trained=config, reading=config, forgotten=Forgotten())
    observer._spec = grid_spec(config)
    save(study.export, stays=stays.drop(columns="outcome"))
    labelled = observer.with_labels(study.export, config, tmp_path / "unlabelled", tmp_path)
    found = observer.labels(labelled, config)
    assert found.set_index("stay_id")["label"].to_dict() == stays.set_index("stay_id")["aki"].to_dict()


def test_label_files_are_chosen_too(tmp_path):
    export = save(tmp_path / "export", stays=[stay()], events=[event(1, "HR", 80)])
    columns = {"stay": "stay_id", "time": "time", "label": "value"}
    listed = {name: {"holds": "labels", "name": name, "columns": columns} for name in ("early", "late")}
    study = Hospital(
        tmp_path / "study", export, source={"tables": listed}, task={"outcome": "labels", "hourly": True}
    )
    given = {"early": {2: 1, 3: 1}, "late": {2: 0, 5: 1}}
    for name, labels in given.items():
        save(export, **{name: [{"stay_id": "s1", "time": at(h), "value": v} for h, v in labels.items()]})
    with pytest.raises(DataRefused, match=r"icu\.task\.tables"):
        study.run()
    for name, labels in given.items():
        grid = study.set(task={"tables": [name]}).run().grid()
        known = grid.labels != UNKNOWN_LABEL
        assert dict(zip(grid.hour[known], grid.labels[known], strict=True)) == labels
        monitored = icu_labels(study.out("ingest"), study.config, grid.spec)
        assert monitored.set_index("hour")["label"].to_dict() == labels


def test_a_broken_variable_stops_only_the_models_that_use_it(tmp_path):
    stays, events = ward(12)
    events.loc[events["code"] == "Temp", "unit"] = "Cel"
    study = Hospital(
        tmp_path / "study",
        save(tmp_path / "export", stays=stays, events=events),
        source={"mode": "incremental"},
        contract={"max_masked": 0.1},
        models={
            "cool": {"task": {"not_features": ["temperature"], "onset_after_prediction": True}},
            "fever": {"task": {"outcome": "rule", "rule": [{"variable": "temperature", "above": 38}]}},
        },
    )
    for model in ("icu", "fever"):
        with pytest.raises(DataRefused, match="looks like Fahrenheit"):
            run_stages(study.workspace, f"{model}_labels")
        assert {
            entry["state"] for entry in read_json(study.workspace.kept / "icu/ledger.json")["increments"]
        } == {"accepted"}
    assert len(labels_of(study, "cool")) == 12


def test_check_leaves_the_increments_as_they_were(tmp_path):
    stays, events = ward(12)
    export = save(tmp_path / "export", stays=stays[:6], events=events)
    study = Hospital(tmp_path / "study", export, source={"mode": "incremental"}).run("validate")
    before = hash_tree(study.workspace.kept)
    save(export, stays=stays[6:])
    assert "12 stays can be read" in check_sources(study.workspace)["icu"].remarks[-1]
    assert hash_tree(study.workspace.kept) == before


def with_a_file_of_kidneys(tmp_path):
    stays, events = ward(30)
    kidneys = stays[["stay_id"]].assign(aki=np.arange(30) % 2)
    kidneys["aki_onset"] = [at(number + 26) if number % 2 else None for number in range(30)]
    export = save(tmp_path / "export", stays=stays, events=events)
    aki = {"holds": "outcomes", "columns": AKI["columns"] | {"onset": "aki_onset"}}
    study = Hospital(tmp_path / "study", export, source={"tables": {"aki": aki}})
    return study.set(task={"tables": "outcomes"}, models=KIDNEY), kidneys


def test_an_absent_table_stops_only_its_model_and_a_faulty_one_no_scoring(tmp_path):
    study, kidneys = with_a_file_of_kidneys(tmp_path)
    assert len(labels_of(study, "icu")) == 30
    with pytest.raises(DataRefused, match=r"no file for icu\.source\.tables\.aki"):
        labels_of(study, "kidney")
    save(study.export, aki=kidneys.rename(columns={"aki": "injury"}))
    assert len(study.scored().stays) == 30


def test_a_file_that_ends_inside_a_time_is_refused_until_its_line_ends(tmp_path):
    study, kidneys = with_a_file_of_kidneys(tmp_path)
    file = save(study.export, aki=kidneys) / "aki.csv"
    whole = file.read_text().rstrip()
    file.write_text(whole[:-3])
    with pytest.raises(DataRefused, match="cut off"):
        labels_of(study, "kidney")
    for text in (whole, whole[:-3] + "\n"):
        file.write_text(text)
        assert sum(labels_of(study, "kidney").values()) == 15


def test_labels_in_words_that_may_hide_one_class_are_refused_until_explained(tmp_path):
    study, kidneys = with_a_file_of_kidneys(tmp_path)
    save(study.export, aki=kidneys.assign(aki=[0, 1, 0, "stage 2"] * 7 + [0, 1]))
    with pytest.raises(DataRefused, match=r"neither yes nor no.*words"):
        labels_of(study, "kidney")
    study.set(source={"tables": {"aki": {"words": {"label": {"stage *": 1}}}}})
    assert sum(labels_of(study, "kidney").values()) == 15


def test_init_takes_the_column_that_an_onset_is_named_after_for_the_label(tmp_path):
    study, kidneys = with_a_file_of_kidneys(tmp_path)
    drafted = Hospital(tmp_path / "other", save(study.export, aki=kidneys)).section["source"]["tables"]
    assert AKI["columns"] | {"onset": "aki_onset"} in [table["columns"] for table in drafted.values()]


def test_a_models_task_must_name_its_outcome(tmp_path):
    study, _ = two_outcomes(
        tmp_path, task={"outcome": "death"}, models={"early": {"task": {"prediction_hour": 6}}}
    )
    with pytest.raises(ConfigError, match=r"models\.early\.task .* `outcome: death`"):
        study.workspace.params()
