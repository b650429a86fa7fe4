"""The private list, in an ingest folder, of the stays and files that were not read."""

from pathlib import Path
from typing import NamedTuple

from wardflow.core.files import read_json
from wardflow.icu.sources import tables

FILES = "files.json"
"""The stays that were set aside, and the files that were left out as copies or not taken for stays."""


class SetAside(NamedTuple):
    """A stay that cannot be read. Only `reason` is safe to show."""

    stay_id: str
    file: str
    reason: str
    detail: str = ""
    patient_id: str | None = None  # where a stay does not stand for its patient


def read_set_aside(folder: Path) -> list[SetAside]:
    return [SetAside(*entry) for entry in read_json(folder / FILES)["set_aside"]]


def read_patients(folder: Path) -> dict[str, str]:
    """The patient of each stay, also of those that were set aside."""
    found = {entry.stay_id: entry.patient_id or entry.stay_id for entry in read_set_aside(folder)}
    for shard in tables.read_shard_names(folder):
        stays = tables.read_table(folder, "stays", shard)
        found.update(zip(stays["stay_id"].to_pylist(), stays["patient_id"].to_pylist(), strict=True))
    return found
