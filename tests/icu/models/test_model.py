import shutil
import subprocess
import sys
from dataclasses import replace

import numpy as np
import pandas as pd
import pytest

from wardflow.icu.models.selection import Selection
from wardflow.icu.scoring.model import Model


@pytest.fixture(scope="module")
def score(study, ingested):
    root, config = study
    model = Model(root / "models" / "icu")
    return lambda path: model.score_ingested(ingested(path, config))


@pytest.fixture(scope="module")
def scores(score, hospital):
    return score(hospital)


@pytest.fixture
def files(hospital, scores):
    readable = set(scores.dropna(subset="risk")["stay_id"])
    return [file for file in sorted(hospital.rglob("*.psv")) if file.stem in readable][:12]


def assert_same_scores(found, scores):
    both = found.merge(scores, on=["stay_id", "hour"], validate="1:1")
    assert len(both) == len(found) > 0
    np.testing.assert_allclose(both["risk_x"], both["risk_y"], atol=1e-9, rtol=0)
    assert both["alert_x"].equals(both["alert_y"])


def test_every_stay_is_scored_or_has_a_reason(scores, hospital):
    assert list(scores) == ["stay_id", "hour", "risk", "alert", "not_scored"]
    assert set(scores["stay_id"]) == {file.stem for file in hospital.rglob("*.psv")}
    assert (scores["risk"].between(0, 1) == scores["not_scored"].isna()).all()


def test_scoring_repeats_the_evaluation(scores, study):
    evaluated = pd.read_parquet(study[0] / "data/icu/evaluate/predictions.parquet")
    assert_same_scores(evaluated.astype({"alert": "boolean"}), scores)


def test_stays_cut_short_and_without_labels_keep_their_scores(score, scores, files, tmp_path):
    for hours, file in enumerate(files, start=1):
        lines = file.read_text().splitlines()[: hours + 1]
        (tmp_path / file.name).write_text("".join(line.rpartition("|")[0] + "\n" for line in lines))
    assert_same_scores(score(tmp_path), scores)


def test_a_stay_alone_keeps_its_scores(score, scores, files):
    assert_same_scores(score(files[0]), scores)


def test_a_stay_with_no_value_gets_a_finite_risk(score, files, tmp_path):
    header = files[0].read_text().splitlines()[0]
    (tmp_path / "blank.psv").write_text(f"{header}\n{'NaN|' * 39}1|0\n")
    assert score(tmp_path)["risk"].between(0, 1).tolist() == [True]


def test_an_export_with_nothing_readable_gives_reasons_in_the_same_types(score, scores, tmp_path):
    (tmp_path / "broken.psv").write_text("no table here\n")
    found = score(tmp_path)
    assert found["stay_id"].tolist() == ["broken"]
    assert found["not_scored"].notna().all()
    assert found.dtypes.equals(scores.dtypes)


def test_trees_score_without_torch(study, files, ingested, tmp_path):
    folder = shutil.copytree(study[0] / "models" / "icu", tmp_path / "icu")
    replace(Selection.load(folder / "select"), shipped="trees").save(folder / "select")
    program = (
        "import sys; from pathlib import Path;"
        "from wardflow.icu.scoring.model import Model;"
        "scores = Model(Path(sys.argv[1])).score_ingested(Path(sys.argv[2]));"
        "print(scores['risk'].notna().all(), 'torch' in sys.modules)"
    )
    done = subprocess.run(
        [sys.executable, "-c", program, folder, ingested(files[0], study[1])], capture_output=True, text=True
    )
    assert done.stdout.split() == ["True", "False"], done.stderr
