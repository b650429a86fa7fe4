"""FHIR R4 resources, from bulk NDJSON or bundles, as flat tables that the `fhir` preset maps."""

import io
import json
import re
from collections import defaultdict
from collections.abc import Callable, Iterator, Mapping
from pathlib import Path
from typing import Any

import numpy as np
import pyarrow as pa

from wardflow.icu.sources.variables import OR
from wardflow.tabular.encoding import Encoding
from wardflow.tabular.errors import UnreadableTable
from wardflow.tabular.files import Chunk, check_expansion, open_as_utf8, table_of

FHIR_SUFFIX = re.compile(r"\.(ndjson|jsonl|json)(\.gz)?$", re.IGNORECASE)
MAX_DOCUMENT_BYTES = 128 * 2**20
_CHUNK_RESOURCES = 50_000

_Resource = Mapping[str, Any]
_Row = dict[str, Any]
_Resolve = Callable[[Any], str | None]
_COMMON = ("id", "status", "updated")
_EVENT = ("patient", "encounter", "effective", "end", "issued", "code", "display", "value", "text", "unit")
COLUMNS = {
    "Observation": (*_COMMON, *_EVENT, "comparator", "absent"),
    "Encounter": (*_COMMON, "patient", "start", "end", "class", "type", "location", "part_of"),
    "Patient": (*_COMMON, "gender", "birth", "death", "replaced_by"),
}
_ACTS = ("MedicationAdministration", "Procedure", "ServiceRequest")
_TIMES = ("effectiveDateTime", "effectiveInstant", "performedDateTime", "authoredOn")


def read_resources(path: Path, encoding: Encoding) -> Iterator[Chunk]:
    """Chunks named Observation (which also holds orders and treatments), Encounter and Patient."""
    waiting: dict[str, list[tuple[int, _Row]]] = defaultdict(list)
    broken = []
    for number, (resource, resolve) in enumerate(_resources(path, encoding), start=1):
        try:
            for table, row in list(_rows(resource, resolve)):
                waiting[table].append((number, row))
        except (AttributeError, TypeError, KeyError, IndexError):
            broken.append(number)
        if number % _CHUNK_RESOURCES == 0:
            yield from _chunks(waiting)
    yield from _chunks(waiting)
    if broken:
        yield Chunk("Observation", table_of(COLUMNS["Observation"], []), np.arange(0), broken)


def _chunks(waiting: dict[str, list[tuple[int, _Row]]]) -> Iterator[Chunk]:
    while waiting:
        name, rows = waiting.popitem()
        cells = [[row.get(column) for column in COLUMNS[name]] for _, row in rows]
        yield Chunk(name, table_of(COLUMNS[name], cells), np.array([number for number, _ in rows]))


def _resources(path: Path, encoding: Encoding) -> Iterator[tuple[Any, _Resolve]]:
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


def _deletion(request: _Resource) -> _Resource:
    kind, _, name = str(request.get("url", "")).partition("/")
    return (
        {"resourceType": kind, "id": name, "status": "deleted"} if request.get("method") == "DELETE" else {}
    )


def _last_part(reference: str) -> str:
    return re.split("[/:]", reference.partition("/_history")[0])[-1]


def _documents(path: Path, encoding: Encoding) -> Iterator[Any]:
    """One JSON document, or one per line. A line that is not JSON gives None."""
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
                yield from document if isinstance(document, list) else [document]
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


def _rows(resource: _Resource, resolve: _Resolve) -> Iterator[tuple[str, _Row]]:
    kind = resource.get("resourceType")
    common = {
        "id": resource.get("id"),
        "status": resource.get("status"),
        "updated": resource.get("meta", {}).get("lastUpdated"),
        "patient": resolve(resource.get("subject")),
    }
    if kind == "Observation" or kind in _ACTS:
        yield from (("Observation", common | row) for row in _events(resource, resolve))
    elif kind == "Encounter":
        yield kind, common | _encounter(resource, resolve)
    elif kind == "Patient":
        links = [link["other"] for link in resource.get("link", []) if link.get("type") == "replaced-by"]
        facts = {"gender": resource.get("gender"), "birth": resource.get("birthDate")}
        death = resource.get("deceasedDateTime") or ("undated" if resource.get("deceasedBoolean") else None)
        yield kind, common | facts | {"death": death, "replaced_by": resolve(links[0]) if links else None}


def _encounter(resource: _Resource, resolve: _Resolve) -> _Row:
    places = [entry.get("location", {}) for entry in resource.get("location", [])]
    return {
        "start": resource.get("period", {}).get("start"),
        "end": resource.get("period", {}).get("end"),
        "class": resource.get("class", {}).get("code"),
        "type": _codes(next(iter(resource.get("type", [])), {})).partition(OR)[0],
        "location": places[0].get("display") or resolve(places[0]) if places else None,
        "part_of": resolve(resource.get("partOf")),
    }


def _events(resource: _Resource, resolve: _Resolve) -> Iterator[_Row]:
    period = resource.get("effectivePeriod") or resource.get("performedPeriod") or {}
    moment = next((resource[name] for name in _TIMES if name in resource), None)
    # What was measured over a period, such as urine, is known at its end.
    is_result = resource["resourceType"] == "Observation"
    shared = {
        "id": resource.get("id") and f"{resource['resourceType']}/{resource['id']}",
        "encounter": resolve(resource.get("encounter") or resource.get("context")),
        "effective": moment or (is_result and period.get("end")) or period.get("start"),
        "end": moment or period.get("end"),
        "issued": resource.get("issued"),
    }
    parts = resource.get("component", [])
    has_own_value = any(name.startswith("value") for name in resource)
    for part in [resource, *parts] if has_own_value or not parts else parts:
        yield shared | _value(part)


def _value(part: _Resource) -> _Row:
    concept = part.get("code") or part.get("medicationCodeableConcept") or {}
    quantity = part.get("valueQuantity") or part.get("dosage", {}).get("rateQuantity") or {}
    absent = part.get("dataAbsentReason")
    return {
        "code": _codes(concept),
        "display": _display(concept),
        "value": quantity.get("value", part.get("valueInteger", part.get("valueBoolean"))),
        "text": part.get("valueString") or _display(part.get("valueCodeableConcept", {})),
        "unit": quantity.get("code") or quantity.get("unit"),
        "comparator": quantity.get("comparator"),
        "absent": absent and (_codes(absent).partition(OR)[0] or "unknown"),
    }


def _codes(concept: _Resource) -> str:
    codes = [str(coding["code"]) for coding in concept.get("coding", []) if "code" in coding]
    return OR.join(codes) or concept.get("text", "")


def _display(concept: _Resource) -> str | None:
    displays = (coding.get("display") or coding.get("code") for coding in concept.get("coding", []))
    return concept.get("text") or next(displays, None)
