"""The rows of an export's tables of diagnoses and drugs: whose they are, when they were known, and which stand."""

from collections.abc import Callable

import numpy as np
import pandas as pd
from numpy.typing import NDArray

from wardflow.icu.sources.accounts import AFTER_AS_OF, NO_CODE, NO_ID, REPLACED, RETRACTED
from wardflow.icu.sources.drugs import is_local
from wardflow.icu.sources.exports.reader import Batch, Reader
from wardflow.icu.sources.exports.stays import Stays
from wardflow.icu.sources.tables import NO_STAY, NO_TIME
from wardflow.tabular.cells import yes_or_no
from wardflow.tabular.dates import DAY_S, Floats

NEGATED = "is ruled out, only suspected or not given"
NO_DISCHARGE = "has no time, and its admission is not in the export"
NOT_DISCHARGED = "is of an admission that has not ended"
NOT_IN_STAY = "is of a drug from before or after the stay"
LOCAL = "is of a drug for the skin, an eye, an ear or the nose"

TIMED, NAMED, UNTOLD = 2, 1, 0
"""What an export tells of the admission of a code or a stay: when it ended or began, only its id, or nothing."""

_Ints = NDArray[np.intp]
_Reasons = dict[str, NDArray[np.bool_]]


class HistoryRows:
    """Times are absolute: a stay's `origin` is added to those of the stays' clock."""

    def __init__(self, reader: Reader, stays: Stays) -> None:
        self._reader, self._stays = reader, stays
        self.codes: dict[tuple[str, str], int] = {}
        """Each code with its system, and the number by which rows name it."""
        frame, admissions = stays.columns.frame(), stays.admissions.frame()
        # The last element of each stands for stay -1.
        self._origin_s, self._start_s, self._end_s, self._offset_s, discharge_s = (
            np.append(column.to_numpy(float), np.nan)
            for column in (
                frame["origin"],
                frame["start"] + frame["origin"],
                frame["end"] + frame["origin"],
                frame["start_offset"].fillna(0),
                (frame["hospital_end"] + frame["origin"]).fillna(np.inf),
            )
        )
        self._patient = np.append(frame["patient_number"].to_numpy(), -1)
        # An end that lies before its start is still not known before it.
        self._discharge_s = np.maximum(discharge_s, self._start_s + 1)
        listed = admissions[~admissions["end_elapsed"]].set_index("admission")
        of_stays = pd.Series(self._discharge_s[:-1]).groupby(frame["admission"].to_numpy()).max()
        ends = np.fmax(listed["end"].fillna(np.inf), listed["start"] + 1)
        self._admission_end_s = pd.concat([ends, of_stays[~of_stays.index.isin(ends.index)]])
        # Without a row of its own, an admission lasts at least until the last of its stays ends.
        self._discharge_s[:-1] = np.fmax(
            self._discharge_s[:-1], frame["admission"].map(of_stays).astype(float)
        )
        is_listed = frame["admission_row"].notna()
        self._listed = ends.index.union(pd.Index(frame.loc[is_listed, "admission"].dropna().unique()))
        self._told = np.append(
            np.select([is_listed, frame["admission"].notna()], [TIMED, NAMED], UNTOLD), UNTOLD
        )

    def read(self, holds: str) -> pd.DataFrame:
        """Each row's `account`, `code`, `known_s` and `left_out`, which is empty if the row stands.

        A drug also has its `stay`. A diagnosis has its `patient`, what is `told` of its admission, and `over_s`:
        when that ended, at the earliest.
        """
        place = self._diagnoses if holds == "diagnoses" else self._drugs
        parts = [self._batch(batch, place) for batch in self._reader.batches(holds) if len(batch)]
        if not parts:
            return pd.DataFrame()
        rows = pd.concat(parts, ignore_index=True)
        rows[["account", "left_out"]] = rows[["account", "left_out"]].astype("str")
        version = rows.groupby(["night", "updated_s"], dropna=False).ngroup().where(rows["is_known"])
        # A retraction wins over another row of the same version.
        version = 2 * version + rows["retracted"]
        is_replaced = version < version.groupby(rows["identity"]).transform("max")
        rows.loc[is_replaced & (rows["left_out"] == ""), "left_out"] = REPLACED
        return rows.drop(columns=["night", "updated_s", "is_known", "retracted", "identity"])

    def _batch(
        self, batch: Batch, place: Callable[[Batch, _Ints, _Ints], tuple[pd.DataFrame, _Reasons]]
    ) -> pd.DataFrame:
        stays, as_of_s = self._stays, self._reader.clock.as_of_s
        patient = stays.patient_numbers(batch.words("patient").index_in(stays.patients))
        rows, own = place(batch, batch.words("stay").index_in(stays.ids), patient)
        updated_s, retracted = batch.times("updated").known_s, batch.retracted
        rows["known_s"] = np.fmax(rows["known_s"], np.where(batch.amended, updated_s, np.nan))
        negated, known_s = batch.words("negated"), rows["known_s"].to_numpy()
        is_future = (np.isfinite(known_s) & (known_s > as_of_s)) | (retracted & (updated_s > as_of_s))
        reasons = {
            RETRACTED: retracted,
            NO_ID: ~batch.words("stay").is_filled & ~batch.words("patient").is_filled,
            NO_CODE: ~batch.words("code").is_filled,
            NEGATED: (yes_or_no(negated.distinct) == 1)[negated.position],
            NO_TIME: batch.times("time").unreadable | batch.times("available").unreadable,
            AFTER_AS_OF: is_future,
        }
        for reason, is_true in own.items():
            reasons[reason] = reasons.get(reason, False) | is_true
        return rows.assign(
            account=pd.Categorical.from_codes(np.zeros(len(batch), int), pd.Index([batch.account])),
            left_out=pd.Categorical.from_codes(
                np.select(list(reasons.values()), range(len(reasons)), len(reasons)), pd.Index([*reasons, ""])
            ),
            code=self._numbers(batch),
            night=batch.night,
            updated_s=np.nan_to_num(updated_s, nan=-np.inf),
            is_known=~is_future,
            retracted=retracted,
            identity=_identity(batch),
        )

    def _diagnoses(self, batch: Batch, stay: _Ints, patient: _Ints) -> tuple[pd.DataFrame, _Reasons]:
        admission, ends = batch.words("admission"), self._admission_end_s
        own_s = np.append(ends.to_numpy(float), np.nan)[admission.index_in(ends.index)]
        discharge_s, time_s = np.fmax(own_s, self._discharge_s[stay]), self._known_s(batch, "time", stay)
        available_s = self._known_s(batch, "available", stay)
        known_s = np.fmax(np.fmax(discharge_s, time_s), available_s)
        # A code that says when it was available cannot be known too soon.
        is_timed = (admission.index_in(self._listed) >= 0) | ~np.isnan(available_s)
        told = np.maximum(
            np.select([is_timed, admission.is_filled], [TIMED, NAMED], UNTOLD), self._told[stay]
        )
        # Without its admission, a code of the day before a stay may be that stay's own, dated to the arrival.
        over_s = np.where(
            np.isnan(discharge_s), np.where(np.isnan(time_s), known_s, time_s) + DAY_S, discharge_s
        )
        patient = np.where(stay >= 0, self._patient[stay], patient)
        reasons = {NO_STAY: patient < 0, NO_DISCHARGE: np.isnan(known_s), NOT_DISCHARGED: np.isinf(known_s)}
        return pd.DataFrame({"patient": patient, "known_s": known_s, "over_s": over_s, "told": told}), reasons

    def _drugs(self, batch: Batch, stay: _Ints, patient: _Ints) -> tuple[pd.DataFrame, _Reasons]:
        time, route = batch.times("time"), batch.words("route")
        stay = self._stays.find(stay, patient, time.at_s, time.known_s - time.is_date)
        time_s = self._known_s(batch, "time", stay)
        at_s = time.at_s + np.where(time.is_elapsed, self._origin_s[stay], 0)
        reasons = {
            NO_TIME: np.isnan(time.at_s),
            NO_STAY: stay < 0,
            NOT_IN_STAY: (time_s < self._start_s[stay]) | (at_s > self._end_s[stay]),
            LOCAL: np.array([*map(is_local, route.distinct.fill_null("").to_pylist())])[route.position],
        }
        known_s = np.fmax(time_s, self._known_s(batch, "available", stay))
        return pd.DataFrame({"stay": stay, "known_s": known_s}), reasons

    def _known_s(self, batch: Batch, role: str, stay: _Ints) -> Floats:
        """00:00 is taken for a date unless the settings say otherwise, so that nothing is known before its time."""
        times = batch.times(role)
        is_real = self._reader.layout.source.midnight_is_date is False
        known_s = times.known_s if is_real else np.fmax(times.at_s, times.day_end_s)
        if self._reader.clock.dates_lack_zone:
            known_s = known_s - np.nan_to_num(self._offset_s[stay]) * times.is_date
        return known_s + np.where(times.is_elapsed, self._origin_s[stay], 0)

    def _numbers(self, batch: Batch) -> NDArray[np.int32]:
        code, system = batch.words("code"), batch.words("system")
        codes, systems = (words.distinct.fill_null("").to_pylist() for words in (code, system))
        position, pairs = pd.factorize(code.position.astype(np.int64) * len(systems) + system.position)
        named = ((codes[pair // len(systems)], systems[pair % len(systems)]) for pair in pairs.tolist())
        return np.array([self.codes.setdefault(pair, len(self.codes)) for pair in named], np.int32)[position]


def _identity(batch: Batch) -> NDArray[np.uint64]:
    """Equal for the versions of one row: by its key, or else by whose it is, its code and its time."""

    def hashed(role: str) -> NDArray[np.uint64]:
        words = batch.words(role)
        texts = words.distinct.fill_null("").to_numpy(zero_copy_only=False)
        return pd.util.hash_array(texts, categorize=False)[words.position]

    table = pd.util.hash_array(np.array([batch.table], dtype=object))
    content = pd.DataFrame({role: hashed(role) for role in ("stay", "patient", "admission", "code", "time")})
    by_content = pd.util.hash_pandas_object(content, index=False).to_numpy()
    return np.where(batch.words("key").is_filled, hashed("key"), by_content) ^ table
