"""What a candidate must meet, and what its owner says of it."""

from typing import Literal

from pydantic import Field

from wardflow.config.section import Section


class SubgroupFloor(Section):
    by: Literal["age", "sex", "site"] = Field(description="The grouping.")
    group: str = Field(description="A group as the report names it, such as female or 80 and over.")
    min_auroc: float = Field(0.7, ge=0, le=1, description="Its floor.")


class Criteria(Section):
    min_cases: int = Field(11, ge=1, description="Fewer test patients in either class is a failure.")
    floors: dict[str, float] = Field(
        {"auroc": 0.7, "calibration_slope": 0.5, "observed_over_expected": 0.5},
        description="Least values on test patients. auprc and any figure that `wardflow models` shows also work.",
    )
    ceilings: dict[str, float] = Field(
        {"calibration_slope": 2.0, "observed_over_expected": 2.0},
        description="Greatest values, of the same figures.",
    )
    max_false_alert_share: float = Field(
        0.35, ge=0, le=1, description="Alert burden: the share of predictions without the outcome that alert."
    )
    subgroups: tuple[SubgroupFloor, ...] = Field(
        (), description="Floors for groups, such as [{by: sex, group: female, min_auroc: 0.75}]."
    )
    max_auroc_drop: float = Field(0.02, ge=0, description="How far AUROC may lie under a champion's.")
    margin: float = Field(
        0.05, ge=0, description="How far it may lie under at the paired bootstrap's one-sided 95% bound."
    )
    latest_share: float = Field(
        0.33,
        gt=0,
        le=1,
        description="Where there are dates, the newest share of patients is compared by itself too.",
    )


class Card(Section):
    owner: str = Field("", description="Who answers for the model.")
    intended_use: str = Field("", description="The decision that it supports, and for whom.")
    setting: str = Field("", description="Hospitals, units and dates that the data come from.")
    outcome: str = Field("", description="How the outcome was established.")
    treatments: str = Field("", description="Treatments that patients had, and how they bear on the outcome.")
    ethics: str = Field("", description="The approval or waiver for this use of the data.")
    cautions: str = Field("", description="Where the model must not be used.")


class Governed(Section):
    gate: Criteria = Field(Criteria(), description="What a new version must meet before it can be champion.")
    promotion: Literal["manual", "automatic"] = Field(
        "manual", description="manual: a version that passes waits for `wardflow promote`. Or automatic."
    )
    card: Card = Field(
        Card(), description="Your statements, for the model card. An empty one shows as a gap."
    )


class Backup(Section):
    remote: str | None = Field(None, description="A DVC remote's address: a folder, or s3://bucket/path.")
