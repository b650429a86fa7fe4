"""Settings of the Linear CorEx stages."""

from typing import Annotated, Literal

from pydantic import Field

from wardflow.config.section import Section


class Corex(Section):
    """Groups of variables that move together."""

    n_factors: Annotated[int, Field(ge=1, le=128)] | Literal["auto"] = Field(
        "auto", description="Number of factors, or auto to choose it by likelihood on validation patients."
    )
    max_factors: int = Field(12, ge=1, le=128, description="The most factors that auto tries.")
    gaussianize: Literal["standard", "outliers", "empirical"] = Field(
        "empirical",
        description="How each variable is scaled: standard (z-scores), outliers (z-scores, tamed beyond 4) "
        "or empirical (normal scores of its ranks).",
    )
    resamples: int = Field(
        20, ge=2, le=1000, description="Refits on resampled patients, to measure stability."
    )
    max_patients: int = Field(
        5000,
        ge=50,
        description="The most training patients used for the ECG fit, stability and associations.",
    )
