"""Diagnoses and drugs as features, and facts that are charted after admission."""

import json
import subprocess
import sys

import numpy as np
import pandas as pd
import pytest

from tests.icu.hospital import NO_FLOORS, Hospital, at, by_id, event, save, stay
from wardflow.core.errors import ConfigError, DataRefused
from wardflow.core.files import read_json
from wardflow.core.forgotten import Forgotten
from wardflow.icu.config import IcuData
from wardflow.icu.data.features import features
from wardflow.icu.data.spec import withheld
from wardflow.icu.scoring.grids import grids_from_ingested
from wardflow.icu.sources import tables
from wardflow.icu.sources.catalog import format_of
from wardflow.icu.sources.comorbidity import INDICES, load_index
from wardflow.icu.sources.exports import history, history_rows
from wardflow.icu.sources.set_aside import FILES
from wardflow.icu.sources.stored import ingest_for_scoring
from wardflow.icu.sources.tables import dated_facts

pytestmark = pytest.mark.slow

WHO = {"patient": "patient_id", "admission": "hadm"}
TIMES = {"start": "intime", "end": "outtime"}
TABLES = {
    name: {"holds": name, "name": name, "columns": columns}
    for name, columns in {
        "stays": {"stay": "stay_id", **WHO, **TIMES},
        "admissions": {**WHO, **TIMES, "died": "died"},
        "events": {"stay": "stay_id", "time": "charttime", "code": "code", "value": "value"},
        "diagnoses": {**WHO, "code": "icd", "available": "coded", "status": "status"},
        "drugs": {"stay": "stay_id", "time": "given", "code": "drug"},
    }.items()
}
SOURCE = {"format": "table", "tables": TABLES, "midnight_is_date": False}
VARIABLES = {"heart_rate": ["HR"], "height": ["HT"]}
# Each code with its group, and its Charlson points.
CODES = {
    "I50.9": ("icd10__i50", 1),
    "4280": ("icd9__428", 1),
    "c787": ("icd10__c78", 6),
    "K35.8": ("icd10__k35", 0),
}


def hospital(patients=90):
    """Three admissions each, with two stays in the second. Some codes are typed in during the next stay."""
    random, rows = np.random.default_rng(0), {name: [] for name in TABLES}
    for patient in range(patients):
        for number, starts in enumerate([[2], [102, 112], [202]]):
            who, first = {"patient_id": f"p{patient}", "hadm": f"h{patient}-{number}"}, 100 * number
            died = int(number == 2 and patient % 2)
            rows["admissions"].append(who | {"intime": at(first), "outtime": at(first + 30), "died": died})
            for code in random.choice(list(CODES), random.integers(0, 3), replace=False):
                coded = first + random.choice([0, 40, 104.5])
                rows["diagnoses"].append(who | {"icd": code, "coded": at(coded), "status": None})
            for start in starts:
                name = f"s{patient}-{start}"
                rows["stays"].append(who | {"stay_id": name, "intime": at(start), "outtime": at(start + 8)})
                rows["events"] += [
                    event(start + h, "HR", random.integers(60, 99), stay=name) for h in range(8)
                ]
                rows["events"].append(event(start + random.uniform(-1, 7), "HT", 170, stay=name))
                for drug in random.choice(["Heparin", "HEPARIN", "Insulin"], 2):
                    given = at(start + random.integers(-2, 18) / 2)
                    rows["drugs"].append({"stay_id": name, "given": given, "drug": drug})
    return {name: pd.DataFrame(table) for name, table in rows.items()}


def study_of(folder, export, families):
    study = Hospital(folder, save(folder.with_name("draft"), events=[event(1, "HR", 80)], stays=[stay()]))
    study.export, study.section = export, {"contract": NO_FLOORS, "variables": VARIABLES}
    source = SOURCE | {"path": str(export), "families": families}
    return study.set(source=source, task={"outcome": "death", "hourly": True, "horizon_hours": 48})


def known(grid):
    rows = np.arange(len(grid.hour))
    found, stays = features(grid, rows), grid.stays["stay_id"].to_numpy()[grid.stay_of_row]
    return pd.DataFrame(found.matrix, pd.MultiIndex.from_arrays([stays, grid.hour]), found.names)


def scored(path, config, spec, out):
    out.mkdir()
    ingest_for_scoring(path, config, out, Forgotten())
    return known(by_id(grids_from_ingested(out, spec)))


@pytest.fixture(scope="module")
def trained(tmp_path_factory):
    folder, rows = tmp_path_factory.mktemp("families"), hospital()
    families = {name: {"min_patients": 11} for name in ("charlson", "diagnoses", "drugs")}
    first = study_of(folder / "study", save(folder / "export", **rows), families).run()
    stays = first.grid().stays
    # One drug for every patient outside training, and one for ten within it.
    is_training = stays["split"] == "train"
    ten = stays["patient_id"].isin(stays.loc[is_training, "patient_id"].unique()[:10])
    more = [
        rows["stays"]
        .loc[rows["stays"]["stay_id"].isin(stays.loc[chosen, "stay_id"]), ["stay_id", "outtime"]]
        .rename(columns={"outtime": "given"})
        .assign(drug=drug)
        for drug, chosen in (("Unseenium", ~is_training), ("Rarium", ten))
    ]
    rows["drugs"] = pd.concat([rows["drugs"], *more], ignore_index=True)
    save(folder / "export", **rows)
    return first.run(), rows


def test_each_hour_knows_earlier_admissions_and_the_drugs_so_far(trained):
    study, rows = trained
    found, stays = known(study.grid()), rows["stays"].set_index("stay_id")
    coded = rows["diagnoses"].merge(rows["admissions"], on=["patient_id", "hadm"]).to_dict("records")
    drugs, heights = (
        rows["drugs"].to_dict("records"),
        rows["events"].query("code == 'HT'").set_index("stay_id"),
    )
    for (name, hour), row in found.sample(400, random_state=0).iterrows():
        own = stays.loc[name]
        now = str(pd.Timestamp(own["intime"]) + pd.Timedelta(hours=hour))
        codes = {
            CODES[d["icd"]]
            for d in coded
            if d["patient_id"] == own["patient_id"] and d["hadm"] < own["hadm"] and d["coded"] <= now
        }
        given = {
            d["drug"].lower() for d in drugs if d["stay_id"] == name and own["intime"] <= d["given"] <= now
        }
        expected = {f"drugs__{drug}": drug in given if given else np.nan for drug in ("heparin", "insulin")}
        for group, _ in CODES.values():
            has_system = any(other[:4] == group[:4] for other, _ in codes)
            expected[f"diagnoses__{group}"] = group in dict(codes) if has_system else np.nan
        expected["charlson__index"] = sum(set(dict(codes).values())) if codes else np.nan
        expected["height"] = 170 if heights.loc[name, "charttime"][:19] <= now else np.nan
        np.testing.assert_array_equal(row[list(expected)], np.array(list(expected.values()), float))


def test_only_enough_training_patients_make_a_group_a_feature(trained):
    study, _ = trained
    assert [n for n in study.grid().spec.static_names if "drugs" in n] == ["drugs__heparin", "drugs__insulin"]
    shown = "".join(str(study.summary(step)) for step in ("ingest", "validate", "labels", "grid")).lower()
    assert "heparin" in shown
    assert "rarium" not in shown
    assert "unseenium" not in shown


def test_every_row_is_accounted_for(trained):
    study, rows = trained
    accounts = read_json(study.out("ingest") / FILES)["accounts"]
    for name in ("diagnoses", "drugs"):
        own = accounts[name]
        assert own["read"] == len(rows[name]) == own["used"] + sum(own["left_out"].values())
    last = rows["diagnoses"]["hadm"].str.endswith("-2").sum()
    assert accounts["diagnoses"]["left_out"] == {history.NO_LATER_STAY: last}
    assert accounts["drugs"]["left_out"][history_rows.NOT_IN_STAY] > 0


@pytest.mark.parametrize("hour", [106, 115, 206])
def test_an_export_that_is_cut_off_gives_the_same_features(trained, tmp_path, hour):
    (study, rows), now = trained, at(hour)
    times = {"events": "charttime", "diagnoses": "coded", "drugs": "given"}
    cut = {name: table[table[times.get(name, "intime")] <= now] for name, table in rows.items()}
    for name in ("stays", "admissions"):
        cut[name] = cut[name].assign(outtime=cut[name]["outtime"].where(cut[name]["outtime"] <= now))
    whole = study.grid()
    early = scored(save(tmp_path / "cut", **cut), study.config, whole.spec, tmp_path / "out")
    pd.testing.assert_frame_equal(early, known(whole).loc[early.index])


def facts_of(export, tmp_path, source):
    """By stay, the hour from which each name has its last value, and that value."""
    ingest_for_scoring(export, IcuData(source=source), out := tmp_path / "out", Forgotten())
    found = {}
    for _, shard in tables.read_tables(out):
        for row in dated_facts(shard.stays).to_pylist():
            own = found.setdefault(shard.stays["stay_id"][row["stay"]].as_py(), {})
            own[row["name"]] = row["hour"], row["number"]
    return found


def with_codes(tmp_path, codes, **changes):
    rows = hospital(1)
    rows["diagnoses"] = [
        {"patient_id": "p0", "hadm": "h0-0", "icd": code, "coded": None, "status": status}
        for code, status in codes
    ]
    rows["events"] = rows["events"].query("code == 'HR'")
    (tmp_path / "out").mkdir()
    export = save(tmp_path / "export", **rows | changes)
    return facts_of(export, tmp_path, SOURCE | {"families": ["diagnoses"]})


@pytest.mark.parametrize(
    ("codes", "groups"),
    [
        ([("V434", None), ("4280", None)], {"icd9__v43", "icd9__428"}),
        ([("V43.4", None), ("I509", None)], {"icd10__v43", "icd10__i50"}),
        ([("V434", None)], set()),
        ([("I509", None), ("I509", "deleted"), ("K358", None)], {"icd10__k35"}),
    ],
    ids=["beside ICD-9", "beside ICD-10", "alone", "retracted"],
)
def test_which_codes_count(tmp_path, codes, groups):
    found = with_codes(tmp_path, codes).get("s0-202", {})
    assert {name.removeprefix("diagnoses__") for name, (_, number) in found.items() if number} == groups


def test_codes_never_reach_a_stay_of_their_own_admission_whatever_its_dates(tmp_path):
    admissions = hospital(1)["admissions"]
    admissions.loc[0, "outtime"] = at(-50)
    assert set(with_codes(tmp_path, [("I509", None)], admissions=admissions)) == {
        "s0-102",
        "s0-112",
        "s0-202",
    }


def returning(tmp_path, admissions, **columns):
    """Three stays, with a code of the first and one dated to it. `admissions` are those that the stays name."""
    stays = [
        {
            "stay_id": f"s{n}",
            "patient_id": "p",
            "hadm": name,
            "intime": at(200 * n),
            "outtime": at(200 * n + 9),
        }
        for n, name in enumerate(admissions)
    ]
    events = [{"stay_id": s["stay_id"], "charttime": s["intime"], "code": "HR", "value": 80} for s in stays]
    codes = [{"stay_id": "s0", "icd": "C78.0"}, {"dated": at(5), "icd": "I50.9"}]
    export = save(
        tmp_path / "export", stays=stays, events=events, diagnoses=pd.DataFrame(codes).assign(patient_id="p")
    )
    billed = {"stay": "stay_id", "patient": "patient_id", "time": "dated", "code": "icd"}
    mapping = {
        "stays": TABLES["stays"] | {"columns": TABLES["stays"]["columns"] | columns},
        "events": TABLES["events"],
        "diagnoses": TABLES["diagnoses"] | {"columns": billed},
    }
    return export, SOURCE | {"tables": mapping, "families": ["diagnoses"]}


@pytest.mark.parametrize(
    ("admissions", "reached"),
    [("AAB", {"s2"}), ("ABB", {"s1", "s2"}), ("AAA", set()), (["A", None, None], set())],
)
def test_without_a_table_of_admissions_only_their_ids_tell_them_apart(tmp_path, admissions, reached):
    export, source = returning(tmp_path, admissions)
    (tmp_path / "out").mkdir()
    found = facts_of(export, tmp_path, source)
    assert found.keys() == reached
    assert not any("diagnoses__icd10__i50" in names for names in found.values())


def test_training_refuses_codes_whose_admissions_nothing_tells_apart(tmp_path):
    def ingest(name, **columns):
        export, source = returning(tmp_path / name, [None] * 3, **columns)
        study = Hospital(tmp_path / name / "study", export)
        study.section = {
            "source": source | {"path": str(export)},
            "variables": VARIABLES,
            "contract": NO_FLOORS,
        }
        [(_, shard)] = tables.read_tables(study.set().run("ingest").out("ingest"))
        return set(dated_facts(shard.stays)["stay"].to_pylist())

    with pytest.raises(DataRefused, match="which stays are of one admission"):
        ingest("unnamed")
    assert ingest("named", admission="stay_id") == {1, 2}


@pytest.mark.parametrize("name", ["sepsis-2019", "mortality-2012"])
def test_a_format_without_codes_refuses_families(name):
    with pytest.raises(ConfigError, match=r"Take out icu\.source\.families"):
        withheld(IcuData(source={"format": name, "families": ["drugs"]}))


def test_training_refuses_an_export_without_a_familys_table(tmp_path):
    rows = hospital(4)
    del rows["diagnoses"]
    study = study_of(tmp_path / "study", save(tmp_path / "export", **rows), ["charlson"])
    with pytest.raises(DataRefused, match=r"families\.charlson needs diagnoses"):
        study.run("ingest")
    study.set(source={"families": ["drugs"]}).run("ingest")


@pytest.mark.parametrize(
    ("task", "is_withheld"),
    [
        ({"outcome": "death"}, False),
        ({"outcome": "sepsis-3"}, True),
        ({"outcome": "table"}, True),
        ({"outcome": "table", "permit": ["drugs"]}, False),
        ({"outcome": "death", "not_features": ["drugs"]}, True),
    ],
)
def test_drugs_are_withheld_where_one_may_define_the_label(task, is_withheld):
    config = IcuData(source={"format": "mimic-iv", "families": ["drugs", "charlson"]}, task=task)
    assert {"drugs", "charlson"} & set(withheld(config)) == ({"drugs"} if is_withheld else set())


_ORACLE = """
import json, sys, polars, pycomorb
rows = polars.DataFrame(json.load(sys.stdin)).with_columns(polars.col("version").str.replace("icd", "ICD-"))
for name in ("charlson", "elixhauser"):
    found = pycomorb.comorbidity(name, rows, icd_version="icd9_10", icd_version_col="version", implementation="quan")
    print(found.sort("id")[:, -1].to_list())
"""


def test_the_indices_are_those_of_the_library():
    random, indices = np.random.default_rng(0), list(map(load_index, INDICES))
    listed = [own.items() for index in indices for own in index.prefixes.values()]
    rows = pd.DataFrame(
        [
            {"id": number, "age": 30, "version": system, "code": random.choice(codes) + "1"}
            for number in range(300)
            for position in random.choice(len(listed), 8)
            for system, codes in [list(listed[position])[number % 2]]
        ]
    )
    # In a process of its own, since later tests fork.
    told = subprocess.run(
        [sys.executable, "-c", _ORACLE],
        input=json.dumps(rows.to_dict("list")),
        capture_output=True,
        text=True,
        check=True,
    )
    for index, line in zip(indices, told.stdout.splitlines(), strict=True):
        found = rows.assign(
            condition=list(map(index.conditions, rows["version"], rows["code"])), stay=rows["id"]
        )
        found = found.explode("condition").dropna().drop_duplicates(["stay", "condition"])
        steps = index.steps(found[["stay", "condition"]].assign(known_s=random.integers(0, 3, len(found))))
        assert steps.groupby("stay")["number"].last().reindex(
            range(300), fill_value=0
        ).tolist() == json.loads(line)


def mimic_iv(folder):
    who = [{"subject_id": 1, "hadm_id": number} for number in (10, 20)]
    return save(
        folder,
        icustays=[
            w | {"stay_id": f"s{n}", "intime": at(h + 1), "outtime": at(h + 9)} for n, w, h in visits(who)
        ],
        admissions=[w | {"admittime": at(h), "dischtime": at(h + 20)} for _, w, h in visits(who)],
        chartevents=[who[1] | {"stay_id": "s2", "charttime": at(102), "itemid": 220045, "valuenum": 80}],
        diagnoses_icd=[
            who[0] | {"icd_code": "V434", "icd_version": 9},
            who[1] | {"icd_code": "C787", "icd_version": 10},
        ],
        prescriptions=[who[1] | {"starttime": at(103.5), "drug": "Heparin"}],
    )


def visits(rows):
    return zip((1, 2), rows, (0, 100), strict=True)


def omop(folder):
    who = [{"person_id": 1, "visit_occurrence_id": f"s{number}"} for number in (1, 2)]
    coded = [(who[0], "443.9", 0), (who[1], "C78.7", 100)]
    return save(
        folder,
        visit_occurrence=[
            w | {"visit_start_datetime": at(h + 1), "visit_end_datetime": at(h + 9)}
            for _, w, h in visits(who)
        ],
        measurement=[
            who[1]
            | {"measurement_datetime": at(102), "measurement_concept_id": 3027018, "value_as_number": 80}
        ],
        condition_occurrence=[
            w | {"condition_source_value": code, "condition_start_date": at(h - 50)[:10]}
            for w, code, h in coded
        ],
        drug_exposure=[who[1] | {"drug_exposure_start_datetime": at(103.5), "drug_source_value": "Heparin"}],
    )


def meds(folder):
    rows = [(102, "LAB//220045//bpm", 2), (103.5, "MEDICATION//Heparin//Administered", 2)]
    for number, code, hour in visits(["9//V434", "10//C787"]):
        rows += [(hour, "HOSPITAL_ADMISSION", number), (hour + 20, "HOSPITAL_DISCHARGE", number)]
        rows += [(hour + 1, "ICU_ADMISSION", number), (hour + 9, "ICU_DISCHARGE", number)]
        rows.append((hour - 50, f"DIAGNOSIS//ICD//{code}", number))
    columns = {"subject_id": 1, "numeric_value": 80}
    return save(
        folder,
        data=[columns | {"time": at(h), "code": c, "hadm_id": n, "icustay_id": f"s{n}"} for h, c, n in rows],
    )


def fhir(folder):
    def resource(kind, name, **more):
        return {"resourceType": kind, "id": name, "subject": {"reference": "Patient/1"}} | more

    def condition(name, number, system, code, **more):
        coded = {"coding": [{"system": f"http://hl7.org/fhir/sid/{system}", "code": code}]}
        return resource(
            "Condition", name, encounter={"reference": f"Encounter/s{number}"}, code=coded, **more
        )

    resources = [
        *(
            resource(
                "Encounter",
                f"s{n}",
                period={"start": at(h + 1), "end": at(h + 9)},
                **{"class": {"code": "IMP"}},
            )
            for n, _, h in visits("ab")
        ),
        condition("a", 1, "icd-9-cm", "V43.4"),
        condition("b", 1, "icd-10", "B20", verificationStatus={"coding": [{"code": "refuted"}]}),
        condition("c", 2, "icd-10-cm", "C78.7", recordedDate=at(50)),
        resource("Observation", "o", effectiveDateTime=at(102), code={"text": "HR"}, valueInteger=80),
        resource(
            "MedicationAdministration",
            "m",
            effectiveDateTime=at(103.5),
            medicationCodeableConcept={"text": "Heparin"},
        ),
    ]
    folder.mkdir()
    (folder / "all.ndjson").write_text("\n".join(map(json.dumps, resources)))
    return folder


def clif(folder):
    who = [{"hospitalization_id": name} for name in ("h1", "h2")]
    return save(
        folder,
        clif_hospitalization=[
            w | {"patient_id": 1, "admission_dttm": at(h), "discharge_dttm": at(h + 20)}
            for _, w, h in visits(who)
        ],
        clif_adt=[
            w | {"in_dttm": at(h + 1), "out_dttm": at(h + 9), "location_category": "icu"}
            for _, w, h in visits(who)
        ],
        clif_vitals=[who[1] | {"recorded_dttm": at(102), "vital_category": "heart_rate", "vital_value": 80}],
        clif_hospital_diagnosis=[
            w | {"diagnosis_code": code, "diagnosis_code_format": system}
            for w, code, system in ((who[0], "V434", "ICD9CM"), (who[1], "C787", "ICD10CM"))
        ],
        clif_medication_admin_intermittent=[
            who[1] | {"admin_dttm": at(103.5), "med_category": drug, "mar_action_category": action}
            for drug, action in (("heparin", "given"), ("insulin", "not_given"))
        ],
    )


@pytest.mark.parametrize("write", [mimic_iv, omop, meds, fhir, clif])
def test_a_preset_gives_the_earlier_admissions_codes_and_the_stays_drugs(tmp_path, write):
    source = {"format": write.__name__.replace("_", "-")}
    (tmp_path / "out").mkdir()
    found = facts_of(write(tmp_path / "export"), tmp_path, source | {"families": ["charlson", "drugs"]})
    assert list(found.values()) == [
        {
            "charlson": (0, 0),
            "charlson__index": (0, 1),
            "charlson__peripheral_vascular_disease": (0, 1),
            "drugs": (3, 0),
            "drugs__heparin": (3, 1),
        }
    ]
    plain = IcuData(source=source).source
    assert not format_of(plain).history_in_use(plain)


def test_a_fact_that_is_charted_after_admission_counts_from_then_on(tmp_path):
    rows = [(2.5, "CHF", "yes"), (0, "HT", 170), (4, "HT", 9999), (6.2, "HT", 180), (1.5, "SMOKES", "never")]
    events = [event(0.5, "HR", 80), *(event(*row) for row in rows), event(12, "CHF", "no")]
    variables = {
        "height": ["HT"],
        "heart_failure": {"codes": ["CHF"], "group": "static", "unit": "1", "range": [0, 1]},
        "smoking": {"codes": ["SMOKES"], "group": "static", "categories": ["never", "daily"]},
    }
    study = Hospital(
        tmp_path / "study", save(tmp_path / "export", stays=[stay()], events=events), variables=variables
    )
    grid = study.scored()
    found = known(grid).loc["s1"]
    np.testing.assert_array_equal(found["heart_failure"], [np.nan] * 3 + [1] * 10)
    np.testing.assert_array_equal(found["height"], [170] * 7 + [180] * 6)
    np.testing.assert_array_equal(found["smoking__daily"], [np.nan] * 2 + [0] * 11)
    np.testing.assert_array_equal(found["smoking__never"], [np.nan] * 2 + [1] * 11)


def test_a_condition_that_is_only_mentioned_counts_from_then_on(tmp_path):
    export = save(tmp_path / "export", stays=[stay()], events=[event(0.5, "HR", 80), event(2.5, "PMH", None)])
    variables = {"heart_failure": {"codes": ["PMH"], "group": "static", "kind": "presence"}}
    study = Hospital(tmp_path / "study", export, variables=variables).run("validate")
    np.testing.assert_array_equal(known(study.scored())["heart_failure"], [np.nan] * 3 + [1] * 10)
    assert study.summary("validate")["coverage"]["heart_failure"] == 1


def test_a_later_night_adds_and_retracts_diagnoses(tmp_path):
    rows, who = hospital(1), {"patient_id": "p0", "hadm": "h0-0", "coded": None}
    rows["diagnoses"] = [who | {"icd": "I509", "status": None}]
    export = save(tmp_path / "export", **rows)
    study = (
        study_of(tmp_path / "study", export, ["diagnoses"])
        .set(source={"mode": "incremental"})
        .run("validate")
    )
    save(
        export, diagnoses=[who | {"icd": "I509", "status": "deleted"}, who | {"icd": "K358", "status": None}]
    )
    _, shard = next(tables.read_tables(study.run("validate").out("ingest")))
    names = set(dated_facts(shard.stays)["name"].to_pylist())
    assert names - {"height"} == {"diagnoses__icd10", "diagnoses__icd10__k35"}
