import shutil

import numpy as np
import pandas as pd
import pytest
import wfdb

from wardflow.config.split import Split
from wardflow.core.errors import DataRefused
from wardflow.core.forgotten import Forgotten
from wardflow.core.manifest import Source
from wardflow.core.store import Store
from wardflow.rhythm.config import RhythmContract, RhythmSource, WindowGates
from wardflow.rhythm.data.validate import read_windows, validate
from wardflow.rhythm.outcomes.cohort import labelled_cohort
from wardflow.rhythm.outcomes.labels import RAPID, SLOW, TRANSITION, rate_bpm
from wardflow.rhythm.sources import annotations as marks
from wardflow.rhythm.sources.ingest import ingest, read_channel
from wardflow.rhythm.sources.patients import read_patients
from wardflow.rhythm.synthetic import write_archive, write_record


@pytest.fixture
def surveyed(tmp_path):
    def run(**source):
        shutil.rmtree(tmp_path / "ingest", ignore_errors=True)
        config, store = RhythmSource(format="wfdb", path="", **source), Store(tmp_path / "store")
        ingest(Source.scan(tmp_path / "in"), config, tmp_path / "ingest", store, Forgotten())
        records, windows = read_windows(tmp_path / "ingest", store, WindowGates())
        return records, labelled_cohort(windows, 150, Split())

    return run


def sinusoid(per_minute, seconds=8, rate_hz=250):
    return np.sin(2 * np.pi * per_minute / 60 * np.arange(seconds * rate_hz) / rate_hz)


def test_annotations_become_labels(tmp_path, surveyed):
    expected = [
        ([], 200, marks.UNMARKED, 0),
        ([(8, "+", "(N\0")], 200, marks.SINUS, 0),
        ([(20, "+", "(VF\0")], 200, TRANSITION, -1),
        ([(24, "+", "(VFIB")], 200, marks.FIBRILLATION, 1),
        ([(32, "+", "(VFL"), (32, "[", "")], 200, marks.FLUTTER, 1),
        ([(40, "]", ""), (40, "+", "(VT")], 200, RAPID, 1),
        ([], 120, SLOW, -1),
        ([(56, "+", "(AFIB")], 200, marks.ATRIAL, 0),
        ([(64, "+", "(ASYS")], 200, marks.ASYSTOLE, 0),
        ([(76, "+", "(NOISE")], 200, marks.NOISE, 0),
        ([(80, "+", "(Mrs Smith")], 200, marks.OTHER, 0),
        ([(88, "[", "")], 200, marks.FIBRILLATION, 1),
        ([(96, "]", "")], 200, marks.UNMARKED, 0),
        ([(104, "[", "")], 200, marks.FIBRILLATION, 1),
        ([], 200, marks.FIBRILLATION, 1),
    ]
    notes, rates, rhythms, labels = zip(*expected, strict=True)
    signal = np.concatenate([sinusoid(rate, rate_hz=360) for rate in rates])
    write_record(tmp_path / "in" / "a", signal, 360, [mark for own in notes for mark in own])
    _, windows = surveyed()
    assert tuple(windows["rhythm"]) == rhythms and tuple(windows["label"].fillna(-1)) == labels


def test_a_rate_comes_from_beats_if_there_are_any_and_is_not_a_harmonic():
    wave = (sinusoid(120) + 1.2 * sinusoid(240)).astype(np.float32)
    assert rate_bpm(wave, np.array([])) == pytest.approx(120, abs=2)
    assert rate_bpm(wave, np.arange(0, 8, 1 / 3)) == pytest.approx(180)


def test_bad_records_are_set_aside_with_the_cause_and_too_many_refuse(tmp_path, surveyed):
    folder = tmp_path / "in"
    for number, name in enumerate(["good", "bare", "cut", "junk", "short", "unit", "truncated"]):
        write_record(
            folder / name, sinusoid(200 + number, 4 if name == "short" else 8), 250, [(0, "+", "(VF")]
        )
    write_record(folder / "other" / "copy", sinusoid(200), 250, [(0, "+", "(VF")])
    (folder / "bare.atr").unlink()
    (folder / "cut.atr").write_bytes((folder / "good.atr").read_bytes()[:-2])
    (folder / "junk.atr").write_bytes(b"not annotations")
    (folder / "truncated.dat").write_bytes(b"\0\0")
    (folder / "unit.hea").write_text((folder / "unit.hea").read_text().replace("mV", "mmHg"))
    records, _ = surveyed()
    problems = records.set_index("record_id")["problem"].dropna()
    words = {
        "bare": "missing",
        "cut": "annotation",
        "junk": "annotation",
        "short": "shorter",
        "unit": "voltage",
    }
    words |= {"truncated": "shorter", "copy": "copy"}
    assert set(problems.index) == set(words) and all(word in problems[name] for name, word in words.items())
    for channel, cause in ((0, "7 of 8 records were set aside"), ("V5", r"rhythm\.source\.channel \(8\)")):
        surveyed(channel=channel)
        with pytest.raises(DataRefused, match=cause):
            validate(
                tmp_path / "ingest",
                tmp_path,
                tmp_path,
                Store(tmp_path / "store"),
                WindowGates(),
                RhythmContract(),
            )


def test_nobody_moves_as_the_archive_grows_and_a_subject_is_in_one_split(tmp_path, surveyed):
    write_archive(tmp_path / "in", 6, 0)
    before = surveyed()[1]
    write_archive(tmp_path / "in", 10, 0)
    for name in (201, 202):
        write_record(tmp_path / "in" / "mitdb" / str(name), sinusoid(name), 250, [(0, "+", "(N")])
    after = surveyed()[1]
    pd.testing.assert_frame_equal(
        after[after["record_id"].isin(before["record_id"])].reset_index(drop=True), before
    )
    assert after.loc[after["site"] == "mitdb", "patient_id"].tolist() == ["201", "201"]


def test_a_table_names_the_patients(tmp_path):
    headers = ["db/7.hea", "db/a.hea", "x/b.hea", "y/b.hea", "db/unlisted.hea"]
    rows = "Export\r\nRecord ID;Patient ID\r\n7.0;p1\r\nA.hea;p1\r\nx\\b;p2\r\ny/b;p3\r\n;\r\n"
    (tmp_path / "patients.csv").write_text(rows)
    assert list(read_patients(Source.scan(tmp_path), headers).values()) == ["p1", "p1", "p2", "p3", None]
    (tmp_path / "patients.csv").write_text(rows + "a;p9\n")
    with pytest.raises(DataRefused, match="two patients"):
        read_patients(Source.scan(tmp_path), headers)


def test_the_table_of_patients_may_be_a_workbook_or_in_another_encoding(tmp_path):
    table = pd.DataFrame({"record_id": [7], "patient_id": ["Å1"]})
    table.to_excel(tmp_path / "Patients.xlsx", index=False)
    assert read_patients(Source.scan(tmp_path), ["7.hea"]) == {"7.hea": "Å1"}
    table.to_csv(tmp_path / "patients.csv", index=False, encoding="cp1252")
    assert read_patients(Source.scan(tmp_path), ["7.hea"], "cp1252") == {"7.hea": "Å1"}
    with pytest.raises(DataRefused, match=r"rhythm\.source\.encoding"):
        read_patients(Source.scan(tmp_path), ["7.hea"])


@pytest.mark.parametrize(("record", "channel", "column"), [("cudb/cu30", 0, 0), ("mitdb/100", "v5", 1)])
def test_samples_are_those_that_wfdb_reads(real_data, record, channel, column):
    folder = real_data("rhythms")
    expected = wfdb.read_record(folder / f"{record}.hea", layout="expanded").signals.values[column]
    found = read_channel(Source.scan(folder), f"{record}.hea", channel).millivolts
    np.testing.assert_allclose(found, expected, atol=1e-5)
