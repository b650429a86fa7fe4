"""Guessing from a table's column names and first rows what it holds."""

import re
from typing import Any

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from wardflow.icu.sources.variables import CodeBook, Mapped
from wardflow.tabular.cells import yes_or_no
from wardflow.tabular.files import as_text
from wardflow.tabular.header import name_key

_ID = "(id|no|num|number|nr|key)"
_AT = "(date)?(time|timestamp|date|dttm|dt|ts|at|on|hours?|minutes?|offset)?(utc|local)?"
# Roles take their columns in this order, each by the first of its patterns that fits a free column.
_PATTERNS = {
    "into": [f"(merged)?into(patient)?{_ID}?|(new|surviving|survivor)(patient|mrn){_ID}?"],
    "stay": [
        f"(icu|unit|patientunit)?stay{_ID}?",
        f"(encounter|enc|visit|admission|hadm|episode|case|record){_ID}",
        f"encounter|visit|.*csn{_ID}?",
    ],
    "patient": [f"(old|merged)?(patient|pat|subject|person|pt){_ID}?|(old|pat|patient)?mrn|pid"],
    "key": [f"(event|result|obs|observation|measurement|labevent|chartevent){_ID}"],
    "birth": [f"dob|dateofbirth|yearofbirth|born|birth(year|day)?{_AT}"],
    "death": [f"dod|(date|time)ofdeath|(death|died|deceased)(?=.){_AT}"],
    "onset": [f".*onset{_AT}|(outcome|sepsis|label)(?=.){_AT}"],
    "available": [
        f"(available|avail|store|stored|resulted|issued|reported|released|verified|filed|entered|entry){_AT}",
        f"(result|report)(?=.){_AT}",
    ],
    "updated": [f"(last)?(updated?|modified){_AT}"],
    "start": [
        f"(icu|unit|stay)(in|start|admit|admitted|admission){_AT}|intime",
        f"(admit|admitted|admission|adm|encounterstart){_AT}",
    ],
    "discharge": [
        f"(icu|unit|stay)(out|end|discharged?){_AT}|outtime",
        f"(discharged?|disch|encounterend){_AT}",
    ],
    "from": [f"(start|started|begin){_AT}"],
    "until": [f"(end|ended|stop|stopped){_AT}"],
    "time": [
        f"(chart|measurement|event|obs|observation|collection|specimen|sample|order|prediction)(?=.){_AT}",
        f"(charted|measured|observed|recorded|taken|collected|effective|drawn|ordered){_AT}",
        "datetime|timestamp|date|when|ts|iculos",
        "(time|hours?|minutes?|mins|seconds|offset)(since|from)?(admission|admit)?",
    ],
    "clock": ["time|timeofday|clock"],
    "code": [
        "(item|local|lab|test|obs|observation|component|concept|event|loinc|parameter|variable|measure)?code",
        f"(item|component|test|concept){_ID}|loinc",
        "(variable|parameter|param|item|test|component|measure|measurement|observation|analyte)(name|type)?",
        "(concept|signal|drug|medication|event|vital|lab|order)(name|type)?",
    ],
    "description": ["description|display|(code|item|test|component|lab|variable)(name|description|desc)"],
    "value": [
        "(result|obs|observation|ord|measurement)?(valuenum|numericvalue|numvalue|valueasnumber)",
        "(result|obs|observation|meas|measurement)?(value|val)|result|reading|rate",
    ],
    "text": ["value|result|(ord|result|text)(value|text)|valuetext|valueasstring"],
    "unit": ["(value|result|rate|reference)?(units?|uom)(ofmeasure)?"],
    "comparator": ["comparator|operator"],
    "status": ["(result|obs)?status"],
    "deleted": ["(is)?deleted|op|operation|action"],
    "site": ["(site|hospital|facility|centre|center|careunit|ward)(id|name)?"],
    "label": [
        "label|outcome|target|y|booleanvalue",
        ".*(label|outcome|mortality|expireflag)|sepsis|septic",
        "(inhospital|hospital|icu)?(death|died|dead|deceased|expired)(inhospital|inicu|flag)?",
    ],
    "name": ["name|label"],
}
KNOWN_NAMES = {"stayid", "patientid", "subjectid", "personid", "encounterid", "mrn", "stay", "patient"}
_EVENT_ROLES = ("stay", "patient", "time", "clock", "available", "updated", "status", "deleted", "key")
_LONG_ROLES = ("code", "description", "value", "text", "unit", "comparator")
_TIMES = ("birth", "death", "onset", "available", "updated", "start", "discharge", "from", "until")
_LIKE_A_DATE = r"^\d{1,4}[-/. ]\w{1,9}[-/. ]\d{1,4}"


def guess_tables(sample: pa.Table, variables: list[Mapped]) -> dict[str, dict[str, Any]]:
    """Table mappings by what they hold. One file may hold events, stays and outcomes at once."""
    book = CodeBook(variables)
    groups = {
        name: {variables[m.variable].entry.group for m in book.find(name)[1]} for name in sample.column_names
    }
    statics = [name for name, found in groups.items() if found == {"static"}]
    measures = [name for name, found in groups.items() if found - {"static"}]
    roles = _roles(sample, [name for name, found in groups.items() if not found])
    who = _pick(roles, "stay", "patient")
    if "into" in roles and "patient" in roles:
        return {"merges": {"holds": "merges", "columns": _pick(roles, "patient", "into")}}
    if not who:
        columns = _pick(roles, "code", "description")
        return {"codes": {"holds": "codes", "columns": columns}} if len(columns) == 2 else {}
    if name_key(roles.get("time", "")) == "predictiontime" and "label" in roles:
        return {"labels": {"holds": "labels", "columns": _pick(roles, "stay", "patient", "time", "label")}}
    found = {}
    if "code" in roles and "time" not in roles and "from" in roles and not statics:
        roles["time"] = roles.pop("from")
    if "time" in roles and "code" in roles:
        columns = _pick(roles, *_EVENT_ROLES, *_LONG_ROLES) | (
            {"end": roles.pop("until")} if "until" in roles else {}
        )
        found["events"] = {"columns": columns} | ({"values": statics} if statics else {})
    elif "time" in roles and (measures or not {"label", "start", "from"} & set(roles)):
        found["events"] = {"columns": _pick(roles, *_EVENT_ROLES)}
    return found | _about_stays(sample, roles, statics, has_events=bool(found))


def _about_stays(
    sample: pa.Table, roles: dict[str, str], statics: list[str], has_events: bool
) -> dict[str, dict[str, Any]]:
    found: dict[str, dict[str, Any]] = {}
    who, version = _pick(roles, "stay", "patient"), {} if has_events else _pick(roles, "updated", "deleted")
    period = {
        "start": roles.get("start", roles.get("from")),
        "end": roles.get("discharge", roles.get("until")),
    }
    about = {role: column for role, column in period.items() if column} | _pick(
        roles, "site", "birth", "death"
    )
    if set(about) - {"birth", "death"} or ("stay" in who and (about or (statics and not has_events))):
        found["stays"] = {"holds": "stays", "columns": who | about | version}
    elif "patient" in who and (about or (statics and not has_events)):
        found["patients"] = {
            "holds": "patients",
            "columns": _pick(roles, "patient", "birth", "death") | version,
        }
    if "label" in roles or "onset" in roles:
        columns = who | _pick(roles, "label", "onset")
        if "time" in roles and "onset" not in roles and not has_events and _is_one_row_each(sample, who):
            columns["onset"] = roles["time"]
        elif "time" in roles and "onset" not in roles and not _is_one_row_each(sample, who, roles["label"]):
            columns["time"] = roles["time"]
        found["outcomes"] = {"holds": "outcomes", "columns": columns | version}
    return found


def _is_one_row_each(sample: pa.Table, who: dict[str, str], *columns: str) -> bool:
    """Whether each stay has one row or, given columns, one value of them."""
    rows = sample.group_by([*who.values(), *columns]).aggregate([]) if columns else sample
    return len(rows) == len(sample.group_by(list(who.values())).aggregate([]))


def _pick(roles: dict[str, str], *wanted: str) -> dict[str, str]:
    return {role: roles[role] for role in wanted if role in roles}


def _roles(sample: pa.Table, free: list[str]) -> dict[str, str]:
    roles = {}
    for role, patterns in _PATTERNS.items():
        fitting = (name for pattern in patterns for name in free if re.fullmatch(pattern, name_key(name)))
        if name := next((name for name in fitting if _suits(role, as_text(sample[name]).drop_null())), None):
            roles[role] = name
            free.remove(name)
    dated = [name for name in free if _share(as_text(sample[name]).drop_null(), _LIKE_A_DATE) > 0.9]
    if dated and not _pick(roles, "time", "from", "start"):
        roles["time"] = dated[0]
    if "time" not in roles and "available" in roles:
        roles["time"] = roles.pop("available")
    ids = [name for name in free if name_key(name).endswith("id")]
    if ids and not _pick(roles, "stay", "patient") and ("time" in roles or "code" not in roles):
        roles["stay"] = ids[0]
    # Beside a value, a name is that of the test. Elsewhere it may be the patient's.
    if "name" in roles and ("value" in roles or not _pick(roles, "stay", "patient")):
        roles.setdefault("description" if "code" in roles else "code", roles["name"])
    if "description" in roles and "value" in roles and "code" not in roles:
        roles["code"] = roles.pop("description")
    return roles


def _suits(role: str, cells: pa.Array) -> bool:
    if not len(cells):
        return role not in ("label", "clock")
    if role == "label":
        return _is_yes_or_no(cells)
    if role == "clock":
        return _share(cells, r"^\d{1,2}:\d\d") > 0.9
    if role == "time":
        return _share(cells, r"^\d{1,2}:\d\d") < 0.5
    if role in _TIMES:
        return _share(cells, r"\d") > 0.5 and (role in ("start", "from") or not _is_yes_or_no(cells))
    return True


def _is_yes_or_no(cells: pa.Array) -> bool:
    return bool(np.isfinite(yes_or_no(cells)).mean() > 0.9)


def _share(cells: pa.Array, pattern: str) -> float:
    return pc.match_substring_regex(cells, pattern).true_count / max(len(cells), 1)
