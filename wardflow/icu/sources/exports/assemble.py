"""From staged files to shards of the three tables."""

from collections.abc import Iterator, Mapping, Sequence
from pathlib import Path
from typing import Any

import numpy as np
import pyarrow as pa
import pyarrow.parquet as pq

from wardflow.core.errors import DataRefused
from wardflow.core.forgotten import Forgotten
from wardflow.core.progress import progress
from wardflow.icu.results.data import RowCounts
from wardflow.icu.sources import tables
from wardflow.icu.sources.accounts import RAGGED, REPLACED, SET_ASIDE
from wardflow.icu.sources.exports import course, recorded_outcomes
from wardflow.icu.sources.exports.accounts import count_facts, count_other_tables, count_staged
from wardflow.icu.sources.exports.cut_off import cut_off
from wardflow.icu.sources.exports.events import Converter, Tally
from wardflow.icu.sources.exports.history import family_facts
from wardflow.icu.sources.exports.reader import Reader
from wardflow.icu.sources.exports.shards import Shards
from wardflow.icu.sources.exports.standing import Events, standing_events
from wardflow.icu.sources.exports.stays import Stays
from wardflow.icu.sources.exports.stays_table import stays_table
from wardflow.icu.sources.exports.typed_rows import PROBLEMS
from wardflow.icu.sources.exports.variable_kinds import VariableKinds
from wardflow.icu.sources.set_aside import SetAside
from wardflow.icu.sources.tables import (
    NO_STAY,
    PROBLEM_ROWS,
    build_table,
)
from wardflow.icu.sources.variables import OR, Mapped
from wardflow.tabular.columns import Columns, filled, first_true, is_filled, is_null
from wardflow.tabular.dates import DAY_S
from wardflow.tabular.groups import Groups

MAX_STAY_EVENTS = 5_000_000


def assemble(
    reader: Reader, variables: Sequence[Mapped], forgotten: Forgotten, out: Path
) -> tuple[RowCounts, dict[str, Any]]:
    """Write the shards. Returns counts that are safe to show, and lists that are private."""
    stays = Stays(reader, forgotten)
    converter = Converter(reader, stays, variables)
    tally, typed = converter.tally, _converted(reader, converter, out / PROBLEM_ROWS)
    with standing_events(typed, reader.count("events"), VariableKinds(variables).is_static, out) as events:
        facts, everyone = events.facts(), _bounded(reader, stays, events, variables)
        kept = _in_order(everyone.take(is_null(everyone["fault"])))
        outcomes, unmatched = recorded_outcomes.outcomes_table(reader, stays, kept)
        labels, unmatched_labels = recorded_outcomes.label_rows(reader, stays, kept)
        choice = reader.layout.source.midnight_is_date
        by_code = choice is None and not reader.layout.format.midnight_is_unknown
        midnight = events.clock.codes_at_midnight() if by_code else choice
        writer = Shards(kept, everyone.rows, variables, list(reader.layout.tables), labels, midnight)
        of_families = family_facts(reader, stays, kept, tally.accounts)
        listed = stays_table(
            kept, stays.former_ids, facts, variables, of_families if reader.layout.source.families else None
        )
        stored = writer.write(events, listed, outcomes, out)
        if not reader.layout.is_for_scoring:
            _count_events(tally, writer.used, facts, events.count_by_account(is_filled(everyone["fault"])))
            count_facts(tally.accounts, list(tally.accounts), kept, facts, variables)
            count_staged(tally.accounts, reader)
            count_other_tables(tally.accounts, reader, stays, kept, labels)
    unmapped = {code: n for code, n in tally.codes.items() if not converter.matches(code)[1]}
    counts: RowCounts = {
        "rows": tally.rows + tally.dropped[RAGGED],
        "unmapped": sum(unmapped.values()),
        "dropped": dict(sorted((+tally.dropped).items())),
        "values": stored,
        "unmatched_outcomes": unmatched + unmatched_labels,
        "with_available_time": sorted(+tally.with_available_time),
    }
    faulty = everyone.select("stay", "part", "fault", "patient").take(is_filled(everyone["fault"]))
    set_aside = [
        SetAside(stay, reader.indexes[part]["file"], fault, "", patient)
        for stay, part, fault, patient in zip(*faulty.values(), strict=True)
    ]
    private = {
        "set_aside": sorted(set_aside),
        "unmapped": [
            [code, n, tally.descriptions.get(code.partition(OR)[0], "")]
            for code, n in sorted(unmapped.items(), key=lambda item: (-item[1], item[0]))
        ],
        "accounts": {} if reader.layout.is_for_scoring else tally.accounts.to_dict(),
        "unknown_words": sorted([*words, n] for words, n in tally.words.items()),
        "unknown_units": sorted([*pair, n] for pair, n in tally.units.items()),
    }
    if tally.dropped[NO_STAY] and not stored and stays.are_listed:
        raise DataRefused(
            f"None of {tally.dropped[NO_STAY]:,} values belongs to a stay. Check that the tables spell their "
            "ids alike, leading zeros included, and that their times are on one clock."
        )
    return counts, private


def _bounded(reader: Reader, stays: Stays, events: Events, variables: Sequence[Mapped]) -> Columns:
    """All stays with their bounds, and with the faults that only their events show."""
    stray_s, is_for_scoring = reader.layout.options.stray_hours * tables.HOUR_S, reader.layout.is_for_scoring
    found = course.bounded(stays, events.by_half_day(min(stray_s, DAY_S)), stray_s, doubt_ends=is_for_scoring)
    too_large = {f"it has more than the limit of {MAX_STAY_EVENTS:,} values": found["rows"] > MAX_STAY_EVENTS}
    found["fault"] = filled(first_true(too_large), found["fault"])
    if is_for_scoring:
        days = events.charted_by_day(np.array([v.entry.kind == "interval" for v in variables], dtype=bool))
        has_starts = bool(is_filled(stays.columns["start"]).any())
        found["fault"] = filled(found["fault"], cut_off(found, days, reader, has_starts))
    return found


def _converted(reader: Reader, converter: Converter, problems: Path) -> Iterator[pa.Table]:
    """The typed rows. Meanwhile the list of bad rows is written."""
    with pq.ParquetWriter(problems, PROBLEMS, compression="zstd", write_statistics=False) as listed:
        for batch in reader.batches("events"):
            for rows, bad in converter.convert(batch):
                yield rows
                if len(bad):
                    listed.write_table(bad)
            for bad in filter(len, converter.without_variable(batch)):
                listed.write_table(bad)
        for index in reader.indexes:
            if count := len(index["ragged"]):
                converter.tally.dropped[RAGGED] += count
                listed.write_table(
                    build_table(
                        PROBLEMS,
                        count,
                        file=[index["file"]] * count,
                        row=index["ragged"],
                        reason=[RAGGED] * count,
                    )
                )
    progress(f"Read {converter.tally.rows:,} rows")
    if count := converter.tally.keyless_retractions:
        progress(
            f"Warning: {count:,} rows take back a result but have no key, so they spare any row that has one."
        )


def _count_events(
    tally: Tally, used: Mapping[int, int], facts: Columns, set_aside: Mapping[int, int]
) -> None:
    """Enter the rows that were passed on, but for the facts that stand. Counts are by the position of their account."""
    for number, (name, account) in enumerate(tally.accounts.items()):
        stored, aside = used.get(number, 0), set_aside.get(number, 0)
        account.used += stored
        replaced = tally.passed_on[name] - stored - aside - int((facts["account"] == number).sum())
        account.left_out.update({SET_ASIDE: aside, REPLACED: replaced})


def _in_order(stays: Columns) -> Columns:
    """By admission, then by id with 9 before 10: new stays come last, and leave old shards as they were."""
    digits = np.fromiter(map(len, stays["stay"]), int, stays.rows)
    return stays.take(Groups(stays["date_s"], digits, stays["stay"]).order)
