import numpy as np
import pandas as pd
import pytest
from sklearn.metrics import roc_auc_score

from tests.icu.scoring import ward
from tests.support import copy_workspace, set_params
from wardflow import load
from wardflow.core.errors import VerificationFailed
from wardflow.core.workspace import Workspace
from wardflow.flows import new_data
from wardflow.operations.evaluate.run import evaluate_model
from wardflow.registry.log_archive import write_archive
from wardflow.registry.logged_batch import Batch
from wardflow.registry.prediction_log import PredictionLog

START, DAY = pd.Timestamp("2131-04-01"), pd.Timedelta(days=1)


def three_months():
    """90 stays that end a day apart. A third have their last 12 hours charted wrongly at first."""
    final = {name: rows.assign(stay="t" + rows["stay"]) for name, rows in ward.stays(90, 7).items()}
    final["stays"]["patient"] = "p" + final["stays"]["stay"]
    shift = START - final["stays"]["out"].min()
    for rows in final.values():
        for column in {"in", "out", "time", "died_at"} & set(rows):
            rows[column] += shift
    stays, first = final["stays"].set_index("stay"), dict(final)
    for name, code, wrong in (("vitals", "HR", 104), ("vitals", "TEMP", 38.5), ("labs", "LAC", 4)):
        rows = first[name]
        is_late = rows["stay"].map(stays["out"]) - rows["time"] < DAY / 2
        is_wrong = is_late & rows["stay"].isin(stays.index[::3]) & (rows["code"] == code)
        first[name] = rows.assign(value=rows["value"].mask(is_wrong, wrong))
    return first, final


def export_of(now, first, final):
    """The stays of the last three weeks, without outcomes. Values are corrected after ten days."""
    stays = final["stays"][(final["stays"]["in"] < now) & (final["stays"]["out"] > now - 21 * DAY)]
    tables = {"stays": stays.assign(out=stays["out"].where(stays["out"] <= now))}
    for name in ("vitals", "labs"):
        rows = final[name].assign(
            value=final[name]["value"].where(final[name]["time"] < now - 10 * DAY, first[name]["value"])
        )
        tables[name] = rows[rows["stay"].isin(stays["stay"]) & (rows["time"] <= now)]
    return tables


def test_three_months_are_reported_as_they_were_scored(dated, tmp_path):
    place, (first, final) = (
        Workspace.open(copy_workspace(dated / "study", tmp_path / "study")),
        three_months(),
    )
    model = load(place.root, "icu")
    weeks = [START + days * DAY for days in range(8, 90, 10)]
    calls = [model.score(ward.write(tmp_path / "ward", export_of(now, first, final))) for now in weeks]
    # The outcomes of the last stays are still to come.
    outcomes = final["outcomes"].head(75)
    export = ward.write(tmp_path / "outcomes", final | {"outcomes": outcomes})
    found = evaluate_model(place, "icu", tmp_path / "trial", str(export), logged=True)

    def auroc(scores):
        rows = scores.merge(outcomes, left_on="stay_id", right_on="stay").query("not time >= died_at")
        return roc_auc_score(rows["died_at"] - rows["time"] <= DAY / 2, rows["risk"].fillna(0))

    given, corrected = (
        pd.concat(calls).drop_duplicates(["stay_id", "hour"], keep=k) for k in ("first", "last")
    )
    assert found["metrics"]["auroc"] == pytest.approx(auroc(given), abs=0.001)
    assert auroc(corrected) > auroc(given) + 0.005
    assert found["logged"]["calls"] == len(weeks) and 0 < found["logged"]["revised_share"] < 0.2
    assert abs(found["cohort"]["evaluated"] - 75) <= 5 and any(
        "unknown" in why for why in found["cohort"]["left_out"]
    )

    hours = pd.concat(call.assign(newest=call["time"].max()) for call in calls).drop_duplicates(
        ["stay_id", "hour"]
    )
    is_late = hours["newest"] - hours["time"] > DAY
    assert found["logged"]["backfilled_share"] == pytest.approx(is_late.mean(), abs=0.1)
    page = (tmp_path / "trial/report.html").read_text()
    assert "not like for like" in page and "clearly more" not in page
    assert "2019 Challenge" not in page and "before onset counts once" in page

    batch = next(PredictionLog(place).batches())
    changed = {
        **batch.content,
        "scores.parquet": pd.read_parquet(batch.scores()).assign(risk=0.5).to_parquet(),
    }
    write_archive(batch.place, [Batch(batch.name, batch.place, changed)], is_pack=False)
    with pytest.raises(VerificationFailed, match=r"scores\.parquet"):
        evaluate_model(place, "icu", tmp_path / "trial", str(export), logged=True)


def test_a_challenger_is_logged_and_delivered_nowhere(audited, hospital, tmp_path):
    from wardflow.icu.synthetic import write_hospital

    write_hospital(new := tmp_path / "new", 1200, 2)
    for path in sorted(new.rglob("*.psv"), key=lambda path: path.name)[:900]:
        path.unlink()
    set_params(audited, {"icu.scoring": {"path": str(new), "models": ["icu", "icu@3", "icu@9"]}})
    result, place = new_data.score(audited), Workspace.open(audited)
    assert result.exit_code == 2 and "icu@3 rows logged only" in result.figures
    assert set(pd.read_parquet(place.scores / "icu.parquet")["model_version"]) == {"icu@1"}
    log = PredictionLog(place)
    assert [log.entry(name)["model"] for name in log.names()[2:]] == ["icu@1", "icu@3"]

    found = evaluate_model(place, "icu@3", tmp_path / "out", str(new), logged=True, beside=["icu"])
    champion = found["beside"][0]
    assert champion["name"] == "icu@1" and champion["figures"]["auroc"]["difference"]["high"] < 0
    assert np.isclose(champion["figures"]["auroc"]["model"]["value"], found["metrics"]["auroc"], atol=0.001)
