import json
import re
from pathlib import Path

import pandas as pd
import pytest

from tests.operations.monitor.feeds import export, thinned
from tests.support import answer, files_holding
from wardflow import load
from wardflow.core.files import read_json
from wardflow.core.workspace import Workspace
from wardflow.ecg.synthetic import write_archive
from wardflow.evaluation.observer import Observer
from wardflow.icu.synthetic import write_hospital
from wardflow.operations.monitor.run import monitor_model, observe_new, observer_of, reference_of
from wardflow.operations.removal import forget


@pytest.fixture(scope="module")
def later(tmp_path_factory):
    """The files of stays that came after those of the study."""
    folder = tmp_path_factory.mktemp("later")
    write_hospital(folder, 1000)
    files = sorted(folder.rglob("*.psv"), key=lambda path: path.stem[2:])[600:]
    # A few files are broken on purpose, and have no columns to change.
    texts = {file: file.read_text() for file in files}
    return [file for file, text in texts.items() if {line.count("|") for line in text.splitlines()} == {40}]


def no_labels(columns, rng, site):
    del columns["SepsisLabel"]


def test_looks_add_up_to_a_history_that_holds_no_patient(study, later, tmp_path, open_page):
    model = load(study, "icu@latest")
    steady = monitor_model(model, export(later[:200], tmp_path / "june", no_labels))
    assert (steady["status"], steady["causes"]) == ("no drift", [])
    assert "Performance is not judged: no labels were read." in steady["notes"]
    assert {"frequency", "value", "factor", "score", "alert"} <= {row["kind"] for row in steady["checks"]}
    assert monitor_model(model, tmp_path / "june") == steady
    page = open_page(Path(steady["report"]))
    assert page.inner_text(".verdict.good").startswith("No drift")
    assert (
        "Nothing needs changing" in (steps := page.inner_text("header ul"))
        and "Accuracy was not checked" in steps
    )
    assert page.locator("section", has_text="Each look at new data").locator("img").count() == 0
    assert (
        open_page(study / "reports/versions/icu/1/report.html").get_by_role("link", name="Drift").count() == 1
    )

    july = export(later, tmp_path / "july", thinned("Potassium", 0.3, "B"))
    result = answer(study, "monitor", "icu@latest", july)
    assert result["causes"][0].startswith("potassium is measured")
    assert result["causes"][0].endswith("less at site B")
    report = Path(result["report"])
    assert [p["status"] for p in read_json(report.with_name("history.json"))["points"]] == [
        "no drift",
        "drift",
    ]
    page = open_page(report)
    assert result["causes"][0][1:] in page.inner_text(".verdict.bad")
    assert "wardflow remap icu@1" in page.inner_text("header > ul")
    assert page.locator("section", has_text="Each look at new data").locator("img").count() > 0
    assert files_holding([file.stem for file in later], report.parent) == []
    assert not any(file.stem in json.dumps(result) for file in later)
    assert list((study / "data" / "scratch").iterdir()) == []


def test_labels_that_no_longer_follow_the_scores(study, later, tmp_path):
    def at_random(columns, rng, site):
        hours, positive = len(columns["ICULOS"]), 9 * (rng.random() < 0.3)
        columns["SepsisLabel"] = [str(int(hour >= hours - positive)) for hour in range(hours)]

    result = monitor_model(load(study, "icu@latest"), export(later, tmp_path / "new", at_random))
    assert any(cause.startswith("the AUROC fell to 0.") for cause in result["causes"])
    assert all(row["auroc"]["high"] < row["reference_auroc"]["value"] for row in result["performance"])


def test_training_patients_give_no_scores_and_leave_the_reference_when_forgotten(study, later, tmp_path):
    model, stays = load(study, "icu@latest"), study / "data" / "synthetic" / "icu"
    result = monitor_model(model, stays)
    assert result["causes"] == []
    assert any(note.startswith("The model was trained on") for note in result["notes"])
    seen = observe_new(model, Observer(observer_of(model).watched), stays)[0]
    assert {signal.kind for signal in seen.signals} == {"score", "alert", "not scored"}
    for signal, entries in seen.signals.items():
        assert seen.members["trained_on"].to_numpy()[entries.member].any() == (signal.kind == "not scored")

    before = reference_of(model, observer_of(model)).patients
    forget(Workspace.open(study), min(stays.rglob("*.psv")).stem, "Dr Osei", "Asked to be forgotten")
    assert not (study / "data" / "store" / "monitor").exists()
    again = monitor_model(load(study, "icu@latest"), export(later[:5], tmp_path / "ward"))
    assert reference_of(model, observer_of(model)).patients == before - 1
    assert again["reference_patients"] == result["reference_patients"]


def test_small_cohorts_and_unreadable_ones_say_so(study, later, tmp_path):
    model = load(study, "icu@latest")
    few = monitor_model(model, export(later[:8], tmp_path / "few", thinned("HR", 0)))
    assert (few["status"], few["patients"], few["sites"], few["checks"]) == (
        "too small to judge",
        None,
        {},
        [],
    )
    dropped = export(later[:60], tmp_path / "dropped", lambda columns, *_: columns.pop("Lactate"))
    cause = monitor_model(model, dropped)["causes"][0]
    assert "cannot be scored" in cause
    assert "Lactate" in cause


def test_ecgs_with_a_dead_lead_and_a_doubled_gain(study, tmp_path):
    write_archive(tmp_path / "new", 360, 99)
    labels = pd.read_csv(tmp_path / "new" / "labels.csv", dtype=str)
    labels.assign(patient_id="new" + labels["patient_id"]).to_csv(
        tmp_path / "new" / "labels.csv", index=False
    )
    model = load(study, "ecg@latest")
    steady = monitor_model(model, tmp_path / "new")
    assert steady["causes"] == []
    assert {"quality", "fault", "factor", "score"} <= {row["kind"] for row in steady["checks"]}
    assert steady["performance"]

    for header in (tmp_path / "new").rglob("*.hea"):
        lines = header.read_text().splitlines()
        header.write_text("\n".join(map(spoilt, lines)) + "\n")
    found = monitor_model(model, tmp_path / "new")["causes"]
    assert any(cause.startswith("lead V3 is absent, flat or clipped") for cause in found)
    assert any(cause.startswith("ECG amplitude has probably changed unit or scale") for cause in found)


def spoilt(line):
    """A WFDB header's line, with half the steps per millivolt and no name for V3."""
    if ".dat " not in line:
        return line
    return re.sub(r"[\d.]+(?=(\(-?\d+\))?/)", lambda gain: str(float(gain[0]) / 2), line).replace(
        "V3", "spare"
    )
