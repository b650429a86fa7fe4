"""When an export is too broken to score, and its causes in words. They hold counts, and no id or value."""

from collections import Counter
from collections.abc import Iterator, Mapping, Sequence
from pathlib import Path

import numpy as np
import pyarrow.parquet as pq
from numpy.typing import NDArray

from wardflow.core.errors import DataRefused
from wardflow.core.files import read_json
from wardflow.core.progress import progress
from wardflow.core.summary import read_summary
from wardflow.icu.config import IcuData
from wardflow.icu.data.masking import is_outside
from wardflow.icu.results.data import IcuIngest
from wardflow.icu.scoring.absent import absent_at
from wardflow.icu.scoring.charting import ANYTHING, Inputs
from wardflow.icu.scoring.input_contract import InputContract
from wardflow.icu.scoring.ward_check import ABSENT, HIGH, LOW, STOPPED, UNUSABLE, Sign, Ward
from wardflow.icu.sources import tables
from wardflow.icu.sources.dictionary import DICTIONARY
from wardflow.icu.sources.exports.meaning import REMEDIES
from wardflow.icu.sources.set_aside import FILES, read_set_aside

_FEWEST_STAYS = 3
"""One or two stays may be unreadable or empty in a sound feed. They get their reason in the scores."""
_FEWEST_ROWS = 20
_CAUSES_TOLD = 6
_FITTING_SHARE = 0.7
_WORDS = {
    UNUSABLE: "implausible or unreadable",
    ABSENT: "no usable value",
    STOPPED: "no recent value",
    LOW: "unusually low",
    HIGH: "unusually high",
}
_MEND = (
    "Check the feed. If a code or unit has changed for good, mend icu.variables; if a site does not measure a "
    "variable, name it under icu.source.never_measured. Then `wardflow remap` gives the version that mapping."
)


class LacksVariables(DataRefused):
    """The export's one fault is that single variables are absent, and no unmapped code could be hiding them."""

    names: Sequence[str] = ()


def require_whole(
    folder: Path, contract: InputContract, config: IcuData, inputs: Inputs, doubted: Mapping[str, int]
) -> None:
    """Refuse an ingested export that lacks a table, or much of which cannot be read or is `doubted`."""
    expected = set(np.array(inputs.names)[inputs.expected(absent_at(config, None))])
    for name in read_json(folder / FILES).get("absent_tables", ()):
        if needed := [variable for variable in contract.tables.get(name, ()) if variable in expected]:
            raise DataRefused(
                f"The export has no file for icu.source.tables.{name}, from which the model takes "
                f"{', '.join(needed)}. Check that it is complete. A table with no rows needs its header."
            )
    summary = read_summary(folder, IcuIngest)
    lost = {why: count or 0 for why, count in summary.get("dropped", {}).items() if why != tables.NO_STAY}
    lost |= doubted
    total = sum(lost.values()) + (summary.get("values") or 0)
    if sum(lost.values()) > max(_FEWEST_ROWS, config.contract.max_masked * total):
        why = max(lost, key=lost.__getitem__)
        message = f"Of {total:,} rows, {lost[why]:,} cannot be used: each {why}. Check the feed."
        raise DataRefused(f"{message} {_remedy(why)}".strip())
    for why, count in lost.items():
        if why != tables.NO_TIME:  # which gives its stay a caution, and has no setting
            progress(f"Warning: {count:,} rows are left out: each {why}. {_remedy(why)}".strip())
    if orphans := summary.get("dropped", {}).get(tables.NO_STAY):
        progress(
            f"Warning: {orphans:,} values belong to no stay of the export, so their patients get no score"
        )
    reasons = [entry.reason for entry in read_set_aside(folder)]
    broken = sorted(reason for reason in reasons if reason not in tables.BEFORE_THE_EXPORT)
    paths = (tables.table_path(folder, "stays", shard) for shard in tables.read_shard_names(folder))
    readable = sum(pq.read_metadata(path).num_rows for path in paths)
    if len(broken) >= max(_FEWEST_STAYS, readable):
        raise DataRefused(
            f"{len(broken):,} of {len(reasons) + readable:,} stays cannot be read, most often because "
            f"{Counter(broken).most_common(1)[0][0]}. Check the feed."
        )
    if not readable and not reasons:
        raise DataRefused("The export holds no stay, unless of forgotten patients. Check the feed.")


def require_sound(
    folder: Path, ward: Ward, signs: Sequence[Sign], contract: InputContract, inputs: Inputs
) -> None:
    """Refuse for grave signs. A whole ward can be very ill, so a shift is grave only if a unit explains it."""
    units = {id(sign): _other_unit(folder, ward, sign, contract, inputs) for sign in signs if sign.is_grave}
    grave = [s for s in signs if s.is_grave and (s.kind not in (LOW, HIGH) or units[id(s)])]
    causes, told = [], np.zeros(len(inputs.names), dtype=bool)
    for sign in sorted(grave, key=lambda sign: (sign.kind != UNUSABLE, -sign.input)):
        if not told[sign.input] and not (told[ANYTHING] or _is_in_told_group(sign.input, told, inputs)):
            unit = f", and it looks like {units[id(sign)]}" if units[id(sign)] else ""
            causes.append(
                f"{inputs.names[sign.input]}: {_WORDS[sign.kind]} in {len(sign.affected):,} of "
                f"{sign.judged:,} {sign.group}, against {sign.usual / sign.judged:.0%} in training{unit}"
            )
            told |= np.array(inputs.names) == inputs.names[sign.input]
    is_empty = np.isinf(ward.charting.silence_hours[:, ANYTHING])
    if not causes and is_empty.all() and len(is_empty) >= _FEWEST_STAYS:
        causes.append(f"none of its {len(is_empty):,} stays has a usable measurement")
    if causes:
        more = [f"{len(causes) - _CAUSES_TOLD} more"] * (len(causes) > _CAUSES_TOLD)
        told_causes = "; ".join([*causes[:_CAUSES_TOLD], *more, *_clues(folder)])
        message = f"The export is unlike the model's training data: {told_causes}. {_MEND}"
        are_absent = all(sign.kind in (ABSENT, STOPPED) and not inputs.is_group[sign.input] for sign in grave)
        if not (grave and are_absent) or any(_clues(folder)):
            raise DataRefused(message)
        lack = LacksVariables(message)
        lack.names = sorted({inputs.names[sign.input] for sign in grave})
        raise lack


def caution_for(sign: Sign, inputs: Inputs) -> str:
    return f"{_WORDS[sign.kind]} in most stays of the export: {inputs.names[sign.input]}"


def _remedy(reason: str) -> str:
    return (
        f"{REMEDIES[reason]} `wardflow remap` gives a version a mended mapping." if reason in REMEDIES else ""
    )


def _is_in_told_group(column: int, told: NDArray[np.bool_], inputs: Inputs) -> bool:
    return column < inputs.members.shape[1] and bool(inputs.members[told[inputs.is_group], column].any())


def _clues(folder: Path) -> Iterator[str]:
    if unmapped := read_summary(folder, IcuIngest).get("unmapped"):
        yield f"{unmapped:,} rows have a code that the version's mapping lacks"


def _other_unit(folder: Path, ward: Ward, sign: Sign, contract: InputContract, inputs: Inputs) -> str | None:
    """The unit in which the affected values would be ordinary, if the dictionary knows one."""
    entry = DICTIONARY.get(inputs.names[sign.input])
    if entry is None or not entry.other_units or sign.kind in (ABSENT, STOPPED):
        return None
    values = ward.charting.latest[sign.affected, sign.input]
    if sign.kind == UNUSABLE:  # The grid has masked them.
        shards = (tables.read_table(folder, "events", shard) for shard in tables.read_shard_names(folder))
        values = np.concatenate(
            [
                tables.numbers(rows["number"])[tables.positions(rows["variable"], [entry.name]) == 0]
                for rows in shards
            ]
        )
        values = values[is_outside(values, entry.low, entry.high)]
    low, high = contract.habits.usual_low[-1, -1, sign.input], contract.habits.usual_high[-1, -1, sign.input]
    fitting = (
        unit.name
        for unit in entry.other_units
        if np.sum(~is_outside(values * unit.scale + unit.shift, low, high)) > _FITTING_SHARE * len(values)
    )
    return next(fitting, None)
