"""How patients are divided."""

from typing import Self

from pydantic import Field, model_validator

from wardflow.config.section import Section


class Split(Section):
    salt: str = Field("wardflow", description="Hashed with each patient's id. Changing it moves patients.")
    validation: float = Field(0.15, gt=0, description="Share that chooses models and thresholds.")
    test: float = Field(0.15, gt=0, description="Share that is scored once per version.")

    @model_validator(mode="after")
    def _leaves_training_patients(self) -> Self:
        if self.validation + self.test >= 1:
            raise ValueError("validation and test together must be under 1")
        return self
