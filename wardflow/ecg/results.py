"""The types of the ECG stages' summary.json."""

from collections.abc import Mapping, Sequence
from typing import Literal, NotRequired, final

from typing_extensions import TypedDict

from wardflow.core.summary import CheckSummary, Count, ManifestSummary, ValidationSummary
from wardflow.evaluation.results import BinaryEvaluation, CorexSummary, Estimate, Subgroup


class EcgIngest(TypedDict):
    format: str
    found: Count
    notes: Mapping[str, Count]
    """Counts by caption."""


class EcgValidation(ValidationSummary):
    coverage: Mapping[str, float | None]
    """By lead, the share of ECGs in which any of it is observed."""
    derived_leads: Count
    bridged_gaps: Count


class SettledValidation(EcgValidation):
    """That of 0.1.0, whose results have no step `labels`."""

    left_out: Mapping[str, Count]
    rare_labels: int


class EcgCohort(TypedDict):
    """What one model's labels make of the ECGs that validation kept."""

    set_aside: Mapping[str, Count]
    """By reason, as is `left_out`."""
    left_out: Mapping[str, Count]
    rare_labels: int
    checks: list[CheckSummary]


class SplitSize(TypedDict):
    patients: Count
    records: Count


class SignalsSummary(TypedDict):
    records: Count
    splits: Mapping[str, SplitSize]
    labels: Mapping[str, Mapping[str, Count]]
    """ECGs by label and split."""
    leads: Mapping[str, Mapping[str, float]] | None
    """The share of samples by lead and by the reason for their mask."""


class MacroMetrics(TypedDict):
    auroc: Estimate
    auprc: Estimate


class PredictorSummary(TypedDict):
    import_path: NotRequired[str]
    """Of a user's own module."""
    weights: int
    epochs: int
    training_cases: Mapping[str, Count]
    uncalibrated: list[str]
    validation: MacroMetrics


class ReconstructionErrors(TypedDict):
    generative: float
    discriminative: float
    logit_rmse: float


class SweepPoint(ReconstructionErrors):
    beta: float


class BeatMeasures(TypedDict):
    """Amplitudes are by lead."""

    heart_rate_bpm: float
    irregularity: float
    qrs_ms: int
    r_mv: Mapping[str, float]
    s_mv: Mapping[str, float]
    st_mv: Mapping[str, float]
    t_mv: Mapping[str, float]


class MorphEnd(BeatMeasures):
    risk: float
    stop: str
    """Why the morph ended here."""
    witness_risk: float
    """By a second predictor, trained apart."""
    leads_uv: Mapping[str, str]
    """By lead, whole microvolts with spaces between, as is `rhythm_uv`."""
    rhythm_uv: Mapping[str, str]


class MorphEnds(TypedDict):
    low: MorphEnd
    high: MorphEnd


Following = Literal["followed", "not_followed", "too_short"]
"""Whether the second predictor's risk rises with a morph. One that barely moves the first is `too_short` to tell."""


class LabelMorph(TypedDict):
    label: str
    following: NotRequired[Following]
    """Of the DR-VAE's morph. 0.1.0 stored only the risks that it comes from."""
    drvae: MorphEnds
    naive: MorphEnds


@final
class DrvaeSummary(TypedDict):
    skipped: None
    latents: int
    penalty: str
    generative_allowance: float
    beta: float
    sweep: list[SweepPoint]
    ppca: ReconstructionErrors
    start_patients: Count
    morphs: list[LabelMorph]


@final
class SkippedDrvae(TypedDict):
    skipped: str
    """Why."""


class LeadSetCalibration(TypedDict):
    """The line is that of all labels' risks together."""

    slope: Estimate
    intercept: Estimate
    uncalibrated: list[str]


class LeadSet(TypedDict):
    leads: Sequence[str]
    auroc: Estimate
    calibration: NotRequired[LeadSetCalibration]
    """A version of 0.1.0 has none: one calibration served whatever leads an ECG had."""


class AutoencoderEvaluation(ReconstructionErrors):
    auroc: Estimate
    """The predictor's, on the reconstructions."""


class Reconstruction(TypedDict):
    beats_auroc: Estimate
    drvae: AutoencoderEvaluation
    plain: AutoencoderEvaluation
    ppca: AutoencoderEvaluation


class EcgEvaluation(TypedDict):
    headline: Mapping[str, float]
    records: Count
    patients: Count
    macro: MacroMetrics
    labels: Mapping[str, BinaryEvaluation]
    subgroups: list[Subgroup]
    lead_sets: list[LeadSet]
    reconstruction: Reconstruction | None


class EcgResults(TypedDict):
    """A version's summaries, by step."""

    manifest: ManifestSummary
    ingest: EcgIngest
    validate: EcgValidation | SettledValidation
    labels: NotRequired[EcgCohort]
    signals: SignalsSummary
    corex: CorexSummary
    predictor: PredictorSummary
    drvae: DrvaeSummary | SkippedDrvae
    evaluate: EcgEvaluation
