"""wardflow beside its peers, and beside its own first night. Each side is a whole process, imports included."""

import shutil
import sys
from pathlib import Path

from benchmarks.speed.commands import new_workspace, trained
from benchmarks.speed.inputs import PREDICTION_HOUR, link
from benchmarks.speed.meter import LIBRARY, WARDFLOW
from tests.support import make_workspace
from wardflow.core.files import hash_tree
from wardflow.icu.sources.formats.sepsis_2019 import VARIABLES

HERE = Path(__file__).parent
PANDAS = [sys.executable, HERE / "peer_pandas.py"]


def beside_peers(meter, inputs):
    other, sepsis = inputs.work / "other", {"icu": ("sepsis-2019", inputs.sepsis)}
    if meter.wants("files to features"):
        peer = meter.time("files to features, pandas", *PANDAS, "features", inputs.sepsis)
        meter.compare(
            meter.time("files to features, Python", *LIBRARY, "features", new_workspace(other, sepsis)), peer
        )
        run = [*WARDFLOW, "-C", new_workspace(other, sepsis), "run", "icu_grid"]
        meter.time("files to features, CLI as far as the grid", *run)
    if meter.wants("history features") and inputs.peers["yaib"]:
        meter.time("history features: make the grid", *LIBRARY, "prepare", new_workspace(other, sepsis))
        peer = meter.time(
            "history features, YAIB", inputs.peers["yaib"], HERE / "peer_yaib.py", inputs.hourly
        )
        meter.compare(meter.time("history features, Python", *LIBRARY, "history", other), peer)
    for name, loop, path in (("icu", "read_csv", inputs.sepsis), ("ecg", "rdsamp", inputs.data / "ptb-xl")):
        if meter.wants(f"score {name}"):
            score = ["score", name, path, "--out", inputs.work / f"{name}.parquet"]
            own = meter.time(f"score {name}, CLI", *WARDFLOW, "-C", trained(meter, inputs, "usual"), *score)
            meter.compare(own, meter.time(f"score {name}: the {loop} loop alone", *PANDAS, loop, path))
    if python := inputs.peers["pyhealth"]:
        beside_pyhealth(meter, inputs, python, other)


def beside_pyhealth(meter, inputs, python, other):
    events = {"stay": "stay_id", "time": "charttime", "code": "code", "value": "value"}
    stays = {"stay": "stay_id", "start": "intime", "end": "outtime"}
    tables = {
        "events": {"columns": events},
        "stays": {"holds": "stays", "columns": stays, "values": ["age", "male"]},
        "outcomes": {"holds": "outcomes", "columns": {"stay": "stay_id", "label": "outcome"}},
    }
    for name, job, hour in (
        ("events to features", "tensors", 336),
        ("export to model", "gru", PREDICTION_HOUR),
    ):
        if not meter.wants(name):
            continue
        icu = {
            "source": {
                "format": "table",
                "path": str(inputs.long_table),
                "tables": tables,
                "patients_repeat": False,
            },
            "contract": {"lab_delay_minutes": 0},
            "variables": {variable: [code] for code, variable in VARIABLES.items()},
            "task": {"outcome": "table", "prediction_hour": PREDICTION_HOUR, "onset_after_prediction": True},
        }
        shutil.rmtree(other, ignore_errors=True)
        make_workspace(other, {"icu": icu})
        if job == "tensors":
            own = meter.time(f"{name}, Python", *LIBRARY, "every_stay", other)
        else:
            own = meter.time(f"{name}, CLI", *WARDFLOW, "-C", other, "run", stages=True)
            meter.time(f"{name}, its accuracy", *LIBRARY, "headline", other)
        peer = [python, HERE / "peer_pyhealth.py", job, inputs.long_table, hour]
        meter.compare(own, meter.time(f"{name}, PyHealth", *peer))


def second_night(meter, inputs):
    """The last 1% of the stays arrive, as far as the grid. A workspace that saw them all at once is the oracle."""
    export, study, whole = (inputs.work / name for name in ("export", "nights", "other"))
    known, sources = round(len(inputs.stays) / 1.01), {"icu": ("sepsis-2019", export)}
    for interface, words in {
        "CLI": [*WARDFLOW, "-C", study, "run", "icu_grid"],
        "Python": [*LIBRARY, "prepare", study],
    }.items():
        shutil.rmtree(export, ignore_errors=True)
        link(inputs.stays[:known], export)
        new_workspace(study, sources)
        first = meter.time(f"first night, {interface}", *words, needed=True, stages=True)
        link(inputs.stays[known:], export)
        meter.compare(meter.time(f"second night, {interface}", *words, needed=True, stages=True), first)
    meter.time("all at once", *LIBRARY, "prepare", new_workspace(whole, sources), needed=True)
    print("    identical output:", hash_tree(study / "data/icu") == hash_tree(whole / "data/icu"))
