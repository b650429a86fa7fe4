import shutil

import numpy as np
import pytest

from tests.icu.exports import Study, assert_same_inputs, configured, scored, sepsis_stay, series, ward, write
from wardflow.config.split import Split
from wardflow.core import sharding
from wardflow.core.files import hash_tree
from wardflow.core.parallel import Pool, using
from wardflow.core.splits import assign_splits
from wardflow.icu.data import gridding
from wardflow.icu.report.data import sections
from wardflow.icu.sources.stay_files import shards
from wardflow.icu.synthetic import write_hospital
from wardflow.reports.page import Chapter, render_page

pytestmark = pytest.mark.slow


@pytest.fixture(scope="module", autouse=True)
def small_shards():
    with pytest.MonkeyPatch.context() as patch:
        patch.setattr(sharding, "MEAN_MEMBERS", 48)
        yield


@pytest.fixture(scope="module")
def hospital(tmp_path_factory):
    folder = tmp_path_factory.mktemp("hospital")
    write_hospital(folder / "export", stays=360, seed=0)
    return Study(folder / "export", folder, configured()).run()


def test_the_synthetic_hospital_has_faults_physiology_and_informative_missingness(hospital):
    summary, grid = hospital.results["validate"], hospital.grid()
    assert sum(summary["set_aside"].values()) == 2
    assert set(summary["masked"]) == {"implausible", "unparseable"}
    heart_rate, lactates = series(grid, "heart_rate"), series(grid, "lactate", "counts")
    assert np.nanmean(heart_rate[grid.labels == 1]) > np.nanmean(heart_rate[grid.labels == 0]) + 5
    assert lactates[grid.labels == 1].mean() > 2 * lactates[grid.labels == 0].mean()


def test_scoring_sees_the_grid_that_training_saw_however_it_is_cut(hospital, monkeypatch):
    monkeypatch.setattr(gridding, "MAX_GRID_ROWS", 1000)
    assert_same_inputs(scored(hospital.export)[0], hospital.grid())


def test_test_patients_change_no_byte_of_the_other_splits(hospital, tmp_path):
    export = shutil.copytree(hospital.export, tmp_path / "export")
    paths = {path.stem: path for path in export.rglob("*.psv")}
    test, train = (list(hospital.grid(split).stays["stay_id"]) for split in ("test", "train"))
    for stay in test[0::3]:
        paths[stay].unlink()
    for stay in test[1::3]:
        shutil.copy(paths[train[-1]], paths[stay])
    paths[test[2]].write_text("")
    changed = Study(export, tmp_path, configured()).run()
    before, after = (hash_tree(study.folder / "grid") for study in (hospital, changed))
    fitted = [name for name in before | after if name.startswith(("train", "validation", "spec"))]
    assert len(fitted) > 6
    assert [before[name] for name in fitted] == [after[name] for name in fitted]
    assert changed.results["grid"]["flow"]["left_out"] == {
        "the same content as another stay": len(test[1::3])
    }


def test_new_stays_leave_old_shards_as_they_were_and_only_theirs_are_parsed(hospital, tmp_path, monkeypatch):
    write_hospital(tmp_path / "export", stays=364, seed=0)
    parsed, read_shard = [], shards.read_shard
    monkeypatch.setattr(shards, "read_shard", lambda *given: parsed.append(given) or read_shard(*given))
    with using(Pool(cores=1)):  # A fork's calls could not be counted.
        after = hash_tree(Study(tmp_path / "export", tmp_path).ingest(hospital.folder / "store") / "events")
    before = hash_tree(hospital.folder / "ingest" / "events")
    # Each of the two sites' folders gained stays at its end.
    assert len(before) > 4
    assert len(before.items() - after.items()) <= 2
    assert len(parsed) == len(after.items() - before.items())
    assert after == hash_tree(Study(tmp_path / "export", tmp_path / "afresh").ingest() / "events")


def test_the_flow_adds_up_and_splits_follow_the_patient(hospital):
    flow, stays = hospital.results["grid"]["flow"], hospital.grid().stays
    assert (flow["found"], flow["set_aside"], flow["included"]) == (360, 2, len(stays))
    assert list(stays["split"]) == list(assign_splits(stays["patient_id"], Split()))
    assert {name: split["stays"] for name, split in flow["splits"].items()} == stays[
        "split"
    ].value_counts().to_dict()
    assert flow["splits"]["train"]["cases"] == stays["label"][stays["split"] == "train"].sum()


def test_the_missingness_map_is_the_share_of_hours_with_a_value(hospital):
    grid, missingness = hospital.grid(), hospital.results["grid"]["missingness"]
    observed, site = ~np.isnan(grid.values), grid.stays["site"].to_numpy()[grid.stay_of_row]
    np.testing.assert_allclose(missingness["by_site"]["B"], observed[site == "B"].mean(axis=0), atol=1e-4)
    band = (grid.hour >= 7) & (grid.hour <= 12)
    np.testing.assert_allclose(missingness["by_hours"]["7–12"], observed[band].mean(axis=0), atol=1e-4)


def test_unknown_labels_are_left_out_and_small_groups_are_hidden(tmp_path, open_page):
    files = {f"site_<b>/{name}": stay for name, stay in ward(11).items()} | {
        "site_tiny/p1.psv": sepsis_stay(21, hours=30, SepsisLabel=1),
        "p2.psv": sepsis_stay(22, SepsisLabel=[0] * 11 + [None]),
        "p3.psv": sepsis_stay(23, SepsisLabel=[1] * 11 + [0]),
    }
    results = Study(write(tmp_path / "export", files), tmp_path).run().results
    missingness, flow = results["grid"]["missingness"], results["grid"]["flow"]
    assert (flow["included"], sum(flow["left_out"].values())) == (12, 2)
    assert [split["cases"] for split in flow["splits"].values()] == [None] * 3
    assert (list(missingness["by_site"]), list(missingness["by_hours"])) == (["<b>"], ["up to 6", "7–12"])
    (tmp_path / "report.html").write_text(render_page("Report", [Chapter("ICU", sections(results))]))
    text = open_page(tmp_path / "report.html").inner_text("body")
    assert "SepsisLabel goes back from 1 to 0" in text
    assert "Groups under 11 patients are not shown: 3 here" in text
