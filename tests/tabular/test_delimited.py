import csv
import io
import random

import numpy as np
import pyarrow as pa
import pytest

from wardflow.tabular import header, whole
from wardflow.tabular.delimited import join_rows, split_rows
from wardflow.tabular.encoding import Encoding
from wardflow.tabular.errors import UnreadableTable
from wardflow.tabular.numbers import parse_numbers

UTF_8 = Encoding("utf-8", "icu")
CLEAN = "record_id,age\n007,61\n008,\n"
ROWS = [{"record_id": "007", "age": "61"}, {"record_id": "008", "age": None}]
FORMS = {
    "semicolons": CLEAN.replace(",", ";"),
    "tabs": CLEAN.replace(",", "\t"),
    "pipes": CLEAN.replace(",", "|"),
    "crlf": CLEAN.replace("\n", "\r\n"),
    "cr": CLEAN.replace("\n", "\r"),
    "byte-order mark": "\ufeff" + CLEAN,
    "no final newline": CLEAN.rstrip(),
    "names as words": CLEAN.replace("record_id,age", "Record ID , AGE"),
    "title": "sep=,\nWard 4, January\n\n" + CLEAN,
    "empty rows": CLEAN.replace("61\n", "61\n\n , \n   \n,\n"),
    "comment and rule": CLEAN.replace("61\n", "61\n# checked\n-----\n"),
    "quotes": '"record_id", "age"\n"007", "61"\n"008",""\n',
    "trailing separator": "record_id,age\n007,61,\n008,,\n",
    "joined files": "record_id,age\n007,61\nrecord_id,age\n008,\n",
    "totals": CLEAN + "Total,61\n",
}


@pytest.fixture(params=["alone", "among many"])
def read_table(request):
    def read(data, required):
        if request.param == "alone":
            return whole.read_table(data, "table.csv", UTF_8, required, ["age"])
        return join_rows([split_rows(data, UTF_8, required)], missing=["", " "])[0]

    return read


@pytest.mark.parametrize("form", FORMS)
def test_a_saved_form_reads_as_the_clean_file(read_table, form):
    assert read_table(FORMS[form].encode(), ["record_id"]).to_pylist() == ROWS


def test_reads_what_the_csv_module_writes(read_table):
    draw = random.Random(0)
    for separator in ",;\t|" * 10:
        rows = [[f"a{''.join(draw.choices('x,;|é# ' + chr(34), k=4))}z" for _ in range(3)] for _ in range(5)]
        text = io.StringIO()
        csv.writer(text, delimiter=separator).writerows([["id", "", "c"], *rows])
        table = read_table(text.getvalue().encode(), ["id"])
        assert table.column_names == ["id", "column_2", "c"]
        assert [list(row.values()) for row in table.to_pylist()] == rows


@pytest.mark.parametrize(
    ("data", "cause"),
    [
        (b"", "empty"),
        (b"name,age\nSECRET,1\n", "no header has the column record_id"),
        (b"record_id,age,sex\nSECRET,6\n1,2,F\n", "more or fewer cells.*row"),
        (b"record_id,age\nSECRET,6,5\n1,2\n", "more or fewer cells.*row"),
        (b"record_id,age,Age\nSECRET,1,2\n", "twice"),
        (CLEAN.encode("utf-16"), "UTF-8"),
        (b"record_id\n" + b"x" * (header.MAX_LINE_CHARS + 1), "limit"),
        (b"record_id" + b",x" * header.MAX_COLUMNS, "limit"),
    ],
    ids=range(8),
)
def test_a_refusal_names_the_cause_and_quotes_nothing(read_table, data, cause):
    with pytest.raises(UnreadableTable, match=cause) as refusal:
        read_table(data, ["record_id"])
    assert "SECRET" not in str(refusal.value)


def test_files_with_different_layouts_join_in_their_order():
    texts = [b"a,b\n1,2\n", b"b;a\n4;3\n;\n6;5\n", b"a,b\n", b"a,b\n7,8\n"]
    table, origin = join_rows([split_rows(text, UTF_8, ["a"]) for text in texts])
    assert table.to_pydict() == {"a": list("1357"), "b": list("2468")}
    assert origin.tolist() == [0, 1, 1, 3]


def test_each_file_decides_its_own_decimal_mark():
    cells = ["1,234", "0,5", "1,234", "0.5", "1.234", "36,6", "1.234", "1,234"]
    numbers = parse_numbers(pa.array(cells), np.array([0, 0, 1, 1, 2, 2, 3, 4]))
    np.testing.assert_array_equal(numbers.values, [1.234, 0.5, 1234, 0.5, 1234, 36.6, 1.234, np.nan])
    assert numbers.ambiguous.tolist() == [False] * 7 + [True]


def test_words_are_unparseable_and_blanks_are_not():
    numbers = parse_numbers(pa.array(["1.2e+02", "−3", " 4 ", "hemolyzed", "inf", "1_0", "N/A", None]))
    np.testing.assert_array_equal(numbers.values, [120, -3, 4, *[np.nan] * 5])
    assert numbers.unparseable.tolist() == [False] * 3 + [True] * 3 + [False] * 2
