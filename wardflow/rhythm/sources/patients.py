"""Whose strip each record is."""

from pathlib import PurePosixPath

from wardflow.core.errors import DataRefused
from wardflow.core.manifest import Source
from wardflow.tabular.cells import identifiers
from wardflow.tabular.delimited import UnreadableTable, read_table
from wardflow.waveforms.recording import MAX_TABLE_BYTES, Unusable, read_file

TABLE = "patients.csv"

# MIT-BIH Arrhythmia took these two records from one tape.
_SAME_SUBJECT = {"202": "201"}


def read_patients(source: Source, headers: list[str]) -> dict[str, str | None]:
    """Each header's patient: from a patients.csv if there is one, and otherwise the record's own name."""
    paths = {header: PurePosixPath(header) for header in headers}
    tables = [name for name in source.names if PurePosixPath(name).name.lower() == TABLE]
    if not tables:
        return {header: _SAME_SUBJECT.get(path.stem, path.stem) for header, path in paths.items()}
    named: dict[str, str] = {}
    for table in tables:
        for record, patient in _rows(source, table):
            if named.setdefault(_key(f"{PurePosixPath(table).parent}/{record}"), patient) != patient:
                raise DataRefused(f"{TABLE} gives one record to two patients.")
    # A row names a record by its path from the table, or by its stem alone.
    return {
        header: named.get(_key(header))
        or next(
            (named[key] for above in path.parents if (key := _key(f"{above}/{path.name}")) in named), None
        )
        for header, path in paths.items()
    }


def _rows(source: Source, name: str) -> list[tuple[str, str]]:
    try:
        data = read_file(source, name, "table", MAX_TABLE_BYTES)
        table = (
            read_table(data, ["record_id", "patient_id"])
            .to_pandas()
            .dropna(subset=["record_id", "patient_id"])
        )
    except (UnreadableTable, Unusable) as error:
        raise DataRefused(f"{TABLE} cannot be read: {error}.") from None
    return list(zip(identifiers(table["record_id"]), identifiers(table["patient_id"]), strict=True))


def _key(path: str) -> str:
    return str(PurePosixPath(path.replace("\\", "/"))).casefold().removesuffix(".hea").removesuffix(".dat")
