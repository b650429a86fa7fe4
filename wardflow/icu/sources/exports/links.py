"""The other ids of a forgotten patient: their stays, and the ids that they were merged with.

A table of values may name only the stay, so an export's links are read before any of its values is stored.
"""

from collections import defaultdict
from collections.abc import Callable, Iterable, Iterator, Mapping
from contextlib import suppress
from dataclasses import dataclass, field, replace
from pathlib import Path

import pyarrow as pa
import pyarrow.parquet as pq

from wardflow.core.forgotten import Forgotten
from wardflow.icu.sources.exports.layout import Layout
from wardflow.icu.sources.exports.staging import Part, without_forgotten
from wardflow.tabular.errors import UnreadableTable
from wardflow.tabular.files import Chunk

_Pairs = set[tuple[str | None, str | None]]


@dataclass
class Links:
    listed: _Pairs = field(default_factory=set)
    """Stay and patient, from tables of stays."""
    charted: _Pairs = field(default_factory=set)
    """The same from other tables, which count where there is no better."""
    merges: _Pairs = field(default_factory=set)

    def add(self, holds: str, rows: pa.Table) -> None:
        names = ("patient", "into") if holds == "merges" else ("stay", "patient")
        if present := [name for name in names if name in rows.column_names]:
            distinct = rows.select(present).group_by(present, use_threads=False).aggregate([]).to_pylist()
            pairs = {"merges": self.merges, "stays": self.listed}.get(holds, self.charted)
            pairs.update((row.get(names[0]), row.get(names[1])) for row in distinct)

    def add_parts(self, folders: Iterable[Path]) -> "Links":
        for part in map(Part, folders):
            for piece in part.index["pieces"]:
                with pq.ParquetFile(part.folder / piece["name"]) as file:
                    names = [name for name in ("stay", "patient", "into") if name in file.schema_arrow.names]
                    for batch in file.iter_batches(columns=names) if names else ():
                        self.add(piece["holds"], pa.table(batch))
        return self

    def follow(self, forgotten: Forgotten) -> Forgotten:
        """A stay that is also given to somebody else may be theirs, and is left alone."""
        merges = [(old, new) for old, new in self.merges if old and new]
        while joined := [pair for pair in merges if len({forgotten.covers("icu", id) for id in pair}) == 2]:
            forgotten = forgotten.adding("patient", [id for pair in joined for id in pair])
            forgotten = replace(forgotten, has_new_merge=True)
        has_patients = any(patient for _, patient in self.listed | self.charted)
        owners = defaultdict(set)
        for stay, patient in self.listed if self.listed and has_patients else self.listed | self.charted:
            if stay:
                owners[stay].update([patient] if patient else [])
        # A stay with no patient stands for one.
        theirs = [
            stay for stay, ids in owners.items() if all(forgotten.covers("icu", id) for id in ids or [stay])
        ]
        return forgotten.adding("icu", theirs)


def linked(
    readers: Mapping[str, Callable[[], Iterator[Chunk]]],
    layout: Layout,
    kept: Iterable[Path],
    forgotten: Forgotten,
) -> Forgotten:
    """`forgotten`, with what an export's files or tables link to it, and the files that are theirs alone."""
    links, tables = Links().add_parts(kept), layout.tables.values()
    wanted = {"stays", "merges"}
    if not any(table.holds == "stays" and "patient" in table.columns for table in tables):
        wanted.add("events")
    for name, read in readers.items():
        with suppress(UnreadableTable):  # Staging will say why.
            for chunk in read():
                pieces = [piece for piece in layout.pieces(chunk) if piece.holds in wanted]
                if not pieces and chunk.name == name and layout.format.files_name_tables:
                    break  # The rest of this table is of no more use.
                for piece in pieces:
                    links.add(piece.holds, piece.rows)
    forgotten = links.follow(forgotten)
    for name in filter(forgotten.is_named_in, readers):
        with suppress(UnreadableTable):
            rows = (piece.rows for chunk in readers[name]() for piece in layout.pieces(chunk))
            if not any(len(without_forgotten(table, forgotten)) for table in rows):
                forgotten = forgotten.adding("file", [name])
    return forgotten
