"""One FHIR R4 resource as rows of the flat tables that the `fhir` preset maps."""

from collections.abc import Callable, Iterator, Mapping
from typing import Any

from wardflow.icu.sources.drugs import MEDICATION
from wardflow.icu.sources.exports.dispositions import as_disposition
from wardflow.icu.sources.formats.fhir.codings import codes, display, drug_codes, words
from wardflow.icu.sources.specimens import specimen_kind
from wardflow.icu.sources.variables import OR

Resource = Mapping[str, Any]
Row = dict[str, Any]
Resolve = Callable[[Any], str | None]
"""Gives the id that a Reference names."""

_COMMON = ("id", "status", "updated")
_EVENT = ("patient", "encounter", "effective", "end", "issued", "code", "display", "value", "text", "unit")
_CIRCUMSTANCES = ("specimen", "specimen_id", "route", "negated", "order_id", "modified", "focus")
COLUMNS = {
    "Observation": (*_COMMON, *_EVENT, "comparator", "absent", *_CIRCUMSTANCES),
    "Encounter": (
        *_COMMON, "patient", "start", "end", "class", "type", "location", "part_of", "died", "open", "inpatient"
    ),
    "Patient": (*_COMMON, "gender", "birth", "death", "died", "replaced_by"),
    "Medication": ("reference", "display", "codes"),
    "Condition": (*_COMMON, "patient", "encounter", "recorded", "diagnosis", "negated", "modified"),
    "Specimen": ("id", "patient", "type"),
}  # fmt: skip
_ACTS = ("MedicationAdministration", "Procedure", "ServiceRequest")
_TIMES = ("effectiveDateTime", "effectiveInstant", "performedDateTime", "authoredOn", "occurrenceDateTime")
_OPEN = dict.fromkeys(["arrived", "triaged", "in-progress", "onleave"], "1") | {"finished": "0"}
_INPATIENT = dict.fromkeys(["IMP", "ACUTE", "NONAC", "ICU"], "1") | dict.fromkeys(
    ["AMB", "HH", "VR", "FLD", "PRENC"], "0"
)
_DIED = dict.fromkeys(["hosp", "long", "psy", "306689006"], "0") | {"371828006": "1"}
"""The dispositions of FHIR and SNOMED CT that are no plain words."""
_NUBC_SYSTEMS = ("nubc", "v2-0112", "v2/0112", "2.16.840.1.113883.6.301.5", "2.16.840.1.113883.12.112")
_NUBC_DIED = {"20": "1", "41": "1"} | {
    f"{code:02}": "0" for code in (*range(1, 8), 21, 43, 50, 51, *range(61, 67), 69, 70, *range(81, 96))
}
_UNCONFIRMED = {"unconfirmed", "provisional", "differential", "refuted"}


def rows_of(resource: Resource, resolve: Resolve) -> Iterator[tuple[str, Row]]:
    """Each with the name of its table. Observation also holds orders and treatments."""
    kind = resource.get("resourceType")
    common = {
        "id": resource.get("id"),
        "status": resource.get("status"),
        "updated": resource.get("meta", {}).get("lastUpdated"),
        "patient": _patient(resource.get("subject") or {}, resolve),
    }
    if kind == "Observation" or kind in _ACTS:
        yield from (("Observation", common | row) for row in _events(resource, resolve))
    elif kind == "Encounter":
        yield kind, common | _encounter(resource, resolve)
    elif kind == "Patient":
        yield kind, common | _person(resource, resolve)
    elif kind == "Condition":
        yield kind, common | _condition(resource, resolve)
    elif kind == "Specimen":
        yield kind, common | {"type": _specimen_words(resource)}
    elif kind == "Medication" and common["id"]:
        parents = OR.join(f"/{code}" for code in _medication_codes(resource))
        name = display(resource.get("code", {}))
        yield kind, {"reference": f"{MEDICATION}{common['id']}", "display": name, "codes": parents}


def _patient(subject: Resource, resolve: Resolve) -> str | None:
    """A group, a device or a place may have the same id as a patient."""
    kinds = {subject.get("type"), *subject.get("reference", "").split("/")}
    return None if kinds & {"Group", "Device", "Location"} else resolve(subject)


def _person(resource: Resource, resolve: Resolve) -> Row:
    links = [link["other"] for link in resource.get("link", []) if link.get("type") == "replaced-by"]
    return {
        "gender": resource.get("gender"),
        "birth": resource.get("birthDate"),
        "death": resource.get("deceasedDateTime"),
        "died": {True: "1", False: "0", None: None}[resource.get("deceasedBoolean")],
        "replaced_by": resolve(links[0]) if links else None,
    }


def _encounter(resource: Resource, resolve: Resolve) -> Row:
    places = [entry.get("location", {}) for entry in resource.get("location", [])]
    kind = resource.get("class", {}).get("code")
    return {
        "start": resource.get("period", {}).get("start"),
        "end": resource.get("period", {}).get("end"),
        "class": kind,
        "type": next((c.get("code") for t in resource.get("type", []) for c in t.get("coding", [])), None)
        or display(next(iter(resource.get("type", [])), {})),
        "location": places[0].get("display") or resolve(places[0]) if places else None,
        "part_of": resolve(resource.get("partOf")),
        "died": _disposition(resource.get("hospitalization", {}).get("dischargeDisposition", {})),
        "open": _OPEN.get(resource.get("status", "")),
        "inpatient": _INPATIENT.get(kind),
    }


def _condition(resource: Resource, resolve: Resolve) -> Row:
    """Its onset is left aside: that says when it began, and not when it was known."""
    verified = set(words(resource.get("verificationStatus", {})))
    codings = (coding for coding in resource.get("code", {}).get("coding", []) if "code" in coding)
    return {
        "status": "entered-in-error" if "entered-in-error" in verified else resource.get("status"),
        "encounter": resolve(resource.get("encounter")),
        "recorded": resource.get("recordedDate"),
        "diagnosis": OR.join(f"{coding.get('system', '')}|{coding['code']}" for coding in codings),
        "negated": "1" if verified & _UNCONFIRMED else None,
        "modified": "1" if resource.get("modifierExtension") else None,
    }


def _disposition(concept: Resource) -> str | None:
    """Each of its words, for the role `died`. A number has a meaning only in its own system."""
    known = _DIED | {
        str(coding["code"]): _NUBC_DIED[str(coding["code"]).zfill(2)]
        for coding in concept.get("coding", [])
        if any(name in coding.get("system", "").casefold() for name in _NUBC_SYSTEMS)
        and str(coding.get("code")).zfill(2) in _NUBC_DIED
    }
    return OR.join(known.get(word) or as_disposition(word) for word in words(concept)) or None


def _events(resource: Resource, resolve: Resolve) -> Iterator[Row]:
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
        "negated": "1" if not is_result and _is_negated(resource) else None,
        "modified": "1" if resource.get("modifierExtension") else None,
        "focus": "1" if _is_of_another(resource, resolve) else None,
    }
    if resource["resourceType"] == "ServiceRequest" and resource.get("status") in (
        "active",
        "completed",
        None,
    ):
        shared["status"] = "ordered"  # even once it is completed, its time is that of the request
    if is_result and "specimen" in resource:
        shared |= _specimen(resource, resolve)
    if resource["resourceType"] == "MedicationAdministration":
        yield shared | _dose(resource, resolve)
        return
    parts = resource.get("component", [])
    has_own_value = any(name.startswith("value") for name in resource)
    for part in [resource, *parts] if has_own_value or not parts else parts:
        yield shared | _value(part)


def _is_negated(act: Resource) -> bool:
    """Forbidden, or only thought of. A status that takes it back is a retraction."""
    is_idea = act.get("status") in ("draft", "preparation") or act.get("intent") in (
        "proposal",
        "plan",
        "option",
    )
    return is_idea or act.get("doNotPerform") is True


def _is_of_another(resource: Resource, resolve: Resolve) -> bool:
    """Such as the heart rate of a fetus, in its mother's record."""
    people = (focus for focus in resource.get("focus", []) if "Device/" not in focus.get("reference", ""))
    return any(resolve(focus) != resolve(resource.get("subject")) or not resolve(focus) for focus in people)


def _contained(resource: Resource, reference: Resource) -> Resource | None:
    inner = resource.get("contained", [])
    return next((part for part in inner if f"#{part.get('id')}" == reference.get("reference")), None)


def _specimen(observation: Resource, resolve: Resolve) -> Row:
    reference = observation["specimen"]
    if contained := _contained(observation, reference):
        return {"specimen": _specimen_words(contained)}
    label = reference.get("display", "")  # often only a tube's number
    return {"specimen": label if specimen_kind(label) else None, "specimen_id": resolve(reference)}


def _specimen_words(specimen: Resource) -> str | None:
    is_unfit = specimen.get("status") in ("unsatisfactory", "entered-in-error")
    return "unsatisfactory" if is_unfit else ", ".join(words(specimen.get("type", {}))) or None


def _medication_codes(medication: Resource) -> list[str]:
    concepts = [medication.get("code", {})]
    for item in medication.get("ingredient", []):
        concepts.append(
            item.get("itemCodeableConcept") or {"text": item.get("itemReference", {}).get("display", "")}
        )
    return [code for concept in concepts for code in drug_codes(concept)]


def _dose(given: Resource, resolve: Resolve) -> Row:
    reference, dosage = given.get("medicationReference", {}), given.get("dosage", {})
    concept = given.get("medicationCodeableConcept") or {"text": reference.get("display", "")}
    found = drug_codes(concept)
    if contained := _contained(given, reference):
        found, concept = _medication_codes(contained), contained.get("code", concept)
    elif target := resolve(reference):
        found.insert(0, MEDICATION + target)
    rate = dosage.get("rateQuantity", {})
    value, unit = rate.get("value"), _unit(rate)
    above, below = (dosage.get("rateRatio", {}).get(name, {}) for name in ("numerator", "denominator"))
    if "value" in above and below.get("value"):
        value, unit = above["value"] / below["value"], f"{_unit(above)}/{_unit(below)}"
    how = {
        "route": ", ".join(words(dosage.get("route", {}))) or None,
        "order_id": resolve(given.get("request")),
    }
    return {"code": OR.join(found), "display": display(concept), "value": value, "unit": unit} | how


def _value(part: Resource) -> Row:
    concept, quantity, absent = (
        part.get("code") or {},
        part.get("valueQuantity") or {},
        part.get("dataAbsentReason"),
    )
    return {
        "code": codes(concept),
        "display": display(concept),
        "value": quantity.get("value", part.get("valueInteger", part.get("valueBoolean"))),
        "text": part.get("valueString") or display(part.get("valueCodeableConcept", {})),
        "unit": _unit(quantity),
        "comparator": quantity.get("comparator"),
        "absent": absent and (codes(absent).partition(OR)[0] or "unknown"),
    }


def _unit(quantity: Resource) -> str | None:
    return quantity.get("code") or quantity.get("unit")
