"""The ICU models, and how the one that ships is chosen."""

from typing import Literal

from pydantic import Field

from wardflow.config.section import Section


class Trees(Section):
    rounds: int = Field(
        800, ge=1, description="Most trees in a bag. Validation patients choose how many stay."
    )
    learning_rate: float = Field(0.03, gt=0, le=1, description="Shrinks each tree.")
    leaves: int = Field(24, ge=2, le=4096, description="Most leaves in a tree.")
    bags: int = Field(3, ge=1, description="Ensembles with different seeds, which are averaged.")


class Gil(Section):
    hidden_units: int = Field(64, ge=1, le=4096, description="Size of the LSTM.")
    epochs: int = Field(8, ge=1, description="Passes over the training stays. Validation picks a checkpoint.")
    learning_rate: float = Field(0.003, gt=0, description="Adam's rate for the LSTM.")
    device: str = Field(
        "auto", description="auto, cpu, cuda or cuda:N. auto trains on a GPU if there is one."
    )


class IcuModels(Section):
    trees: Trees = Field(Trees(), description="Gradient-boosted trees on windows, masks and clinical scores.")
    gil: Gil = Field(Gil(), description="An LSTM trained by gradient importance learning.")
    ship: Literal["best", "trees", "gil", "blend"] = Field(
        "best", description="The model that scores: trees, gil, blend, or the best on validation patients."
    )
    silence_hours: int = Field(
        6,
        ge=1,
        description="In the report, an alert silences further alerts until this many hours have passed.",
    )
