"""The types of the ICU stages' summary.json.

Each group of stages has a module, so that a new key in one summary does not rerun the others' stages.
"""

from typing import NotRequired

from typing_extensions import TypedDict

from wardflow.core.summary import ManifestSummary
from wardflow.evaluation.results import CorexSummary
from wardflow.icu.results.data import GridSummary, IcuIngest, IcuLabels, RecordedValidation
from wardflow.icu.results.evaluation import IcuEvaluation, SelectionSummary
from wardflow.icu.results.predictors import ClassifierSummary, GilSummary, TreesSummary


class IcuResults(TypedDict):
    """A version's summaries, by step. A predictor needs a key here only if the report reads its summary."""

    manifest: ManifestSummary
    ingest: IcuIngest
    validate: RecordedValidation
    labels: NotRequired[IcuLabels]
    """Release 0.1.0 had no such step."""
    grid: GridSummary
    corex: CorexSummary
    trees: TreesSummary
    gil: GilSummary
    classifier: NotRequired[ClassifierSummary]
    select: SelectionSummary
    evaluate: IcuEvaluation
