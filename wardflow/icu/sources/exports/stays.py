"""The stays of an export, from its tables of stays, admissions, patients and merges."""

from collections import defaultdict

import numpy as np
import pandas as pd
import pyarrow as pa
from numpy.typing import NDArray

from wardflow.core.errors import DataRefused
from wardflow.core.forgotten import Forgotten
from wardflow.icu.sources.exports.reader import Reader
from wardflow.icu.sources.tables import HOUR_S, MERGED_IDS
from wardflow.tabular.dates import DAY_S, Floats

LOOK_BACK_S = 72 * HOUR_S
"""A patient's rows from this long before a stay are kept with it, for rules. They are never features."""
_YEAR_S = 365.25 * DAY_S
_TIME_BITS = 39


class Stays:
    """`frame` has a row per stay, with times on the source's clock. `start` and `end` may be NaN."""

    def __init__(self, reader: Reader, forgotten: Forgotten) -> None:
        self._survivor = _survivors(reader.frame("merges"))
        rows = reader.layout.format.stay_rows(reader.frame("stays"))
        roles = reader.roles("stays") if len(rows) or reader.layout.format.empty_stays_count else set()
        self.are_listed, self.have_ends = bool(roles), "end" in roles
        if not self.are_listed:
            rows = _from_events(reader, rows)
        frame = _periods(self._merged(rows), "stay")
        frame = frame[
            ~frame["stay"].isin(frame["parent"].dropna()) & ~(frame["start"] > reader.clock.as_of_s)
        ]
        frame = frame.assign(patient=frame["patient"].fillna(frame["stay"]))
        if forgotten:
            pairs = zip(frame["patient"], frame["stay"], strict=True)
            frame = frame[~np.array([forgotten.covers("icu", *ids) for ids in pairs], dtype=bool)]
        frame = _with_faults(frame.reset_index(drop=True), "start" in roles)
        self.frame = _on_one_clock(self._with_course(frame, reader), reader)
        self.ids = pd.Index(self.frame["stay"])
        number, patients = pd.factorize(self.frame["patient"])
        self.frame["patient_number"] = number
        aliases = {old: new for old, new in self._survivor.items() if old not in patients}
        former = defaultdict(list)
        for old in sorted(aliases):
            former[aliases[old]].append(old)
        self.frame[MERGED_IDS] = pd.Series([former.get(id) for id in self.frame["patient"]], dtype=object)
        self.patients = pd.Index([*patients, *aliases], dtype="str")
        self._number = np.concatenate(
            [np.arange(len(patients)), patients.get_indexer(list(aliases.values())), [-1]]
        )
        usable = self.frame[self.frame["fault"].isna()]
        keys = _keys(usable["patient_number"].to_numpy(), usable["start"].fillna(-np.inf).to_numpy())
        self._order, self._keys = usable.index.to_numpy()[np.argsort(keys, kind="stable")], np.sort(keys)

    def patient_numbers(self, position: NDArray[np.intp]) -> NDArray[np.intp]:
        """From positions in `patients`, where a merged id stands for the one that survives."""
        return self._number[position]

    def find(
        self, stay: NDArray[np.intp], patient: NDArray[np.intp], from_s: Floats, to_s: Floats
    ) -> NDArray[np.intp]:
        """Fill the -1s of `stay` with the patient's stay at that time, or else the one just after it."""
        rows = np.flatnonzero((stay < 0) & (patient >= 0))
        if not len(rows) or not len(self._order):
            return stay
        who, from_s, to_s = patient[rows], from_s[rows], to_s[rows]
        owner, start, end = (self.frame[name].to_numpy() for name in ("patient_number", "start", "end"))
        after = np.searchsorted(self._keys, _keys(who, np.nan_to_num(to_s, nan=np.inf)), side="right")
        before, following = (
            self._order[np.maximum(after - 1, 0)],
            self._order[np.minimum(after, len(self._order) - 1)],
        )
        is_only = np.bincount(owner)[who] == 1
        is_during = (
            (after > 0) & (owner[before] == who) & ~(from_s > end[before]) & (is_only | ~np.isnan(to_s))
        )
        is_early = (
            (owner[following] == who) & (start[following] > to_s) & (start[following] - to_s <= LOOK_BACK_S)
        )
        found = stay.copy()
        found[rows] = np.select([is_during, is_early], [before, following], -1)
        return found

    def of_rows(self, rows: pd.DataFrame, time: str) -> NDArray[np.intp]:
        """The stay of each row of a small table, or -1."""
        patient = self.patient_numbers(self.patients.get_indexer(rows["patient"]))
        patient[rows["stay"].notna().to_numpy()] = -1
        return self.find(
            self.ids.get_indexer(rows["stay"]),
            patient,
            rows[time].to_numpy(),
            rows[f"{time}_known"].to_numpy(),
        )

    def _merged(self, rows: pd.DataFrame) -> pd.DataFrame:
        return rows.assign(patient=rows["patient"].map(self._survivor).astype("str").fillna(rows["patient"]))

    def _with_course(self, frame: pd.DataFrame, reader: Reader) -> pd.DataFrame:
        """Add birth, death, and the hospital admission around each stay."""
        patients = self._merged(reader.frame("patients"))
        patients = patients[~patients["retracted"]].assign(undated=patients["death_bad"])
        facts = patients.groupby("patient")[["birth", "death", "death_known", "alive", "undated"]].last()
        facts = facts.reindex(frame["patient"]).reset_index(drop=True)
        hospital = _hospital(frame, _periods(self._merged(reader.frame("admissions")), "admission"))
        for name in ("death", "death_known"):
            exact = frame[name].fillna(hospital[name])
            frame[name] = exact.fillna(exact.groupby(frame["patient"]).transform("min")).fillna(facts[name])
        records_deaths = any("death" in reader.roles(holds) for holds in ("stays", "admissions", "patients"))
        is_undated = (facts["undated"].eq(True) | frame["death_bad"]) & frame["death"].isna()
        return frame.assign(
            birth=frame["birth"].fillna(facts["birth"]),
            alive=facts["alive"],
            hospital_start=hospital["start"],
            hospital_end=hospital["end_known"].where(hospital["start"].notna(), frame["end"]),
            deaths_known=records_deaths & ~is_undated,
        )


def _keys(patient: NDArray[np.integer], time_s: Floats) -> NDArray[np.int64]:
    half = 2 ** (_TIME_BITS - 1)
    return (patient.astype(np.int64) << _TIME_BITS) + np.clip(time_s, -half, half - 1).astype(np.int64) + half


def _survivors(merges: pd.DataFrame) -> dict[str, str]:
    """Each merged patient id, and the id at the end of its chain. Of a circle, the least id survives."""
    pairs = merges.dropna(subset=["patient", "into"])
    into = dict(zip(pairs["patient"], pairs["into"], strict=True))
    survivors: dict[str, str] = {}
    for patient in into:
        chain: dict[str, None] = {}
        while patient in into and patient not in chain and patient not in survivors:
            chain[patient], patient = None, into[patient]
        circle = list(chain)[list(chain).index(patient) :] if patient in chain else [patient]
        survivors |= dict.fromkeys(chain, survivors.get(patient, min(circle)))
    return survivors


def _from_events(reader: Reader, no_rows: pd.DataFrame) -> pd.DataFrame:
    """With no table of stays, each stay id among the events is one; or each patient, if none has an id."""
    found = [no_rows[["stay", "patient", "night", "part"]]]
    for batch in reader.batches("events", ["stay", "patient"]):
        stay, patient = batch.words("stay"), batch.words("patient")
        pairs = pd.unique(stay.position.astype(np.int64) * len(patient.distinct) + patient.position)
        first, second = np.divmod(pairs, len(patient.distinct))
        ids = pa.table({"stay": stay.distinct.take(first), "patient": patient.distinct.take(second)})
        found.append(ids.to_pandas().assign(night=batch.night, part=batch.part))
        if len(found) > 16:
            found = [pd.concat(found).drop_duplicates(["stay", "patient", "night"])]
    rows = pd.concat(found, ignore_index=True)
    if rows["stay"].isna().all():
        rows["stay"] = rows["patient"]
    rows = rows.dropna(subset="stay").sort_values("night", kind="stable").reindex(columns=no_rows.columns)
    flags = no_rows.select_dtypes(bool).columns
    return rows.assign(**dict.fromkeys(flags, False)).astype(no_rows.dtypes.drop("row").to_dict())


def _periods(rows: pd.DataFrame, name: str) -> pd.DataFrame:
    """A row per id, with the newest value of each column. `clash` marks ids whose newest rows disagree."""
    rows = _named(rows, name)
    version = rows.groupby(["night", "updated"], dropna=False, sort=False).ngroup()
    newest = rows[version == version.groupby(rows[name]).transform("max")].groupby(name)
    flags = newest[["retracted", *rows.columns[rows.columns.str.endswith("_bad")]]].any()
    frame = rows.drop(columns=flags.columns).groupby(name).last().join(flags)
    frame["start_elapsed"] = rows.groupby(name)["start_elapsed"].any()
    frame["end_elapsed"] = rows.groupby(name)["end_elapsed"].any()
    frame["clash"] = (newest[["patient", "start"]].nunique() > 1).any(axis=1)
    # Overlapping extracts may each have closed a stay that was still going on.
    frame["end"] = newest["end_known"].max().fillna(frame["end_known"])
    return frame[~frame["retracted"]].reset_index()


def _named(rows: pd.DataFrame, name: str) -> pd.DataFrame:
    """Give rows without an id one from their patient and start. A lone end joins the start before it."""
    lacks = rows[name].isna() & rows["patient"].notna()
    if not lacks.any():
        return rows.dropna(subset=name)
    own = rows[lacks].assign(at=rows["start"].fillna(rows["end"]), is_start=rows["start"].notna())
    own = own.sort_values(["patient", "at", "is_start"])
    start = own["start"].groupby(own["patient"]).ffill()
    moment = pd.to_datetime(start, unit="s").dt.strftime("@%Y-%m-%dT%H:%M").fillna("")
    return rows.assign(**{name: rows[name].fillna(own["patient"] + moment)}).dropna(subset=name)


def _with_faults(frame: pd.DataFrame, has_starts: bool) -> pd.DataFrame:
    if len(frame) and frame["start_bad"].all():
        raise DataRefused(
            "No stay's start can be read as a time. Check its column under icu.source.tables; "
            "if it holds numbers, set icu.source.time_unit."
        )
    faults = {
        "its rows disagree on the patient or the start": frame["clash"],
        "its start or end cannot be read as a time": frame["start_bad"] | frame["end_bad"],
        "it has no start": frame["start"].isna() & has_starts,
    }
    fault = np.select(list(faults.values()), list(faults), "")
    return frame.assign(fault=pd.Series(fault, dtype="str").where(fault != ""))


def _hospital(stays: pd.DataFrame, admissions: pd.DataFrame) -> pd.DataFrame:
    """For each stay, the longest-lasting admission that holds its start. Admissions are often typed in late."""
    columns = ["start", "end_known", "death", "death_known"]
    own = stays[["patient", "start"]].rename(columns={"start": "at"}).reset_index()
    pairs = own.merge(admissions[["patient", *columns]], on="patient")
    pairs = pairs[(pairs["start"] - DAY_S / 4 <= pairs["at"]) & ~(pairs["end_known"] <= pairs["at"])]
    # An old admission that was never closed must not keep later stays open.
    ranked = pairs.sort_values(["end_known", "start"], ascending=[True, False], na_position="first")
    return ranked.drop_duplicates("index", keep="last").set_index("index")[columns].reindex(stays.index)


def _on_one_clock(frame: pd.DataFrame, reader: Reader) -> pd.DataFrame:
    """Add what follows from dates, hide what came after the as-of date, and put times on the events' clock."""
    is_dated = frame["start"].notna() & ~frame["start_elapsed"]
    frame["date_s"] = (frame["start"] + frame["start_offset"]).where(is_dated)
    frame["hours_in_hospital"] = (frame["start"] - frame["hospital_start"]) / HOUR_S
    for name in ("end", "hospital_end", "death_known"):
        frame[name] = frame[name].mask(frame[name] > reader.clock.as_of_s)
    frame["death"] = frame["death"].where(frame["death_known"].notna())
    frame["alive"] = frame["alive"].clip(upper=reader.clock.as_of_s)
    frame["origin"] = 0.0
    if reader.layout.source.time_unit:
        frame["origin"] = frame["start"].where(is_dated, 0.0)
        for name in ("birth", "death", "death_known", "alive", "end", "hospital_end"):
            frame[name] -= frame["origin"].where(
                frame[name].abs() > 30 * _YEAR_S if name != "birth" else is_dated, 0.0
            )
        frame["start"] = (frame["start"] - frame["origin"]).fillna(0.0)
    return frame


def age_years(frame: pd.DataFrame) -> pd.Series:
    """Completed years at admission."""
    return np.floor(((frame["start"] - frame["birth"]) / DAY_S + 0.75) / 365.25).where(
        frame["date_s"].notna()
    )
