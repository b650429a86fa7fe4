"""Where the ICU export lies, the contract that it must meet, and what is predicted."""

import re
from datetime import date, datetime
from typing import Annotated, Any, Literal, Self
from urllib.parse import parse_qs, urlsplit
from zoneinfo import ZoneInfo

from pydantic import Field, field_validator, model_validator

from wardflow.config.branch import BranchSettings
from wardflow.config.corex import Corex
from wardflow.config.section import Section
from wardflow.core.errors import suggest
from wardflow.icu.models.config import IcuModels
from wardflow.icu.outcomes.task import IcuTask, OutcomeKind
from wardflow.icu.sources.families import FAMILY_NAMES, Family, by_name
from wardflow.icu.sources.formats import FORMAT_NAMES
from wardflow.icu.sources.mapping import OF_OUTCOMES, TableMap, as_list
from wardflow.icu.sources.variable_map import MAX_VARIABLES, VARIABLE_NAME, VariableMap
from wardflow.tabular.encoding import UTF_8, EncodingName

STRAY_HOURS = 72
"""Where values give a stay its start or end, a lone one beyond such a silence is taken for a mistyped date."""

Share = Annotated[float, Field(ge=0, le=1)]
Minutes = Annotated[int, Field(ge=0, le=90 * 24 * 60)]


def is_database(path: str) -> bool:
    return re.match(r"[\w+]+://", path) is not None


def has_password(url: str) -> bool:
    in_query = re.search(r"(?i)\b(password|passwd|pwd)\b", str(parse_qs(urlsplit(url).query)))
    return bool(in_query or re.match(r"[\w+]+://[^:/]*:.*@", url))


class IcuSource(Section):
    format: str = Field("sepsis-2019", description=f"One of: {', '.join(FORMAT_NAMES)}.")
    path: str = Field(
        "data/synthetic/icu",
        description="A file, a folder (read at any depth), or a database's SQLAlchemy URL without its "
        "password. A relative path starts at the workspace.",
    )
    password_variable: str = Field(
        "WARDFLOW_SQL_PASSWORD", description="The environment variable that holds the database's password."
    )
    schemas: tuple[str, ...] = Field(
        (),
        description="A database's schemas in which to find the tables, such as [cdm]. Empty: the default one.",
    )
    patients_repeat: bool | None = Field(
        None,
        description="If no table names the patient: false states that nobody has two stays. Otherwise the data are "
        "refused, since one patient could be in training and in test.",
    )
    mode: Literal["full", "incremental"] = Field(
        "full", description="full: each export holds everything. incremental: exports add up."
    )
    keep_earlier_nights: bool = Field(
        False,
        description="incremental: files that have left the source stay as they were read when `tables` changes. "
        "Otherwise the run asks for them again.",
    )
    max_lost_stays: Share = Field(
        0.2, description="The run stops if a full export lacks a larger share of the last one's stays."
    )
    as_of: str | None = Field(None, description="Use only what was known by the end of this day.")
    extract_start: str | None = Field(
        None, description="When the exports that are scored begin. Stays admitted earlier get no score."
    )
    extract_hours: float | None = Field(
        None, gt=0, description="The same for a rolling extract: it begins so long before its newest value."
    )
    encoding: EncodingName = UTF_8
    time_zone: str | None = Field(None, description="Of times without an offset, such as Europe/Berlin.")
    date_order: Literal["day-first", "month-first"] | None = Field(
        None, description="day-first or month-first, for 03/04/2026. null: as the other dates show."
    )
    decimal_mark: Literal["point", "comma"] | None = Field(
        None, description="point or comma, for 1,234. null: as the other numbers show."
    )
    time_unit: Literal["milliseconds", "seconds", "minutes", "hours", "days"] | None = Field(
        None,
        description="For times that are numbers since admission: milliseconds, seconds, minutes, hours or days.",
    )
    midnight_is_date: bool | None = Field(
        None,
        description="Whether 00:00 means an unknown time of day. null: the export's values decide.",
    )
    absent_columns: tuple[str, ...] = Field(
        (), description="Columns that this export may lack. A file that lacks any other is not used."
    )
    never_measured: dict[str, tuple[str, ...]] = Field(
        {},
        description="Variables that a site does not have, such as {north: [lactate]}, with * for every site. "
        "Scoring neither refuses nor cautions for their absence.",
    )
    ignore: tuple[str, ...] = Field((), description="Files and sheets not to read, with * as a wildcard.")
    tables: dict[str, TableMap] = Field(
        {}, description="What each table holds, and its columns by role. A named format brings its own."
    )
    families: dict[str, Family] = Field(
        {},
        description="Diagnoses and drugs as features, such as [charlson, diagnoses, drugs]. Any of: "
        f"{', '.join(FAMILY_NAMES)}.",
    )

    @property
    def default_outcome(self) -> OutcomeKind:
        """Of a mapped format. Only a hospital's own tables can be expected to have a table of outcomes."""
        return "table" if self.format in ("table", "sql") else "death"

    @field_validator("families", mode="before")
    @classmethod
    def _known_families(cls, families: Any) -> Any:
        return by_name(families)

    @field_validator("path")
    @classmethod
    def _no_password(cls, path: str) -> str:
        if is_database(path) and has_password(path):
            raise ValueError("take the password out of the URL, and put it in WARDFLOW_SQL_PASSWORD")
        return path

    @field_validator("schemas", mode="before")
    @classmethod
    def _one_or_several(cls, schemas: Any) -> Any:
        return as_list(schemas)

    @field_validator("never_measured", mode="before")
    @classmethod
    def _by_site(cls, content: Any) -> Any:
        """A plain list holds for every site."""
        sites = content if isinstance(content, dict) else {"*": content}
        return {site: as_list(names) for site, names in sites.items() if names}

    @field_validator("as_of", "extract_start", mode="before")
    @classmethod
    def _iso_date(cls, moment: Any) -> Any:
        if moment is None or isinstance(moment, date):
            return moment and moment.isoformat()
        try:
            parsed = datetime.fromisoformat(str(moment))
        except ValueError:
            raise ValueError("write the date as YYYY-MM-DD") from None
        return (parsed if ":" in str(moment) else parsed.date()).isoformat()

    @field_validator("time_zone")
    @classmethod
    def _known_zone(cls, name: str | None) -> str | None:
        try:
            return name and ZoneInfo(name).key
        except (KeyError, ValueError, OSError):
            raise ValueError(f"unknown time zone {name!r}; use a name such as America/New_York") from None

    @field_validator("format", mode="before")
    @classmethod
    def _known_format(cls, name: Any) -> Any:
        if name not in FORMAT_NAMES:
            raise ValueError(f"unknown ICU format {name!r}. {suggest(str(name), FORMAT_NAMES)}")
        return name


class IcuContract(Section):
    ranges: dict[str, tuple[float, float]] = Field(
        {}, description="Plausible ranges that replace the built-in ones, such as {heart_rate: [20, 250]}."
    )
    lab_delay_minutes: int | None = Field(
        None,
        ge=0,
        le=7 * 24 * 60,
        description="How long after it is measured a lab result is usable. null: the format's own, usually 60.",
    )
    delay_minutes: dict[str, Minutes] = Field(
        {},
        description="The same for any group or variable, such as {vital: 15, growth: 4320}. An available time in "
        "the source wins.",
    )
    max_set_aside: Share = Field(0.1, description="The run stops if a larger share of stays is set aside.")
    max_masked: Share = Field(0.1, description="The run stops if a larger share of all values is bad.")
    max_masked_per_variable: Share = Field(
        0.5,
        description="The run stops if a larger share of one variable's values is bad, as with a wrong unit.",
    )
    max_outside: Share = Field(
        0.5, description="The run stops if a larger share of the stays' values is timed outside its stay."
    )
    max_lost: Share = Field(
        0.1,
        description="The run stops if a larger share of the stays with the outcome, or of those without, loses its "
        "label while the other class does not.",
    )
    min_stays: int = Field(50, ge=1, description="The run stops with fewer distinct, labelled stays.")
    min_values: int = Field(1000, ge=1, description="The run stops with fewer usable values.")
    min_coverage: dict[str, Share] = Field(
        {"heart_rate": 0.5},
        description="The run stops if a smaller share of stays has a value of the variable.",
    )

    @field_validator("ranges")
    @classmethod
    def _low_then_high(cls, ranges: dict[str, tuple[float, float]]) -> dict[str, tuple[float, float]]:
        for name, (low, high) in ranges.items():
            if low >= high:
                raise ValueError(f"the range of {name} must be [low, high], with low under high")
        return ranges


class RecordedScore(Section):
    lower_is_worse: bool | None = Field(
        None, description="Whether low values mean high risk. null: only if the outcomes clearly show it."
    )
    from_hour: int | None = Field(
        None, ge=0, description="The hour of the stay before which it is not known, such as 24 for APACHE."
    )
    valid_hours: int | None = Field(
        None, ge=1, description="For how many further hours a value stands. null: until the next one."
    )


class IcuData(Section):
    source: IcuSource = Field(IcuSource(), description="The ICU export.")
    variables: dict[str, VariableMap] = Field(
        {},
        description="Each variable and its codes in the export. `wardflow check` lists the codes that are "
        "left. Empty: every built-in variable, under its usual names and standard codes.",
    )
    contract: IcuContract = Field(
        IcuContract(), description="What the data must meet. Bad values are masked."
    )
    task: IcuTask = Field(
        IcuTask(), description="What is predicted. A format with a file per stay brings its own outcome."
    )

    beside: dict[str, RecordedScore] = Field(
        {},
        description="Variables that are scores in use today, such as [apache]. Every report and the gate compare "
        "the model with them, and they are never features.",
    )

    @field_validator("beside", mode="before")
    @classmethod
    def _names_alone(cls, scores: Any) -> Any:
        return scores if isinstance(scores, dict) else {name: {} for name in as_list(scores or [])}

    @field_validator("variables")
    @classmethod
    def _plain_names(cls, variables: dict[str, VariableMap]) -> dict[str, VariableMap]:
        if len(variables) > MAX_VARIABLES:
            raise ValueError(f"there are more than the limit of {MAX_VARIABLES:,} variables")
        for name in variables:
            if not VARIABLE_NAME.fullmatch(name):
                raise ValueError(f"{name!r} must be lower-case letters and digits, joined by underscores")
        return variables


class Icu(BranchSettings, IcuModels, IcuData):
    SOURCE_KEYS = (*BranchSettings.SOURCE_KEYS, "variables", "contract", "beside")
    OUTCOME_KEYS = ("task",)
    SHOWN_KEYS = ("task.outcome", "task.hourly", "task.prediction_hour", "task.horizon_hours")
    MODEL_EXAMPLES = ("quiet: {alert_budget: 10}", "mortality: {task: {outcome: death, prediction_hour: 24}}")

    corex: Corex = Field(Corex(), description="Linear CorEx on values and on ordering habits.")

    @model_validator(mode="after")
    def _tasks_name_their_outcome(self) -> Self:
        """Without one, a model that looks like a variant of the branch's would learn the format's outcome."""
        for name in self.models if self.task.outcome not in (None, self.source.default_outcome) else ():
            task = self.model(name).task
            if not (task.outcome or task.tables):
                raise ValueError(
                    f"models.{name}.task replaces the branch's whole task, so it must name its outcome. Repeat each "
                    f"key of icu.task that it shares, such as `outcome: {self.task.outcome}`"
                )
        return self

    def respelt(self) -> Self:
        rule = [
            part.model_copy(update={"within_hours": part.hours_back, "for_hours": 0})
            for part in self.task.rule
        ]
        return self.model_copy(update={"task": self.task.model_copy(update={"rule": tuple(rule)})})

    def headline_names(self) -> tuple[str, ...]:
        is_hourly = (
            self.source.format == "sepsis-2019" or self.task.settled(self.source.default_outcome).hourly
        )
        return ("utility", "alerts_per_100_days") if is_hourly else ()

    def mapping(self) -> dict[str, Any]:
        return super().mapping() | self.model_dump(mode="json", include={"variables"})

    def with_todays(self, today: Self) -> Self:
        """Today's export also knows of later deaths."""
        own = super().with_todays(today)
        stated = [day for name in ("", *today.models) if (day := today.model(name).task.deaths_known_until)]
        if not (stated and own.task.deaths_known_until):
            return own
        return own.model_copy(
            update={"task": own.task.model_copy(update={"deaths_known_until": min(stated)})}
        )

    def mapping_for_scores(self) -> dict[str, Any]:
        """Without the tables of outcomes."""
        mapping = self.mapping()
        mapping["source"]["tables"] = {
            name: table
            for name, table in mapping["source"]["tables"].items()
            if table.get("holds", name) not in OF_OUTCOMES
        }
        return mapping
