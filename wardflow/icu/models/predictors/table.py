"""The table of ICU predictors. To add one, declare its `PredictorKind` in a file beside this, and list it here."""

from typing import Any

from wardflow.icu.models.predictors import classifier, gil, trees
from wardflow.icu.models.predictors.kind import PredictorKind

PREDICTORS: tuple[PredictorKind[Any], ...] = (trees.TREES, gil.GIL, classifier.CLASSIFIER)
"""Each is trained by a step of its own, becomes a candidate, and joins the blend in this order."""
