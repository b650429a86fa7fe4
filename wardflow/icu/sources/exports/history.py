"""Each stay's groups of diagnoses and drugs, with the time from which each was known.

Every group is kept here, however rare. `wardflow.icu.data.family_choice` chooses the features among them.
"""

from collections.abc import Iterator, Mapping, Sequence

import numpy as np
import pandas as pd

from wardflow.core.errors import DataRefused
from wardflow.icu.sources import code_groups as groups
from wardflow.icu.sources.accounts import SET_ASIDE, Accounts
from wardflow.icu.sources.code_groups import EITHER_ICD, ICD_9, ICD_10, OTHER, Diagnosis, as_name
from wardflow.icu.sources.comorbidity import INDICES, load_index
from wardflow.icu.sources.exports.codes import MAX_CODES, read_code_table
from wardflow.icu.sources.exports.history_rows import NAMED, TIMED, UNTOLD, HistoryRows
from wardflow.icu.sources.exports.reader import Reader
from wardflow.icu.sources.exports.stays import Stays
from wardflow.icu.sources.families import INDEX, SEPARATOR, table_of
from wardflow.icu.sources.mapping import OF_HISTORY
from wardflow.icu.sources.variables import OR
from wardflow.tabular.columns import Columns

NO_FAMILY = "is in no group of icu.source.families"
WHICH_ICD = "could be ICD-9 or ICD-10, and neither a `system` nor its admission's other codes say which"
NO_LATER_STAY = "is a diagnosis that no stay of a later admission follows"
MAYBE_SAME_ADMISSION = "is a diagnosis, and nothing shows that a later stay is of another admission"


def family_facts(reader: Reader, stays: Stays, kept: Columns, accounts: Accounts) -> list[pd.DataFrame]:
    """Rows of `stay`, `name`, `known_s` and `number` for the `kept` stays. The tables' rows go into `accounts`.

    A group `family__group` is 1 from its time on. The name before its last separator is 0 from the time that
    anything of its kind is known: only from then on does the lack of a group say something.
    """
    found: list[pd.DataFrame] = []
    for holds in OF_HISTORY:
        families = [name for name in sorted(reader.layout.source.families) if table_of(name) == holds]
        if not reader.roles(holds):
            if families and not reader.layout.is_for_scoring:
                raise DataRefused(
                    f"icu.source.families.{families[0]} needs {holds}, and the export has none. Add them, name "
                    f"their table under icu.source.tables with `holds: {holds}`, or take the family out."
                )
            continue
        source, frame = HistoryRows(reader, stays), kept.frame(kept["number"])
        if (rows := source.read(holds)).empty:
            continue
        if len(source.codes) > MAX_CODES:
            raise DataRefused(
                f"The export's {holds} have more than the limit of {MAX_CODES:,} different codes. "
                "Check which column icu.source.tables names as the code."
            )
        if holds == "diagnoses":
            found += _of_diagnoses(rows, list(source.codes), families, frame)
            if not reader.layout.is_for_scoring:
                _require_admissions(rows["left_out"], families[0])
        else:
            found += _of_drugs(rows, list(source.codes), families, frame, read_code_table(reader, {}))
        for (account, reason), count in rows.value_counts(["account", "left_out"]).to_dict().items():
            accounts[account].used += 0 if reason else count
            accounts[account].left_out.update({reason: count} if reason else {})
    return found


def _require_admissions(left_out: pd.Series, family: str) -> None:
    if (left_out == MAYBE_SAME_ADMISSION).any() and (left_out != "").all():
        raise DataRefused(
            f"icu.source.families.{family}: nothing shows which stays are of one admission to hospital, so a billing "
            "code could reach a stay before it was written. Under icu.source.tables, add a table that holds "
            "admissions, or name the column `admission` of the stays and of the diagnoses. If each stay is a whole "
            "admission, that may be the column of the stay's id."
        )


def _leave_out(rows: pd.DataFrame, reason: str, where: pd.Series) -> None:
    rows.loc[where & (rows["left_out"] == ""), "left_out"] = reason


def _of_drugs(
    rows: pd.DataFrame,
    codes: Sequence[tuple[str, str]],
    families: Sequence[str],
    frame: pd.DataFrame,
    parents: Mapping[str, str],
) -> Iterator[pd.DataFrame]:
    names = _table(
        (number, f"{family}{SEPARATOR}{group}")
        for number, (code, _) in enumerate(codes)
        for family in families
        if (group := groups.drug_group(family, code + parents.get(code.partition(OR)[0], "")))
    )
    _leave_out(rows, SET_ASIDE, ~rows["stay"].isin(frame.index))
    _leave_out(rows, NO_FAMILY, ~rows["code"].isin(names["code"]))
    first = rows[rows["left_out"] == ""].groupby(["stay", "code"], as_index=False)["known_s"].min()
    first["known_s"] -= (frame["start"] + frame["origin"]).reindex(first["stay"]).to_numpy()
    yield _earliest(first, _with_kinds(names))


def _of_diagnoses(
    rows: pd.DataFrame, codes: Sequence[tuple[str, str]], families: Sequence[str], frame: pd.DataFrame
) -> Iterator[pd.DataFrame]:
    diagnoses = _settle_systems(rows, [groups.read_diagnosis(*code) for code in codes])
    names = _table(
        (number, name)
        for number in rows["code"].unique().tolist()
        for family in families
        for name in _names(family, diagnoses[number])
    )
    _leave_out(rows, NO_FAMILY, ~rows["code"].isin(names["code"]))
    dated = frame[frame["date_s"].notna()]
    later = pd.DataFrame(
        {
            "patient": dated["patient_number"],
            "start_s": dated["start"] + dated["origin"],
            "admitted_s": np.fmin(dated["start"], dated["hospital_start"]) + dated["origin"],
            "stay_told": np.select(
                [dated["hospital_start"].notna(), dated["admission"].notna()], [TIMED, NAMED], UNTOLD
            ),
        }
    ).reset_index(names="stay")
    _leave_out(rows, NO_LATER_STAY, ~_is_followed(rows, later))
    for told in (NAMED, UNTOLD):
        is_apart = _is_followed(rows, later[_are_told_apart(told, later["stay_told"])])
        _leave_out(rows, MAYBE_SAME_ADMISSION, (rows["told"] == told) & ~is_apart)
    stand = rows[rows["left_out"] == ""].sort_values(["over_s", "known_s"])
    # A code that comes again adds nothing, unless it is then known sooner.
    by_code = [stand["patient"], stand["code"], stand["told"]]
    stand = stand[~(stand["known_s"].groupby(by_code).cummin().groupby(by_code).shift() <= stand["known_s"])]
    pairs = stand[["patient", "code", "over_s", "known_s", "told"]].merge(later, on="patient")
    pairs = pairs[
        (pairs["over_s"] <= pairs["admitted_s"]) & _are_told_apart(pairs["told"], pairs["stay_told"])
    ]
    pairs = pairs.assign(known_s=(pairs["known_s"] - pairs["start_s"]).clip(lower=0))
    facts = _earliest(pairs[["stay", "code", "known_s"]], _with_kinds(names))
    yield facts
    for family in filter(INDICES.__contains__, families):
        index = load_index(family)
        conditions = {f"{family}{SEPARATOR}{as_name(name)}": name for name in index.points}
        own = facts[facts["name"].isin(conditions)]
        steps = index.steps(own[["stay", "known_s"]].assign(condition=own["name"].map(conditions)))
        yield steps.assign(name=f"{family}{SEPARATOR}{INDEX}")


def _is_followed(rows: pd.DataFrame, stays: pd.DataFrame) -> pd.Series:
    return rows["over_s"] <= rows["patient"].map(stays.groupby("patient")["admitted_s"].max())


def _are_told_apart(of_code: pd.Series | int, of_stay: pd.Series) -> pd.Series:
    """Whether a code that is over before a stay is surely of another admission: by the times of one, or both ids."""
    return of_stay + of_code >= TIMED


def _settle_systems(rows: pd.DataFrame, diagnoses: list[Diagnosis]) -> list[Diagnosis]:
    """Give a code that fits both ICDs the one of its admission's other codes. Returns what each number then means."""
    system, count = pd.Series([diagnosis.system for diagnosis in diagnoses]), len(diagnoses)
    is_in = {name: rows["code"].isin(system.index[system == name]) for name in (ICD_9, ICD_10, EITHER_ICD)}
    stands, is_open = rows["left_out"] == "", is_in[EITHER_ICD]
    # Codes that arrive later must not decide what an earlier one meant.
    episode = rows.groupby(["patient", "over_s", "known_s"], dropna=False).ngroup()
    has_9, has_10 = (episode.isin(episode[is_in[name] & stands]) for name in (ICD_9, ICD_10))
    _leave_out(rows, WHICH_ICD, is_open & (has_9 == has_10))
    rows["code"] += count * is_open * (1 + has_10)
    return [*diagnoses, *(Diagnosis(name, code) for name in (ICD_9, ICD_10) for _, code in diagnoses)]


def _names(family: str, diagnosis: Diagnosis) -> list[str]:
    """An ICD has groups of its own, since a history in ICD-9 says nothing of the categories of ICD-10."""
    if family == "diagnosis_codes":
        code = as_name(diagnosis.code)
        return [SEPARATOR.join([family, diagnosis.system, code])] if code else []
    if diagnosis.system == OTHER:
        return []
    if family == "diagnoses":
        return [SEPARATOR.join([family, diagnosis.system, groups.category(diagnosis).lower()])]
    conditions = load_index(family).conditions(*diagnosis)
    return [f"{family}{SEPARATOR}{as_name(name)}" for name in conditions] or [family]


def _table(pairs: Iterator[tuple[int, str]]) -> pd.DataFrame:
    return pd.DataFrame(pairs, columns=["code", "name"]).astype({"code": int, "name": "str"})


def _with_kinds(names: pd.DataFrame) -> pd.DataFrame:
    """Each code's groups with the `number` 1, and their kinds with 0."""
    kinds = pd.Series([name.rsplit(SEPARATOR, 1)[0] for name in names["name"]], names.index, dtype="str")
    both = pd.concat([names.assign(name=kinds, number=0.0), names.assign(number=1.0)])
    return both.drop_duplicates(["code", "name"])


def _earliest(rows: pd.DataFrame, names: pd.DataFrame) -> pd.DataFrame:
    named = rows.merge(names.astype({"name": "category"}), on="code")
    first = named.groupby(["stay", "name", "number"], as_index=False, observed=True)["known_s"].min()
    return first.astype({"name": "str"})
