"""Where rhythm strips come from, how their windows are gated and labelled, and how the detector decides."""

from typing import Annotated, Literal

from pydantic import Field

from wardflow.config.branch import BranchSettings
from wardflow.config.governance import Criteria
from wardflow.config.section import Section
from wardflow.tabular.encoding import UTF_8, EncodingName

Measure = Literal["learned", "leakage", "tcsc", "sample_entropy", "fsmn", "a2", "phase_space_fill"]


class RhythmSource(Section):
    format: Literal["wfdb"] = Field(description="wfdb: annotated records in any folders.")
    path: str = Field(description="The archive's folder. A relative path starts at the workspace.")
    channel: Annotated[int, Field(ge=0, strict=True)] | str = Field(
        0, description="The one channel to read: its position, counted from 0, or its name."
    )
    annotator: str = Field("atr", pattern=r"^\w+$", description="The extension of the annotation files.")
    encoding: EncodingName = UTF_8


class RhythmLabels(Section):
    rapid_bpm: float = Field(150, ge=100, le=300, description="Faster ventricular tachycardia is shockable.")


class WindowGates(Section):
    max_sample_mv: float = Field(25.0, gt=0, description="A sample further from zero is invalid.")
    max_invalid: float = Field(
        0.05, ge=0, lt=1, description="With a larger share of invalid samples a window is gated."
    )
    max_clipped: float = Field(
        0.2, gt=0, le=1, description="Likewise with a larger share at or past its highest or lowest value."
    )
    min_amplitude_mv: float = Field(
        0.2,
        gt=0,
        description="Likewise if it is flat: the median 2 s are smaller, peak to peak, at 1 to 30 Hz.",
    )
    max_held_s: float | None = Field(
        0.4,
        gt=0,
        description="One value that lasts longer is a gap in a window that is not flat. null allows any.",
    )
    max_lost: float = Field(
        0.5,
        ge=0,
        le=0.5,
        description="A window that lost no larger share to gaps and clipping is repaired, and scored with a caution. "
        "0 repairs none.",
    )


class RhythmContract(Section):
    max_set_aside: float = Field(
        0.1, ge=0, le=1, description="The run stops if a larger share of the records is set aside."
    )
    max_gated: float = Field(
        0.5, ge=0, le=1, description="The run stops if a larger share of windows is gated."
    )
    min_windows: int = Field(
        10, ge=2, description="The run stops with fewer training windows in either class."
    )


class Decision(Section):
    measures: tuple[Measure, ...] = Field(
        ("learned",),
        min_length=1,
        description="Their joint density decides. Also: leakage, tcsc, sample_entropy, fsmn, a2, phase_space_fill.",
    )
    density: Literal["auto", "gaussian", "histogram", "kernel", "mixture"] = Field(
        "gaussian",
        description="gaussian, histogram, kernel, mixture, or auto: the likeliest on held-out patients.",
    )
    prior: float = Field(0.15, gt=0, lt=1, description="The share of windows expected to be shockable.")
    miss_cost: float = Field(
        1.15, gt=0, description="Of a missed shockable window, where a false alert costs 1."
    )
    abstain_cost: float | None = Field(
        None, gt=0, description="Of leaving a doubtful window unscored. null: doubt never stops a decision."
    )


class RhythmCriteria(Criteria):
    """An archive has few patients with a shockable rhythm, so the floors lean on cross-validation over all."""

    min_cases: int = Field(1, ge=1, description="Fewer test patients in either class is a failure.")
    floors: dict[str, float] = Field(
        {"auroc": 0.8, "specificity": 0.9, "cv_sensitivity": 0.6, "cv_specificity": 0.9},
        description="Least values on test patients, or with cv_ in cross-validation over all patients.",
    )
    ceilings: dict[str, float] = Field({}, description="Greatest values, such as {calibration_slope: 2}.")
    max_false_alert_share: float = Field(
        0.1, ge=0, le=1, description="Alert burden: the share of non-shockable windows that alert."
    )


class RhythmSettings(Section):
    source: RhythmSource = Field(description="The archive of annotated strips.")
    labels: RhythmLabels = Field(RhythmLabels(), description="Which annotated rhythms are shockable.")
    windows: WindowGates = Field(
        WindowGates(), description="Which 8 s windows are repaired, and which are not scored."
    )
    contract: RhythmContract = Field(RhythmContract(), description="When the archive is refused.")
    decision: Decision = Field(Decision(), description="The densities, the prior and the losses.")


class Rhythm(BranchSettings, RhythmSettings):
    SHOWN_KEYS = ("labels.rapid_bpm",)
    MODEL_EXAMPLES = ("sensitive: {decision: {miss_cost: 10}}",)

    SOURCE_KEYS = (*BranchSettings.SOURCE_KEYS, "windows", "contract")

    gate: RhythmCriteria = Field(
        RhythmCriteria(), description=BranchSettings.model_fields["gate"].description
    )

    def headline_names(self) -> tuple[str, ...]:
        names = ("sensitivity", "specificity", "episodes_found", "seconds_to_alert", "false_alarms_per_hour")
        return (*names, *(f"cv_{name}" for name in names))
