"""What a candidate must meet, who may approve it, and what its owner says of it."""

import re
from collections.abc import Mapping
from typing import Annotated, Literal, Self

from pydantic import AfterValidator, BeforeValidator, Field, StringConstraints, model_validator

from wardflow.config.section import Section
from wardflow.core.errors import suggest

GATE_FIGURES = ("auroc", "auprc", "calibration_slope", "observed_over_expected")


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
    min_found_share: float = Field(
        0.05, ge=0, le=1, description="The least share of the cases that its alerts find in time."
    )
    beat_baselines: bool = Field(
        True,
        description="It must have a higher AUROC than each simple baseline and each score under `beside`, and find "
        "no fewer cases with as many alerts.",
    )
    subgroups: tuple[SubgroupFloor, ...] = Field(
        (), description="Floors for groups, such as [{by: sex, group: female, min_auroc: 0.75}]."
    )
    max_auroc_drop: float = Field(0.02, ge=0, description="How far AUROC may lie under a champion's.")
    margin: float = Field(
        0.05,
        ge=0,
        description="How far it may lie under at the paired one-sided 95% bound. Also how far the share of cases "
        "found may clearly lie under a champion's.",
    )
    latest_share: float = Field(
        0.33,
        gt=0,
        le=1,
        description="Where there are dates, the newest share of patients is compared by itself too.",
    )
    max_alerted_share: float = Field(
        0,
        ge=0,
        le=1,
        description="Promotion is not automatic if delivered alerts may have changed the outcome of a larger share "
        "of the cohort's stays.",
    )

    def is_as(self, recorded: Mapping[str, object]) -> bool:
        """Whether these are the criteria of a verdict. Any that its release lacked count as at their defaults."""
        return {**type(self)().model_dump(mode="json"), **recorded} == self.model_dump(mode="json")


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

    def headline_names(self) -> tuple[str, ...]:
        """The figures that this model's versions have beside `GATE_FIGURES`."""
        return ()

    @model_validator(mode="after")
    def _known_figures(self) -> Self:
        known = (*GATE_FIGURES, *self.headline_names())
        for key, limits in (("floors", self.gate.floors), ("ceilings", self.gate.ceilings)):
            if unknown := [name for name in limits if name not in known]:
                raise ValueError(
                    f"gate.{key}: this model has no figure {unknown[0]!r}. {suggest(unknown[0], known)}"
                )
        return self


def _public_key(text: str) -> str:
    """The line of base64 in an Ed25519 public key's PEM file, given alone or with the file's other lines."""
    line = re.sub(r"-----(BEGIN|END) PUBLIC KEY-----|\s", "", text)
    # A fixed header and 32 bytes. The last digit has two spare bits, which would give one key four spellings.
    if not re.fullmatch(r"MCowBQYDK2VwAyEA[A-Za-z0-9+/]{42}[AEIMQUYcgkosw048]=", line):
        raise ValueError(
            "not an Ed25519 public key. Paste what `openssl pkey -in KEY.pem -pubout` prints, not a file's name"
        )
    return line


def _distinct(approvers: dict[str, str]) -> dict[str, str]:
    if len(set(approvers.values())) < len(approvers):
        raise ValueError("two names have one key, so a signature would not say who approved")
    return approvers


# The keys themselves, since a backup would not carry files that params.yaml only names.
Approvers = Annotated[
    dict[
        Annotated[str, StringConstraints(strip_whitespace=True, min_length=1)],
        Annotated[str, AfterValidator(_public_key)],
    ],
    BeforeValidator(lambda given: {} if given is None else given),
    AfterValidator(_distinct),
]


class Backup(Section):
    remote: str | None = Field(None, description="A DVC remote's address: a folder, or s3://bucket/path.")
