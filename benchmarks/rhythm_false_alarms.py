"""False alarms on records that the detector never learnt from, in the half that shaped its design and in the other.

    python benchmarks/rhythm_false_alarms.py WORKSPACE MIT_BIH CHALLENGE_2015

WORKSPACE has run on annotated strips. Of MIT_BIH only the records that it lacks count. CHALLENGE_2015 holds the
records of ventricular tachycardia alarms, and alarms.csv with `recordname` and `result`, which is 1 for a true alarm.
Patients are sorted by name and dealt into the halves in turn.
"""

import sys
from pathlib import Path
from tempfile import TemporaryDirectory

import pandas as pd

from wardflow.core.forgotten import Forgotten
from wardflow.core.manifest import Source
from wardflow.core.store import Store
from wardflow.reports.blocks import cell
from wardflow.rhythm.config import RhythmLabels, RhythmSource
from wardflow.rhythm.data.validate import read_windows
from wardflow.rhythm.data.windows import WINDOW_S, Strip
from wardflow.rhythm.models.alarms import alarm_figures
from wardflow.rhythm.outcomes.labels import label_windows
from wardflow.rhythm.scoring.model import Model
from wardflow.rhythm.sources.ingest import ingest, ingest_unlabelled
from wardflow.rhythm.sources.strips import read_records, read_strip

ALARM_S = 300
SOURCE = RhythmSource(format="wfdb", path=".")


def halves(patients):
    return {name: ("design", "held-out")[place % 2] for place, name in enumerate(sorted(set(patients)))}


def mit_bih(model, folder, used, work):
    store = Store(work / "store")
    ingest(Source.scan(folder), SOURCE, work / "mit", store, Forgotten())
    windows = label_windows(read_windows(work / "mit", store, model.gates)[1], RhythmLabels().rapid_bpm)
    # Subfolders hold excerpts of the same records.
    windows = windows[windows["site"].isna() & ~windows["record_id"].isin(used)]
    windows = windows.merge(model.score_ingested(work / "mit", set(windows["patient_id"])))
    return windows.assign(group="MIT-BIH", half=windows["patient_id"].map(halves(windows["patient_id"])))


def challenge(model, folder, work):
    """The five minutes before each alarm, cut so that a window ends with it. All count as non-shockable."""
    (work / "challenge").mkdir()
    ingest_unlabelled(folder, SOURCE, work / "challenge", Forgotten())
    is_true = pd.read_csv(folder / "alarms.csv", index_col="recordname")["result"] == 1
    is_true = is_true[is_true.index.str.startswith("v")]
    half, parts = halves(is_true.index[is_true]) | halves(is_true.index[~is_true]), []
    for record in read_records(work / "challenge"):
        name, strip = record["record_id"], read_strip(work / "challenge", record)
        before = strip.millivolts[round(ALARM_S % WINDOW_S * strip.rate_hz) : round(ALARM_S * strip.rate_hz)]
        windows = model.windows(Strip(before, strip.rate_hz))[["start_s", "alert"]]
        group = "True alarms" if is_true[name] else "False alarms"
        parts.append(windows.assign(record_id=name, patient_id=name, group=group, half=half[name]))
    return pd.concat(parts).assign(label=0, rhythm=None, onset_s=float("nan"))


def main(workspace, mit_folder, challenge_folder):
    model = Model(workspace / "models/rhythm")
    used = {record["record_id"] for record in read_records(workspace / "data/rhythm/ingest")}
    with TemporaryDirectory() as work:
        sets = [mit_bih(model, mit_folder, used, Path(work)), challenge(model, challenge_folder, Path(work))]
    for (group, half), rows in pd.concat(sets).groupby(["group", "half"]):
        rate, others = alarm_figures(rows)["false_alarms_per_hour"], rows[rows["label"] == 0]
        at_end = rows.groupby("record_id").tail(2).groupby("record_id")["alert"].any()
        print(
            f"{group}, {half} half, {len(at_end)} records: {others['alert'].sum()} windows alert, in "
            f"{rate['value'] * len(others) * WINDOW_S / 3600:.0f} alarms, {cell(rate, 2)} an hour; "
            f"{at_end.sum()} records alert in their last {2 * WINDOW_S} s"
        )


if __name__ == "__main__":
    main(*map(Path, sys.argv[1:4]))
