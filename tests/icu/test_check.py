"""`wardflow check` on an ICU export: what it writes, what it refuses, and whether its advice works."""

import json
import os

import pandas as pd
import pytest

from tests.icu.hospital import Hospital, event, save, stay, ward
from tests.support import wardflow
from wardflow.core.errors import ConfigError, DataRefused
from wardflow.icu.models.targets import read_training
from wardflow.tasks.check import check_sources


def written(study, out):
    """The reports, and the stays and values that were written."""
    reports = check_sources(study.workspace, out)
    return reports, pd.read_parquet(out / "stays.parquet"), pd.read_parquet(out / "values.parquet")


def rows_of(frame):
    return frame.astype(object).where(frame.notna(), None).to_numpy().tolist()


@pytest.mark.slow
def test_labels_and_values_are_written_though_the_data_are_refused(tmp_path):
    stays = [stay("well", age=70), stay("ill"), stay("early"), stay("backwards", 5, 0)]
    events = [event(0.5, "HR", 80, stay=name) for name in ("well", "ill", "early")]
    events += [event(hour, "Lactate", 4.2, stay=name) for hour, name in ((9, "ill"), (1, "early"))]
    events += [event(10.5, "Temp", 98.6, "°F", stay="well"), event(11, "HR", 8000, stay="well")]
    task = {
        "outcome": "rule",
        "rule": [{"variable": "lactate", "above": 2}],
        "hourly": False,
        "prediction_hour": 4,
    }
    export = save(tmp_path / "export", stays=stays, events=events)
    study = Hospital(tmp_path / "study", export, task=task, contract={"min_values": 1000})
    reports, stays, values = written(study, tmp_path / "out")
    assert "icu.contract.min_values" in reports["icu"].refusal
    assert list(stays) == ["model", "stay_id", "patient_id", "label", "onset_hour", "left_out"]
    assert rows_of(stays.drop(columns="left_out")) == [
        ["icu", "ill", "pill", 1, 9],
        ["icu", "well", "pwell", 0, None],
        ["icu", "early", "pearly", 1, 1],
        ["icu", "backwards", "pbackwards", None, None],
    ]
    assert stays["left_out"].notna().tolist() == [False, False, True, True]
    assert list(values) == ["stay_id", "hour", "variable", "value"]
    # Lactate defines the label and is no feature. It is usable an hour after it was drawn.
    assert rows_of(values) == [
        ["ill", 1, "heart_rate", 80],
        ["ill", 10, "lactate", 4.2],
        ["well", 0, "age", 70],
        ["well", 1, "heart_rate", 80],
        ["well", 11, "temperature", 37],
        ["early", 1, "heart_rate", 80],
        ["early", 2, "lactate", 4.2],
    ]


def test_the_files_are_private_and_replace_only_their_own_kind(tmp_path):
    export, out = save(tmp_path / "export", stays=[stay()], events=[event(1, "HR", 80)]), tmp_path / "out"
    study = Hospital(tmp_path / "study", export)
    (export / "events.csv").unlink()
    reports, stays, values = written(study, out)
    assert reports["icu"].exit_code == 3 and stays.empty and values.empty
    assert [path.stat().st_mode & 0o077 for path in (out, *out.iterdir())] == [0, 0, 0]
    (out / "notes.txt").write_text("mine")
    written(study, out)
    assert (out / "notes.txt").read_text() == "mine"
    pd.DataFrame({"mine": [1]}).to_parquet(out / "values.parquet")
    for folder, cause in (
        (out, "did not write"),
        (out / "notes.txt", "a folder"),
        (export / "new", "source.path"),
    ):
        with pytest.raises(ConfigError, match=cause):
            check_sources(study.workspace, folder)
    assert list(pd.read_parquet(out / "values.parquet")) == ["mine"] and not (export / "new").exists()


@pytest.mark.slow
def test_each_model_gets_the_verdict_of_run_whatever_the_others_get(tmp_path):
    stays, events = ward(60, hours=6)
    task = {"hourly": False, "prediction_hour": 2}
    always = {"outcome": "rule", "rule": [{"variable": "ph", "above": 7}], **task}
    fast = always | {"rule": [{"variable": "ph", "above": 7.35}]}
    models = {
        "always": {"task": always},
        "typo": {"task": fast | {"not_features": ["lactat"]}},
        "device": {"gil": {"device": "cuda:99"}},
    }
    export = save(tmp_path / "export", stays=stays, events=events)
    study = Hospital(tmp_path / "study", export, models=models)
    study.section["task"] = fast
    study.set()
    done = wardflow("-C", study.workspace.root, "check", "--json", "--out", tmp_path / "out", code=2)
    found = json.loads(done.stdout)["branches"]
    assert {name: report["exit_code"] for name, report in found.items()} == {
        "icu": 0,
        "always": 3,
        "typo": 2,
        "device": 2,
    }
    assert "icu.gil.device" in found["device"]["refusal"] and "not_features" in done.stderr
    assert ["events", len(events), len(events), 0] in found["icu"]["tables"][0]["rows"]
    labelled = (
        pd.read_parquet(tmp_path / "out/stays.parquet").groupby("model")["label"].agg(["size", "count"])
    )
    assert labelled.loc[["always", "typo"]].to_numpy().tolist() == [[60, 60], [60, 0]]
    study.section["task"] = always
    with pytest.raises(DataRefused) as refused:
        read_training(study.set().run().out("grid"))
    assert str(refused.value) == found["always"]["refusal"]


def test_an_export_that_is_stale_or_unfinished_is_refused_without_waiting(tmp_path):
    export = save(tmp_path / "export", stays=[stay()], events=[event(1, "HR", 80)])
    study = Hospital(
        tmp_path / "study", export, feed={"marker": "DONE", "wait_minutes": 600, "max_age_hours": 1}
    )
    (export / "events.csv").unlink()
    assert "icu.feed.marker" in check_sources(study.workspace)["icu"].refusal
    (export / "DONE").touch()
    for path in export.iterdir():
        os.utime(path, (0, 0))
    assert "icu.feed.max_age_hours" in check_sources(study.workspace)["icu"].refusal
