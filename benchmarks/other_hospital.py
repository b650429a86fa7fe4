"""A sepsis model from hospital A, evaluated on A's other stays and at hospital B, beside a scorer of its own.

python -m benchmarks.other_hospital SEPSIS_2019_FOLDER WORK_FOLDER
"""

import shutil
import subprocess
import sys
from pathlib import Path

import numpy as np
import pandas as pd
from sklearn.metrics import average_precision_score, roc_auc_score

import wardflow
from wardflow.config.document import parse_params
from wardflow.core.workspace import Workspace
from wardflow.operations.evaluate.run import evaluate_model
from wardflow.tasks.create import create_workspace

STAYS = 3000
RARE_AT_B = ["base_excess", "bicarbonate", "chloride"]
"""Unless they are declared, `score` refuses hospital B."""
SMALL = {
    "ship": "trees",
    "refit_studies": False,
    "trees": {"bags": 1, "rounds": 120},
    "gil": {"epochs": 1, "hidden_units": 8},
    "corex": {"n_factors": 2, "resamples": 3},
}


def challenge_scores(export: Path, scores: pd.DataFrame) -> dict[str, float]:
    """Utility, AUROC and AUPRC by the Challenge's table, from the stays' own files and the output of `score`."""
    files = {
        path.stem: pd.read_csv(path, sep="|", usecols=["ICULOS", "SepsisLabel"])
        for path in export.rglob("*.psv")
    }
    rows = pd.concat(files, names=["stay_id", "row"]).reset_index().rename(columns={"ICULOS": "hour"})
    rows = rows.merge(scores, on=["stay_id", "hour"], how="left")
    d = (
        rows["row"]
        - 6
        - rows["row"].where(rows["SepsisLabel"] == 1).groupby(rows["stay_id"]).transform("min")
    )
    alarm = np.select([d.isna(), d <= -6, d <= 3], [-0.05, np.maximum((d + 12) / 6, -0.05), (3 - d) / 9], 0)
    silence = np.where((d > -6) & (d <= 3), -2 * (d + 6) / 9, 0)
    earned = np.where(rows["alert"].fillna(False).astype(bool), alarm, silence).sum()
    ranked = rows["SepsisLabel"], rows["risk"].fillna(0)
    return {
        "utility": (earned - silence.sum()) / (np.maximum(alarm, silence).sum() - silence.sum()),
        "auroc": roc_auc_score(*ranked),
        "auprc": average_precision_score(*ranked),
    }


def main(sepsis: Path, work: Path) -> None:
    a, b = (sorted((sepsis / f"training_set{site}").glob("*.psv")) for site in "AB")
    for name, paths in {"train": a[:STAYS], "A": a[STAYS : 2 * STAYS], "B": b[:STAYS]}.items():
        (work / name).mkdir(parents=True, exist_ok=True)
        for path in paths:
            shutil.copy(path, work / name)
    if not (study := work / "study").exists():
        source = {
            "format": "sepsis-2019",
            "path": str((work / "train").resolve()),
            "never_measured": RARE_AT_B,
        }
        create_workspace(study, parse_params({"icu": {"source": source, **SMALL}}))
        subprocess.run(
            [sys.executable, "-m", "wardflow", "-C", study, "run"], check=False
        )  # Its gate may fail.
    for site in "AB":
        found = evaluate_model(Workspace.open(study), "icu@1", work / f"report-{site}", str(work / site))
        print(site, found["metrics"], found["cohort"], *found["needs"], sep="\n  ")
        print(
            "  own scorer:", challenge_scores(work / site, wardflow.load(study, "icu@1").score(work / site))
        )


if __name__ == "__main__":
    main(*map(Path, sys.argv[1:]))
