import re
import shutil

import numpy as np
import pytest

from wardflow.core.errors import DataRefused
from wardflow.icu.data.features import features
from wardflow.icu.grid import read_grids
from wardflow.icu.models.selection import load_usual
from wardflow.icu.scoring.effects import effects
from wardflow.icu.scoring.model import Model


def test_effects_tell_values_from_absences(study):
    grid = next(read_grids(study[0] / "data/icu/grid", "test")).take(np.arange(5))
    usual = load_usual(study[0] / "models/icu/select")

    def known_model(grid, rows):
        found = features(grid, rows)
        rate, count = (found.matrix[:, found.names.index(name)] for name in ("heart_rate.last", "map.count"))
        return np.nan_to_num(rate, nan=usual.value["heart_rate"]) / 10 + count

    actual, by_value, by_timing = effects(grid, known_model, usual)
    assert by_value.columns[by_value.abs().max() > 1e-4].tolist() == ["heart_rate"]
    assert by_timing.columns[by_timing.abs().max() > 1e-4].tolist() == ["map"]
    assert usual.interval_h["map"] == 1 and by_timing["map"].max() <= 1e-4
    hours_charted = np.concatenate([np.arange(1, length + 1) for length in grid.lengths])
    ordinary = usual.value["heart_rate"] / 10 + hours_charted
    np.testing.assert_allclose(by_value["heart_rate"] + by_timing["map"], actual - ordinary, atol=1e-3)


def test_the_page_shows_the_first_stays_with_their_scores(
    study, hospital, ingested, explain, open_page, tmp_path
):
    (export := tmp_path / "export").mkdir()
    for file in sorted(hospital.rglob("*.psv"))[:5]:
        shutil.copy(file, export)
    model, folder = Model(study[0] / "models/icu"), ingested(export, study[1])
    (tmp_path / "page.html").write_text(explain(*study, export), encoding="utf-8")
    text = open_page(tmp_path / "page.html").inner_text("body")
    assert "holds 5 stays" in text and "the first 3" in text
    for stay, risk in model.score_ingested(folder).groupby("stay_id")["risk"].max().dropna().head(3).items():
        assert f"Stay {stay}" in text and f"The risk is {risk:.1%}" in text


def test_a_stay_with_no_alert_says_so_and_keeps_raising_and_lowering_apart(
    study, hospital, ingested, explain, open_page, tmp_path
):
    (export := tmp_path / "export").mkdir()
    for file in sorted(hospital.rglob("*.psv"))[:30]:
        shutil.copy(file, export)
    scores = Model(study[0] / "models/icu").score_ingested(ingested(export, study[1])).dropna(subset="risk")
    quiet = scores.groupby("stay_id")["alert"].sum().idxmin()
    (tmp_path / "page.html").write_text(explain(*study, export / f"{quiet}.psv"), encoding="utf-8")
    page = open_page(tmp_path / "page.html")
    assert "raised no alert" in page.inner_text("section") and "first alert" not in page.inner_text("nav")
    raised, lowered = (
        [
            float(odds[1:])
            for odds in page.locator(f"table:has-text('What {did} the') td:last-child").all_inner_texts()
        ]
        for did in ("raised", "lowered")
    )
    assert lowered and max(lowered) <= 1 <= min(raised, default=1)
    assert not re.search(r"\b(Cel|sbp)\b|\[Hg\]|\w_\w", page.inner_text("main"))


def test_nothing_readable_is_refused_with_the_reason(study, explain, tmp_path):
    (tmp_path / "broken.psv").write_text("no table here\n")
    with pytest.raises(DataRefused, match="none to explain"):
        explain(*study, tmp_path)
