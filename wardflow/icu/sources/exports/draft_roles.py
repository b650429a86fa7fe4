"""The roles of a table's columns, from their names and its first rows."""

import re
from collections import Counter
from collections.abc import Iterable, Sequence
from typing import Self

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from wardflow.tabular.cells import UNKNOWN_WORDS, yes_or_no
from wardflow.tabular.files import as_text
from wardflow.tabular.header import name_key

_ID = "(id|no|num|number|nr|key)"
_ELAPSED = "hours?|hrs?|minutes?|mins?|seconds|ms|days|offset"
_AT = f"(date|dt)?(time|tm|timestamp|date|dttm|dt|ts|at|on|instant|{_ELAPSED})?(utc|local)?"
_OF = "(lab|vital|test|flo|flowsheet|nursing|resp|cell|drug|med|infusion|intakeoutput)?"
_FLAG = "(yn|flag|ind)?"
_UNIT_STAY = f"(icu|unit|patientunit)?stay{_ID}?"
_VISIT = [
    f"(encounter|encntr|enc|visit|admission|hadm|episode|case|record|hospitali[sz]ation|patienthealthsystemstay){_ID}",
    f"encounter|visit|.*csn{_ID}?",
]
# Roles take their columns in this order, each by the first of its patterns that fits a free column.
_PATTERNS = {
    "into": [f"(merged)?into(patient)?{_ID}?|(new|surviving|survivor)(patient|mrn){_ID}?"],
    "stay": [_UNIT_STAY, *_VISIT],
    "patient": [
        f"(old|merged|unique|master)?(patient|pat|subject|person|pt|pid){_ID}?|(old|pat|patient)?(mrn|e?mpi){_ID}?"
    ],
    "key": [f"(event|result|obs|observation|measurement|labevent|chartevent){_ID}"],
    "birth": [f"dob|dateofbirth|yearofbirth|born|birth(year|day)?{_AT}"],
    "death": [f"dod|(date|time)ofdeath|(death|died|deceased)(?=.){_AT}"],
    "onset": [f".*onset{_AT}|(outcome|sepsis|label)(?=.){_AT}"],
    "available": [
        f"{_OF}(chart|result)?(available|avail|store|stored|resulted|issued|reported|released|verified|filed|"
        f"entered|entry|registered|revised){_AT}",
        f"{_OF}(result|report)(?=.){_AT}",
    ],
    "updated": [f"(last)?(updated?|updt|modified){_AT}"],
    "start": [
        f"(icu|unit|stay)(in|start|admit|admitted|admission){_AT}|intime|indttm",
        f"(hosp)?(admit|admitted|admission|admsn|adm|encounterstart|reg){_AT}",
    ],
    "discharge": [
        f"(icu|unit|stay)(out|end|discharged?){_AT}|outtime|outdttm",
        f"(hosp)?(discharged?|disch|encounterend){_AT}",
    ],
    "from": [f"{_OF}(start|started|begin){_AT}"],
    "until": [f"{_OF}(end|ended|stop|stopped){_AT}"],
    "time": [
        f"{_OF}(collect|collection|specimen|sample|draw|measurement|specimntaken|specimentaken|eventend)(?=.){_AT}|"
        f"{_OF}(measured|observed|taken|collected|effective|drawn|administered|given){_AT}",
        f"{_OF}(chart|event|obs|observation|prediction|admin|infusion|intakeoutput)(?=.){_AT}",
        f"{_OF}(charted|recorded){_AT}",
        "datetime|timestamp|when|ts|iculos",
        "date",
        f"(time|offset)?(time|{_ELAPSED})(since|from)?(admission|admit)?",
        f"{_OF}result(?=.){_AT}",
    ],
    "ordered": [f"{_OF}(order(?=.)|ordered){_AT}"],
    "clock": ["time|timeofday|clock"],
    "code": [
        "(item|local|lab|test|obs|observation|component|concept|event|loinc|parameter|variable|measure)?code|eventcd",
        f"(item|component|test|concept|flomeas){_ID}|loinc",
        "(variable|parameter|param|item|test|component|measure|measurement|observation|analyte)(name|type)?",
        "(concept|signal|drug|medication|med|event|vital|lab|order)(name|type)?",
        "celllabel|respchartvaluelabel|nursingchartcelltypevalname",
    ],
    "description": [
        "description|display|dispname|event(cd)?disp|(code|item|test|component|lab|variable|flomeas)(name|description|desc)"
    ],
    "value": [
        f"{_OF}(result|obs|observation|ord|measurement)?(valuenum(eric)?|numericvalue|numvalue|valueasnumber)",
        f"{_OF}(result|obs|observation|meas|measurement|chart)?(value|val)",
        f"{_OF}(result|reading|rate)",
        f"{_OF}(amount|dose)",
    ],
    "text": [f"{_OF}(value|result|(ord|result|text)(value|text)|valuetext|valueasstring)"],
    "unit": [
        f"{_OF}(value|result|reference|rate)?(units?|uom)(ofmeasure|disp)?|labmeasurenamesystem",
        f"{_OF}(amount|dose)(units?|uom)",
    ],
    "specimen": [f"{_OF}(specimen|sample)(type|source|category|name)?|fluid"],
    "route": [f"{_OF}route(name|category)?"],
    "negated": [f"not(given|done){_FLAG}"],
    "comparator": ["comparator|operator"],
    "status": ["(result|obs)?status(description)?"],
    "deleted": ["(is)?deleted|op|operation|action|error"],
    "site": ["(site|hospital|facility|centre|center|(first)?careunit|ward)(id|name)?"],
    "open": [f"(is)?(open|still(in)?(icu|hospital|patient|admitted)|currentlyadmitted){_FLAG}"],
    "disposition": [
        "(hosp(ital)?)?(disch(arge)?)?(disposition|dispo?)(name|category)?|discharge(location|destination|dto)"
    ],
    "inpatient": [f"(is)?inpatient{_FLAG}"],
    "order": ["(icu|unit)?(stay|visit|admission)(seq|sequence|order|rank)(no|num|number)?"],
    "name": ["name|label"],
}
_LABELS = [
    "label|outcome|target|y|booleanvalue",
    ".*(label|outcome|mortality|expireflag|dischargestatus)|sepsis|septic|"
    "(inhospital|hospital|icu)?(death|died|dead|deceased|expired)(inhospital|inicu|flag)?",
]
_FATES = dict.fromkeys(["expired", "died", "dead", "deceased"], 1) | dict.fromkeys(["alive", "survived"], 0)
_MOST_LABEL_WORDS = 6
_TIMES = ("birth", "death", "onset", "available", "updated", "start", "discharge", "from", "until", "ordered")
_ONLY_ONE = ("stay", "patient", "time", "start", "discharge")
"""Roles in which the wrong one of two columns would give a wrong model, and no error."""
_LIKE_A_DATE = r"^\d{1,4}[-/. ]\w{1,9}[-/. ]\d{1,4}"


class Unsure(str):
    """A column that stands in for a role until the user has answered the question."""

    question: str

    def __new__(cls, column: str, question: str) -> Self:
        made = super().__new__(cls, column)
        made.question = question
        return made


class Headers:
    """What the column names of all of an export's tables say together."""

    def __init__(self, headers: Iterable[Sequence[str]]) -> None:
        keys = [set(map(name_key, header)) for header in headers]
        self.tables_with = Counter(key for header in keys for key in header)
        beside_stays = (key for header in keys if _fitting([_UNIT_STAY], header) for key in header)
        self.admission_ids = set(_fitting(_VISIT, beside_stays))
        """Beside a stay's id, a visit's is that of the hospital admission, and so it is in every table."""
        self.name_anyone = bool(_fitting([*_PATTERNS["stay"], *_PATTERNS["patient"]], self.tables_with))


def onset_stem(column: str) -> str:
    """What a column of onsets is named after.

    >>> onset_stem("AKI_onset_time"), onset_stem("sepsis_date")
    ('aki', 'sepsis')
    """
    return re.sub(r"onset.*|(date)?time$|date$", "", name_key(column))


class Roles(dict[str, str]):
    """The column of each role. `labels` may each hold an outcome, and `free` are the rest."""

    def __init__(self, sample: pa.Table, columns: Sequence[str], headers: Headers, has_statics: bool) -> None:
        self._sample, self._headers, self.free = sample, headers, list(columns)
        self._take("admission", [name for name in columns if name_key(name) in headers.admission_ids])
        with_onset = [re.escape(onset_stem(name)) for name in _fitting(_PATTERNS["onset"], columns)]
        fitting = dict.fromkeys(_fitting([*_LABELS, *with_onset], columns))
        self.labels = [name for name in fitting if self._suits("label", name)]
        self.labels = _fitting(_LABELS[:1], self.labels) or self.labels
        self.free = [name for name in self.free if name not in self.labels]
        for role, patterns in _PATTERNS.items():
            if role == "code" and not self.who:  # a table of codes is keyed by the column that events have
                shared = [name for name in self.free if headers.tables_with[name_key(name)] > 1]
                self._take(role, _fitting(patterns, shared)[:1])
            for pattern in patterns:
                self._take(role, [name for name in _fitting([pattern], self.free) if self._suits(role, name)])
        # A start beside a code is an event's, unless the table also has a stay's facts, such as the age.
        if "code" in self and "from" in self and not has_statics:
            self.setdefault("time", self["from"])
            del self["from"]
        self._fill_gaps()

    @property
    def who(self) -> dict[str, str]:
        return self.pick("stay", "patient")

    def pick(self, *wanted: str) -> dict[str, str]:
        return {role: self[role] for role in wanted if role in self}

    def cells(self, column: str) -> pa.Array:
        return as_text(self._sample[column]).drop_null()

    def distinct(self, *columns: str) -> int:
        """How many different rows these columns have."""
        return len(self._sample.group_by(list(dict.fromkeys(map(str, columns)))).aggregate([]))

    def words(self, column: str) -> dict[str, int] | None:
        """The numbers that a label's words stand for: none are needed for yes and no. None if they are not known."""
        cells = self.cells(column)
        if _is_yes_or_no(cells):
            return {}
        words = {word.casefold() for word in pc.unique(cells).to_pylist()} - UNKNOWN_WORDS
        if not words or not words <= _FATES.keys():
            return None
        return {word: fate for word, fate in _FATES.items() if word in words | {"alive"}}

    def numeric(self) -> dict[str, bool]:
        """Of the free columns that are filled and hold no ids, whether each holds numbers."""
        cells = {name: self.cells(name) for name in self.free if not name_key(name).endswith("id")}
        return {name: share(words, r"^[<>]?-?[\d.,/]+$") > 0.5 for name, words in cells.items() if len(words)}

    def _take(self, role: str, columns: Sequence[str]) -> None:
        if role in self or not columns:
            return
        if role in ("stay", "patient"):  # ids must be those of the other tables
            columns = sorted(columns, key=lambda name: -self._headers.tables_with[name_key(name)])
        first, *others = columns
        self[role] = first
        self.free.remove(first)
        if role in _ONLY_ONE and "into" not in self and not all(self._agree(role, first, o) for o in others):
            self[role] = Unsure(first, f"which of {', '.join(columns)}")

    def _agree(self, role: str, first: str, second: str) -> bool:
        if role in ("stay", "patient"):
            return self.distinct(first) == self.distinct(second) == self.distinct(first, second)
        return bool(self._sample[first].equals(self._sample[second]))

    def _fill_gaps(self) -> None:
        if "ordered" in self and "value" not in self:
            self.setdefault("time", self["ordered"])
        if not self.pick("time", "from", "start"):
            self._take("time", [name for name in self.free if share(self.cells(name), _LIKE_A_DATE) > 0.9])
        if "time" not in self and "available" in self:
            self["time"] = self.pop("available")
        if "time" not in self and "ordered" in self:
            when = self["ordered"]
            self["time"] = Unsure(
                when, f"the column of when a value was measured; {when} may be hours earlier"
            )
        if not self._headers.name_anyone and ("time" in self or "code" not in self):
            self._take("stay", [name for name in self.free if re.fullmatch("(?!rowid).*id", name_key(name))])
        # Beside a value, a name is that of the test. Elsewhere it may be the patient's.
        if "name" in self and ("value" in self or ("code" in self and not self.who)):
            self.setdefault("description" if "code" in self else "code", self["name"])
        if "description" in self and "value" in self and "code" not in self:
            self["code"] = self.pop("description")

    def _suits(self, role: str, column: str) -> bool:
        cells = self.cells(column)
        if not len(cells):
            return role not in ("label", "clock", "open", "inpatient", "order", "disposition")
        if role == "label":
            has_few_words = len(pc.unique(cells)) <= _MOST_LABEL_WORDS and not share(cells, r"\d")
            return self.words(column) is not None or (name_key(column) == "outcome" and has_few_words)
        if role in ("open", "inpatient", "negated"):
            return _is_yes_or_no(cells)
        if role == "order":
            return share(cells, r"^\d+$") == 1
        if role == "clock":
            return share(cells, r"^\d{1,2}:\d\d") > 0.9
        if role == "time":
            return share(cells, r"^\d{1,2}:\d\d") < 0.5
        if role in ("specimen", "disposition"):  # words, and not a specimen's number or a site's own codes
            return share(cells, r"\d") < 0.5
        if role in _TIMES:
            return share(cells, r"\d") > 0.5 and (role in ("start", "from") or not _is_yes_or_no(cells))
        return True


def _fitting(patterns: Sequence[str], columns: Iterable[str]) -> list[str]:
    """In the order of the patterns."""
    names = list(columns)
    return list(dict.fromkeys(n for p in patterns for n in names if re.fullmatch(p, name_key(n))))


def _is_yes_or_no(cells: pa.Array) -> bool:
    return bool(np.isfinite(yes_or_no(cells)).mean() > 0.9)


def share(cells: pa.Array, pattern: str) -> float:
    """Of the cells, how many the pattern fits."""
    return pc.match_substring_regex(cells, pattern).true_count / max(len(cells), 1)
