"""A section of settings for each ICU predictor, and how the model that ships is chosen."""

from importlib import import_module
from typing import TYPE_CHECKING, Any, Literal, Self

from pydantic import Field, create_model, model_validator

from wardflow.config.imported import Imported
from wardflow.config.section import Section
from wardflow.icu.models.predictors.kind import PredictorKind

# Every ICU stage imports these settings. An import statement would put all predictors' code into its fingerprint.
KINDS: tuple[PredictorKind[Any], ...] = import_module("wardflow.icu.models.predictors.table").PREDICTORS
BLEND = "blend"
HOURLY_BUDGET = 20.0
"""Alerts per 100 patient-days: four a day on a full unit of 20 beds."""
SHIPPABLE = (*(kind.name for kind in KINDS), BLEND)

if TYPE_CHECKING:
    Ship = str
    PredictorSections = Section
else:
    Ship = Literal["best", *SHIPPABLE]
    PredictorSections = create_model(
        "PredictorSections",
        __base__=Section,
        **{
            kind.name: (kind.settings, Field(kind.settings(), description=kind.description)) for kind in KINDS
        },
    )


class IcuModels(PredictorSections):
    features: Imported = Field(
        Imported(), description="A function that makes further features for the trees and the classifier."
    )
    ship: Ship = Field(
        "best",
        description=f"The model that scores: {', '.join(SHIPPABLE)}, or the best on validation patients.",
    )
    alert_budget: float | None = Field(
        None,
        gt=0,
        description="Sets the threshold: alerts per 100 patient-days after silencing or, with one prediction "
        f"per stay, per 100 stays. null: {HOURLY_BUDGET:g} if hourly, else as many alerts as cases; "
        "for sepsis-2019, the Challenge's utility sets it.",
    )
    silence_hours: int = Field(
        6, ge=1, description="For the report and the budget: hours for which an alert silences its stay."
    )
    refit_studies: bool = Field(
        True,
        description="For the report: fit small models on masks only, values only, other sites and earlier stays.",
    )

    @model_validator(mode="after")
    def _ships_what_is_trained(self) -> Self:
        for kind in KINDS:
            if kind.name == self.ship and not kind.is_wanted(kind.settings_in(self)):
                raise ValueError(f"ship is {self.ship}, but icu.{self.ship} names none")
        return self
