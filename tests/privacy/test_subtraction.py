"""Forget a patient, retrain, and subtract the one version's numbers from the other's."""

import numpy as np
import pandas as pd

from tests.privacy.published import moved
from tests.support import answer
from wardflow.core.files import read_json
from wardflow.core.privacy import MIN_PATIENTS
from wardflow.core.splits import SPLITS
from wardflow.core.workspace import Workspace
from wardflow.evaluation.patient_groups import age_bands
from wardflow.evaluation.subgroups import evaluate_subgroups
from wardflow.icu.data.missingness import MissingnessMap
from wardflow.icu.grid import concatenate, read_grids
from wardflow.operations.audit.diff import diff
from wardflow.operations.removal import forget
from wardflow.registry.published import publish, read_summaries
from wardflow.registry.registry import Registry


def test_a_forgotten_case_moves_no_number_of_the_reports_the_history_or_the_diff(supplied, open_page):
    place, tested = Workspace.open(supplied), supplied / "data/icu/evaluate"
    rows, exact = pd.read_parquet(tested / "predictions.parquet"), read_json(tested / "summary.json")
    # With the only stay that is unreadable in its way, whose reason would vanish from the report.
    unreadable = pd.read_csv(supplied / "data/quarantine/icu/set-aside.csv").set_index("reason")["stay_id"]
    for patient in (rows.loc[rows["label"] == 1, "patient_id"].iloc[0], unreadable["the file is empty"]):
        forget(place, patient, "Dr Osei", "Asked to be forgotten")
    answer(supplied, "run")
    assert moved(exact["headline"], read_json(tested / "summary.json")["headline"])

    registry = Registry.open(place)
    before, after = (read_json(supplied / f"registry/icu/{number}/report.json") for number in (3, 4))
    assert moved(before, after) == {("manifest", "sha256")}
    assert registry.resolve("icu@4").tested_as == "icu@3"
    assert registry.resolve("icu@3").headline == registry.resolve("icu@4").headline
    changes = diff(registry, "icu@3", "icu@4")["changes"]
    assert not (changes["cohort"] or changes["results"] or "source files" in changes["data"])
    said = [{f["criterion"]: f for f in registry.verdicts[f"icu@{n}"]["findings"]} for n in (3, 4)]
    assert all(finding == said[0].get(criterion, finding) for criterion, finding in said[1].items())
    assert "repeats its figures" in open_page(supplied / "reports/latest/report.html").inner_text("body")


def test_no_single_patient_moves_the_cohort_or_the_missingness_map(trained):
    exact = read_summaries(trained / "data/icu" / step for step in ("validate", "grid"))
    grid = concatenate([part for split in SPLITS for part in read_grids(trained / "data/icu/grid", split)])
    told, whole, telling = publish("icu", exact), MissingnessMap(grid.spec), 0
    whole.add(grid)
    for place, stay in enumerate(grid.stays.itertuples()):
        own, rest = MissingnessMap(grid.spec), MissingnessMap(grid.spec)
        own.add(grid.take(np.array([place])))
        rest.merge(whole.state())
        rest.merge(
            [[kind, name, -hours, -stays, -seen, []] for kind, name, hours, stays, seen, _ in own.state()]
        )
        flow, part = (
            exact["grid"]["flow"],
            {"stays": 1, "patients": 1, "hours": int(grid.lengths[place]), "cases": int(stay.label)},
        )
        split = {key: count - part[key] for key, count in flow["splits"][stay.split].items()}
        flow = flow | {"found": flow["found"] - 1, "included": flow["included"] - 1}
        flow["splits"] = flow["splits"] | {stay.split: split}
        without = {**exact, "grid": {**exact["grid"], "flow": flow, "missingness": rest.summary()}}
        found = moved(told["grid"], publish("icu", without, told)["grid"])
        assert split["cases"] < MIN_PATIENTS or not any(path[0] == "flow" for path in found)
        telling += bool(found)
    assert telling <= 0.02 * len(grid.stays), telling


def test_no_single_test_patient_moves_a_subgroup_and_no_hidden_site_follows_from_the_total(hospital):
    rows = pd.read_parquet(hospital / "study/data/icu/evaluate/predictions.parquet")
    patients = rows["patient_id"].unique()

    def subgroups(rows, earlier=None):
        groupings = {"Age": age_bands(rows["age"]), "Sex": rows["sex"], "Site": rows["site"]}
        exact = evaluate_subgroups(
            rows["label"], rows["risk_gil"], rows["patient_id"], groupings, resamples=40
        )
        told = publish("icu", {"evaluate": {"subgroups": exact}}, {"evaluate": {"subgroups": earlier}})
        return told["evaluate"]["subgroups"], {group[key] for group in exact for key in ("patients", "cases")}

    told, counts = subgroups(rows)
    assert len(told) >= 6 and any(group["auroc"] for group in told)
    for patient in patients:
        found = moved(told, subgroups(rows[rows["patient_id"] != patient], told)[0])
        assert not found or MIN_PATIENTS in counts

    # A site of 0 to 10 patients is cut from another. Whatever the sites then read, several sizes would have read so.
    largest = rows.loc[rows["site"] == rows["site"].mode()[0], "patient_id"].unique()
    readings = []
    for size in range(MIN_PATIENTS):
        cut = rows.assign(site=rows["site"].mask(rows["patient_id"].isin(largest[:size]), "small"))
        readings.append([g["patients"] for g in subgroups(cut)[0] if g["grouping"] == "Site"])
    assert len(set(map(tuple, readings))) <= 2
