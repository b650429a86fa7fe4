"""A made-up hospital whose nightly files leave the source once they are read.

`python tests/stored/nightly.py` stores its whole workspace after two nights, as the installed release leaves it.
"""

import shutil
import subprocess
import tarfile
import tempfile
from importlib.metadata import version
from pathlib import Path

import numpy as np
import pandas as pd
import yaml

STAYS_A_NIGHT = 150
ICU = {
    "source": {
        "format": "table",
        "path": "../export",
        "mode": "incremental",
        "time_unit": "minutes",
        "tables": {
            "stays": {
                "holds": "stays",
                "name": "stays*",
                "columns": {"stay": "stay", "patient": "patient", "end": "end"},
            },
            "events": {
                "name": "events*",
                "columns": {"stay": "stay", "time": "minute", "code": "code", "value": "value"},
            },
            "outcomes": {
                "holds": "outcomes",
                "name": "stays*",
                "columns": {"stay": "stay", "label": "died", "onset": "died_at"},
            },
        },
    },
    "variables": {"heart_rate": ["HR"], "lactate": ["LAC"]},
    "task": {"outcome": "table", "prediction_hour": 4},
    "refit_studies": False,
    "trees": {"bags": 1, "rounds": 40},
    "gil": {"epochs": 1, "hidden_units": 4},
    "ship": "trees",
    "corex": {"n_factors": 1, "resamples": 2},
    "gate": {"min_cases": 5, "floors": {"auroc": 0.7}, "ceilings": {}, "margin": 1, "max_auroc_drop": 1},
    "promotion": "automatic",
}


def write_night(folder, night):
    """Put one night's files in the place of the last one's."""
    shutil.rmtree(folder, ignore_errors=True)
    folder.mkdir()
    random, numbers = np.random.default_rng(night), np.arange(STAYS_A_NIGHT) + night * STAYS_A_NIGHT
    died = random.random(STAYS_A_NIGHT) < 0.35
    stays = pd.DataFrame({"stay": [f"S{n:05}" for n in numbers], "patient": [f"P{n:05}" for n in numbers]})
    stays = stays.assign(end=420, died=died.astype(int), died_at=np.where(died, "420", ""))
    events = [
        (stay, minute, code, round(usual + spread * (1.5 * dies + random.normal()), 1))
        for stay, dies in zip(stays["stay"], died, strict=True)
        for minute in range(0, 420, 60)
        for code, usual, spread in (("HR", 80, 10), ("LAC", 2, 0.3))
    ]
    stays.to_csv(folder / f"stays-{night}.csv", index=False)
    pd.DataFrame(events, columns=["stay", "minute", "code", "value"]).to_csv(
        folder / f"events-{night}.csv", index=False
    )


def main():
    with tempfile.TemporaryDirectory() as name:
        root = Path(name)

        def wardflow(*words):
            subprocess.run(["wardflow", *words], cwd=root, check=True)

        write_night(root / "export", 0)
        wardflow("init", "study", "--icu", "table=export")
        (root / "study/params.yaml").write_text(yaml.safe_dump({"icu": ICU}))
        wardflow("-C", "study", "run", "validate")
        write_night(root / "export", 1)
        wardflow("-C", "study", "run")
        wardflow("-C", "study", "score", "icu", "export", "--out", "scores.csv")
        # These name the machine's folders, and a workspace needs none of them.
        for folder in (".wardflow", "logs", ".dvc/tmp", "reports"):
            shutil.rmtree(root / "study" / folder)
        with tarfile.open(
            Path(__file__).with_name(f"{version('wardflow')}-nightly.tar.xz"), "w:xz"
        ) as archive:
            for path in ("study", "scores.csv"):
                archive.add(root / path, path)


if __name__ == "__main__":
    main()
