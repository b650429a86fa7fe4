"""Whose strip each record is."""

from pathlib import PurePosixPath

from wardflow.core.errors import DataRefused
from wardflow.core.manifest import Source
from wardflow.tabular.cells import identifiers
from wardflow.tabular.encoding import UTF_8, Encoding
from wardflow.tabular.errors import UnreadableTable
from wardflow.tabular.whole import read_table, usual_names
from wardflow.waveforms.recording import MAX_TABLE_BYTES, Unusable, read_file

TABLE = "patients.csv"
TABLES = usual_names("patients")

# MIT-BIH Arrhythmia took these two records from one tape.
_SAME_SUBJECT = {"202": "201"}


def read_patients(source: Source, headers: list[str], encoding: str = UTF_8) -> dict[str, str | None]:
    """Each header's patient: from a table of patients if there is one, and otherwise the record's own name."""
    paths = {header: PurePosixPath(header) for header in headers}
    tables = _tables(source)
    if not tables:
        return {header: _SAME_SUBJECT.get(path.stem, path.stem) for header, path in paths.items()}
    named: dict[str, str] = {}
    for table in tables:
        for record, patient in _rows(source, table, encoding):
            if named.setdefault(_key(f"{PurePosixPath(table).parent}/{record}"), patient) != patient:
                raise DataRefused(f"{PurePosixPath(table).name} gives one record to two patients.")
    # A row names a record by its path from the table, or by its stem alone.
    return {
        header: named.get(_key(header))
        or next(
            (named[key] for above in path.parents if (key := _key(f"{above}/{path.name}")) in named), None
        )
        for header, path in paths.items()
    }


def _tables(source: Source) -> list[str]:
    """At most one to a folder."""
    by_folder: dict[PurePosixPath, str] = {}
    paths = [PurePosixPath(name) for name in source.names if name.rpartition("/")[2].lower() in TABLES]
    for path in sorted(paths, key=lambda path: TABLES.index(path.name.lower())):
        by_folder.setdefault(path.parent, str(path))
    return list(by_folder.values())


def _rows(source: Source, name: str, encoding: str) -> list[tuple[str, str]]:
    columns = ["record_id", "patient_id"]
    try:
        data = read_file(source, name, "table", MAX_TABLE_BYTES)
        table = (
            read_table(data, name, Encoding(encoding, "rhythm"), columns).to_pandas().dropna(subset=columns)
        )
    except (UnreadableTable, Unusable) as error:
        raise UnreadableTable(f"{PurePosixPath(name).name} cannot be read: {error}.") from None
    return list(zip(identifiers(table["record_id"]), identifiers(table["patient_id"]), strict=True))


def _key(path: str) -> str:
    return str(PurePosixPath(path.replace("\\", "/"))).casefold().removesuffix(".hea").removesuffix(".dat")
