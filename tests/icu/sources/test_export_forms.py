"""One export, saved in the ways that people save it; and input past the limits."""

import gzip
import json
import resource
import subprocess
import sys

import pandas as pd
import pytest

from tests.icu.exports import assert_same_inputs
from tests.icu.hospital import Hospital, event, observed, save, stay, ward
from tests.support import REPOSITORY
from wardflow.core.errors import ConfigError, DataRefused

pytestmark = pytest.mark.slow

TIMES = ["intime", "outtime", "charttime", "storetime"]


def dated(spelling):
    def rewrite(frame):
        times = {name: pd.to_datetime(frame[name]).dt.strftime(spelling) for name in TIMES if name in frame}
        return frame.assign(**times).to_csv(index=False)

    return rewrite


def plain(frame, **options):
    return frame.to_csv(index=False, **options)


FORMS = {
    "semicolons and decimal commas": lambda frame: plain(frame, sep=";", decimal=","),
    "tabs, CRLF and a mark": lambda frame: "\ufeff" + plain(frame, sep="\t", lineterminator="\r\n"),
    "upper case, other order": lambda frame: plain(frame.iloc[::-1, ::-1].rename(columns=str.upper)),
    "title and empty rows": lambda frame: (
        "Export,,\nPatient,all\n\n" + plain(frame).replace("\n", "\n\n,,,\n", 3)
    ),
    "footer and repeated header": lambda frame: plain(frame[:2]) + plain(frame[2:]) + "Total,12\n(12 rows)\n",
    "quoted and spaced": lambda frame: plain(frame, quoting=1).replace('","', '", "'),
    "trailing separators": lambda frame: plain(frame).replace("\n", ",\n").replace(",\n", "\n", 1),
    "day first": dated("%d/%m/%Y %H:%M"),
    "month first": dated("%m/%d/%y %I:%M:%S %p"),
    "dots": dated("%d.%m.%Y %H:%M"),
    "month names": dated("%d-%b-%Y %H:%M"),
    "offsets": dated("%Y-%m-%dT%H:%M:%S.000+01:00"),
    "compact": dated("%Y%m%d%H%M%S"),
}


@pytest.fixture(scope="module")
def clean(tmp_path_factory):
    folder = tmp_path_factory.mktemp("clean")
    frames = dict(zip(["stays", "events"], ward(4), strict=True))
    study = Hospital(folder / "study", save(folder / "export", **frames))
    return study, frames, study.scored()


@pytest.mark.parametrize("form", FORMS)
def test_a_saved_form_gives_the_clean_files_result(clean, tmp_path, form):
    _, frames, expected = clean
    (tmp_path / "export").mkdir()
    for name, frame in frames.items():
        (tmp_path / "export" / f"{name}.csv").write_bytes(FORMS[form](frame).encode())
    assert_same_inputs(Hospital(tmp_path / "study", tmp_path / "export").scored(), expected)


def test_gzip_parquet_excel_and_wide_tables_give_the_same(clean, tmp_path):
    study, frames, expected = clean
    typed = {k: f.assign(**{c: pd.to_datetime(f[c]) for c in TIMES if c in f}) for k, f in frames.items()}
    for kind in ("gzip", "parquet", "wide"):
        (tmp_path / kind).mkdir()
    with pd.ExcelWriter(tmp_path / "book.xlsx") as book:
        for name, frame in typed.items():
            frame.to_excel(book, sheet_name=name, index=False, startrow=2)
            frame.to_parquet(tmp_path / "parquet" / f"{name}.parquet")
            frame[:40].to_csv(tmp_path / "gzip" / f"{name}-1.tsv.gz", sep="\t", index=False)
            frame[3:].to_csv(tmp_path / "gzip" / f"{name}-2.csv.gz", index=False)
    for path in ("book.xlsx", "parquet", "gzip"):
        assert_same_inputs(study.scored(tmp_path / path), expected)
    wide = frames["events"].pivot(index=["stay_id", "charttime", "storetime"], columns="code", values="value")
    wide = frames["stays"].merge(wide.rename(columns={"Temp": "Temp (F)"}).reset_index())
    assert_same_inputs(Hospital(tmp_path / "w", save(tmp_path / "wide", all=wide)).scored(), expected)


@pytest.mark.parametrize(
    ("row", "setting", "choice", "result"),
    [
        (event("03/04/2026 09:00", "Platelets", 5), "date_order", "day-first", {2: 5}),
        (event("2026-04-03 09:00", "Platelets", "1,234"), "decimal_mark", "point", {2: 1234}),
    ],
)
def test_an_ambiguous_form_names_the_setting_that_decides_it(tmp_path, row, setting, choice, result):
    period = {"intime": "2026-04-03 08:00", "outtime": "2026-04-03 20:00"}
    export = save(tmp_path / "export", events=[row], stays=[stay() | period])
    study = Hospital(tmp_path / "study", export, contract={"lab_delay_minutes": 60})
    with pytest.raises(DataRefused, match=f"icu.source.{setting}"):
        study.scored()
    assert observed(study.set(source={setting: choice}).scored(), "platelets") == result


@pytest.mark.parametrize(
    ("damage", "cause"),
    [
        (lambda text: text[:-30], "cut off"),
        (lambda text: text.replace("charttime", "other"), "lacks the column charttime"),
        (lambda text: text.replace("HR", '"HR', 1), "quotation mark"),
        (lambda text: "", "empty"),
    ],
)
def test_a_broken_file_stops_the_run_and_is_named_in_private(clean, tmp_path, damage, cause):
    study = Hospital(tmp_path / "study", save(tmp_path / "export", **clean[1]))
    (study.export / "smith.csv").write_text(damage(plain(clean[1]["events"])))
    with pytest.raises(DataRefused, match=cause) as refusal:
        study.run()
    assert "smith" not in str(refusal.value)
    assert "smith.csv" in (study.workspace.quarantine / "icu" / "unreadable-file.txt").read_text()


def test_text_in_another_encoding_is_refused_until_the_setting_names_it(tmp_path):
    rows = [event(1, "Creatinine", 88.4, unit="µmol/L")]
    export = save(tmp_path / "export", events=rows, stays=[stay()])
    study = Hospital(tmp_path / "study", export)
    expected = study.scored()
    for file in export.iterdir():
        file.write_bytes(file.read_text(encoding="utf-8").encode("cp1252"))
    with pytest.raises(DataRefused, match=r"not UTF-8 text; set icu\.source\.encoding"):
        study.scored()
    with pytest.raises(ConfigError, match=r"icu\.source\.encoding"):
        Hospital(tmp_path / "drafted from it", export).run()
    assert_same_inputs(study.set(source={"encoding": "Windows-1252"}).scored(), expected)
    assert list(observed(expected, "creatinine").values()) == [pytest.approx(1, abs=1e-3)]


def test_a_temperature_whose_degree_sign_was_lost_keeps_its_scale(tmp_path):
    spellings = [(98.6, "¿F"), (98.6, "Â°F"), (37, "?C"), (37, "\ufffdC")]
    rows = [event(hour, "Temp", value, unit=unit) for hour, (value, unit) in enumerate(spellings, start=1)]
    grid = Hospital(tmp_path / "study", save(tmp_path / "export", events=rows, stays=[stay()])).scored()
    assert list(observed(grid, "temperature").values()) == pytest.approx([37] * 4)


def test_a_birth_whose_century_is_in_doubt_is_refused(tmp_path):
    export = save(tmp_path / "export", events=[event(1, "HR", 80)], stays=[stay() | {"dob": "14/03/25"}])
    with pytest.raises(DataRefused, match="1925 or 2025"):
        Hospital(tmp_path / "study", export).scored()


def test_a_date_a_century_off_sets_its_stay_aside(tmp_path):
    stays = [stay(), stay("long", 0, 876_000), stay("backwards", 5, 1), stay("when") | {"intime": "soon"}]
    study = Hospital(
        tmp_path / "study",
        save(tmp_path / "export", events=[event(1, "HR", 80)], stays=stays),
        task={"hourly": True},
    )
    assert set(study.run("validate").summary("validate")["set_aside"]) == {
        "it is longer than the limit of 26,280 hours",
        "it ends before it starts",
        "its start or end cannot be read as a time",
    }


_REFUSALS = """
import json, sys
from pathlib import Path
from wardflow.icu.config import IcuData
from wardflow.core.errors import DataRefused
from wardflow.core.forgotten import Forgotten
from wardflow.icu.sources.stored import ingest_for_scoring
columns = {"stay": "stay", "time": "time", "code": "code", "value": "value"}
found = {}
for path in sorted(Path(sys.argv[1]).iterdir()):
    source = {"format": "fhir"} if "json" in path.name else {"format": "table", "tables": {"e": {"columns": columns}}}
    try:
        ingest_for_scoring(path, IcuData(source=source), Path(sys.argv[2], path.name), Forgotten())
    except DataRefused as error:
        found[path.name] = str(error)
print(json.dumps(found))
"""


def test_input_past_a_limit_is_refused_within_a_cap_on_memory_and_time(tmp_path):
    header, row = b"stay,time,code,value\n", b"1,2026-01-01 00:00,HR," + b"8" * 5000 + b"\n"
    files = {
        "line.csv.gz": (gzip.compress(header) + gzip.compress(b"x" * 2**24) * 25, "line is longer"),
        "bomb.csv.gz": (gzip.compress(header) + gzip.compress(row * 4000) * 25, "unpacks to more"),
        "columns.csv": (header[:-1] + b",x" * 2000, "2,000 columns"),
        "codes.csv": (
            header + b"".join(b"1,2026-01-01,c%d,1\n" % n for n in range(200_001)),
            "different codes",
        ),
        "nested.json": (b"[" * 100_000, "nested"),
        "bomb.ndjson.gz": (gzip.compress(b" " * 2**24) * 25, "unpacks to more"),
    }
    (tmp_path / "in").mkdir()
    for name, (content, _) in files.items():
        (tmp_path / "in" / name).write_bytes(content)

    def cap():
        resource.setrlimit(resource.RLIMIT_DATA, (3 * 2**30, 3 * 2**30))
        resource.setrlimit(resource.RLIMIT_CPU, (40, 40))

    command = [sys.executable, "-c", _REFUSALS, tmp_path / "in", tmp_path / "out"]
    found = json.loads(subprocess.check_output(command, preexec_fn=cap, cwd=REPOSITORY))
    assert {name: cause in found.get(name, "") for name, (_, cause) in files.items()} == dict.fromkeys(
        files, True
    )


def test_serial_dates_are_dates_and_not_hours(tmp_path):
    rows = [event("46095.33333", "HR", 70), event("46095,41667", "HR", 80)]
    grid = Hospital(tmp_path / "study", save(tmp_path / "export", events=rows)).scored()
    assert str(grid.stays["start"][0]) == "2026-03-14 08:00:00"
    assert observed(grid, "heart_rate") == {0: 70, 2: 80}
