import shutil
from dataclasses import replace
from pathlib import Path

import numpy as np
import pandas as pd
import pytest

from tests.privacy.published import unclassed
from wardflow.config.document import parse_params
from wardflow.core.errors import DataRefused
from wardflow.core.files import hash_tree, read_json, write_json
from wardflow.core.forgotten import Forgotten
from wardflow.core.manifest import Source
from wardflow.core.store import Store
from wardflow.evaluation.assessor import Export
from wardflow.evaluation.gate import judge_alone
from wardflow.evaluation.observer import Watched
from wardflow.operations.evaluate.assess import Subject, assess
from wardflow.operations.pages.evaluation import render_evaluation
from wardflow.registry.published import publish
from wardflow.reports.page import Chapter, render_page
from wardflow.rhythm.branch import BRANCH
from wardflow.rhythm.data.measured_cohort import measure_cohort
from wardflow.rhythm.data.validate import WINDOWS, read_windows, validate
from wardflow.rhythm.data.windows import FLAT, Strip
from wardflow.rhythm.models.detector import DOUBTFUL, FAR, Detector
from wardflow.rhythm.models.evaluation import cross_validate, evaluate
from wardflow.rhythm.models.training import GATES, train
from wardflow.rhythm.outcomes.cohort import write_cohort
from wardflow.rhythm.outcomes.labels import SHOCKABLE
from wardflow.rhythm.report import sections as rhythm
from wardflow.rhythm.scoring.cautions import AFTER_ALERT, LOOKS_SHOCKABLE, REPAIRED
from wardflow.rhythm.scoring.model import Model
from wardflow.rhythm.sources import stored
from wardflow.rhythm.sources.ingest import ingest
from wardflow.rhythm.synthetic import make_rhythm, write_archive, write_record
from wardflow.tasks.check import check_sources
from wardflow.tasks.create import init_workspace

PARAMS = parse_params({"rhythm": {"source": {"format": "wfdb", "path": "."}}})
CONFIG = PARAMS.rhythm


def run_stages(source, root):
    ingested, store = root / "ingest", Store(root / "store")
    ingest(Source.scan(source), CONFIG.source, ingested, store, Forgotten())
    validated, labelled = root / "validate", root / "labels"
    validated.mkdir()
    labelled.mkdir()
    validate(ingested, validated, root / "quarantine", store, CONFIG.windows, CONFIG.contract)
    write_cohort(validated, labelled, CONFIG.labels.rapid_bpm, PARAMS.split, CONFIG.contract.min_windows)
    windows = pd.read_parquet(labelled / WINDOWS)
    cohort = measure_cohort(ingested, windows, CONFIG.windows, store)
    cohort.to_parquet(root / "cohort.parquet")
    train(cohort, CONFIG.windows, CONFIG.decision, root / "densities", 0)
    (root / "evaluate").mkdir()
    evaluate(cohort, Model(root).detector, CONFIG.decision, root / "evaluate", 0)


@pytest.fixture(scope="module")
def made_up(once):
    def build(root):
        write_archive(root / "archive", 40, 0)
        run_stages(root / "archive", root)

    return once("rhythm-synthetic", build)


@pytest.fixture(scope="module")
def real(once, real_data):
    return once("rhythm-real", lambda root: run_stages(real_data("rhythms"), root))


def scored(root, path, out, forgotten=None):
    stored.ingest_for_scoring(path, CONFIG, out, forgotten or Forgotten())
    return Model(root).score_ingested(out)


def results(root):
    return {
        step: read_json(root / step / "summary.json")
        for step in ("validate", "labels", "densities", "evaluate")
    }


def test_real_records_reach_the_accuracy_floor_and_pass_the_gate(real):
    found = results(real)["evaluate"]
    groups = pd.read_csv(real / "evaluate" / "groups.csv", index_col="group")
    assert found["headline"]["cv_sensitivity"] > 0.85 and found["headline"]["cv_specificity"] > 0.98
    assert groups.loc["vfdb", "sensitivity.value"] > 0.96 and groups.loc["vfdb", "specificity.value"] > 0.97
    assert groups.loc["Normal sinus rhythm", "specificity.value"] > 0.99
    assert (
        found["headline"]["cv_episodes_found"] > 0.95 and found["headline"]["cv_false_alarms_per_hour"] < 4.5
    )
    rows = pd.read_parquet(real / "evaluate" / "predictions.parquet")
    assert all(finding.passed for finding in judge_alone(rows, CONFIG.gate, found["headline"]))


def test_groups_of_few_patients_are_hidden(real):
    found = results(real)["evaluate"]
    asystole = next(row for row in found["rhythms"] if row["group"] == "Asystole")
    assert asystole["specificity"] is None and asystole["patients"]["specificity"] is None
    small = next(row for row in found["databases"] if row["group"] == "smaller databases")
    assert small["alarms"] == dict.fromkeys(small["alarms"])
    assert "mitdb" not in str(found)


def test_noise_hum_and_a_flat_line_never_alert(real):
    rng, time_s = np.random.default_rng(1), np.arange(2000) / 250
    odd = [np.sin(2 * np.pi * hz * time_s) + rng.normal(0, 0.02, 2000) for hz in (12, 25)]
    signal = np.concatenate([*odd, np.zeros(2000), rng.normal(0, 0.5, 20 * 2000)], dtype=np.float32)
    found = Model(real).windows(Strip(signal, 250))
    assert not found["alert"].any()
    assert found["not_scored"][:3].tolist() == [FAR, FAR, FLAT] and found["risk"][:3].isna().all()


def test_test_patients_do_not_touch_the_model(made_up, tmp_path):
    cohort = pd.read_parquet(made_up / "cohort.parquet")
    cohort.loc[cohort["split"] == "test", ["m_leakage", "rhythm"]] = (9, "asystole")
    train(cohort, CONFIG.windows, CONFIG.decision, tmp_path, 0)
    assert hash_tree(tmp_path) == hash_tree(made_up / "densities")


def test_cross_validation_decides_each_window_once_without_its_patient(made_up):
    def has_seen(known, new):
        return new["patient_id"].isin(known["patient_id"]).to_frame("alert")

    cohort = pd.read_parquet(made_up / "cohort.parquet")
    decided = cross_validate(cohort, has_seen)
    assert decided.index.equals(cohort.index) and not decided["alert"].any()


def test_losses_set_the_threshold_and_doubt_can_abstain(real):
    cohort = pd.read_parquet(real / "cohort.parquet").iloc[::5]
    settings = {"miss_cost": 4, "abstain_cost": 0.3, "density": "gaussian", "measures": ("leakage", "tcsc")}
    detector = Detector.fit(cohort, CONFIG.decision.model_copy(update=settings), 0)
    decided = detector.decide(cohort.rename(columns=lambda name: name.removeprefix("m_")), cohort["gated"])
    assert detector.threshold == 0.2 and (decided["not_scored"] == DOUBTFUL).any()
    assert not decided["risk"].between(0.3 / 4, 0.7).any()


def test_scoring_agrees_with_evaluation_alone_or_in_a_batch(made_up, tmp_path):
    tested = pd.read_parquet(made_up / "evaluate" / "predictions.parquet")
    everything = Model(made_up).score_ingested(made_up / "ingest", set(tested["patient_id"]))
    paired = tested.merge(everything, on=["record_id", "start_s"])
    assert len(paired) == len(tested)
    np.testing.assert_allclose(paired["risk_x"], paired["risk_y"], atol=1e-6)
    name = tested["record_id"].iloc[0]
    alone = scored(made_up, next((made_up / "archive").rglob(f"{name}.dat")), tmp_path / "one")
    pd.testing.assert_frame_equal(alone, everything[everything["record_id"] == name])


def test_scoring_needs_no_annotations_and_says_why_a_record_has_no_score(made_up, tmp_path):
    rng = np.random.default_rng(5)
    signal = np.concatenate([make_rhythm(code, 8, 500, rng) for code in ("N", "VF", "N")])
    for name, samples in {"whole": 12000, "cut": 8100, "short": 100}.items():
        write_record(tmp_path / "new" / name, signal[:samples], 500, [])
    scores = scored(made_up, tmp_path / "new", tmp_path / "out").set_index("record_id")
    assert scores.loc["whole", "alert"].tolist() == [False, True, False]
    np.testing.assert_allclose(scores.loc["cut", "risk"], scores.loc["whole", "risk"][:2], atol=1e-6)
    assert "shorter than one window" in scores.loc["short", "not_scored"] and not scores.loc["short", "alert"]
    scored(made_up, tmp_path / "new" / "short", tmp_path / "short")
    with pytest.raises(DataRefused, match="shorter"):
        Model(made_up).explain(tmp_path / "short", None, CONFIG)


def test_unscored_windows_that_look_shockable_say_so_in_the_scores_and_atop_the_page(
    real, tmp_path, open_page
):
    rng = np.random.default_rng(1)
    sinus, fibrillation = (make_rhythm(code, 8, 250, rng) for code in ("N", "VF"))
    gaps = np.where(np.arange(2000) % 500 < 40, np.nan, 1)
    windows = [
        (sinus * gaps, REPAIRED),
        (sinus * 0.05, None),
        (fibrillation * np.where(np.arange(2000) % 100 < 40, np.nan, 1), LOOKS_SHOCKABLE),
        (fibrillation * 0.05, LOOKS_SHOCKABLE),
        (fibrillation.clip(*np.quantile(fibrillation, [0.2, 0.8])), LOOKS_SHOCKABLE),
        (np.sin(2 * np.pi * 4.5 * np.arange(2000) / 250), LOOKS_SHOCKABLE),  # far from all training data
        (fibrillation, None),
        (sinus * np.nan, AFTER_ALERT),
        (sinus * 0, None),
        (np.where(np.arange(2000) < 750, np.nan, fibrillation), REPAIRED),
    ]
    write_record(tmp_path / "new" / "strip", np.concatenate([wave for wave, _ in windows]), 250, [])
    bare = scored(real, tmp_path / "new", tmp_path / "out")
    checked = Model(real).score_checked(tmp_path / "out", None, CONFIG)
    pd.testing.assert_frame_equal(checked.drop(columns="caution"), bare, check_exact=True)
    pd.testing.assert_series_equal(
        checked["caution"], pd.Series([caution for _, caution in windows], dtype="str", name="caution")
    )
    assert checked.loc[checked["caution"] == REPAIRED, "alert"].tolist() == [False, True]
    # A version that was stored without `max_lost` scores what it scored.
    gates = shutil.copytree(real / "densities", tmp_path / "old" / "densities") / GATES
    write_json(gates, CONFIG.windows.model_dump(exclude={"max_lost"}))
    old = Model(tmp_path / "old").score_ingested(tmp_path / "out")
    assert old["risk"].notna().equals(checked["risk"].notna() & (checked["caution"] != REPAIRED))
    assert stored.reach(tmp_path / "out").to_dict() == {"strip": 8 * len(windows)}
    chapters = Model(real).explain(tmp_path / "out", None, CONFIG)
    (tmp_path / "page.html").write_text(render_page("Strip", chapters))
    page = open_page(tmp_path / "page.html")
    assert (
        "looks shockable in 4 of 10 windows, first at 0:00:16"
        in page.locator("section .note").first.inner_text()
    )
    assert "terms for a shockable rhythm" in page.locator(".window").nth(2).inner_text()


def test_dropping_a_record_equals_never_having_read_it(made_up, tmp_path):
    folder = made_up / "archive" / "ward"
    for name, forgotten in (("all", Forgotten()), ("without", Forgotten().adding("patient", ["strip0002"]))):
        stored.ingest_for_scoring(folder, CONFIG, tmp_path / name, forgotten)
    files = stored.identities(tmp_path / "all").set_index("id").loc["strip0002", "files"]
    assert {Path(name).suffix for name in files} == {".hea", ".dat", ".atr"}
    stored.drop(tmp_path / "all", {"strip0002"})
    assert hash_tree(tmp_path / "all") == hash_tree(tmp_path / "without")
    assert set(stored.members(made_up)["split"]) == {"train", "test"}


def test_check_counts_what_would_be_set_aside(made_up, tmp_path):
    source = shutil.copytree(made_up / "archive" / "ward", tmp_path / "in")
    (source / "strip0000.atr").unlink()
    report = check_sources(init_workspace(tmp_path / "study", {"rhythm": ("wfdb", str(source))})[0])["rhythm"]
    assert report.refusal is None
    assert report.tables[0].rows == [("Found", 20), ("Set aside: the annotation file is missing", 1)]


def test_the_report_names_nobody_and_the_explanation_draws_every_window(made_up, tmp_path, open_page):
    report = render_page("Report", [Chapter("Rhythm", rhythm.sections(publish("rhythm", results(made_up))))])
    assert "strip0" not in report and unclassed("rhythm", results(made_up)) == []
    (tmp_path / "report.html").write_text(report)
    text = open_page(tmp_path / "report.html").inner_text("body")
    assert "over 0.99" in text and "Without labels" in text and "False alarms an hour" in text
    scores = scored(made_up, made_up / "archive" / "ward" / "strip0000", tmp_path / "one")
    chapters = Model(made_up).explain(tmp_path / "one", None, CONFIG)
    (tmp_path / "one.html").write_text(render_page("Strip", chapters))
    page = open_page(tmp_path / "one.html")
    captions = page.locator(".window b").all_inner_texts()
    assert page.inner_text("section b") == next(caption for caption in captions if ": alert" in caption)
    assert "no defibrillator" in page.inner_text("body")
    assert [": alert" in caption for caption in captions] == scores["alert"].tolist()


def test_another_archive_is_evaluated_without_a_workspace(made_up, tmp_path):
    write_archive(archive := tmp_path / "archive", 30, 1)
    model, results = (
        Model(made_up),
        publish("rhythm", {"evaluate": read_json(made_up / "evaluate/summary.json")}),
    )
    watched = Watched(model, made_up, results, CONFIG, CONFIG, stored, Forgotten())
    subject = Subject("rhythm@1", BRANCH, watched, None, "a shockable rhythm", synthetic=True)
    (tmp_path / "scratch").mkdir()
    found = assess(
        subject, Export(archive, CONFIG), tmp_path / "scratch", [replace(subject, name="rhythm@2")]
    )

    windows = read_windows(tmp_path / "scratch/labelled", Store(tmp_path / "store"), CONFIG.windows)[1]
    rows = windows.merge(model.score_ingested(tmp_path / "scratch/labelled"))
    shockable = rows[rows["rhythm"].isin(SHOCKABLE) | (rows["rate_bpm"] > 150)]
    assert found["metrics"]["sensitivity"] == pytest.approx(shockable["alert"].mean(), abs=0.001)
    assert found["beside"][0]["figures"]["auroc"]["difference"]["value"] == 0
    assert "was not checked" in found["notes"][0]
    assert found["metrics"]["episodes_found"] == 1 and found["metrics"]["seconds_to_alert"] <= 16
    page = render_evaluation(found, subject.assessor)
    assert "By rhythm" in page and "false alarms an hour" in page
