"""What the ICU models predict, when, and for whom."""

from collections.abc import Mapping
from datetime import date
from typing import Any, Literal, Self

from pydantic import Field, field_validator, model_validator

from wardflow.config.section import Section
from wardflow.core.errors import ConfigError, suggest
from wardflow.icu.rules import built_in
from wardflow.icu.rules.language import Hours, Rule
from wardflow.icu.sources.mapping import as_list

OutcomeKind = Literal[
    "table", "death", "labels", "rule", "sepsis-3", "aki", "septic-shock", "long-stay", "readmission"
]
TABLES_OF = {"table": "outcomes", "labels": "labels"}
"""For the outcomes that are read from tables, what those hold."""
ABOUT_THE_EXPORT = ("deaths_known_until", "onset_after_prediction")
"""Settings that say what an export knows. They change which stays have a label, and not what a label means."""
_MAX_HOURS = 10 * 365 * 24
_PREDICTION_HOUR = 24
_HOURLY_HORIZON_HOURS = 12


class Doubt(Section):
    """Signs of the outcome at a time when what would settle it was not measured."""

    when: Rule = Field(description="The signs, as a condition.")
    without: str = Field(description="The variable that would settle it.")
    within_hours: Hours = Field(description="A value of it counts so long before and after the signs.")


class IcuTask(Section):
    outcome: OutcomeKind | None = Field(
        None,
        description="table, death, labels, rule, sepsis-3, aki, septic-shock, long-stay or readmission. "
        "null: the format's own.",
    )
    stage: int | None = Field(
        None, ge=1, le=3, description="For aki: the lowest KDIGO stage that counts. null: 1."
    )
    rule: tuple[Rule, ...] = Field(
        (), description="For rule: onset is when all first hold, such as [{variable: map, below: 65}]."
    )
    unknown_without: tuple[str, ...] = Field(
        (), description="For a rule: a stay that has no value of any of these has an unknown outcome."
    )
    unknown_if: tuple[Doubt, ...] = Field(
        (), description="For a rule: a stay that has one of these, and no onset, has an unknown outcome."
    )
    tables: tuple[str, ...] = Field(
        (),
        description="For table and labels: which of icu.source.tables give the outcome. Empty: all that can.",
    )
    hourly: bool | None = Field(
        None, description="Predict every hour, or once per stay. null: hourly for a rule, else once."
    )
    prediction_hour: int | None = Field(
        None,
        ge=0,
        le=_MAX_HOURS,
        description="The hour of the one prediction. null: 24, or the format's own.",
    )
    at_discharge: bool | None = Field(
        None, description="Predict once, as the stay ends. It needs a horizon. null: only for readmission."
    )
    gap_hours: int = Field(
        0, ge=0, le=_MAX_HOURS, description="From a prediction to the start of its window."
    )
    horizon_hours: int | None = Field(
        None,
        ge=1,
        le=_MAX_HOURS,
        description="The window's length. It leaves out its start and includes its end. "
        "null: 12 if hourly. Otherwise the rest of the stay for a rule, of the admission for death, and no limit "
        "for a table.",
    )
    discharge_is_negative: bool | None = Field(
        None,
        description="Whether a discharge inside the window counts as no outcome, not as lost to follow-up. "
        "null: yes, except for death predicted once with a horizon.",
    )
    deaths_known_until: str | None = Field(
        None,
        description="For death: the last day up to which the export has every death, in or out of hospital, or "
        "always. Windows that end later are left out. null: the format's own, if it has one.",
    )
    onset_after_prediction: bool = Field(
        False,
        description="For a table that gives no onset: states that the outcome never begins before the prediction.",
    )
    unlisted: Literal["unknown", "negative"] = Field(
        "unknown", description="A finished stay that the outcome table lacks. negative suits a list of cases."
    )
    min_age: float | None = Field(None, ge=0, description="Leave out patients known to be younger.")
    min_stay_hours: float = Field(0, ge=0, description="Leave out shorter stays.")
    first_stay_only: bool = Field(False, description="Leave out each patient's later stays.")
    permit: tuple[str, ...] = Field(
        (),
        description="Orders, treatments and variables that define the label are features only if named here, "
        "one by one or as the groups order, treatment, vital and lab.",
    )
    not_features: tuple[str, ...] = Field(
        (), description="Variables that the models must not see, nor their masks, counts and gaps."
    )

    @field_validator("tables", "unknown_without", mode="before")
    @classmethod
    def _one_or_several(cls, names: Any) -> Any:
        return as_list(names)

    @field_validator("deaths_known_until", mode="before")
    @classmethod
    def _day_or_always(cls, day: Any) -> Any:
        try:
            return day if day in (None, "always") else date.fromisoformat(str(day)[:10]).isoformat()
        except ValueError:
            raise ValueError("write the day as YYYY-MM-DD, or always") from None

    @model_validator(mode="after")
    def _rule_if_asked_for(self) -> Self:
        if bool(self.rule) != (self.outcome == "rule"):
            raise ValueError("`outcome: rule` and the conditions under `rule` go together")
        for condition in (*self.rule, *(doubt.when for doubt in self.unknown_if)):
            condition.require_condition()
        if self.stage and self.outcome != "aki":
            raise ValueError("`stage` is for `outcome: aki`")
        if (self.unknown_without or self.unknown_if) and not self.conditions:
            raise ValueError("`unknown_without` and `unknown_if` are for an outcome that a rule defines")
        is_timed = self.hourly or self.prediction_hour is not None or self.outcome == "labels"
        if self.at_discharge and (is_timed or not (self.horizon_hours or "horizon_hours" in self._built_in)):
            raise ValueError(
                "`at_discharge` needs horizon_hours, and takes the place of hourly and prediction_hour"
            )
        return self

    @property
    def conditions(self) -> tuple[Rule, ...]:
        """Those under `rule`, or those of a built-in outcome."""
        return self.rule or tuple(map(Rule.model_validate, self._built_in.get("rule", ())))

    @property
    def permitted(self) -> set[str]:
        return {*self.permit, *self._built_in.get("permit", ())}

    @property
    def needed(self) -> tuple[str, ...]:
        return self.unknown_without or tuple(self._built_in.get("unknown_without", ()))

    @property
    def doubts(self) -> tuple[Doubt, ...]:
        return self.unknown_if or tuple(map(Doubt.model_validate, self._built_in.get("unknown_if", ())))

    @property
    def _built_in(self) -> Mapping[str, Any]:
        is_built_in = self.outcome in built_in.OUTCOMES
        return built_in.outcome_settings(self.outcome, self.stage) if is_built_in else {}

    @property
    def ends_at_discharge(self) -> bool:
        """Of a settled task: whether a patient who leaves without the outcome can no longer have it."""
        if self.discharge_is_negative is None:
            return self.outcome != "death" or bool(self.hourly) or self.horizon_hours is None
        return self.discharge_is_negative

    def tables_among(self, holds: Mapping[str, str]) -> list[str]:
        """Of a settled task: the tables that it uses, given what each of the source's holds."""
        needed = TABLES_OF.get(str(self.outcome))
        if self.tables and not needed:
            raise ConfigError(f"icu.task.tables does not apply to the outcome {self.outcome}. Leave it out.")
        known = [name for name in holds if holds[name] == needed]
        for name in self.tables:
            if name not in known:
                raise ConfigError(
                    f"icu.task.tables: {name!r} is not a table of icu.source.tables that holds {needed}. "
                    + (suggest(name, known) if known else "There is none.")
                )
        return [name for name in known if name in (self.tables or known)]

    def settled(self, default_outcome: OutcomeKind) -> Self:
        """The task of a mapped format, with its outcome and its timing filled in."""
        is_timed = self.hourly or self.prediction_hour is not None or self.at_discharge is not None
        timing = {} if is_timed else self._built_in
        at_discharge = bool(self.at_discharge or timing.get("at_discharge"))
        hour = timing.get("prediction_hour", self.prediction_hour)
        hourly = (
            bool(self.conditions) and hour is None and not at_discharge
            if self.hourly is None
            else self.hourly
        )
        defaults = {
            "outcome": self.outcome or default_outcome,
            "stage": 1 if self.outcome == "aki" else None,
            "hourly": hourly,
            "at_discharge": at_discharge,
            "prediction_hour": None if hourly or at_discharge else hour or _PREDICTION_HOUR,
            "horizon_hours": self._built_in.get("horizon_hours", _HOURLY_HORIZON_HOURS if hourly else None),
        }
        return self.model_copy(update={k: v for k, v in defaults.items() if getattr(self, k) is None})
