import random
from datetime import datetime, timedelta

import numpy as np
import pyarrow as pa
import pytest

from wardflow.tabular.dates import has_short_year, read_dates

LAYOUTS = [
    "%Y-%m-%d %H:%M:%S", "%Y/%m/%d %H:%M:%S", "%Y%m%d%H%M%S", "%d/%m/%Y %H:%M:%S", "%d.%m.%y %H.%M.%S",
    "%d-%b-%y %I:%M:%S %p", "%B %d, %Y %H:%M:%S", "%d%b%Y:%H:%M:%S", "%a %b %e %H:%M:%S %Y", "%H:%M:%S %d/%m/%Y",
]  # fmt: skip


@pytest.mark.parametrize("layout", LAYOUTS)
def test_reads_what_strftime_writes(layout):
    seconds = random.Random(0).sample(range(3_000_000_000), 300)
    words = pa.array([(datetime(1970, 1, 1) + timedelta(seconds=s)).strftime(layout) for s in seconds])
    assert read_dates(words, lambda: "day-first").wall_s.tolist() == seconds
    assert set(has_short_year(words)) == {"%y" in layout}


@pytest.mark.parametrize(
    "text",
    [
        "08:15",
        "2026",
        "2026-04",
        "April 3",
        "31/04/2026",
        "04/25/2026",
        "3/4/5",
        "3/4/202",
        "3/4/26 13:00 am",
    ],
)
def test_what_does_not_settle_a_moment_is_no_date(text):
    assert np.isnan(read_dates(pa.array([text]), lambda: "day-first").wall_s[0])
