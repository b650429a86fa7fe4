import re
import shutil

import numpy as np
import pandas as pd
import pyarrow.parquet as pq
import pytest

from tests.ecg import exports
from wardflow.core.errors import ConfigError, DataRefused
from wardflow.core.files import read_json
from wardflow.core.manifest import Source
from wardflow.core.store import Store
from wardflow.ecg.config import EcgData, EcgLabels
from wardflow.ecg.outcomes import labelling
from wardflow.ecg.outcomes.labelling import (
    ALREADY,
    NO_FOLLOW_UP,
    NO_MATCH,
    NO_PATIENT,
    NO_TIME,
    SHORT_FOLLOW_UP,
)
from wardflow.ecg.signals import Signals
from wardflow.ecg.sources import ptb_xl, stored
from wardflow.ecg.sources.draft import draft_section
from wardflow.ecg.sources.ingest import ingest

FUTURE = ["future_AF"]


@pytest.fixture
def verdicts(tmp_path):
    """Each record's labels or why it has none. Unless told, one MUSE file: patient 007 at 2026-04-03 10:15."""

    def run(table, files=None, **labels):
        source, out = tmp_path / "source", tmp_path / "out"
        for folder in (source, out):
            shutil.rmtree(folder, ignore_errors=True)
            folder.mkdir()
        for name, content in {**(files or {"a.xml": muse()}), "labels.csv": table}.items():
            (source / name).write_bytes(content if isinstance(content, bytes) else content.encode())
        ingest(Source.scan(source), "files", EcgLabels(**labels), out, Store(tmp_path / "store"))
        rows = labelling.label_ingested(out, EcgLabels(**labels), "files").itertuples()
        return {row.record_id: row.unlabelled if row.labels is None else list(row.labels) for row in rows}

    return run


def muse(**facts):
    return exports.muse({"I": np.arange(10)}, **facts)


@pytest.mark.parametrize(
    ("table", "config", "expected"),
    [
        ("patient,time,AF\n007,2026-04-03 10:15,1\n007,2026-04-03 10:45,0", {}, ["AF"]),
        ("patient,time,AF\n007,2026-04-03 09:15,1", {}, ["AF"]),
        ("patient,time,AF\n007,2026-04-03 09:14,1", {}, NO_MATCH),
        ("patient,time,AF\n007,2026-04-01 11:00,1", {"tolerance_hours": 48}, ["AF"]),
        ("patient,time,AF\n7,2026-04-03 10:15,1", {}, NO_MATCH),
        ("Export\r\n\r\nAF;Date;MRN\r\nyes;03.04.2026;007\r\nno;04.04.2026;007\r\n;;\r\n", {}, ["AF"]),
        (
            "patient,date,diagnosis\n007,2026-04-03,LVH\n007,2026-04-03,AF\n007,2026-04-04,MI",
            {},
            ["AF", "LVH"],
        ),
        ("patient,start,end,AF\n007,01/04/2026,13/04/2026,0\n007,14/04/2026,15/04/2026,1", {}, []),
        ("patient,start,end,AF\n007,2026-04-01 08:00,2026-04-03,1", {}, ["AF"]),
        ("patient,time,AF\n007,2026-04-03T08:15:00Z,1", {"time_zone": "Europe/Oslo"}, ["AF"]),
        (
            "id,who,seen,AF\n1,007,2026-04-03,1",
            {"by_time": 1, "patient_column": "who", "time_column": "seen"},
            ["AF"],
        ),
        ("patient,time,AF,LVH\n007,2026-04-03,1,", {"only": ["af"]}, ["AF"]),
    ],
)
def test_labels_by_patient_and_time(verdicts, table, config, expected):
    assert verdicts(table, **config) == {"a": expected}


@pytest.mark.parametrize(
    ("rows", "config", "expected"),
    [
        ("2026-04-03 10:15:00,1", {}, ALREADY),
        ("2026-04-03 10:15:01,1", {}, FUTURE),
        ("2026-04-03,1", {}, ALREADY),
        ("2025-01-01,1 | 2026-06-01,0", {}, ALREADY),
        ("2026-04-04 10:15,1", {"gap_days": 1}, ALREADY),
        ("2026-04-13 10:15:00,1", {"horizon_days": 10}, FUTURE),
        ("2026-04-13 10:15:01,1", {"horizon_days": 10}, []),
        ("2026-04-13 10:15,0", {"horizon_days": 10}, []),
        ("2026-04-13 10:14,0", {"horizon_days": 10}, SHORT_FOLLOW_UP),
        ("2026-04-04,0", {}, []),
        ("2026-04-03 10:15,0 | 2026-06-01,", {}, NO_FOLLOW_UP),
    ],
)
def test_a_predicted_events_window_opens_strictly_after_the_recording(verdicts, rows, config, expected):
    table = "patient,time,AF\nother,2026-01-01,1\n" + "\n".join(f"007,{row}" for row in rows.split(" | "))
    assert verdicts(table, future=["AF"], **config) == {"a": expected}


def test_misses_have_their_causes(verdicts):
    files = {"a.xml": muse(patient=""), "b.xml": muse(day="soon"), "c.xml": muse(patient="8")}
    found = verdicts("patient,time,AF\n007,2026-04-03,1", files)
    assert found == {"a": NO_PATIENT, "b": NO_TIME, "c": NO_MATCH}


def test_wfdb_records_get_their_patient_and_time_from_a_second_table(verdicts):
    table, files = "patient,time,AF\np,2026-04-03 15:00,1", {"a.hea": "", "b.hea": ""}
    with pytest.raises(ConfigError, match=r"add a records\.csv"):
        verdicts(table, files)
    files["records.csv"] = "record,patient,time\na,p,2026-04-03\nb,p,2026-04-02"
    assert verdicts(table, files, future=["AF"]) == {"a": ALREADY, "b": FUTURE}


def test_a_table_by_record_may_leave_the_patient_to_the_files(verdicts, tmp_path):
    files = {"a.xml": muse(), "b.xml": muse(patient="")}
    assert verdicts("file,AF\na.xml,1\nb,0", files) == {"a": ["AF"], "b": []}
    records = labelling.label_ingested(tmp_path / "out", EcgLabels(), "files")
    assert (records["patient_id"][0], records["age"][0], records["problem"][1]) == ("007", 61, NO_PATIENT)


@pytest.mark.parametrize(
    ("table", "config", "message"),
    [
        ("patient,time,AF\n007,03/04/2026,1", {}, "ecg.labels.day_first"),
        ("patient,time,AF\n007,2026-04-03T08:15:00Z,1", {}, "ecg.labels.time_zone"),
        ("patient,AF\n007,1", {}, "nor patient_id with time"),
        ("patient,time,afib\n007,2026-04-03,1", {"future": ["afb"]}, "Did you mean 'afib'"),
        ("id,patient,time,AF\n1,007,2026-04-03,1", {}, "ecg.labels.by_time"),
    ],
)
def test_what_cannot_be_matched_names_the_setting(verdicts, table, config, message):
    with pytest.raises((ConfigError, DataRefused), match=message):
        verdicts(table, **config)


def test_dated_rows_are_stored_only_while_their_patient_has_an_ecg(verdicts, tmp_path):
    def text():
        tables = (pq.read_table(path).to_pylist() for path in (tmp_path / "out").glob("*.parquet"))
        return str(list(tables))

    files = {"a.xml": muse(patient="stays"), "b.xml": muse(patient="goes")}
    table = "patient,Last name,time,dx,note\n" + "".join(
        f"{patient},Smith,2026-04-03,{patient}-dx,phoned {patient}\n"
        for patient in ("stays", "goes", "no-ecg")
    )
    assert verdicts(table, files) == {"a": ["stays-dx"], "b": ["goes-dx"]}
    assert not re.search("no-ecg|Smith|phoned", text())
    stored.drop(tmp_path / "out", {"b"})
    assert "goes" not in text()
    assert labelling.label_ingested(tmp_path / "out", EcgLabels(), "files")["labels"].tolist() == [
        ("stays-dx",)
    ]


def test_a_later_ecg_does_not_date_the_onset(verdicts):
    table = "record,patient,time,AF\na,p,2026-01-01,0\nb,p,2026-02-01,0\nc,p,2026-06-01,1\nd,p,2026-07-01,0"
    files = dict.fromkeys(("a.hea", "b.hea", "c.hea", "d.hea"), "")
    found = verdicts(table, files, future=["AF"], horizon_days=20)
    assert found == {"a": [], "b": SHORT_FOLLOW_UP, "c": ALREADY, "d": ALREADY}


def test_future_fibrillation_in_all_of_ptb_xl_matches_a_plain_count(real_data):
    config = EcgLabels(future=["AFIB"])
    catalog = ptb_xl.read_catalog(Source.scan(real_data("ptb-xl-tables")), config)
    ours = labelling.label(catalog.records, catalog.labels, config, "ptb-xl")
    table = pd.read_csv(real_data("ptb-xl-tables") / "ptbxl_database.csv", parse_dates=["recording_date"])
    time, patient = table["recording_date"], table["patient_id"]
    onset = time.where(table["scp_codes"].str.contains("'AFIB'")).groupby(patient).transform("min")
    known = ~(onset <= time) & (time.groupby(patient).transform("max") > time)
    assert ours["labels"].notna().tolist() == known.tolist()
    assert [labels == ("future_AFIB",) for labels in ours["labels"]] == (onset > time).tolist()
    assert ours["unlabelled"].value_counts()[ALREADY] == (onset <= time).sum()


def test_challenge_headers_give_snomed_labels(real_data, prepare):
    folder = real_data("chapman-sample")
    work = prepare(folder, "challenge-2021")
    summary = read_json(work / "validate/summary.json")
    assert (summary["found"], summary["set_aside"]) == (174, {"the header is malformed": 1})
    assert summary["coverage"]["I"] == 1
    signals = Signals.open(work / "signals")
    headers = {path.stem: path.read_text() for path in folder.rglob("*.hea")}
    assert "164889003" in signals.label_names
    for record, labels in zip(signals.records.itertuples(), signals.labels, strict=True):
        header = headers[record.record_id]
        codes = re.search(r"#Dx: (.*)", header)[1].split(",")
        assert labels.tolist() == [name in codes for name in signals.label_names]
        assert f"#Age: {record.age:.0f}\n#Sex: {record.sex.title()}" in header or np.isnan(record.age)


def test_the_draft_names_what_was_found_and_is_valid(synthetic_archive, tmp_path):
    labels = EcgData(**draft_section("files", synthetic_archive)).labels
    header = (synthetic_archive / "labels.csv").read_text().partition("\n")[0].split(",")
    assert (labels.table, labels.record_column, labels.columns) == (
        "labels.csv",
        "record_id",
        tuple(sorted(header[6:])),
    )
    assert list(draft_section("files", tmp_path)) == ["source"]
