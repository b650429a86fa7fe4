"""What a row says besides its code and number: its specimen, its route, a negation, or words that overrule it."""

import re
from collections.abc import Callable, Container, Sequence
from dataclasses import replace
from functools import partial

import numpy as np
import pandas as pd
import pyarrow as pa
import pyarrow.compute as pc
from numpy.typing import NDArray

from wardflow.icu.sources.dictionary import DICTIONARY
from wardflow.icu.sources.drugs import DRUG, DRUG_CODES, MEDICATION, ORDERED, is_local, is_no_infusion
from wardflow.icu.sources.exports.reader import Batch, Reader, Words
from wardflow.icu.sources.exports.staging import VARIED
from wardflow.icu.sources.specimens import ARTERIAL, specimen_kind
from wardflow.icu.sources.variables import OR, Mapped, wildcards
from wardflow.tabular.cells import yes_or_no

NOT_DONE = "says that it was not done"
NOT_SYSTEMIC = "is of a drug given by a route that does not count"
OTHER_SPECIMEN = "is of another specimen"
UNKNOWN_SPECIMEN = "does not say which specimen it is of"
UNRESOLVED = "names a medication that the export lacks"
REMEDIES = {
    UNKNOWN_SPECIMEN: "List the words for the right specimen under icu.variables.NAME.specimens; '*' takes any.",
    UNRESOLVED: "Export the Medication resources too.",
}
NOT_ASSESSABLE = "not assessable"
PER_PATIENT = "charted for the whole patient"
"""The category of a dose that is to be divided by the weight. `settle` puts it in the column `basis`."""

_TUBE = r"(?i)\b(ett?|nt|\d*t|tubed?|not testable|untestable)\b|intubat|trach"
_CANNOT_BE_SCORED = {"gcs_verbal": re.compile(rf"{_TUBE}|^0(\.0+)?$"), "gcs": re.compile(_TUBE)}
_Mask = NDArray[np.bool_]


class Meaning:
    def __init__(self, reader: Reader, variables: Sequence[Mapped]) -> None:
        self._variables, self._specimens = variables, _specimens(reader)

    def settle(self, batch: Batch, variable: NDArray[np.integer]) -> tuple[Batch, dict[str, _Mask]]:
        """The batch with its values as they are meant, and the rows that are no values, each under one reason."""
        batch = self._with_specimens(batch)
        negated = batch.words("negated")
        not_done = (yes_or_no(negated.distinct) == 1)[negated.position] & (variable >= 0)
        local, other, unknown, worded, absent, whole = np.zeros((6, len(batch)), dtype=bool)
        for number in np.flatnonzero(np.bincount(variable + 1)[1:]).tolist():
            mapped = self._variables[number]
            has_specimen = {"specimen", "specimen_id"} & set(batch.rows.schema.names) and _has_specimen(
                mapped
            )
            tube = _CANNOT_BE_SCORED.get(mapped.name)
            if not (
                has_specimen or mapped.preset_words or tube or mapped.is_flag or mapped.name in DRUG_CODES
            ):
                continue
            rows = np.flatnonzero(variable == number)
            own = batch.take(rows)
            if has_specimen:
                other[rows], unknown[rows] = _unsuited(own, mapped)
            if mapped.name in DRUG_CODES:
                local[rows] = _test(own.words("route"), is_local) | _test(own.words("code"), _is_local_drug)
            if mapped.name in DRUG_CODES and mapped.entry.kind == "interval":
                local[rows] |= _test(own.words("route"), is_no_infusion)
            if mapped.name in DRUG_CODES and not mapped.is_flag and not mapped.settings.units:
                whole[rows] = _test(own.words("unit"), partial(_lacks_weight, mapped))
            if mapped.is_flag:
                not_done[rows] |= _says_no(own, mapped)
            if tube:
                absent[rows] = _test(own.words("text"), tube.search) | _test(own.words("value"), tube.search)
            worded[rows] = own.words("text").among(list(mapped.preset_words) or [""])
        if (worded | absent).any():
            batch = _with(
                batch,
                value=pc.if_else(
                    absent, None, pc.if_else(worded, batch.words("text").text, batch.words("value").text)
                ),
                text=pc.if_else(absent, None, batch.words("text").text),
                absent=pc.if_else(absent, NOT_ASSESSABLE, batch.words("absent").text),
            )
        if whole.any():
            unit = batch.words("unit").text
            per_kilogram = pc.replace_substring(unit, "/", "/kg/", max_replacements=1)
            basis = pc.if_else(whole, PER_PATIENT, pa.scalar(None, pa.string()))
            batch = _with(batch, unit=pc.if_else(whole, per_kilogram, unit), basis=basis)
        left_out = {NOT_SYSTEMIC: local, OTHER_SPECIMEN: other, UNKNOWN_SPECIMEN: unknown}
        return batch, {NOT_DONE: not_done} | {reason: rows & ~not_done for reason, rows in left_out.items()}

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


def is_unresolved(codes: str, listed: Container[str]) -> bool:
    """Whether a row refers to a FHIR Medication that the table of codes does not have."""
    first = codes.partition(OR)[0]
    return first.startswith(MEDICATION) and first not in listed


def _specimens(reader: Reader) -> pd.DataFrame:
    """By id, the newest night's `words`, and when they were `available`. Rows that disagree settle nothing."""
    frames = [
        pd.DataFrame(
            {
                "id": batch.words("specimen_id").text.to_pandas(),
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
    is_told = _test(batch.words("code"), lambda codes: telling.intersection(codes.casefold().split(OR)))
    is_open = (kind == "") | ((kind == "blood") & is_arterial)
    return is_stated & is_other, is_stated & is_open & ~is_told


def _says_no(batch: Batch, flag: Mapped) -> _Mask:
    """A 0 or a no for a treatment, or in a column of its own. For an order in a long table it may be the result."""
    table = batch.reader.layout.tables.get(batch.table)
    if flag.entry.group != "treatment" and (table is None or "code" in table.columns):
        return np.zeros(len(batch), dtype=bool)
    value, text = batch.words("value"), batch.words("text")
    is_no = np.where(
        value.is_filled,
        (yes_or_no(value.distinct) == 0)[value.position],
        (yes_or_no(text.distinct) == 0)[text.position],
    )
    # An infusion's rate of 0 is kept: it ends the one before.
    is_rate = _test(value, lambda word: word[-1].isdigit() or word[0].isdigit()) & (
        flag.entry.kind == "interval"
    )
    return is_no & ~is_rate


def _lacks_weight(dose: Mapped, unit: str) -> bool:
    return dose.conversion(unit) is None and dose.conversion(unit.replace("/", "/kg/", 1)) is not None


def _is_local_drug(codes: str) -> bool:
    return any(code.startswith((DRUG, ORDERED)) and is_local(code) for code in codes.split(OR))


def _test(words: Words, test: Callable[[str], object]) -> _Mask:
    return np.array([bool(text and test(text)) for text in words.distinct.to_pylist()])[words.position]


def _with(batch: Batch, **columns: pa.Array) -> Batch:
    coded = {role: cells if role in VARIED else cells.dictionary_encode() for role, cells in columns.items()}
    present = dict(zip(batch.rows.schema.names, batch.rows.columns, strict=True))
    return replace(batch, rows=pa.record_batch(present | coded))
