"""Inputs that nothing was tuned to, and the estimators by themselves."""

import shutil

from benchmarks.speed.commands import new_workspace, trained
from benchmarks.speed.meter import LIBRARY, WARDFLOW
from tests.support import make_workspace


def untuned_shapes(meter, inputs):
    study, out = inputs.work / "other", ["--out", inputs.work / "shape.parquet"]
    for name in filter(meter.wants, ("short_stays", "long_stays", "wide")):
        path = getattr(inputs, name)
        _wide_workspace(study, path) if name == "wide" else new_workspace(
            study, {"icu": ("sepsis-2019", path)}
        )
        meter.time(f"{name}, run", *WARDFLOW, "-C", study, "run", stages=True)
        meter.time(f"{name}, score", *WARDFLOW, "-C", study, "score", "icu@1", path, *out)
    if meter.wants("long_ecgs"):
        score = ["score", "ecg", inputs.long_ecgs, "--format", "files", *out]
        meter.time("long_ecgs, score", *WARDFLOW, "-C", trained(meter, inputs, "small"), *score)


def estimators(meter, _):
    for name in ("GILClassifier", "DRVAE", "LinearCorex", "DensityClassifier"):
        for rows in (200, 2000, 20_000):
            meter.time(f"{name}, {rows:,} cases", *LIBRARY, "fit", name, rows)


def _wide_workspace(study, path):
    shutil.rmtree(study, ignore_errors=True)
    tables = {
        "events": {"columns": {"stay": "stay_id", "time": "charttime"}},
        "stays": {"holds": "stays", "columns": {"stay": "stay_id", "start": "intime", "end": "outtime"}},
        "outcomes": {"holds": "outcomes", "columns": {"stay": "stay_id", "label": "outcome"}},
    }
    variables = {
        f"v{number}": {"codes": [f"v{number}"], "unit": "1", "range": [-9, 9]} for number in range(500)
    }
    source = {"format": "table", "path": str(path), "tables": tables, "patients_repeat": False}
    make_workspace(
        study,
        {
            "icu": {
                "source": source,
                "variables": variables,
                "task": {"outcome": "table", "onset_after_prediction": True},
            }
        },
    )


def a_million_stays(meter, inputs):
    study = new_workspace(inputs.work / "million", {"icu": ("sepsis-2019", inputs.million)})
    meter.time("first run, CLI", *WARDFLOW, "-C", study, "run", stages=True)
