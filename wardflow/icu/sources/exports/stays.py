"""The stays of an export, from its tables of stays, admissions, patients and merges."""

from collections import defaultdict

import numpy as np
import pandas as pd
import pyarrow as pa
from numpy.typing import NDArray

from wardflow.core.errors import DataRefused
from wardflow.core.forgotten import Forgotten
from wardflow.icu.sources.exports.answers import UNCLEAR, UNKNOWN_WORD, agreed, answers
from wardflow.icu.sources.exports.deaths import deaths, first_true, tells_of_death, without_unknown_words
from wardflow.icu.sources.exports.no_rows import once_for_no_rows
from wardflow.icu.sources.exports.reader import Reader
from wardflow.icu.sources.exports.visits import is_brief_visit, whereabouts, without_parents
from wardflow.icu.sources.tables import HOUR_S, MERGED_IDS
from wardflow.tabular.dates import DAY_S, Floats

LOOK_BACK_S = 7 * DAY_S
"""A patient's rows from this long before a stay are kept with it, for rules. They are never features."""
NO_PATIENT = "it names no patient; if nobody has two stays, set icu.source.patients_repeat to false"
_TIME_BITS = 39
_YEAR_S = 365 * DAY_S


class Stays:
    """`frame` has a row per stay, with times on the source's clock. `start` and `end` may be NaN."""

    def __init__(self, reader: Reader, forgotten: Forgotten) -> None:
        self._survivor = _survivors(reader.frame("merges"))
        rows = reader.layout.format.stay_rows(reader.frame("stays"))
        roles = reader.roles("stays") if len(rows) or reader.layout.format.empty_stays_count else set()
        self.are_listed, self.have_ends = bool(roles), "end" in roles
        if not self.are_listed:
            rows = _from_events(reader, rows)
        frame = _periods(self._read(rows, reader), "stay", reader.clock.as_of_s)
        linked = frame.loc[
            frame["admission"].notna() & (frame["admission"] != frame["stay"]), ["stay", "start"]
        ]
        frame = without_parents(frame[~(frame["start"] > reader.clock.as_of_s)])
        frame = frame.assign(
            patient=frame["patient"].fillna(frame["stay"]), has_patient=frame["patient"].notna()
        )
        if forgotten:
            pairs = zip(frame["patient"], frame["stay"], strict=True)
            frame = frame[~np.array([forgotten.covers("icu", *ids) for ids in pairs], dtype=bool)]
        # One who is named in one stay and not in another could be in training and in test.
        needs_patients = (
            not reader.layout.is_for_scoring and reader.layout.source.patients_repeat is not False
        )
        frame = _with_faults(frame.reset_index(drop=True), "start" in roles, needs_patients)
        # A copy joins the columns' blocks, for each of which every later selection of rows pays.
        frame = self._with_course(_with_dates(frame, reader).copy(), linked, reader)
        self.frame = _on_one_clock(frame, reader).copy()
        self.ids = pd.Index(self.frame["stay"])
        number, patients = pd.factorize(self.frame["patient"])
        self.frame["patient_number"] = number
        aliases = {old: new for old, new in self._survivor.items() if old not in patients}
        former = defaultdict(list)
        for old in sorted(aliases):
            former[aliases[old]].append(old)
        self.frame[MERGED_IDS] = pd.Series(map(former.get, self.frame["patient"].tolist()), dtype=object)
        self.patients = pd.Index([*patients.tolist(), *aliases], dtype="str")
        self._number = np.concatenate(
            [np.arange(len(patients)), patients.get_indexer(list(aliases.values())), [-1]]
        )
        usable = self.frame[self.frame["fault"].isna()]
        if reader.layout.source.time_unit:  # a time since admission does not tell a patient's stays apart
            usable = usable.drop_duplicates(["patient_number", "start"], keep=False)
        self._starts = _Timeline(usable.assign(stay=usable.index))
        self._whereabouts = _Timeline(whereabouts(usable))
        self._host = np.append(np.arange(len(self.frame)), -1)
        if len(usable):
            host, _ = self._whereabouts.around(
                usable["patient_number"].to_numpy(), usable["start"].to_numpy()
            )
            around = self.frame.iloc[host].set_axis(usable.index)
            # An open stay may be over, and only never closed.
            is_guest = is_brief_visit(usable, around) & (
                around["end"].notna() | (around["stay"] == usable["parent"])
            )
            self._host[usable.index[is_guest]] = host[is_guest.to_numpy(bool)]

    def patient_numbers(self, position: NDArray[np.intp]) -> NDArray[np.intp]:
        """From positions in `patients`, where a merged id stands for the one that survives."""
        return self._number[position]

    def is_anothers(self, stay: NDArray[np.intp], patient: NDArray[np.intp]) -> NDArray[np.bool_]:
        """For rows that name a patient, whether they also name a stay that is somebody else's."""
        owner = np.append(self.frame["patient_number"].where(self.frame["has_patient"], -1), -1)[stay]
        return (owner >= 0) & (owner != patient)

    def find(
        self, stay: NDArray[np.intp], patient: NDArray[np.intp], from_s: Floats, to_s: Floats
    ) -> NDArray[np.intp]:
        """The stay of each value. What was charted on a brief visit belongs to the stay around that."""
        return self._filled(np.where(np.isnan(from_s), stay, self._host[stay]), patient, from_s, to_s)

    def _filled(
        self, stay: NDArray[np.intp], patient: NDArray[np.intp], from_s: Floats, to_s: Floats
    ) -> NDArray[np.intp]:
        """Fill the -1s of `stay` with the patient's stay at that time, or else the one just after it."""
        rows = np.flatnonzero((stay < 0) & (patient >= 0))
        if not len(rows) or not len(self._starts.stay):
            return stay
        who, from_s, to_s = patient[rows], from_s[rows], to_s[rows]
        owner, start, end = (self.frame[name].to_numpy() for name in ("patient_number", "start", "end"))
        before, _ = self._whereabouts.around(who, to_s)
        _, following = self._starts.around(who, to_s)
        is_only = np.bincount(owner)[who] == 1
        is_during = (
            (before >= 0) & (owner[before] == who) & ~(from_s > end[before]) & (is_only | ~np.isnan(to_s))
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
        return self._filled(
            self.ids.get_indexer(rows["stay"]),
            patient,
            rows[time].to_numpy(),
            rows[f"{time}_known"].to_numpy(),
        )

    def _read(self, rows: pd.DataFrame, reader: Reader) -> pd.DataFrame:
        """With the ids that survive merges, and with numbers for yes and no."""
        roles = [role for role in ("died", "open", "inpatient") if role in rows]
        changed = {role: answers(rows, role, reader.layout.tables) for role in roles}
        if self._survivor:
            changed["patient"] = rows["patient"].map(self._survivor).astype("str").fillna(rows["patient"])
        return rows.assign(**changed)

    def _with_course(self, frame: pd.DataFrame, linked: pd.DataFrame, reader: Reader) -> pd.DataFrame:
        """Add birth, death, and the hospital admission around each stay. `linked` are parts of an admission."""
        as_of_s = reader.clock.as_of_s
        patients = self._read(reader.frame("patients"), reader)
        patients = patients[~patients["retracted"]]
        patients = patients.assign(
            died=patients["died"].mask(_is_outdated(patients)).replace(UNKNOWN_WORD, UNCLEAR)
        )
        facts = patients.groupby("patient")[["birth", "alive", "alive_elapsed"]].last()
        facts = facts.reindex(frame["patient"]).reset_index(drop=True)
        facts["alive"] += frame["start"].where(facts["alive_elapsed"].eq(True) & ~frame["is_elapsed"], 0)
        admissions = _with_patients(self._read(reader.frame("admissions"), reader), frame)
        if not reader.layout.is_for_scoring:
            _require_whose_deaths(patients, admissions)
        admissions = _periods(admissions, "admission", as_of_s)
        admissions = _without_placeholders(admissions[~(admissions["start"] > as_of_s)], frame)
        frame, admissions = (
            without_unknown_words(frame, admissions, patients),
            without_unknown_words(admissions, frame, patients),
        )
        if "end" not in reader.roles("admissions"):  # then only a flag can say that one is over
            admissions["open"] = admissions["open"].fillna(admissions["died"] * 0)
        self.admissions = admissions
        frame = frame.assign(birth=frame["birth"].fillna(facts["birth"]), alive=facts["alive"])
        frame = _with_hospital(frame, admissions, linked)
        frame = frame.assign(**deaths(frame, admissions, patients, as_of_s, reader.clock.dates_lack_zone))
        in_register = "death" in reader.roles("patients")
        days = reader.layout.format.deaths_known_days
        is_registered = frame["patient"].isin(patients["patient"]) & in_register
        return frame.assign(
            records_deaths=frame["hospital_died"].notna()
            | (frame["hospital_end"].isna() & ("died" in reader.roles("stays") | reader.roles("admissions")))
            | frame["patient"].isin(patients.loc[patients["died"].notna(), "patient"])
            | (frame["admission_row"].notna() & ("death" in reader.roles("admissions")))
            | ("death" in reader.roles("stays"))
            | (in_register and ~_is_missed(frame, patients, reader)),
            # From this stay's own discharge: whether a patient came back depends on whether they lived.
            deaths_known=frame["hospital_end"].where(is_registered)
            + (np.nan if days is None else days * DAY_S),
            day_is_unsure=reader.clock.dates_lack_zone
            & (frame["start_offset"] == 0)
            & (frame["death_offset"] == 0),
        )


class _Timeline:
    """Rows of `patient_number`, `start` and `stay`, to be looked up by patient and time."""

    def __init__(self, rows: pd.DataFrame) -> None:
        keys = _keys(rows["patient_number"].to_numpy(), rows["start"].fillna(-np.inf).to_numpy())
        self.stay, self._keys = rows["stay"].to_numpy()[np.argsort(keys, kind="stable")], np.sort(keys)

    def around(self, patient: NDArray[np.intp], time_s: Floats) -> tuple[NDArray[np.intp], NDArray[np.intp]]:
        """The stay at or before each time, or -1, and the one after it. Either may be another patient's."""
        after = np.searchsorted(self._keys, _keys(patient, np.nan_to_num(time_s, nan=np.inf)), side="right")
        return np.append(-1, self.stay)[after], self.stay[np.minimum(after, len(self.stay) - 1)]


def _with_patients(admissions: pd.DataFrame, stays: pd.DataFrame) -> pd.DataFrame:
    """An admission that names no patient has that of the stays that are linked to it."""
    if admissions["patient"].notna().all():
        return admissions
    owners = stays.groupby("admission")["patient"].first()
    return admissions.assign(
        patient=admissions["patient"].fillna(admissions["admission"].map(owners).astype("str"))
    )


def _require_whose_deaths(patients: pd.DataFrame, admissions: pd.DataFrame) -> None:
    """A death that cannot be traced would leave its patient a survivor."""
    named = admissions["admission"].where(admissions["patient"].notna()).dropna()
    for rows in (patients, admissions[~admissions["admission"].isin(named) & ~admissions["retracted"]]):
        if len(lost := rows[rows["patient"].isna() & tells_of_death(rows)]):
            raise DataRefused(
                f"Row {lost['row'].iloc[0]:,} of the table {lost['table'].iloc[0]} tells of a death and names no "
                "patient, who would count as alive. Fill in the id of each such row, or take the row out."
            )


def _is_missed(stays: pd.DataFrame, patients: pd.DataFrame, reader: Reader) -> pd.Series:
    """Whether the tables with the dates of death list the living too, and yet lack the stay's patient."""
    tables = [name for name in patients["table"].unique() if "death" in reader.roles("patients", name)]
    register = patients[patients["table"].isin(tables)]
    is_listed = stays["patient"].isin(register["patient"])
    has_living = not tells_of_death(register).groupby(register["patient"]).any().all()
    # A list of deaths may have an empty date, but does not have most patients.
    return ~is_listed & (has_living and is_listed.sum() >= len(stays) / 2)


@once_for_no_rows
def _without_placeholders(admissions: pd.DataFrame, stays: pd.DataFrame) -> pd.DataFrame:
    """Take away the ends that stand for none, such as 2099-12-31 or 1900-01-01.

    Dates may be shifted by centuries, so they are held against the export's own, and never against today's.
    """
    newest_s = np.fmax(admissions["start"].max(), stays["start"].max())
    length_s = admissions["end"] - admissions["start"]
    is_far = (length_s > 10 * _YEAR_S) | (
        (admissions["end"] > newest_s + _YEAR_S) & (admissions["died"] != 1)
    )
    is_placeholder = is_far | (length_s < -_YEAR_S)
    return admissions.assign(**{name: admissions[name].mask(is_placeholder) for name in ("end", "end_from")})


@once_for_no_rows
def _is_outdated(patients: pd.DataFrame) -> pd.Series:
    """Whether a newer version of the row says if the patient died."""
    version = patients.groupby(["night", "updated"], dropna=False, sort=False).ngroup()
    telling = version.where(patients["died"].notna() | patients["death"].notna())
    return version < telling.groupby([patients["patient"], patients["table"]]).transform("max")


def _keys(patient: NDArray[np.integer], time_s: Floats) -> NDArray[np.int64]:
    half = 2 ** (_TIME_BITS - 1)
    return (patient.astype(np.int64) << _TIME_BITS) + np.clip(time_s, -half, half - 1).astype(np.int64) + half


def _survivors(merges: pd.DataFrame) -> dict[str, str]:
    """Each merged patient id, and the id at the end of its chain. Of a circle, the least id survives."""
    is_whole = merges["patient"].notna() & merges["into"].notna()
    into = dict(zip(merges["patient"][is_whole], merges["into"][is_whole], strict=True))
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


@once_for_no_rows
def _periods(rows: pd.DataFrame, name: str, as_of_s: float) -> pd.DataFrame:
    """A row per id, with the newest value of each column. `clash` marks ids whose newest rows disagree."""
    rows = _named(rows, name)
    # The end of a patient who is still there is a placeholder, and so is a no for their death.
    is_open = rows["open"] == 1
    rows = rows.assign(
        **{column: rows[column].mask(is_open) for column in ("end", "end_known")},
        end_bad=rows["end_bad"] & ~is_open,
        died=rows["died"].mask(is_open & (rows["died"] == 0)),
    )
    number, ids = pd.factorize(rows[name], sort=True)  # grouping by text is slow
    rows = rows.assign(**{name: number})
    version = rows.groupby(["night", "updated"], dropna=False, sort=False).ngroup()
    newest = rows[version == version.groupby(rows[name]).transform("max")].groupby(name)
    flags = newest[["retracted", *rows.columns[rows.columns.str.endswith("_bad")]]].any()
    frame = rows.drop(columns=flags.columns).groupby(name).last().join(flags)
    elapsed = ["start_elapsed", "end_elapsed", "death_elapsed"]
    frame[elapsed] = rows.groupby(name)[elapsed].any()
    frame["clash"] = (newest[["patient", "start"]].nunique() > 1).any(axis=1)
    # Overlapping extracts may each have closed a stay that was still going on.
    frame["end_from"] = newest["end"].max().fillna(frame["end"])
    frame["end"] = newest["end_known"].max().fillna(frame["end_known"])
    frame["open"] = newest["open"].min().mask(lambda said: (said == 1) & newest["end"].max().notna(), 0)
    frame["died"] = agreed(newest["died"]).fillna(frame["died"])
    is_later = frame["end"] > as_of_s
    frame.loc[is_later, ["died", "open"]] = np.nan
    frame.loc[is_later | (frame["open"] == 1), ["end", "end_from"]] = np.nan
    frame = frame.set_axis(ids.rename(name))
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


def _with_faults(frame: pd.DataFrame, has_starts: bool, needs_patients: bool) -> pd.DataFrame:
    if len(frame) and frame["start_bad"].all():
        raise DataRefused(
            "No stay's start can be read as a time. Check its column under icu.source.tables; "
            "if it holds numbers, set icu.source.time_unit."
        )
    faults = {
        "its rows disagree on the patient or the start": frame["clash"],
        "its start or end cannot be read as a time": frame["start_bad"] | frame["end_bad"],
        "it has no start": frame["start"].isna() & has_starts,
        NO_PATIENT: ~frame["has_patient"] & (needs_patients and frame["has_patient"].any()),
    }
    fault = first_true(faults)
    return frame.assign(fault=fault.where(fault.notna(), frame.get("fault")))


def _with_dates(frame: pd.DataFrame, reader: Reader) -> pd.DataFrame:
    """Add `date_s` and `is_elapsed`. The times of a stay that has a date all become dates."""
    is_dated = frame["start"].notna() & ~frame["start_elapsed"]
    frame["date_s"] = (frame["start"] + frame["start_offset"]).where(is_dated)
    frame["is_elapsed"] = ~is_dated & bool(reader.layout.source.time_unit)
    for role, names in (("end", ("end", "end_from")), ("death", ("death", "death_known"))):
        for name in names:
            frame[name] += frame["start"].where(is_dated & frame[f"{role}_elapsed"], 0)
        frame[f"{role}_elapsed"] &= ~is_dated
    return frame


def _with_hospital(stays: pd.DataFrame, admissions: pd.DataFrame, parts: pd.DataFrame) -> pd.DataFrame:
    """Add the admission that each stay is linked to, or else the longest-lasting inpatient one around its start.

    One table may list admissions and their `parts` together. A part never stands in for an admission that is missing.
    """
    row = _admission_rows(stays, admissions, parts)
    hospital, is_alone = admissions.reindex(row).set_axis(stays.index), row.isna()
    end_s = hospital["end"] + stays["start"].where(hospital["end_elapsed"].eq(True) & ~stays["is_elapsed"], 0)
    is_open = hospital["open"].mask(is_alone, stays["open"])
    # A stay cannot go on after its admission has ended.
    is_open = is_open.mask((stays["open"] == 1) & end_s.notna(), UNCLEAR)
    lacks_admission = is_alone & stays["admission"].notna() & (len(admissions) > 0)
    return stays.assign(
        admission_row=row,
        lacks_admission=lacks_admission,
        hospital_start=hospital["start"],
        hospital_end=end_s.mask(is_alone, stays["end"]).mask(is_open == UNCLEAR),
        hospital_open=is_open,
        hospital_died=hospital["died"].mask(is_alone & ~lacks_admission, stays["died"]),
    )


def _admission_rows(stays: pd.DataFrame, admissions: pd.DataFrame, parts: pd.DataFrame) -> pd.Series:
    """Each stay's row of `admissions`, or NaN."""
    if admissions.empty:
        return pd.Series(np.nan, stays.index)
    own = stays[["patient", "admission", "start"]].rename(columns={"start": "at"}).reset_index()
    listed = admissions[["patient", "admission", "start", "end", "inpatient"]].reset_index(names="row")
    linked = own.merge(listed, on=["patient", "admission"])
    listed_parts = listed.merge(parts.rename(columns={"stay": "admission"}), on=["admission", "start"])
    whole = listed[(listed["inpatient"] != 0) & ~listed["row"].isin(listed_parts["row"])]
    pairs = own[~own["index"].isin(linked["index"])].merge(whole, on="patient")
    # Admissions are often typed in late.
    pairs = pairs[(pairs["start"] - DAY_S / 4 <= pairs["at"]) & ~(pairs["end"] <= pairs["at"])]
    # An old admission that was never closed must not keep later stays open.
    ranked = pairs.sort_values(
        ["inpatient", "end", "start"], ascending=[True, True, False], na_position="first"
    )
    row = pd.concat([linked, ranked]).drop_duplicates("index", keep="last").set_index("index")["row"]
    return row.reindex(stays.index)


def _on_one_clock(frame: pd.DataFrame, reader: Reader) -> pd.DataFrame:
    """Add what follows from dates, and put times on the events' clock."""
    frame["hours_in_hospital"] = (frame["start"] - frame["hospital_start"]) / HOUR_S
    frame["alive"] = frame["alive"].clip(upper=reader.clock.as_of_s)
    frame["as_of"] = np.nan if np.isinf(reader.clock.as_of_s) else reader.clock.as_of_s
    frame["origin"] = 0.0
    if reader.layout.source.time_unit:
        frame["origin"] = frame["start"].where(~frame["is_elapsed"], 0.0)
        for name in (
            "birth",
            "death",
            "death_known",
            "deaths_known",
            "alive",
            "end",
            "end_from",
            "hospital_end",
        ):
            frame[name] -= frame["origin"]
        frame["hospital_start"] -= frame["origin"]
        frame["death_offset"] += frame["origin"]
        frame["start"] = (frame["start"] - frame["origin"]).fillna(0.0)
    return frame


def age_years(frame: pd.DataFrame) -> pd.Series:
    """Completed years at admission."""
    return np.floor(((frame["start"] - frame["birth"]) / DAY_S + 0.75) / 365.25).where(
        frame["date_s"].notna()
    )
