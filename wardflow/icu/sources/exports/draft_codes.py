"""The built-in variables that an export's codes stand for: by a standard code, or by a name that its rows bear out."""

import re
from collections import defaultdict
from collections.abc import Iterator
from dataclasses import dataclass, field
from typing import TYPE_CHECKING, Any

import pyarrow.compute as pc

from wardflow.core.progress import progress
from wardflow.icu.sources.exports.layout import Piece
from wardflow.icu.sources.matching import Context, Doubt, Samples, doubt, names_nothing
from wardflow.icu.sources.specimens import GASES_OF_ANY_BLOOD, specimen_kind
from wardflow.icu.sources.variable_map import CLINICIANS_ACTIONS
from wardflow.icu.sources.variables import OR, CodeBook, Mapped, Match, mapped_variables
from wardflow.tabular.header import name_key

if TYPE_CHECKING:
    from wardflow.icu.sources.exports.format import MappedFormat

_MOST_CODES = 200_000
_MOST_DOUBTS_SHOWN = 30
_LOINC = re.compile(r"\b\d{3,6}-\d$")
_SPECIMEN = re.compile("(bloodgas|bg|abg)?(specimen|sample)(type|source)?")


@dataclass(frozen=True)
class _Candidate:
    code: str
    match: Match
    name: str | None  # by which it was found; None for a standard code
    doubt: Doubt | None = None


@dataclass
class Codes:
    """An export's codes, with their descriptions and some of their values."""

    descriptions: dict[str, set[str]] = field(default_factory=lambda: defaultdict(set))
    listed: dict[str, tuple[str, str]] = field(
        default_factory=dict
    )  # by a table of codes, with their parents
    timed: set[str] = field(default_factory=set)
    samples: Samples = field(default_factory=Samples)

    def add(self, piece: Piece, is_given: bool) -> None:
        rows, roles = piece.rows, piece.rows.column_names
        if piece.holds == "codes":
            self.listed |= {
                r["code"]: (r.get("description") or "", r.get("parent") or "") for r in rows.to_pylist()
            }
        elif piece.holds == "events" and "code" in roles and len(self.descriptions) < _MOST_CODES:
            pairs = rows.group_by(
                [name for name in ("code", "description") if name in roles], use_threads=False
            )
            for row in pairs.aggregate([]).filter(pc.field("code").is_valid()).to_pylist():
                self.descriptions[row["code"]].update(filter(None, [row.get("description")]))
            self.timed |= set(pc.unique(rows["code"]).to_pylist()) if "time" in roles else set()
            self.samples.add(rows, is_given)

    def of_specimens(self) -> list[str]:
        """The codes whose rows say which blood a gas is of, as item 50800 of MIMIC-III does."""
        found = []
        for code, descriptions in sorted(self.descriptions.items()):
            names = (code, self.listed.get(code, ("", ""))[0], *descriptions)
            if any(_SPECIMEN.fullmatch(name_key(name)) for name in names):
                cells = {cell for some in self.samples[code].values() for cell in some}
                found += [code] if {"arterial", "venous"} & set(map(specimen_kind, cells)) else []
        return found

    def variables(self, form: "MappedFormat") -> dict[str, Any]:
        """The entries of icu.variables."""
        built_in = mapped_variables({}, form)
        found: dict[int, dict[str, Any]] = {}
        candidates = list(self._candidates(form, built_in))
        doubted = {
            (name_key(c.code), c.match.variable) for c in candidates if c.doubt and not c.doubt.is_masked
        }
        for each in candidates:
            # Letter case and punctuation do not tell codes apart, so one spelling would bring the other with it.
            if (name_key(each.code), each.match.variable) not in doubted:
                entry = found.setdefault(each.match.variable, {"codes": []})
                entry["codes"] += [] if each.code in entry["codes"] else [each.code]
                if each.match.unit and built_in[each.match.variable].conversion(each.match.unit):
                    entry.setdefault("units", {})[each.code] = each.match.unit
        _tell(found, candidates, built_in, len(self.descriptions))
        for number in found:
            # A standard's list of drugs also holds those that this export happens not to have.
            is_sure = all(number != variable for _, variable in doubted)
            if built_in[number].entry.group in CLINICIANS_ACTIONS and is_sure and not form.has_local_codes:
                found[number] = {}
        # No entry at all would stand for every variable under its usual names, doubted or not.
        return {built_in[number].name: entry for number, entry in sorted(found.items())} or {"age": {}}

    def _candidates(self, form: "MappedFormat", built_in: list[Mapped]) -> Iterator[_Candidate]:
        book, names = CodeBook(built_in), [variable.name for variable in built_in]
        pooled: dict[tuple[str, Match, str | None], dict[Context, list[str]]] = defaultdict(dict)
        shared: set[str] = set()
        gases = GASES_OF_ANY_BLOOD if self.of_specimens() else {}
        for codes, descriptions in sorted(self.descriptions.items()):
            first = codes.partition(OR)[0]
            listed, parents = self.listed.get(first, ("", ""))
            standard = [name.rpartition("/")[2] for name in parents.split(OR) if name]
            standard = [gases.get(name, name) for name in standard]
            code, matches = book.find(codes)
            name = None if re.search(r"\d{3}", code) else code
            if not matches and standard:
                code, matches, name = first, book.find(OR.join(standard))[1], None
            # A LOINC code that is not built in is another test, such as urine sodium, whatever it is called.
            if not matches and form.has_local_codes and not any(map(_LOINC.search, (first, *standard))):
                meanings = {text: book.find(text)[1] for text in sorted(descriptions) or [listed]}
                code, name = first, max(meanings, key=lambda text: len(meanings[text]))
                matches = meanings[name]
                if len({tuple(match.variable for match in found) for found in meanings.values()}) > 1:
                    shared.add(code)
            for match in matches:
                if codes not in self.timed and names[match.variable] == "weight":
                    match = match._replace(variable=names.index("admission_weight"))
                if not match.stops and not (name and names_nothing(name)):
                    for context, cells in self.samples[codes].items():
                        pooled[code, match, name].setdefault(context, []).extend(cells)
        found = {names[match.variable] for _, match, _ in pooled}
        for (code, match, name), sample in pooled.items():
            variable, why = built_in[match.variable], None
            seen = {cell for some in sample.values() for cell in some}
            if name is None:
                pass
            elif code in shared:
                why = Doubt("the export has other names for that code too")
            elif variable.name == "male" and name_key(name) != "male" and seen & {"1", "2", "1.0", "2.0"}:
                why = Doubt("nothing says which of its numbers means male")
            elif variable.name == "sao2" and "heart_rate" in found and "spo2" not in found:
                why = Doubt("the export has no spo2, so it may be pulse oximetry")
            else:
                why = doubt(variable, sample, match.unit)
            yield _Candidate(code, match, name, why)


def _tell(
    found: dict[int, dict[str, Any]], candidates: list[_Candidate], built_in: list[Mapped], total: int
) -> None:
    mapped = {code for entry in found.values() for code in entry["codes"]}
    names = ", ".join(built_in[number].name for number in sorted(found)) or "no variable"
    progress(f"Mapped {len(mapped):,} of {total:,} codes, to {names}. `check` lists the others.")
    # A code such as BP stands for several variables, and need not have them all.
    doubts = [(c, c.doubt) for c in candidates if c.doubt and (c.doubt.is_masked or c.code not in mapped)]
    for each, found_doubt in doubts[:_MOST_DOUBTS_SHOWN]:
        variable = built_in[each.match.variable].name
        code = repr(each.code) if each.name == each.code else f"{each.code!r} ({each.name})"
        if found_doubt.is_masked:
            progress(
                f"Warning: {code} is mapped to {variable}, but {found_doubt.why}. They are masked until "
                f"icu.variables.{variable}.units gives their unit."
            )
        else:
            key = "words" if variable == "male" else "units"
            progress(
                f"Warning: {code} is not mapped to {variable}, because {found_doubt.why}. If it is that, add it to "
                f"icu.variables.{variable}, and say what its numbers mean under `{key}`."
            )
    if len(doubts) > _MOST_DOUBTS_SHOWN:
        progress(f"Warning: {len(doubts) - _MOST_DOUBTS_SHOWN:,} more names do not agree with their rows.")
