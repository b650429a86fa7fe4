"""The ICU models, and how the one that ships is chosen."""

from typing import Literal

from pydantic import Field

from wardflow.config.section import Section


class Trees(Section):
    bags: int | None = Field(None, ge=1, le=100, description="Ensembles that are averaged.")
    rounds: int | None = Field(None, ge=1, description="Trees in each bag.")
    learning_rate: float | None = Field(None, gt=0, le=1, description="Shrinks each tree.")
    leaves: int | None = Field(None, ge=2, le=4096, description="Most leaves in a tree.")
    factors: int = Field(
        0, ge=0, le=128, description="Linear CorEx factors of values, and of masks, to add to the features."
    )


class Gil(Section):
    variant: Literal["gil", "gil-d", "gil-h"] = Field(
        "gil", description="gil, gil-d (rewards separating the classes) or gil-h (importance is the mask)."
    )
    hidden_units: int = Field(64, ge=1, le=4096, description="Size of the LSTM.")
    epochs: int = Field(16, ge=1, description="Most passes over the stays. Validation picks the checkpoint.")
    learning_rate: float = Field(0.003, gt=0, le=1, description="AdamW's rate for the LSTM.")
    device: str = Field("auto", description="auto, cpu, cuda or cuda:N. auto uses a GPU if there is one.")


class IcuModels(Section):
    trees: Trees = Field(
        Trees(), description="Gradient-boosted trees. A null takes the value that suits the task."
    )
    gil: Gil = Field(Gil(), description="An LSTM trained by gradient importance learning.")
    ship: Literal["best", "trees", "gil", "blend"] = Field(
        "best", description="The model that scores: trees, gil, blend, or the best on validation patients."
    )
    alert_budget: float | None = Field(
        None,
        gt=0,
        description="Sets the threshold: alerts per 100 patient-days after silencing or, with one prediction "
        "per stay, per 100 stays. A null sets it by utility, or at as many alerts as cases.",
    )
    silence_hours: int = Field(
        6, ge=1, description="For the report and the budget: hours for which an alert silences its stay."
    )
    refit_studies: bool = Field(
        True,
        description="For the report: fit small models on masks only, values only, other sites and earlier stays.",
    )
