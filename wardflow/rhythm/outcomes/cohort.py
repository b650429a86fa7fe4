"""One model's labelled windows, its training and test patients, and the rules that they must meet."""

from pathlib import Path

import pandas as pd

from wardflow.config.split import Split
from wardflow.core.errors import DataRefused
from wardflow.core.privacy import shown
from wardflow.core.splits import place_records, require_both_sides
from wardflow.core.summary import write_summary
from wardflow.core.validation import Check
from wardflow.rhythm.data.validate import WINDOWS
from wardflow.rhythm.outcomes.labels import label_windows
from wardflow.rhythm.results import RhythmCohort, RhythmSize
from wardflow.rhythm.sources.patients import TABLE
from wardflow.rhythm.sources.strips import RECORDS


def write_cohort(validated: Path, out: Path, rapid_bpm: float, split: Split, min_windows: int) -> None:
    """Write the labelled windows and their records to `out`, and then the summary, or raise DataRefused."""
    annotated = pd.read_parquet(validated / WINDOWS)
    windows = labelled_cohort(annotated, rapid_bpm, split)
    windows.to_parquet(out / WINDOWS, index=False)
    windows[["patient_id", "record_id", "split"]].drop_duplicates().to_parquet(out / RECORDS, index=False)
    checks = _checks(windows, min_windows)
    if unmet := [f"Not met: {check.name}. {check.advice}" for check in checks if not check.passed]:
        raise DataRefused("\n".join(unmet))
    summary: RhythmCohort = {
        "left_out": _placed_records(annotated, split)["left_out"].value_counts().sort_index().to_dict(),
        "rhythms": rhythm_counts(windows),
        "checks": [check.summary() for check in checks],
    }
    write_summary(out, summary)


def labelled_cohort(windows: pd.DataFrame, rapid_bpm: float, split: Split) -> pd.DataFrame:
    """Annotated windows with their `split` and `label`, less those that the split leaves out."""
    placed = _placed_records(windows, split).query("left_out.isna()")
    return label_windows(windows.join(placed["split"], on="record_id", how="inner"), rapid_bpm)


def _placed_records(windows: pd.DataFrame, split: Split) -> pd.DataFrame:
    """`split` and `left_out` by `record_id`. Records have no dates."""
    records = windows.drop_duplicates("record_id").set_index("record_id").assign(time=pd.NaT)
    require_both_sides(records, split := split.of("rhythm"), "rhythm")
    placed = place_records(records, split)
    # Choices are made by cross-validation among training patients, so none are needed for validation.
    return placed.replace({"split": {"validation": "test" if split.is_by_hash else "train"}})


def rhythm_counts(windows: pd.DataFrame) -> list[RhythmSize]:
    """Patients and windows of each rhythm; None where the patients are too few to show."""
    sizes = windows.groupby("rhythm")["patient_id"].agg(["nunique", "size"])
    return [
        {"rhythm": rhythm, "patients": shown(patients), "windows": int(count) if shown(patients) else None}
        for rhythm, patients, count in sizes.itertuples()
    ]


def _checks(windows: pd.DataFrame, min_windows: int) -> list[Check]:
    def at_least(floor: int, counted: pd.Series, name: str, advice: str) -> Check:
        count = int(counted.sum())
        return Check(name, passed=count >= floor, rows=count, advice=advice)

    learnt = (windows["split"] == "train") & windows["gated"].isna()
    return [
        *(
            at_least(
                min_windows,
                learnt & (windows["label"] == label),
                f"Training patients have {min_windows} or more {kind} windows",
                f"Add records whose annotations mark {kind} rhythms for 8 s or longer.",
            )
            for label, kind in ((1, "shockable"), (0, "non-shockable"))
        ),
        at_least(
            1,
            windows["split"] == "test",
            "Some patients are held out for testing",
            f"Add records. Records with the same name are one patient, unless a {TABLE} tells them apart.",
        ),
    ]
