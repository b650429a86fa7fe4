"""Where the ICU export lies, the contract that it must meet, and what is predicted."""

from typing import Annotated, Any, Literal

from pydantic import Field, field_validator

from wardflow.config.section import Section
from wardflow.errors import suggest

IcuFormat = Literal["sepsis-2019", "mortality-2012"]
ICU_FORMATS: tuple[IcuFormat, ...] = ("sepsis-2019", "mortality-2012")

Share = Annotated[float, Field(ge=0, le=1)]


class IcuSource(Section):
    format: IcuFormat = Field("sepsis-2019", description=f"One of: {', '.join(ICU_FORMATS)}.")
    path: str = Field(
        "data/synthetic/icu",
        description="A folder, read at any depth. A relative path starts at the workspace.",
    )
    absent_columns: tuple[str, ...] = Field(
        (),
        description="Columns that this export may lack. A file that lacks any other is set aside.",
    )

    @field_validator("format", mode="before")
    @classmethod
    def _known_format(cls, name: Any) -> Any:
        if name not in ICU_FORMATS:
            raise ValueError(f"unknown ICU format {name!r}. {suggest(str(name), ICU_FORMATS)}")
        return name


class IcuContract(Section):
    ranges: dict[str, tuple[float, float]] = Field(
        {}, description="Plausible ranges that replace the built-in ones, such as {heart_rate: [20, 250]}."
    )
    lab_delay_minutes: int | None = Field(
        None,
        ge=0,
        le=7 * 24 * 60,
        description="How long after it is measured a lab result is usable. null: 0 for sepsis-2019, else 60.",
    )
    max_set_aside: Share = Field(0.1, description="The run stops if a larger share of stays is set aside.")
    max_masked: Share = Field(0.1, description="The run stops if a larger share of all values is bad.")
    max_masked_per_variable: Share = Field(
        0.5,
        description="The run stops if a larger share of one variable's values is bad, as with a wrong unit.",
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


class IcuTask(Section):
    prediction_hour: int | None = Field(
        None, ge=0, le=48, description="For mortality-2012, the hour of the one prediction. null: 48."
    )
    not_features: tuple[str, ...] = Field(
        (), description="Variables that the models must not see, nor their masks, counts and gaps."
    )


class IcuData(Section):
    source: IcuSource = Field(IcuSource(), description="The ICU export.")
    contract: IcuContract = Field(
        IcuContract(), description="What the data must meet. Bad values are masked."
    )
    task: IcuTask = Field(
        IcuTask(),
        description="The format brings its task: sepsis every hour, or death in hospital once per stay.",
    )
