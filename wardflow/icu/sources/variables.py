"""The variables of a mapped source: params.yaml's entries over the built-in dictionary."""

import re
from collections import defaultdict
from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass, field, replace
from typing import TYPE_CHECKING, NamedTuple

from wardflow.core.errors import ConfigError, suggest
from wardflow.icu.rules.settings import variables_to_read
from wardflow.icu.sources.dictionary import DICTIONARY, GCS_PARTS, TREATMENTS, Entry
from wardflow.icu.sources.drugs import STOPPED_WORDS
from wardflow.icu.sources.tables import COURSE, OUTCOMES, STAYS
from wardflow.icu.sources.units import conversion, is_temperature, is_unit
from wardflow.icu.sources.variable_map import CLINICIANS_ACTIONS, VariableMap
from wardflow.tabular.cells import YES_OR_NO
from wardflow.tabular.header import name_key

if TYPE_CHECKING:
    from wardflow.icu.sources.exports.format import MappedFormat

OR = "\x1f"
"""Joins the codes of a row that has several. The first that is mapped counts."""
_RESERVED = {*STAYS.names, *COURSE.names, *OUTCOMES.names, "hour", "sex", "split", "rows", "fingerprint"}
_RESERVED |= {"excluded", "treatment_s", "onset_hour", "first_treatment_hour", "left_out"}
_SEX = dict.fromkeys(["m", "male", "man", "8507"], 1.0) | dict.fromkeys(["f", "female", "woman", "8532"], 0.0)
_NO_ANSWER = dict.fromkeys(["u", "unknown", "other", "o", "x", "8551"], float("nan"))
_PART_OF_PRESSURE = {"sbp": 0, "sbp_cuff": 0, "dbp": 1, "dbp_cuff": 1, "map": 2, "map_cuff": 2}
_ANY_NUMBER = (-1e6, 1e6)
_DEFAULT_GROUP = {"numeric": "lab", "categorical": "lab", "presence": "order", "interval": "treatment"}


@dataclass(frozen=True)
class Mapped:
    """A variable with its codes, and how its text becomes a number in its unit."""

    entry: Entry
    settings: VariableMap
    codes: tuple[str, ...]
    stop_codes: tuple[str, ...]
    preset_words: Mapping[str, float] = field(default_factory=dict)
    """In lower case. They overrule a number beside them, which is only their place in a list."""

    @property
    def name(self) -> str:
        return self.entry.name

    @property
    def part(self) -> int | None:
        """Which number of a value like 120/80 (93) is this variable's."""
        return _PART_OF_PRESSURE.get(self.name)

    @property
    def is_flag(self) -> bool:
        """Whether a row counts for being there, whatever its value."""
        has_rate = self.settings.unit or self.entry.unit != "1"
        return self.entry.kind == "presence" or (self.entry.kind == "interval" and not has_rate)

    @property
    def fraction_or_percent(self) -> bool:
        chosen = self.settings.fraction_or_percent
        return self.name == "fio2" if chosen is None else chosen

    @property
    def words(self) -> dict[str, float]:
        is_yes_or_no = (self.entry.low, self.entry.high) == (0, 1)
        usual = _SEX | _NO_ANSWER if self.name == "male" else YES_OR_NO if is_yes_or_no else {}
        return (
            usual
            | dict.fromkeys(STOPPED_WORDS if self.is_flag or self.entry.kind == "interval" else (), 0.0)
            | dict(self.preset_words)
            | {word.casefold(): number for word, number in self.settings.words.items()}
        )

    def conversion(self, unit: str) -> tuple[float, float] | None:
        """The scale and shift. For a unit that `lacks_weight`, the result is yet to be divided by it."""
        return self._conversion(unit) or self._conversion(self._per_kilogram(unit))

    def lacks_weight(self, unit: str) -> bool:
        """Whether it is a rate for the whole patient, where the variable's is for each kilogram."""
        return self._conversion(unit) is None and self.conversion(unit) is not None

    def _per_kilogram(self, unit: str) -> str:
        return self._spelt(unit).replace("/", "/kg/", 1) if self.entry.kind == "interval" else unit

    def _spelt(self, unit: str) -> str:
        spellings = {name.casefold(): meant for name, meant in self.settings.spellings.items()}
        return spellings.get(unit.casefold(), unit)

    def _conversion(self, unit: str) -> tuple[float, float] | None:
        factors = {name.casefold(): factor for name, factor in self.settings.factors.items()}
        if unit.casefold() in factors and _can_scale(self.entry, factors[unit.casefold()]):
            return factors[unit.casefold()], 0.0
        found = conversion(self._spelt(unit), self.entry.unit, self.name)
        return (1.0, 0.0) if found and self.fraction_or_percent else found


def mapped_variables(variables: Mapping[str, VariableMap], form: "MappedFormat") -> list[Mapped]:
    """In the dictionary's order and then by name, so that the order in params.yaml does not matter."""
    chosen = {"age": VariableMap(), **variables_to_read(variables)}
    if chosen.keys() >= set(GCS_PARTS):
        chosen.setdefault("gcs", VariableMap())
    elif "gcs" in chosen and not chosen["gcs"].codes and form.codes.keys() >= set(GCS_PARTS):
        chosen = dict.fromkeys(GCS_PARTS, VariableMap()) | chosen
    names = [*(name for name in DICTIONARY if name in chosen), *sorted(set(chosen) - set(DICTIONARY))]
    return [_mapped(name, chosen[name], form) for name in names]


def _mapped(name: str, settings: VariableMap, form: "MappedFormat") -> Mapped:
    entry = _entry(name, settings)
    codes = settings.codes or form.usual_codes(name)
    stops = settings.stop_codes
    if entry.kind == "interval" and not stops:
        stops = form.stop_codes(codes)
    for code, unit in settings.units.items():
        if Mapped(entry, settings, codes, stops).conversion(unit) is None:
            raise ConfigError(
                f"icu.variables.{name}.units: {unit!r} of {code!r} cannot be converted to {entry.unit}. "
                "Give its factor under `factors`."
            )
    for unit, factor in settings.factors.items():
        # Where the unit is known, the factor is passed over, so that a stored version still scores.
        if not _can_scale(entry, factor) and conversion(unit, entry.unit, name) is None:
            raise ConfigError(
                f"icu.variables.{name}.factors: no factor converts {unit!r}, since temperature scales start at "
                "different points. Say what it stands for in its place, as in "
                f"`spellings: {{{unit!r}: degF}}`."
            )
    for spelling, unit in settings.spellings.items():
        if Mapped(entry, VariableMap(), codes, stops).conversion(unit) is None:
            raise ConfigError(
                f"icu.variables.{name}.spellings: {spelling!r} stands for {unit!r}, which cannot be converted to "
                f"{entry.unit}."
            )
    words = form.words.get(name, {}) if entry.kind == "numeric" else {}
    return Mapped(entry, settings, codes, stops, {word.casefold(): number for word, number in words.items()})


def _can_scale(entry: Entry, factor: float) -> bool:
    """A temperature may be in tenths or hundredths of a degree, but no factor leads from one scale to another."""
    return not is_temperature(entry.unit) or factor in (0.1, 0.01)


def _entry(name: str, settings: VariableMap) -> Entry:
    where, known = f"icu.variables.{name}", DICTIONARY.get(name)
    if known in TREATMENTS:
        if not (settings.kind or settings.group or settings.unit or settings.range or settings.categories):
            return replace(known, repeat=settings.repeat or known.repeat)
        known = None
    kind = settings.kind or ("categorical" if settings.categories else known.kind if known else "numeric")
    group = settings.group or (known.group if known else _DEFAULT_GROUP[kind])
    if name in _RESERVED:
        raise ConfigError(f"{where}: that name is taken. Choose another; the patient's sex is `male`.")
    if (kind == "categorical") != bool(settings.categories):
        raise ConfigError(f"{where}: `kind: categorical` and `categories` go together.")
    if group == "static" and kind == "interval":
        raise ConfigError(f"{where}: a static fact cannot be an interval.")
    if kind != "numeric" and not (kind == "interval" and settings.unit):
        repeat = settings.repeat or ("last" if kind == "categorical" else "max")
        return Entry(name, group, "1", 0, 1, repeat=repeat, kind=kind)
    if known and known.kind == kind == "numeric" and settings.unit in (None, known.unit):
        low, high = settings.range or (known.low, known.high)
        return Entry(
            name,
            group,
            known.unit,
            low,
            high,
            known.loinc,
            settings.repeat or known.repeat,
            known.other_units,
        )
    if known and known.kind == kind == "numeric":
        raise ConfigError(f"{where}.unit is always {known.unit}. Give a code's own unit under `units`.")
    if settings.range is None and not (settings.group or settings.kind or settings.unit):
        raise ConfigError(
            f"{where} is not built in, so give its group, unit and range. {suggest(name, DICTIONARY)}"
        )
    low, high = settings.range or _ANY_NUMBER
    repeat = settings.repeat or ("max" if kind == "interval" else "mean" if group == "vital" else "last")
    return Entry(name, group, settings.unit or "", low, high, repeat=repeat, kind=kind)


def wildcards(patterns: Iterable[str]) -> str:
    """A regular expression for any of these texts, in which only * is special."""
    return "|".join(".*".join(map(re.escape, pattern.strip().split("*"))) for pattern in patterns)


class Match(NamedTuple):
    variable: int
    position: int  # among the variable's codes, or its stop codes
    unit: str | None  # which the mapping or the code's own name declares
    stops: bool = False


class CodeBook:
    """Finds a code's variables. Letter case makes no difference, nor does punctuation in a name."""

    def __init__(self, variables: Sequence[Mapped]) -> None:
        self._exact: dict[str, list[Match]] = defaultdict(list)
        self._loose: dict[str, list[Match]] = defaultdict(list)
        self._patterns: list[tuple[re.Pattern[str], Match]] = []
        self._treats = [variable.entry.group in CLINICIANS_ACTIONS for variable in variables]
        self._usual = {number for number, variable in enumerate(variables) if not variable.settings.codes}
        for number, variable in enumerate(variables):
            units = {code.casefold(): unit for code, unit in variable.settings.units.items()}
            for stops, codes in ((False, variable.codes), (True, variable.stop_codes)):
                for position, code in enumerate(codes):
                    self._add(
                        code, Match(number, position, units.get(code.casefold(), units.get("*")), stops)
                    )

    def _add(self, code: str, match: Match) -> None:
        if "*" in code:
            self._patterns.append((re.compile(wildcards([code]), re.IGNORECASE | re.DOTALL), match))
        else:
            self._exact[code.strip().casefold()].append(match)
            if re.search(r"[^\W\d_]", code):
                self._loose[_loose_key(code)].append(match)

    def find(self, codes: str) -> tuple[str, list[Match]]:
        """The first of a row's codes that is mapped, and its variables, each once.

        An order or a treatment counts under any of the codes: mapping one drug does not take it out of its class.
        """
        first, found = codes, list[Match]()
        for code in codes.split(OR):
            if found:
                found += [match for match in self._of_code(code) if self._treats[match.variable]]
            elif found := self._of_code(code):
                first = code
        return first, sorted({match.variable: match for match in reversed(found)}.values())

    def _of_code(self, code: str) -> list[Match]:
        plain = re.sub(r"^(\d+)\.0$", r"\1", code.strip().casefold())  # a spreadsheet's doing
        found = self._exact.get(code.strip().casefold()) or self._exact.get(plain)
        found = found or self._loose.get(_loose_key(code)) or self._with_unit(code)
        return [*found, *(match for pattern, match in self._patterns if pattern.fullmatch(code))]

    def _with_unit(self, code: str) -> list[Match]:
        """A built-in name with a unit after it, such as `Temp (F)` or `weight_lb`."""
        parts = re.fullmatch(r"(.{1,80}?)\s*[(\[](.{1,20})[)\]]", code) or re.fullmatch(
            r"(.{1,80})[_ ](\S+)", code
        )
        if not parts or not is_unit(parts[2]) or parts[2].isdigit() or parts[2].casefold() == "min":
            return []
        found = self._loose.get(_loose_key(parts[1]), [])
        return [
            match._replace(unit=match.unit or parts[2]) for match in found if match.variable in self._usual
        ]


def _loose_key(code: str) -> str:
    # NEUT% and NEUT# are different tests, and N/A is not sodium.
    key = name_key(code)
    return key + "".join(sign for sign in ("%#+/." if key == "na" else "%#+") if sign in code)
