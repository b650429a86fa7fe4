import io
from dataclasses import replace

import pandas as pd
import pytest

from wardflow.core.errors import ConfigError, DataRefused
from wardflow.core.manifest import Source
from wardflow.ecg.config import EcgLabels
from wardflow.ecg.outcomes.labelling import ROWS_DISAGREE, label
from wardflow.ecg.sources.catalog import sites, times
from wardflow.ecg.sources.files_format import read_catalog

CLEAN = "record_id,patient_id,age,sex,AFib,LVH\n001,007,61,F,1,0\n002,007,62,F,0,0\nx3,7,40,M,1,1\n"
EXPECTED = {"a/001.hea": ("007", ("AFib",)), "a/002.hea": ("007", ()), "b/x3.hea": ("7", ("AFib", "LVH"))}


@pytest.fixture
def catalog(tmp_path):
    def read(text, name="labels.csv", files=EXPECTED, encoding="utf-8", **config):
        for file in files:
            (tmp_path / file).parent.mkdir(exist_ok=True)
            (tmp_path / file).touch()
        if text is not None:
            (tmp_path / name).write_bytes(text if isinstance(text, bytes) else text.encode())
        labels = EcgLabels(**config)
        found = read_catalog(Source.scan(tmp_path), labels, encoding)
        rows = found.labels.of(found.records).without_free_text(found.records)
        return replace(found, records=label(found.records, rows, labels, "files"))

    return read


def known(catalog):
    rows = catalog.records.dropna(subset="labels")
    return {row.file: (row.patient_id, row.labels) for row in rows.itertuples() if pd.isna(row.problem)}


@pytest.mark.parametrize(
    "text",
    [
        CLEAN,
        "\ufeffExport of 3 ECGs;;\r\n\r\n" + CLEAN.replace(",", ";").replace("\n", "\r\n") + ";;;;;\r\n",
        CLEAN + "x3,7,40,M,1,1\n",
        "LVH\tAFib\tSubject ID\tFile\nno\tYES\t007\ta\\001.hea\nFALSE\t0.0\t007\t./a/002\n1\ttrue\t7.0\tX3.dat\n",
        "ECG ID,MRN,AFib,LVH,note\n1,007,1,0,seen\n2,007,0,0,\nx3,7,1,1,again\n",
        'record,patient,labels\n001,007,AFib\n002,007,none\nx3,7,"LVH, AFib"\n',
        "record,patient,Diagnosis\n001,007,AFib\n002,007,[]\nx3,7,LVH\nx3,7,AFib\n",
    ],
)
def test_a_table_as_people_save_it_gives_the_clean_result(catalog, text):
    assert known(catalog(text)) == EXPECTED


@pytest.mark.parametrize("name", ["labels.xlsx", "Export.xlsx"])
def test_a_workbook_gives_the_clean_result(catalog, name):
    with pd.ExcelWriter(data := io.BytesIO()) as book:
        pd.DataFrame({"code": ["LVH"], "means": ["hypertrophy"]}).to_excel(book, sheet_name="legend")
        table = pd.read_csv(io.StringIO(CLEAN), dtype={"patient_id": str})
        table.astype({"LVH": bool}).to_excel(book, sheet_name="ECGs", index=False, startrow=2)
    assert known(catalog(data.getvalue(), name)) == EXPECTED


def test_a_label_keeps_its_name_in_another_encoding(catalog):
    table = CLEAN.replace("AFib", "Ischämie").encode("cp1252")
    assert known(catalog(table, encoding="cp1252"))["a/001.hea"] == ("007", ("Ischämie",))


def test_a_long_list_of_labels_is_not_taken_for_the_header(catalog):
    result = catalog("record,labels\n001,A;B;C;D;E\n", one_ecg_per_patient=True)
    assert known(result)["a/001.hea"][1] == tuple("ABCDE")


def test_a_table_of_another_name_is_found_or_named(catalog):
    assert known(catalog(CLEAN, "export.csv")) == EXPECTED
    with pytest.raises(ConfigError, match=r"2 tables.*ecg\.labels\.table"):
        catalog("a,b\n1,2\n", "devices.csv")
    assert known(catalog(None, table="export.csv")) == EXPECTED


@pytest.mark.parametrize("cell", ["", "NA", "?"])
def test_an_empty_label_is_unknown_not_negative(catalog, cell):
    table = CLEAN.replace("62,F,0,0", f"62,F,0,{cell}")
    assert "a/002.hea" not in known(catalog(table))
    assert known(catalog(table, columns=["afib"]))["a/002.hea"] == ("007", ())


def test_a_spoilt_cell_in_a_chosen_column_is_unknown(catalog):
    table = CLEAN.replace("62,F,0,0", "62,F,#REF!,0").replace("61,F,1", "61,F,1E+00")
    assert known(catalog(table, columns=["afib", "lvh"])) == {
        file: row for file, row in EXPECTED.items() if file != "a/002.hea"
    }


def test_misses_and_contradictions_are_counted(catalog):
    result = catalog(
        CLEAN + "001,008,61,F,1,0\ngone,9,1,M,0,0\nc/x3,9,1,M,0,0\nx4,,1,M,0,0\n",
        files=[*EXPECTED, "x4.hea", "x5.hea"],
    )
    assert list(result.notes.values()) == [2, 1, 0]
    assert result.records.set_index("file")["problem"].dropna().to_dict() == {
        "a/001.hea": "the table's rows for the record disagree",
        "x4.hea": "the table names no patient",
    }


def test_rows_that_disagree_on_a_label_cost_only_a_model_of_that_label(catalog):
    table = CLEAN + "001,007,61,F,1,1\n"
    assert catalog(table).records["problem"].dropna().tolist() == [ROWS_DISAGREE]
    assert known(catalog(table, only=["AFib"]))["a/001.hea"] == ("007", ("AFib",))


def test_a_column_of_text_gives_labels_if_patients_share_them_or_it_is_listed(catalog):
    rhythms = [*["AF", "SR;PVC"] * 6, "SR;Ring Mrs Smith", ""]
    table = "record,patient,rhythm,note\n" + "".join(
        f"r{n},p{n},{r},bed {n}\n" for n, r in enumerate(rhythms)
    )
    files = [f"r{number}.hea" for number in range(len(rhythms))]

    def labels(**config):
        return catalog(table, files=files, **config).records.set_index("file")["labels"][files].tolist()

    assert labels(columns=["Rhythm"]) == [*[("AF",), ("PVC", "SR")] * 6, ("SR",), None]
    with pytest.raises(ConfigError, match=r"no column 'note'.*ecg\.labels\.text_columns"):
        labels(columns=["note"])
    assert labels(columns=["note"], text_columns=["note"])[3] == ("bed 3",)


def test_a_stem_that_two_records_share_needs_its_folder(catalog):
    result = catalog("record,patient,A\n1,p,1\nb/1,q,0\n", files=["a/1.hea", "b/1.hea"])
    assert known(result) == {"b/1.hea": ("q", ())}


def test_patients_are_required_unless_each_has_one_ecg(catalog):
    table = "record_id,A\n001,1\n002,0\n"
    with pytest.raises(ConfigError, match="no patient_id column"):
        catalog(table)
    assert len({patient for patient, _ in known(catalog(table, one_ecg_per_patient=True)).values()}) == 2


@pytest.mark.parametrize(
    ("text", "config", "message"),
    [
        (None, {}, "no table of labels. Training needs a labels.csv"),
        ("", {}, "the file is empty"),
        (CLEAN.encode("utf-16"), {}, "not UTF-8 text; set ecg.source.encoding"),
        ("name,patient,A\n001,p,1\n", {}, "no column record_id"),
        ("record,patient,A\n", {}, "no rows"),
        ("record,patient,note\n001,p,seen\n", {}, "no column of 0 and 1"),
        ("record,patient,A\nother,p,1\n", {}, "None of the 1 rows"),
        (CLEAN, {"columns": ["afb"]}, "no column 'afb'.*AFib"),
        (CLEAN, {"table": "../labels.csv"}, "no file inside the ECG source"),
    ],
)
def test_a_table_that_cannot_label_says_why(catalog, text, config, message):
    with pytest.raises((ConfigError, DataRefused), match=message):
        catalog(text, **config)


@pytest.mark.parametrize(
    "cells",
    [
        ["2026-04-03 10:00", "2026-04-25"],
        ["2026-04-03T12:00:00+02:00", "20260425"],
        ["03/04/2026 10:00", "25/04/2026"],
        ["4/3/2026 10:00 AM", "4/25/2026"],
        ["03.04.2026 10:00", "2026/04/25"],
        ["46115,41666667", "46137"],
        ["3 Apr 2026 10:00", "April 25, 2026"],
    ],
)
def test_dates_in_any_spelling(cells):
    parsed = times(pd.Series([*cells, None, "08:15"], dtype="str"), None)
    assert parsed.tolist() == [pd.Timestamp("2026-04-03 10:00"), pd.Timestamp("2026-04-25"), pd.NaT, pd.NaT]


def test_an_ambiguous_date_names_the_setting_that_decides():
    cells = pd.Series(["03/04/2026"])
    with pytest.raises(ConfigError, match=r"ecg\.labels\.day_first"):
        times(cells, None)
    assert [times(cells, first)[0].month for first in (True, False)] == [4, 3]


def test_a_declared_order_is_never_swapped_and_an_offset_moves_to_the_zone():
    cells = pd.Series(["04.25.2026", "25/04/2026", "2026-04-25T22:30Z", "03/14/70"])
    assert times(cells, False, "Europe/Oslo").tolist() == list(
        map(pd.Timestamp, ["2026-04-25", "NaT", "2026-04-26 00:30", "1970-03-14"])
    )


def test_a_site_has_one_spelling():
    cells = pd.Series(["North", "NORTH.", "North", "2.0", "2", None], dtype="str")
    assert sites(cells).dropna().tolist() == ["North", "North", "North", "2", "2"]
