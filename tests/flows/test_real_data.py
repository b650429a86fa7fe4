"""The whole flow on a slice of the sepsis stays and of PTB-XL."""

import json
import re
import shutil

import numpy as np
import pandas as pd
import pytest

from benchmarks.icu_feeds import FAULTS
from benchmarks.other_hospital import challenge_scores
from tests.support import ECG, ICU, examples, set_params, wardflow
from wardflow import load
from wardflow.core.errors import DataRefused
from wardflow.core.workspace import Workspace
from wardflow.operations.evaluate.run import evaluate_model


@pytest.fixture(scope="module")
def real(real_data, tmp_path_factory):
    root, sepsis, ptb = tmp_path_factory.mktemp("real"), real_data("sepsis-2019"), real_data("ptb-xl-sample")
    for path in sorted(sepsis.rglob("*.psv"))[::10]:
        (root / "icu" / path.parent.name).mkdir(parents=True, exist_ok=True)
        shutil.copy(path, root / "icu" / path.parent.name)
    (root / "ecg").symlink_to(ptb)
    init, run, *_ = examples("README.md")
    wardflow(*(word.replace("2019=DIR", "2019=icu").replace("DIR", "ecg") for word in init), cwd=root)
    quick = {
        f"{branch}.{key}": value
        for branch, keys in (("icu", ICU), ("ecg", ECG))
        for key, value in keys.items()
    }
    set_params(root / "study", quick)
    assert json.loads(wardflow(*run, "--json", cwd=root).stdout)["registered"] == ["icu@1", "ecg@1"]
    return root


def test_both_models_learn(real):
    report = json.loads((real / "study/reports/latest/report.json").read_text())
    assert report["icu"]["headline"]["utility"] > 0.2 and report["ecg"]["headline"]["macro_auroc"] > 0.8
    assert not report["icu"]["synthetic"]


def test_the_report_opens_offline_with_every_picture_and_names_no_patient(real, open_page):
    path = real / "study/reports/latest/report.html"
    page = open_page(path)
    captions = " ".join(
        page.locator("figcaption").all_inner_texts() + page.locator("h3").all_inner_texts()
    ).lower()
    assert all(
        word in captions
        for word in ("cohort", "missingness", "validation", "calibration", "by the dr-vae", "factor")
    )
    assert page.evaluate("[...document.images].every(image => image.complete && image.naturalWidth > 0)")
    for file in (path.with_suffix(".json"), *(real / "study/registry").glob("*/1/*.json")):
        assert not re.search(r"p\d{6}|\d{5}_lr", file.read_text() + page.inner_text("body"))


def test_stays_without_labels_or_cut_short_get_the_same_scores(real, tmp_path):
    for kind in ("whole", "cut"):
        (tmp_path / kind).mkdir()
        for path in sorted((real / "icu").rglob("*.psv"))[::80]:
            lines = path.read_text().splitlines()
            cut = [line.rpartition("|")[0] for line in lines[: 1 + len(lines) // 2]]
            (tmp_path / kind / path.name).write_text("\n".join(lines if kind == "whole" else cut))
        wardflow(
            "-C",
            real / "study",
            "score",
            "icu@latest",
            tmp_path / kind,
            "--out",
            tmp_path / f"{kind}.parquet",
        )
    whole, cut = (
        pd.read_parquet(tmp_path / f"{k}.parquet").set_index(["stay_id", "hour"]) for k in ("whole", "cut")
    )
    assert len(cut) > 400 and cut["risk"].notna().mean() > 0.9
    assert cut["not_scored"].equals(whole.loc[cut.index, "not_scored"])
    assert (cut["risk"] - whole.loc[cut.index, "risk"]).abs().max() < 1e-5


@pytest.mark.parametrize("site", ["training_setA", "training_setB"])
def test_24_unseen_beds_are_scored_when_clean_and_refused_when_broken(real, real_data, site, tmp_path):
    model, random = load(real / "study", "icu@latest"), np.random.default_rng(0)
    files = sorted((real_data("sepsis-2019") / site).glob("*.psv"))
    unseen = [path for path in files if not (real / "icu" / site / path.name).exists()]

    def score(title, beds, fault=lambda rows: rows):
        folder = tmp_path / title / site
        folder.mkdir(parents=True)
        for path in random.choice(unseen, beds, replace=False):
            rows = pd.read_csv(path, sep="|")
            fault(rows.head(random.integers(1, len(rows) + 1))).to_csv(
                folder / path.name, sep="|", index=False
            )
        return model.score(folder.parent)

    clean = pd.concat(score(f"clean{number}", beds) for number, beds in enumerate([1, 1, 8, 8, 24, 24, 300]))
    assert clean["caution"].notna().mean() < 0.05 and clean["risk"].notna().mean() > 0.9
    for title, fault in FAULTS.items():
        with pytest.raises(DataRefused, match="unlike the model's training data"):
            score(title, 24, fault)


def test_evaluate_equals_the_challenges_scorer_on_stays_that_the_model_never_saw(real, real_data, tmp_path):
    (export := tmp_path / "unseen").mkdir()
    for path in sorted(real_data("sepsis-2019").rglob("*.psv"))[1::50]:
        shutil.copy(path, export)
    found = evaluate_model(Workspace.open(real / "study"), "icu@1", tmp_path / "out", str(export))
    scores = load(real / "study", "icu@1").score(export)
    assert {name: found["metrics"][name] for name in ("utility", "auroc", "auprc")} == pytest.approx(
        challenge_scores(export, scores), abs=0.001
    )
    own, best, _ = found["needs"][0]["thresholds"]
    at_best = challenge_scores(export, scores.assign(alert=scores["risk"] >= best["threshold"]))
    assert (own["utility"], best["utility"]) == pytest.approx(
        (found["metrics"]["utility"], at_best["utility"]), abs=0.001
    )
