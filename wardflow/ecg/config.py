"""Where ECGs come from, how they are labelled, and the contract that they must meet."""

from typing import Any, Literal, Self
from zoneinfo import available_timezones

from pydantic import Field, model_validator

from wardflow.config.branch import BranchSettings
from wardflow.config.corex import Corex
from wardflow.config.section import Section
from wardflow.ecg.models.config import EcgModels
from wardflow.tabular.encoding import UTF_8, EncodingName


class EcgSource(Section):
    format: Literal["ptb-xl", "challenge-2021", "files"] = Field(
        description="ptb-xl, challenge-2021, or files: WFDB, DICOM, XML and EDF records with a table of labels."
    )
    path: str = Field(description="The archive's folder. A relative path starts at the workspace.")
    encoding: EncodingName = UTF_8


class EcgLabels(Section):
    set: Literal["superclasses", "statements", "rhythm"] = Field(
        "superclasses", description="ptb-xl: superclasses (5), statements (all 71) or rhythm (12)."
    )
    published_folds: bool = Field(
        True, description="ptb-xl: folds 1-8 train, 9 validates and 10 tests. If false, `split` decides."
    )
    table: str | None = Field(
        None, description="files: the table of labels, inside the archive. Found by itself if it is obvious."
    )
    by_time: bool = Field(
        False, description="files: match labels by patient and time even if a column seems to name records."
    )
    records_table: str | None = Field(
        None, description="files: the patient and time of each record, if the labels are keyed by those."
    )
    record_column: str | None = Field(None, description="files: the column that names the record.")
    patient_column: str | None = Field(None, description="files: the column that names the patient.")
    time_column: str | None = Field(None, description="files: the column that gives the time.")
    one_ecg_per_patient: bool = Field(
        False, description="files: no patient has two ECGs, so the table needs no patient column."
    )
    columns: tuple[str, ...] = Field(
        (), description="files: the columns to predict. If empty, every column of 0 and 1 or of label names."
    )
    text_columns: tuple[str, ...] = Field(
        (),
        description="files: columns of text to store whole for `columns`, even if they look like free text.",
    )
    only: tuple[str, ...] = Field((), description="Learn these labels alone. If empty, all.")
    tolerance_hours: float = Field(
        1.0, ge=0, description="files: a row keyed by patient and time labels ECGs up to this far from it."
    )
    future: tuple[str, ...] = Field(
        (), description="Predict these labels before they appear, in a patient's later ECGs or later rows."
    )
    gap_days: float = Field(0.0, ge=0, description="future: the window opens strictly after this long.")
    horizon_days: float | None = Field(
        None, gt=0, description="future: the window closes after this long. If null, when follow-up ends."
    )
    time_zone: str | None = Field(
        None,
        description="The zone of the ECG machines' clocks, such as Europe/Oslo, if a table has UTC offsets.",
    )
    day_first: bool | None = Field(
        None, description="Whether 03/04/2026 is in April. Needed only if the table's dates do not show it."
    )
    min_cases: int = Field(
        5, ge=1, description="A label is learnt if this many training ECGs have it, and as many do not."
    )

    @model_validator(mode="after")
    def _window_and_zone(self) -> Self:
        if not self.future and (self.gap_days or self.horizon_days):
            raise ValueError("gap_days and horizon_days need `future`, the labels to predict")
        if self.horizon_days is not None and self.horizon_days <= self.gap_days:
            raise ValueError("horizon_days must be over gap_days")
        if self.time_zone is not None and self.time_zone not in available_timezones():
            raise ValueError("time_zone must be a name such as Europe/Oslo or UTC")
        return self


class EcgContract(Section):
    max_sample_mv: float = Field(25.0, gt=0, le=32, description="A sample further from zero is masked.")
    min_amplitude_mv: float = Field(
        0.01, ge=0, description="An ECG is refused if its median lead's standard deviation is under this."
    )
    max_amplitude_mv: float = Field(4.0, gt=0, description="Likewise if it is over this.")
    flat_s: float = Field(1.5, ge=0.1, description="A lead is masked where it is constant for this long.")
    bridge_s: float = Field(0.05, ge=0, le=1, description="A shorter gap is interpolated, and counted.")
    derive_limb_leads: bool = Field(
        True, description="Compute a limb lead, wherever it is absent or masked, from two that are not."
    )
    min_duration_s: float = Field(2.0, gt=0, description="A lead is usable with this much unmasked signal.")
    min_leads: int = Field(1, ge=1, le=12, description="An ECG is refused with fewer usable leads.")
    max_set_aside: float = Field(
        0.1, ge=0, le=1, description="The run stops if a larger share of the ECGs is set aside."
    )
    min_records: int = Field(50, ge=3, description="The run stops with fewer usable, labelled ECGs.")
    min_coverage: float = Field(
        0.5, ge=0, le=1, description="The run stops if a smaller share of the 12 leads' samples is observed."
    )

    @model_validator(mode="after")
    def _amplitudes_in_order(self) -> Self:
        if self.min_amplitude_mv >= self.max_amplitude_mv:
            raise ValueError("min_amplitude_mv must be under max_amplitude_mv")
        return self


class EcgData(Section):
    source: EcgSource = Field(description="The ECG archive.")
    labels: EcgLabels = Field(EcgLabels(), description="What to predict, and whose ECG each record is.")
    contract: EcgContract = Field(EcgContract(), description="What is masked, set aside or refused.")


_WHOSE = (
    "table", "by_time", "records_table", "record_column", "patient_column", "time_column",
    "one_ecg_per_patient", "time_zone", "day_first",
)  # fmt: skip
"""The keys of `labels` that say whose ECG each record is, and when it was taken."""

READING_KEYS = tuple(f"labels.{key}" for key in (*_WHOSE, "text_columns"))
"""The keys of `labels` that ingest reads. Each model has its own value of the others."""


class Ecg(BranchSettings, EcgModels, EcgData):
    SOURCE_KEYS = (*BranchSettings.SOURCE_KEYS, "contract", *READING_KEYS)
    OUTCOME_KEYS = ("labels.only", "labels.future", "labels.gap_days", "labels.horizon_days")
    SHOWN_KEYS = ("labels.set", "labels.only", "labels.future", "labels.horizon_days")
    MODEL_EXAMPLES = ("afib: {labels: {only: [AFIB]}}",)

    corex: Corex = Field(Corex(), description="Linear CorEx on the shape of beats.")

    def headline_names(self) -> tuple[str, ...]:
        return ("macro_auroc", "macro_auprc")

    def mapping(self) -> dict[str, Any]:
        return super().mapping() | {"labels": self.labels.model_dump(mode="json", include=set(_WHOSE))}
