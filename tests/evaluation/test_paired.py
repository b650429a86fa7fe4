import numpy as np
import pandas as pd
import pytest
from sklearn.metrics import roc_auc_score

from wardflow.evaluation.paired import Comparator, compare

TIMING = {"silence_hours": 6, "window_hours": 12}


@pytest.fixture(scope="module")
def stays():
    """One prediction each. `points` is a whole-number score that knows less than `risk`."""
    random = np.random.default_rng(0)
    label = random.random(600) < 0.25
    risk = 1 / (1 + np.exp(2 - 2 * label - random.normal(size=600)))
    ids = np.arange(600)
    rows = pd.DataFrame({"stay_id": ids, "patient_id": ids, "label": label.astype(int), "risk": risk})
    return rows.assign(alert=risk > 0.4, points=np.round(label + random.normal(size=600)))


def test_a_score_that_few_patients_have_is_compared_on_those_alone(stays):
    points = stays["points"].where(stays["stay_id"] % 3 > 0)
    found, shared = compare(stays, Comparator("apache", "recorded", points), None), stays[points.notna()]
    assert (found["patients"], found["patients_without"]) == (400, 200)
    ours, theirs = (roc_auc_score(shared["label"], shared[name]) for name in ("risk", "points"))
    auroc = found["figures"]["auroc"]
    assert [auroc[side]["value"] for side in auroc] == pytest.approx([ours, theirs, ours - theirs])
    assert 0 < auroc["difference"]["low"] < ours - theirs < auroc["difference"]["high"]


def test_whole_points_get_exactly_the_models_burden(stays):
    figures = compare(stays, Comparator("apache", "recorded", stays["points"]), None)["figures"]
    cases = stays["label"].sum()
    for side in ("model", "other"):
        shares = [figures[name][side]["value"] for name in ("found", "others_alerted")]
        assert np.dot(shares, [cases, 600 - cases]) == pytest.approx(stays["alert"].sum())
    assert figures["found"]["model"]["value"] == pytest.approx(stays.query("label == 1")["alert"].mean())


def test_a_score_that_runs_the_other_way_is_turned_or_flagged(stays):
    upright = compare(stays, Comparator("index", "recorded", stays["points"], None), None)
    turned, stated, misstated = (
        compare(stays, Comparator("index", "recorded", -stays["points"], way), None)
        for way in (None, True, False)
    )
    assert turned["figures"] == stated["figures"] == upright["figures"]
    assert [len(found["notes"]) for found in (upright, turned, stated, misstated)] == [0, 1, 0, 1]
    assert misstated["figures"]["auroc"]["other"]["high"] < 0.5


def test_a_score_that_comes_late_finds_no_earlier_case_and_an_early_alert_is_not_in_time():
    stay, hour = np.divmod(np.arange(60 * 40), 40)
    since_onset = np.where(stay < 30, hour - np.where(stay < 15, 20.0, 40), np.nan)
    label = since_onset >= -6
    rows = pd.DataFrame({"stay_id": stay, "patient_id": stay, "hour": hour, "label": label.astype(int)})
    rows = rows.assign(hours_since_onset=since_onset, risk=0.1 + 0.8 * label, alert=label)
    late = compare(rows, Comparator("apache", "recorded", np.where(hour >= 24, label, np.nan)), TIMING)
    assert late["unscored_share"] == pytest.approx(0.6)
    assert [late["figures"]["found"][side]["value"] for side in ("model", "other")] == [1, 0.5]
    early = compare(rows.assign(alert=hour == 0), Comparator("same", "version", rows["risk"]), TIMING)
    assert early["figures"]["found"]["model"]["value"] == 0
