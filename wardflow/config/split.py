"""How patients are divided."""

from datetime import date
from typing import Any, Self

from pydantic import Field, field_validator, model_validator

from wardflow.config.section import Section


class Split(Section):
    salt: str = Field("wardflow", description="Hashed with each patient's id. Changing it moves patients.")
    validation: float = Field(0.15, gt=0, description="Share that chooses models and thresholds.")
    test: float = Field(0.15, gt=0, description="Share that is scored once per version.")
    test_from: str | None = Field(
        None, description="Test on the patients who first came on or after this day, instead of on a share."
    )
    test_sites: tuple[str, ...] = Field(
        (), description="Test on the patients of these sites, instead of on a share."
    )
    branches: tuple[str, ...] = Field(
        (), description="The branches that test_from and test_sites apply to, such as [icu]. Empty: all."
    )

    @field_validator("test_from", mode="before")
    @classmethod
    def _iso_day(cls, day: Any) -> Any:
        try:
            return None if day is None else date.fromisoformat(str(day)).isoformat()
        except ValueError:
            raise ValueError("write the day as YYYY-MM-DD") from None

    @field_validator("test_sites", "branches", mode="before")
    @classmethod
    def _one_or_several(cls, names: Any) -> Any:
        return () if names is None else names if isinstance(names, list | tuple) else (names,)

    @model_validator(mode="after")
    def _leaves_training_patients(self) -> Self:
        if self.validation + self.test >= 1:
            raise ValueError("validation and test together must be under 1")
        return self

    @property
    def is_by_hash(self) -> bool:
        return not (self.test_from or self.test_sites)

    def of(self, branch: str) -> Self:
        """The split of one branch."""
        if not self.branches or branch in self.branches:
            return self.model_copy(update={"branches": ()})
        return self.model_copy(update={"test_from": None, "test_sites": (), "branches": ()})
