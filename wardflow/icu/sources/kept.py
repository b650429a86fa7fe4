"""Forgotten patients among the increments and stays that the ICU branch keeps between runs."""

from collections.abc import Iterable, Iterator
from functools import cached_property
from pathlib import Path

import pyarrow as pa
import pyarrow.parquet as pq

from wardflow.core.files import write_json
from wardflow.core.forgotten import Forgotten
from wardflow.core.protocols import Kept
from wardflow.icu.sources.exports.links import Links
from wardflow.icu.sources.exports.staging import INDEX, Part, piece_writer, without_forgotten
from wardflow.icu.sources.ledger import Ledger


class KeptIncrements(Kept):
    def __init__(self, ledger: Ledger) -> None:
        self._ledger = ledger

    @cached_property
    def _links(self) -> Links:
        return Links(listed=set(self._ledger.stays.items())).add_parts(self._ledger.increments)

    def follow(self, forgotten: Forgotten) -> tuple[Forgotten, Iterable[str]]:
        linked = self._links.follow(forgotten)
        return linked, [id for pair in self._links.merges for id in pair if id and linked.covers("", id)]

    def without(self, forgotten: Forgotten, scratch: Path) -> dict[Path, Path]:
        return without(self._ledger, forgotten, scratch)

    def leftovers(self) -> Iterable[Path]:
        return self._ledger.leftovers


def without(ledger: Ledger, forgotten: Forgotten, scratch: Path) -> dict[Path, Path]:
    """For each kept file that holds any of them, a draft in `scratch` that does not."""
    drafts: dict[Path, Path] = {}

    def draft(path: Path) -> Path:
        return drafts.setdefault(path, scratch / f"kept-{len(drafts)}")

    for part in map(Part, ledger.increments):
        if forgotten.is_named_in(name := part.index["file"]):
            write_json(draft(part.folder / INDEX), part.index | {"file": forgotten.masked(name)})
        for piece in part.index["pieces"]:
            with pq.ParquetFile(path := part.folder / piece["name"]) as file:
                if sum(map(len, _others(file, forgotten))) < file.metadata.num_rows:
                    with piece_writer(draft(path), file.schema_arrow) as writer:
                        for rows in _others(file, forgotten):
                            writer.write_table(rows)
    stays = {
        stay: patient for stay, patient in ledger.stays.items() if not forgotten.covers("icu", patient, stay)
    }
    if stays != ledger.stays:
        ledger.write_with(stays, draft(ledger.file))
    return drafts


def _others(file: pq.ParquetFile, forgotten: Forgotten) -> Iterator[pa.Table]:
    return (without_forgotten(pa.table(batch), forgotten) for batch in file.iter_batches())
