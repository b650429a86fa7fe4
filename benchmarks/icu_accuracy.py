"""Accuracy of the ICU model that ships by default, beside LightGBM on the same patients.

    python benchmarks/icu_accuracy.py sepsis DIR       utility, 5-fold by patient
    python benchmarks/icu_accuracy.py hospitals DIR    utility at the other hospital, both ways
    python benchmarks/icu_accuracy.py mortality DIR    AUROC and AUPRC, 5-fold by patient

DIR holds the 2019 Challenge's stays, or the 2012 Challenge's. In each fold, wardflow divides the other patients
as a workspace does, trains both models, and chooses, calibrates and sets the threshold on its validation patients.
Figures pool the held-out folds, and include the calibration slope. --work keeps the grids for the next command.
"""

import argparse
import tempfile
import time
from pathlib import Path

import icu_accuracy_baselines as baselines
import numpy as np
import pandas as pd

from wardflow.config.document import parse_params, render_params
from wardflow.config.split import Split
from wardflow.core.parallel import Pool, using
from wardflow.core.splits import positions
from wardflow.core.store import Store
from wardflow.core.workspace import Workspace
from wardflow.evaluation.binary import Ranking, ranking_estimates
from wardflow.evaluation.calibration import calibration_estimates
from wardflow.evaluation.utility import utility, utility_estimate
from wardflow.icu.grid import SPEC_FILE, read_grids
from wardflow.icu.models.config import SHIPPABLE, IcuModels
from wardflow.icu.models.gil import GilModel
from wardflow.icu.models.predictors.scores import load_predictors, score_labelled
from wardflow.icu.models.selection import AlertRule, select
from wardflow.icu.models.targets import labelled_rows, outcomes
from wardflow.icu.models.trees import TreeModel, settings_for
from wardflow.reports.blocks import cell
from wardflow.tasks.engine.stage import Run
from wardflow.tasks.table import stage_table, upstream

FORMATS = {"sepsis": "sepsis-2019", "hospitals": "sepsis-2019", "mortality": "mortality-2012"}
FOLDS = 5


def build_grids(format, source, work):
    """Run the data stages, unless `work` already holds their result."""
    workspace, grids = Workspace(work), work / "data" / "icu" / "grid"
    if not (grids / SPEC_FILE).exists():
        params = parse_params({"icu": {"source": {"format": format, "path": str(source.resolve())}}})
        work.mkdir(parents=True, exist_ok=True)
        workspace.params_file.write_text(render_params(params), encoding="utf-8")
        table = upstream(stage_table(params), ["icu_grid"])
        for name in table:
            run = Run.of(workspace, table, name, params, Store(work / "store"))
            run.out.mkdir(parents=True, exist_ok=True)
            run.stage.step.function(run)
    return list(read_grids(grids))


def fold_of(table, target):
    """The fold of each row of a table with `site` and `patient_id`."""
    if target == "hospitals":
        return ("tested at " + table["site"]).to_numpy()
    patient, distinct = pd.factorize(table["patient_id"])
    return (positions(distinct, "folds") * FOLDS).astype(int)[patient] + 1


def run_wardflow(grids, target, fold):
    """Each candidate's risks and alerts on the fold's rows, and the shipped one's again as "wardflow"."""
    config, split = IcuModels(), Split()
    parts = {"train": [], "validation": [], "test": []}
    for grid in grids:
        validates = positions(grid.stays["patient_id"], "inner") < split.validation / (1 - split.test)
        part = np.select([fold_of(grid.stays, target) == fold, validates], ["test", "validation"], "train")
        for name in np.unique(part):
            parts[name].append(grid.take(part == name))
    spec = grids[0].spec
    predictors = load_predictors({}) | {
        "trees": TreeModel.fit(parts["train"], settings_for(spec.task, config.trees), 0).logits,
        "gil": GilModel.fit(parts["train"], parts["validation"], config.gil, 0).logits,
    }
    selection = select(score_labelled(predictors, parts["validation"]), spec, AlertRule(), config.ship)
    rows, found = score_labelled(predictors, parts["test"]), {}
    for name, candidate in selection.candidates.items():
        found[name] = candidate.risk(rows), candidate.alert(candidate.risk(rows))
    shares = selection.candidates[selection.shipped].shares
    print(f"fold {fold}: ships {shares}, alerts from {selection.candidates[selection.shipped].threshold:.4f}")
    return {"wardflow": found[selection.shipped], **found}


def baseline_matrix(grids):
    if grids[0].spec.task.hourly:
        return np.vstack([baselines.hourly_features(grid)[labelled_rows(grid)] for grid in grids])
    return np.vstack([baselines.stay_features(grid)[grid.stay_of_row[labelled_rows(grid)]] for grid in grids])


def run_baseline(matrix, rows, held_out, hourly):
    if hourly:
        return baselines.regress_utility(matrix, rows["gain"].to_numpy(), ~held_out, held_out)
    risk = baselines.extra_trees(matrix, rows["label"].to_numpy(), ~held_out, held_out)
    return risk, np.zeros(len(risk), dtype=bool)


def hindsight(gain, score):
    order = np.argsort(-score)
    return score[order[np.argmax(np.cumsum(gain[order]))]]


def show(title, rows, results, hourly):
    """Intervals are for the two that are compared; the candidates behind wardflow's choice get points."""
    print(f"\n{title}: {rows['stay_id'].nunique():,} stays")
    label, gain, patients = rows["label"].to_numpy(float), rows["gain"].to_numpy(), rows["patient_id"]
    for name, (risk, alert) in results.items():
        compared, ranking = name in ("wardflow", "LightGBM"), Ranking(label, risk)
        figures = (
            ranking_estimates(ranking, label, patients) if compared and not hourly else ranking.metrics()
        )
        if hourly:
            figures["utility"] = utility_estimate(gain, alert, patients) if compared else utility(gain, alert)
        if hourly and compared:
            figures["at the best threshold in hindsight"] = utility(gain, risk >= hindsight(gain, risk))
        if name in ("wardflow", *SHIPPABLE) or (compared and not hourly):
            figures["calibration slope"] = calibration_estimates(label, risk, patients)[0]["value"]
        print(
            f"  {name:9}", "  ".join(f"{key} {cell(value, 4)}" for key, value in figures.items()), flush=True
        )


def compare(grids, target):
    rows, hourly = pd.concat(map(outcomes, grids), ignore_index=True), grids[0].spec.task.hourly
    start = time.process_time()
    matrix, folds = baseline_matrix(grids), fold_of(rows, target)
    seconds, tables, results = {"wardflow": 0.0, "LightGBM": time.process_time() - start}, [], []
    for fold in np.unique(folds):
        start = time.process_time()
        found = run_wardflow(grids, target, fold)
        middle = time.process_time()
        results.append({"LightGBM": run_baseline(matrix, rows, folds == fold, hourly), **found})
        seconds["wardflow"] += middle - start
        seconds["LightGBM"] += time.process_time() - middle
        tables.append(rows[folds == fold])
        show(f"Fold {fold}", tables[-1], results[-1], hourly)
    if target != "hospitals":
        pooled = {
            name: [np.concatenate(parts) for parts in zip(*(found[name] for found in results), strict=True)]
            for name in results[0]
        }
        show("All folds", pd.concat(tables), pooled, hourly)
    print("CPU seconds:", ", ".join(f"{name} {value:.0f}" for name, value in seconds.items()))


def main():
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawTextHelpFormatter)
    parser.add_argument("target", choices=FORMATS)
    parser.add_argument("folder", type=Path)
    parser.add_argument("--work", type=Path)
    arguments = parser.parse_args()
    format = FORMATS[arguments.target]
    with tempfile.TemporaryDirectory() as scratch:
        grids = build_grids(format, arguments.folder, (arguments.work or Path(scratch)) / format)
    with using(Pool(cores=1)):  # or forks would go uncounted in the CPU time
        compare(grids, arguments.target)


if __name__ == "__main__":
    main()
