"""The summaries of the steps that train predictors."""

from collections.abc import Mapping
from typing import NotRequired

from typing_extensions import TypedDict


class TreesSummary(TypedDict):
    features: int
    trees: int
    importance: Mapping[str, float]
    """The leading features' shares of the loss that the trees removed."""


class ClassifierSummary(TypedDict):
    import_path: str
    features: int
    filled: bool
    """Whether it reads standardised features and their masks, for want of a way with NaN."""
    weighted: bool
    """Whether it took sample weights."""


class GradientWeights(TypedDict):
    observed: float | None
    missing: float | None


class GilSummary(TypedDict):
    variant: str
    validation_losses: list[float]
    best_epoch: int
    importance: Mapping[str, GradientWeights]
    importance_by_seed: NotRequired[list[GradientWeights]]
    """Means over the variables: the model's own, then those of short starts with other seeds."""
