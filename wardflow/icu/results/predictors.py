"""The summaries of the `trees` and `gil` steps."""

from collections.abc import Mapping

from typing_extensions import TypedDict


class TreesSummary(TypedDict):
    features: int
    trees: int
    importance: Mapping[str, float]
    """The leading features' shares of the loss that the trees removed."""


class GradientWeights(TypedDict):
    observed: float | None
    missing: float | None


class GilSummary(TypedDict):
    variant: str
    validation_losses: list[float]
    best_epoch: int
    importance: Mapping[str, GradientWeights]
