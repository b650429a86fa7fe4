"""The stored table of stays, with each one's course and static facts."""

import re
import unicodedata
from collections.abc import Mapping, Sequence
from typing import Any

import numpy as np
import pandas as pd
import pyarrow as pa

from wardflow.icu.outcomes import reasons
from wardflow.icu.sources.exports.answers import UNCLEAR
from wardflow.icu.sources.exports.deaths import death_columns
from wardflow.icu.sources.exports.statics import static_facts
from wardflow.icu.sources.tables import (
    COURSE,
    DATED_FACTS,
    FACT,
    MERGED_IDS,
    STAYS,
    build_table,
    with_columns,
)
from wardflow.icu.sources.variables import Mapped
from wardflow.tabular.columns import Columns, Texts, filled, first_true, masked
from wardflow.tabular.groups import Groups


def stays_table(
    stays: Columns,
    former_ids: Mapping[str, list[str]],
    facts: Columns,
    variables: Sequence[Mapped],
    of_families: Sequence[pd.DataFrame] | None,
) -> pa.Table:
    """For stays without a fault. `facts` and `of_families` name their stay by its `number`."""
    date_us, length_s = stays["date_s"] * 1e6, stays["end"] - stays["start"]
    end_us = masked(date_us + length_s * 1e6, ~stays["end_given"])
    table = build_table(
        STAYS,
        stays.rows,
        stay_id=stays["stay"],
        patient_id=stays["patient"],
        site=_spelt_alike(stays["site"]),
        start=pa.array(date_us.round(), from_pandas=True).cast(pa.int64()),
        end=pa.array(end_us.round(), from_pandas=True).cast(pa.int64()),
        start_s=np.zeros(stays.rows, dtype=np.int64),
        end_s=length_s,
        out_of_order=np.zeros(stays.rows, dtype=bool),
    )
    course = build_table(COURSE, stays.rows, **_course(stays, former_ids))
    columns = dict(zip(course.column_names, course.columns, strict=True))
    dated = [_of_family(rows, stays) for rows in of_families or () if len(rows)]
    for number, variable in enumerate(variables):
        if variable.entry.group == "static":
            own, later = static_facts(stays, facts.take(facts["variable"] == number), variable)
            columns |= own
            dated += [later] if later.rows else []
    if dated or of_families is not None:
        columns[DATED_FACTS] = _listed(dated, stays.rows)
    return with_columns(table, columns)


def _spelt_alike(sites: Texts) -> list[str | None]:
    """Names that differ only in letter case, spacing or Unicode form take the first stay's spelling."""
    first: dict[str, str] = {}
    spellings = {
        site: first.setdefault(
            re.sub(r"\s+", " ", unicodedata.normalize("NFKC", site).casefold(), flags=re.A), site
        )
        for site in dict.fromkeys(sites)
        if site is not None
    }
    return list(map(spellings.get, sites))


def _of_family(rows: pd.DataFrame, stays: Columns) -> Columns:
    return Columns.of(rows[["number", "known_s", "name"]]).assign(
        stay=pd.Index(stays["number"]).get_indexer(pd.Index(rows["stay"])), category=np.full(len(rows), None)
    )


def _listed(parts: Sequence[Columns], stays: int) -> pa.Array:
    """Each stay's list of facts."""
    numbers, texts = np.empty(0), np.empty(0, object)
    rows = Columns.stacked(
        [Columns(stay=numbers, known_s=numbers, name=texts, number=numbers, category=texts), *parts]
    )
    rows["known_s"] = np.ceil(rows["known_s"])
    rows = rows.take(Groups(rows["stay"], rows["known_s"], rows["name"]).order)
    fields = [pa.array(rows[field.name], from_pandas=True).cast(field.type, safe=False) for field in FACT]
    offsets = np.searchsorted(rows["stay"], np.arange(stays + 1)).astype(np.int32)
    return pa.ListArray.from_arrays(offsets, pa.StructArray.from_arrays(fields, fields=list(FACT)))


def _course(stays: Columns, former_ids: Mapping[str, list[str]]) -> dict[str, Any]:
    contradictions = {
        reasons.AFTER_DEATH: stays["death_known"] < stays["start"],
        reasons.OVERLAPPED: stays["is_overlapped"],
        reasons.MAYBE_OPEN: stays["open"] == UNCLEAR,
    }
    return {
        **death_columns(stays),
        **{
            f"{name}_s": stays[name] - stays["start"]
            for name in ("hospital_start", "hospital_end", "deaths_known", "as_of")
        },
        **stays.select("stay_number", "next_stay_s", "has_stray", "is_open"),
        "contradiction": first_true(contradictions),
        MERGED_IDS: pa.array(map(former_ids.get, stays["patient"]), pa.list_(pa.string())),
        "start_offset_s": filled(stays["start_offset"], 0),
    }
