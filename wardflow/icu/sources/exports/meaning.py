"""What a row says besides its code and number: its specimen, its route, a negation, or words that overrule it."""

import re
from collections.abc import Callable, Container, Mapping, Sequence
from dataclasses import replace
from functools import partial
from typing import Any

import numpy as np
import pandas as pd
import pyarrow as pa
import pyarrow.compute as pc
from numpy.typing import NDArray

from wardflow.icu.sources.dictionary import DICTIONARY
from wardflow.icu.sources.drugs import (
    DRUG,
    DRUG_CODES,
    MEDICATION,
    ORDERED,
    is_local,
    is_no_infusion,
    route_kind,
)
from wardflow.icu.sources.exports.reader import Batch, Reader, Words
from wardflow.icu.sources.exports.staging import VARIED
from wardflow.icu.sources.specimens import ARTERIAL, PH_OF_ANY_BLOOD, specimen_kind
from wardflow.icu.sources.variables import OR, Mapped, wildcards
from wardflow.tabular.cells import MISSING_WORDS, YES_OR_NO, yes_or_no

NOT_DONE = "says that it was not done"
NOT_SYSTEMIC = "is of a drug given by a route or in a form that does not count"
OTHER_SPECIMEN = "is of another specimen"
UNKNOWN_SPECIMEN = "does not say which specimen it is of"
UNRESOLVED = "names a medication that the export lacks"
ONLY_ORDERED = "is an order, and does not show that it was carried out"
UNKNOWN_STATUS = "has a status that is not known"
UNKNOWN_ROUTE = "has a route that is not known"
ANOTHER_PATIENT = "names a patient, and a stay of another"
ENDS_EARLY = "ends before it starts"
UNKNOWN_WORDS = {UNKNOWN_STATUS: "status", UNKNOWN_ROUTE: "route", UNKNOWN_SPECIMEN: "specimen"}
DOUBTS = (*UNKNOWN_WORDS, ONLY_ORDERED, ANOTHER_PATIENT, ENDS_EARLY, UNRESOLVED)
"""The reasons for leaving out a row that may hold a true value."""
REMEDIES = {
    UNKNOWN_STATUS: "Say which statuses stand (1) and which do not (0) under icu.source.tables.NAME.words, as in "
    "{status: {Endbefund: 1, Storno: 0}}.",
    UNKNOWN_ROUTE: "List the words for the routes that count under icu.variables.NAME.routes; '*' takes any.",
    ONLY_ORDERED: "If the orders were all carried out at their times, set icu.source.tables.NAME.words to "
    "{status: {ordered: 1}}.",
    ANOTHER_PATIENT: "If the tables have different kinds of patient id, take `patient` out of "
    "icu.source.tables.NAME.columns.",
    UNKNOWN_SPECIMEN: "List the words for the right specimen under icu.variables.NAME.specimens; '*' takes any.",
    UNRESOLVED: "Export the Medication resources too.",
}
NOT_ASSESSABLE = "not assessable"

_TUBE = r"(?i)\b(ett?|nt|\d*t|tubed?|not testable|untestable)\b|intubat|trach"
_CANNOT_BE_SCORED = {"gcs_verbal": re.compile(rf"{_TUBE}|^0(\.0+)?$"), "gcs": re.compile(_TUBE)}
_NOT_FOUND = ["absent", "denied", "denies", "negative", "neg", "never", "none", "not present", "ruled out"]
_Mask = NDArray[np.bool_]


class Meaning:
    def __init__(self, reader: Reader, variables: Sequence[Mapped], parents: Mapping[str, str]) -> None:
        """`parents` has, by code, the further codes that it goes by."""
        self._variables, self._parents, self._specimens = variables, parents, _specimens(reader)
        self._with_timed_specimens = _parts_with_timed_specimens(reader)

    def settle(self, batch: Batch, variable: NDArray[np.integer]) -> tuple[Batch, dict[str, _Mask]]:
        """The batch with its values as they are meant, and the rows that are no values, each under one reason."""
        batch = self._with_specimens(self._with_timed_ids(batch, variable))
        negated = batch.words("negated")
        not_done = batch.has_status("withheld")
        if "negated" in batch:
            not_done |= (yes_or_no(negated.distinct) == 1)[negated.position]
        local, no_route, other, unknown, worded, absent, stopped = np.zeros((7, len(batch)), dtype=bool)
        only_ordered = batch.has_status("ordered")
        for number in np.flatnonzero(np.bincount(variable + 1)[1:]).tolist():
            mapped = self._variables[number]
            has_specimen = {"specimen", "specimen_id"} & set(batch.rows.schema.names) and _has_specimen(
                mapped
            )
            tube, is_interval = _CANNOT_BE_SCORED.get(mapped.name), mapped.entry.kind == "interval"
            is_drug = mapped.name in DRUG_CODES or bool(mapped.settings.routes)
            if not (has_specimen or mapped.preset_words or tube or mapped.is_flag or is_interval or is_drug):
                continue
            rows = np.flatnonzero(variable == number)
            own = batch.take(rows)
            if has_specimen:
                other[rows], unknown[rows] = _unsuited(own, mapped)
            if is_drug:
                local[rows], no_route[rows] = _by_route(own, mapped)
                local[rows] |= _test(own.words("code"), partial(self._is_other_product, mapped))
            if mapped.is_flag:
                not_done[rows] |= _says_no(own, mapped)
            if mapped.entry.group == "order" or mapped.name == "antibiotic":
                only_ordered[rows] = False
            if is_interval:
                # With an end of its own, a row that was stopped ran until then.
                stopped[rows] = own.has_status("stopped") & ~own.words("end").is_filled
                stopped[rows] |= own.words("text").among(_words_for_no(mapped))
            if tube:
                absent[rows] = _test(own.words("text"), tube.search) | _test(own.words("value"), tube.search)
            worded[rows] = own.words("text").among(list(mapped.preset_words) or [""])
        if (worded | absent | stopped).any():
            value = pc.if_else(worded, batch.words("text").text, batch.words("value").text)
            batch = _with(
                batch,
                value=pc.if_else(absent, None, pc.if_else(stopped, "0", value)),
                text=pc.if_else(absent | stopped, None, batch.words("text").text),
                absent=pc.if_else(absent, NOT_ASSESSABLE, batch.words("absent").text),
            )
        return batch, {
            NOT_DONE: not_done,
            ONLY_ORDERED: only_ordered,
            NOT_SYSTEMIC: local,
            OTHER_SPECIMEN: other,
            UNKNOWN_STATUS: batch.has_status("unknown"),
            UNKNOWN_ROUTE: no_route,
            UNKNOWN_SPECIMEN: unknown,
        }

    def _is_other_product(self, drug: Mapped, codes: str) -> bool:
        """Whether one of a row's names or ingredients rules the drug out."""
        names = (codes + self._parents.get(codes.partition(OR)[0], "")).split(OR)
        return drug.name in DRUG_CODES and any(
            (name.startswith((DRUG, ORDERED)) and is_local(name))
            or (drug.entry.kind == "interval" and is_no_infusion(name))
            for name in names
        )

    def _with_timed_ids(self, batch: Batch, variable: NDArray[np.integer]) -> Batch:
        """Where rows of the same file name the specimens of gases, a gas goes with that of its patient and time."""
        if batch.part not in self._with_timed_specimens or "specimen_id" in batch:
            return batch
        is_gas = np.array([*(v.name in ARTERIAL for v in self._variables), False])[variable]
        return _with(batch, specimen_id=pc.if_else(is_gas, _moments(batch), None))

    def _with_specimens(self, batch: Batch) -> Batch:
        """Put in the words of the specimen that a row names. The row is not usable before these are."""
        if "specimen_id" not in batch or self._specimens.empty:
            return batch
        position = batch.words("specimen_id").index_in(self._specimens.index)
        rows = np.flatnonzero(position >= 0)
        if not len(rows):
            return batch
        found, own = self._specimens.iloc[position[rows]], batch.take(rows)
        known_s = np.fmax(own.times("available").known_s, own.times("time").known_s)
        is_later = np.zeros(len(batch), dtype=bool)
        is_later[rows] = found["known_s"].to_numpy() > known_s
        place = pa.array(np.cumsum(position >= 0) - 1, mask=position < 0)
        words, available = (
            pa.array(found[name].to_numpy(), pa.string(), from_pandas=True).take(place)
            for name in ("words", "available")
        )
        columns = {"specimen": pc.coalesce(words, batch.words("specimen").text)}
        if is_later.any():
            columns["available"] = pc.if_else(is_later, available, batch.words("available").text)
        return _with(batch, **columns)


def remedies(accounts: Mapping[str, Mapping[str, Any]]) -> list[str]:
    """A line for each reason for leaving rows out that a setting can settle, with the tables that have it."""
    lines = []
    for why, how in REMEDIES.items():
        if tables := [name for name, account in accounts.items() if why in account["left_out"]]:
            lines.append(f"a row of {', '.join(tables)} is left out if it {why}. {how}")
    return lines


def is_unresolved(codes: str, listed: Container[str]) -> bool:
    """Whether a row refers to a FHIR Medication that the table of codes does not have."""
    first = codes.partition(OR)[0]
    return first.startswith(MEDICATION) and first not in listed


def _specimens(reader: Reader) -> pd.DataFrame:
    """By id, the newest night's `words`, and when they were `available`. Rows that disagree settle nothing."""
    frames = [
        pd.DataFrame(
            {
                "id": (
                    batch.words("specimen_id").text if "specimen_id" in batch else _moments(batch)
                ).to_pandas(),
                "words": batch.words("specimen").text.to_pandas(),
                "available": batch.words("available").text.to_pandas(),
                "known_s": batch.times("available").known_s,
                "night": batch.night,
            }
        )
        for batch in reader.batches("specimens")
    ]
    if not frames:
        return pd.DataFrame()
    rows = pd.concat(frames, ignore_index=True).dropna(subset=["id", "words"])
    rows = rows[rows["night"] == rows.groupby("id")["night"].transform("max")]
    rows = rows.sort_values("known_s").drop_duplicates(["id", "words"])
    return rows.drop_duplicates("id", keep=False).set_index("id")


def _has_specimen(variable: Mapped) -> bool:
    built_in = DICTIONARY.get(variable.name)
    return bool(variable.settings.specimens) or (built_in is not None and built_in.group == "lab")


def _unsuited(batch: Batch, variable: Mapped) -> tuple[_Mask, _Mask]:
    """The rows of another specimen, and those whose specimen matters and is not settled."""
    words, is_arterial = batch.words("specimen"), variable.name in ARTERIAL
    texts = words.distinct.fill_null("").to_pylist()
    kind = np.array([specimen_kind(text) or "" for text in texts])[words.position]
    is_stated = words.is_filled | (batch.words("specimen_id").is_filled & is_arterial)
    if variable.settings.specimens:
        listed = re.compile(wildcards(variable.settings.specimens), re.IGNORECASE | re.DOTALL)
        is_listed = np.array([bool(listed.fullmatch(text)) for text in texts])[words.position]
        if variable.name not in DICTIONARY:
            return is_stated & ~is_listed, np.zeros(len(batch), dtype=bool)
        is_stated &= ~is_listed
    is_other = (kind == "other") | ((kind == "venous") & is_arterial)
    # A LOINC code names its specimen, and so does the a of PaO2.
    telling = {*variable.entry.loinc, *([variable.name] if variable.name != "ph" and is_arterial else [])}
    telling -= {PH_OF_ANY_BLOOD}
    is_told = _test(batch.words("code"), lambda codes: telling.intersection(codes.casefold().split(OR)))
    is_open = (kind == "") | ((kind == "blood") & is_arterial)
    return is_stated & is_other, is_stated & is_open & ~is_told


def _says_no(batch: Batch, flag: Mapped) -> _Mask:
    """A 0 or a no. For an order or a lab in a long table it may be the result, and does not count."""
    table = batch.reader.layout.tables.get(batch.table)
    value, text, is_interval = batch.words("value"), batch.words("text"), flag.entry.kind == "interval"
    is_withheld = (value.among(_words_for_no(flag)) | text.among(_words_for_no(flag))) & (not is_interval)
    if flag.entry.group in ("order", "lab") and (table is None or "code" in table.columns):
        return is_withheld
    if flag.entry.group in ("static", "vital"):
        is_withheld |= value.among(_NOT_FOUND) | text.among(_NOT_FOUND)
    is_no = np.where(
        value.is_filled,
        (yes_or_no(value.distinct) == 0)[value.position],
        (yes_or_no(text.distinct) == 0)[text.position],
    )
    # An infusion's rate of 0 is kept: it ends the one before.
    is_rate = _test(value, lambda word: word[-1].isdigit() or word[0].isdigit()) & is_interval
    return is_withheld | (is_no & ~is_rate)


def _words_for_no(variable: Mapped) -> list[str]:
    """Such as `off`. A plain no is judged apart, since beside an order it may be the result."""
    return [word for word, number in variable.words.items() if number == 0 and word not in YES_OR_NO]


def _by_route(batch: Batch, drug: Mapped) -> tuple[_Mask, _Mask]:
    """The rows whose route does not count, and those whose route is not known."""
    route = batch.words("route")
    listed = re.compile(wildcards(drug.settings.routes), re.IGNORECASE | re.DOTALL)
    is_open = _test(route, lambda text: text not in MISSING_WORDS and not listed.fullmatch(text))
    if drug.name not in DRUG_CODES:
        return is_open, np.zeros(len(batch), dtype=bool)
    kind = np.array([route_kind(text) or "" for text in route.distinct.fill_null("").to_pylist()])[
        route.position
    ]
    is_wrong = (kind == "local") | ((kind == "other") & (drug.entry.kind == "interval"))
    return is_open & is_wrong, is_open & (kind == "")


def _parts_with_timed_specimens(reader: Reader) -> set[int]:
    tables = reader.layout.tables.items()
    timed = {
        name for name, table in tables if table.holds == "specimens" and "specimen_id" not in table.columns
    }
    return {n for n, index in enumerate(reader.indexes) if any(p["table"] in timed for p in index["pieces"])}


def _moments(batch: Batch) -> pa.Array:
    who = pc.coalesce(batch.words("patient").text, batch.words("stay").text)
    return pc.binary_join_element_wise(who, batch.words("time").text, "@")


def _test(words: Words, test: Callable[[str], object]) -> _Mask:
    return np.array([bool(text and test(text)) for text in words.distinct.to_pylist()])[words.position]


def _with(batch: Batch, **columns: pa.Array) -> Batch:
    coded = {role: cells if role in VARIED else cells.dictionary_encode() for role, cells in columns.items()}
    present = dict(zip(batch.rows.schema.names, batch.rows.columns, strict=True))
    return replace(batch, rows=pa.record_batch(present | coded))
