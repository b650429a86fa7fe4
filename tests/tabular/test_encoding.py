import gzip
import io

import pandas as pd
import pytest
from pydantic import TypeAdapter, ValidationError

from wardflow.tabular.delimited import split_rows
from wardflow.tabular.encoding import Encoding, EncodingName
from wardflow.tabular.errors import UnreadableTable, WrongEncoding
from wardflow.tabular.whole import read_table

UTF_8 = Encoding("utf-8", "icu")
LONG = "id,unit\n" + f"1,{'m' * 200}\n" * 45_000  # over two blocks of the streaming reader


@pytest.mark.parametrize(
    ("encoding", "unit"),
    [("cp1252", "µmol/L"), ("utf-16", "µmol/L"), ("utf-32", "°C"), ("shift_jis", "回/分")],
)
def test_text_is_read_in_the_encoding_that_is_set_and_refused_in_the_default(encoding, unit):
    data, chosen = f"Title\r\nid;unit\r\n1;{unit}\r\n".encode(encoding), Encoding(encoding, "icu")
    assert split_rows(data, chosen, ["id"]).lines == [f"1;{unit}"]
    for content, name in ((data, "t.csv"), (gzip.compress(data), "t.csv.gz")):
        assert read_table(content, name, chosen, ["id"]).to_pylist() == [{"id": "1", "unit": unit}]
        with pytest.raises(WrongEncoding, match=r"icu\.source\.encoding"):
            read_table(content, name, UTF_8)
    with pytest.raises(WrongEncoding):
        split_rows(data, UTF_8, ["id"])


@pytest.mark.filterwarnings("ignore::pytest.PytestUnraisableExceptionWarning")  # Arrow's, on the odd row
@pytest.mark.parametrize("row", ["2,µmol/L\n", "2,µmol/L,\n"])
def test_a_first_bad_byte_late_in_a_large_file_is_refused(row):
    data = (LONG + row).encode("cp1252")
    for wrong in (UTF_8, Encoding("ascii", "icu")):
        with pytest.raises(WrongEncoding):
            read_table(data, "t.csv", wrong)
    assert read_table(data, "t.csv", Encoding("cp1252", "icu"))["unit"][-1].as_py() == "µmol/L"


@pytest.mark.parametrize("shift", ["", "x"])
def test_a_character_may_straddle_two_blocks(shift):
    cell = "µ" * 50_000
    table = read_table((f"unit{shift}\n" + f"{cell}x\n" * 45).encode(), "t.csv", UTF_8)
    assert table.column(0).to_pylist() == [f"{cell}x"] * 45


@pytest.mark.parametrize("name", ["ansi-2", "base64", "punycode", ""])
def test_the_setting_must_name_an_encoding_of_text(name):
    with pytest.raises(ValidationError, match="unknown encoding"):
        TypeAdapter(EncodingName).validate_python(name)


def test_excel_and_parquet_have_their_own_encoding_and_two_fitting_sheets_are_refused():
    frame, other = pd.DataFrame({"id": [1.0], "unit": ["µmol/L"]}), Encoding("utf-16", "icu")
    frame.to_excel(book := io.BytesIO(), index=False)
    for data, name in ((book.getvalue(), "t.xlsx"), (frame.to_parquet(), "t.parquet")):
        assert read_table(data, name, other, ["id"]).to_pylist() == [{"id": "1", "unit": "µmol/L"}]
    with pd.ExcelWriter(book := io.BytesIO()) as writer:
        for sheet in ("2025", "2026"):
            frame.to_excel(writer, sheet_name=sheet, index=False)
    with pytest.raises(UnreadableTable, match="2 of its sheets"):
        read_table(book.getvalue(), "t.xlsx", other, ["id"])
