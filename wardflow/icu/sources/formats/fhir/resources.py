"""FHIR R4 resources, from bulk NDJSON or bundles, as chunks of flat tables."""

import io
import json
import re
from collections import defaultdict
from collections.abc import Iterator, Mapping
from pathlib import Path
from typing import Any

import numpy as np
import pyarrow as pa

from wardflow.icu.sources.formats.fhir.rows import COLUMNS, Resolve, Resource, Row, rows_of
from wardflow.tabular.encoding import Encoding
from wardflow.tabular.errors import UnreadableTable
from wardflow.tabular.files import Chunk, check_expansion, open_as_utf8, table_of

FHIR_SUFFIX = re.compile(r"\.(ndjson|jsonl|json)(\.gz)?$", re.IGNORECASE)
MAX_DOCUMENT_BYTES = 128 * 2**20
_CHUNK_RESOURCES = 50_000
_OF_LABELS = ("Patient", "Encounter")


def read_resources(path: Path, encoding: Encoding, *, conditions: bool = False) -> Iterator[Chunk]:
    """Chunks named as the tables of `COLUMNS`. Without `conditions`, those are passed over."""
    waiting: dict[str, list[tuple[int, Row]]] = defaultdict(list)
    broken: dict[str | None, list[int]] = defaultdict(list)
    seen = set[str]()
    for number, (resource, resolve) in enumerate(_resources(path, encoding), start=1):
        try:
            is_wanted = conditions or resource.get("resourceType") != "Condition"
            for table, row in list(rows_of(resource, resolve)) if is_wanted else ():
                waiting[table].append((number, row))
                seen.add(table)
        except (AttributeError, TypeError, KeyError, IndexError):
            broken[_table_of_broken(resource)].append(number)
        if number % _CHUNK_RESOURCES == 0:
            yield from _chunks(waiting)
    yield from _chunks(waiting)
    for name, numbers in broken.items():
        name = name or next((table for table in _OF_LABELS if table in seen), "Observation")
        yield Chunk(name, table_of(COLUMNS[name], []), np.arange(0), numbers)


def _table_of_broken(resource: Any) -> str | None:
    """By the types that a resource or a line still shows. None if it could be any of its file's."""
    text = resource.decode(errors="replace") if isinstance(resource, bytes) else json.dumps(resource)
    kinds = re.findall(r'"resourceType"\s*:\s*"(\w+)"', text)
    tables = [table for table in (*_OF_LABELS, *kinds[:1]) if table in kinds and table in COLUMNS]
    return tables[0] if tables else "Observation" if kinds and "Bundle" not in kinds else None


def _chunks(waiting: dict[str, list[tuple[int, Row]]]) -> Iterator[Chunk]:
    while waiting:
        name, rows = waiting.popitem()
        cells = [[row.get(column) for column in COLUMNS[name]] for _, row in rows]
        yield Chunk(name, table_of(COLUMNS[name], cells), np.array([number for number, _ in rows]))


def _resources(path: Path, encoding: Encoding) -> Iterator[tuple[Any, Resolve]]:
    for document in _documents(path, encoding):
        is_bundle = isinstance(document, dict) and document.get("resourceType") == "Bundle"
        listed = document.get("entry") or [] if is_bundle else [{"resource": document}]
        entries = [entry for entry in listed if isinstance(entry, dict)]
        for entry in entries:
            if isinstance(resource := entry.get("resource"), dict) and "fullUrl" in entry:
                resource.setdefault("id", _last_part(str(entry["fullUrl"])))
            elif resource is None and isinstance(request := entry.get("request"), dict):
                entry["resource"] = _deletion(request)
        ids = {
            str(e["fullUrl"]): e["resource"].get("id")
            for e in entries
            if "fullUrl" in e and isinstance(e.get("resource"), dict)
        }

        def resolve(reference: Any, ids: Mapping[str, Any] = ids) -> str | None:
            target = (reference or {}).get("reference")
            return target and (ids.get(target) or _last_part(target))

        yield from ((entry.get("resource", {}), resolve) for entry in entries)


def _deletion(request: Resource) -> Resource:
    kind, _, name = str(request.get("url", "")).partition("/")
    return (
        {"resourceType": kind, "id": name, "status": "deleted"} if request.get("method") == "DELETE" else {}
    )


def _last_part(reference: str) -> str:
    return re.split("[/:]", reference.partition("/_history")[0])[-1]


def _documents(path: Path, encoding: Encoding) -> Iterator[Any]:
    """One JSON document, or one per line. A line that is not JSON is given as it is."""
    size, unpacked, last_is_whole = path.stat().st_size, 0, True
    try:
        with open_as_utf8(path, path.name, encoding) as text, io.BufferedReader(text) as stream:
            while line := stream.readline(min(MAX_DOCUMENT_BYTES, max(200 * size, 64 * 2**20)) + 1):
                is_first, unpacked = not unpacked, unpacked + len(line)
                check_expansion(unpacked, size)
                if not line.strip():
                    continue
                document = _parsed(line)
                if document is None and is_first and ".json" in path.name.lower():
                    document = _parsed(line + stream.read(MAX_DOCUMENT_BYTES))
                last_is_whole = document is not None
                yield from document if isinstance(document, list) else [document if last_is_whole else line]
    except UnicodeError:
        raise encoding.refusal() from None
    except (pa.ArrowException, OSError):
        last_is_whole = False
    if not last_is_whole:
        raise UnreadableTable("it is not valid JSON at its end, so it may be cut off or still being written")


def _parsed(data: bytes) -> Any:
    if len(data) > MAX_DOCUMENT_BYTES:
        raise UnreadableTable(
            f"a JSON document is larger than the limit of {MAX_DOCUMENT_BYTES // 2**20} MiB"
        )
    try:
        return json.loads(data)
    except UnicodeError:  # a kind of ValueError, but no fault of this one line
        raise
    except RecursionError:
        raise UnreadableTable("its JSON is nested past the limit of about 1,000 levels") from None
    except ValueError:
        return None
