"""Sensitivity, specificity, episodes and false alarms of the default detector and of two baselines, 5-fold by patient.

python benchmarks/rhythm_accuracy.py DIR    # annotated WFDB records, one folder for each database
"""

import sys
from functools import partial
from pathlib import Path
from tempfile import TemporaryDirectory

import numpy as np
import pandas as pd
from sklearn.discriminant_analysis import QuadraticDiscriminantAnalysis
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import StandardScaler

from wardflow.config.split import Split
from wardflow.core.forgotten import Forgotten
from wardflow.core.manifest import Source
from wardflow.core.store import Store
from wardflow.reports.blocks import cell
from wardflow.rhythm.config import RhythmSettings
from wardflow.rhythm.data.measured_cohort import measure_cohort, measures_of
from wardflow.rhythm.data.measures import CLASSIC, barred
from wardflow.rhythm.data.validate import read_windows
from wardflow.rhythm.data.windows import WINDOW_S
from wardflow.rhythm.models.alarms import alarm_figures
from wardflow.rhythm.models.evaluation import breakdown, cross_validate, deciding_with, published_subset
from wardflow.rhythm.outcomes.cohort import labelled_cohort
from wardflow.rhythm.outcomes.labels import RAPID
from wardflow.rhythm.sources.ingest import ingest
from wardflow.rhythm.sources.strips import read_records, read_strip

OTHER_DEALS = ("b", "c", "d", "e")
OTHER_MISS_COSTS = (3, 10)
# Those of the detector and of the six measures, each at its own threshold.
SHARED_SPECIFICITIES = (0.985, 0.905)


def gaussians(names, known, new):
    """A Gaussian for each class and the maximum-likelihood decision, behind the same gates."""
    known, passed = known[known["gated"].isna()].dropna(subset="label"), new[barred(new).isna()]
    model = make_pipeline(StandardScaler(), QuadraticDiscriminantAnalysis(priors=[0.5, 0.5]))
    model.fit(measures_of(known)[names], known["label"])
    odds = pd.Series(model.decision_function(measures_of(passed)[names]), passed.index)
    odds = odds.reindex(new.index, fill_value=-np.inf)
    return pd.DataFrame({"alert": odds > 0, "risk": odds})


def at_specificity(decided, specificity):
    """The decisions at the threshold that, in hindsight, gives this specificity."""
    risk = decided["risk"].fillna(-np.inf)
    threshold = np.quantile(risk[decided["label"] == 0], specificity, method="inverted_cdf")
    return decided.assign(alert=risk > threshold)


def without_gaps_or_tachycardia(cohort, ingested):
    """An easier set, for comparison with studies that keep only these windows."""
    whole = {
        (record["record_id"], start_s)
        for record in read_records(ingested)
        for strip in [read_strip(ingested, record)]
        for start_s in WINDOW_S * np.arange(strip.windows)
        if np.isfinite(
            strip.millivolts[int(start_s * strip.rate_hz) :][: int(WINDOW_S * strip.rate_hz)]
        ).all()
    }
    is_whole = pd.MultiIndex.from_frame(cohort[["record_id", "start_s"]]).isin(whole)
    return is_whole & cohort["gated"].isna() & (cohort["rhythm"] != RAPID)


def overall(name, decided):
    return line(name, breakdown(decided)["protocols"][0])


def line(name, group):
    return f"  {name:52}{cell(group['sensitivity']):26}{cell(group['specificity'])}"


def main(folder):
    config = RhythmSettings(source={"format": "wfdb", "path": str(folder)})
    with TemporaryDirectory() as work:
        ingested, store = Path(work, "ingest"), Store(Path(work, "store"))
        ingest(Source.scan(folder), config.source, ingested, store, Forgotten())
        windows = labelled_cohort(
            read_windows(ingested, store, config.windows)[1], config.labels.rapid_bpm, Split()
        )
        cohort = measure_cohort(ingested, windows, config.windows, store)
        easier = without_gaps_or_tachycardia(cohort, ingested)
    print(f"{cohort['record_id'].nunique()} records, {cohort['label'].count():,} counted windows")
    methods = {
        "wardflow": deciding_with(config.decision, 0),
        "six measures": partial(gaussians, list(CLASSIC)),
        "leakage alone": partial(gaussians, ["leakage"]),
    }
    for method, decide in methods.items():
        decided = cross_validate(cohort, decide)
        print(f"\n{method:54}{'sensitivity':26}specificity")
        for groups in breakdown(decided).values():
            print("\n".join(line(group["group"], group) for group in groups))
        print("\n".join(f"  {name:52}{cell(value)}" for name, value in alarm_figures(decided).items()))
        for group in breakdown(published_subset(decided))["databases"]:
            print(line(f"{group['group']}, with the published exclusions", group))
        for specificity in SHARED_SPECIFICITIES:
            print(overall(f"At a specificity of {specificity}", at_specificity(decided, specificity)))
        print(overall("Without gaps, gated windows or tachycardia", cross_validate(cohort[easier], decide)))
        if method == "wardflow":
            for cost in OTHER_MISS_COSTS:
                tables = breakdown(decided.assign(alert=decided["risk"] >= 1 / (1 + cost)))
                sinus = next(group for group in tables["rhythms"] if "sinus" in group["group"])
                print(line(f"With a miss cost of {cost}", tables["protocols"][0]))
                print(line("  on sinus rhythm", sinus))
            report_spread(cohort, decide, decided)


def report_spread(cohort, decide, decided):
    misses = decided[(decided["label"] == 1) & ~decided["alert"]]["record_id"].value_counts()
    print(f"  {misses.sum()} misses, most in {misses.head(5).to_dict()}")
    figures = {}
    for salt in OTHER_DEALS:
        for groups in breakdown(cross_validate(cohort, decide, salt)).values():
            for group in groups:
                figures.setdefault(group["group"], []).append(
                    [group[f]["value"] for f in ("sensitivity", "specificity")]
                )
    print(f"  Range over {len(OTHER_DEALS)} other deals of patients into folds:")
    for name, values in figures.items():
        spans = (f"{column.min():.3f} to {column.max():.3f}" for column in np.array(values, dtype=float).T)
        print(f"  {name:52}" + "".join(f"{span.replace('nan to nan', '–'):26}" for span in spans))


if __name__ == "__main__":
    main(Path(sys.argv[1]))
