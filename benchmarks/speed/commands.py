"""Every command and flow on one size of input, through the command line, Python and `dvc repro`."""

import shutil

from benchmarks.speed.meter import LIBRARY, WARDFLOW
from tests.hospital import APPROVAL
from tests.support import copy_workspace, make_workspace, set_params
from wardflow.core.workspace import Workspace
from wardflow.registry.prediction_log import PredictionLog

ONE = {"icu": "*.psv", "ecg": "*.hea", "rhythm": "*.hea"}


def new_workspace(folder, sources):
    shutil.rmtree(folder, ignore_errors=True)
    params = {
        name: {"source": {"format": format, "path": str(path)}} for name, (format, path) in sources.items()
    }
    return make_workspace(folder, params)


def trained(meter, inputs, size):
    """The workspace of this size after its first run, which is timed if it has to be made."""
    study, sources = inputs.work / size, inputs.sources(size)
    if (meter.group == size and meter.wants("first run, CLI")) or not (study / "reports/latest").exists():
        new_workspace(study, sources)
        meter.time("first run, CLI", *WARDFLOW, "-C", study, "run", needed=True, stages=True)
        for name in sources:
            promote = ["promote", f"{name}@1", *APPROVAL, "--override"]
            meter.time(f"promote {name}", *WARDFLOW, "-C", study, *promote, needed=True)
    return study


def every_command(meter, inputs, size):
    study, sources, other = trained(meter, inputs, size), inputs.sources(size), inputs.work / "other"

    def command(name, *words, folder=study):
        meter.time(name, *WARDFLOW, "-C", folder, *(words or name.split()))

    command("nothing to do, CLI", "run")
    meter.time("nothing to do, flow from Python", *LIBRARY, "flow", "retrain", study)
    meter.time("nothing to do, dvc repro", "dvc", "repro", cwd=study)
    for name in ("--help", "models", "status", "check"):
        command(name)
    for name, (_, path) in sources.items():
        one = min(path.rglob(ONE[name]))
        command(f"score {name}, CLI", "score", name, path, "--out", inputs.work / f"{name}.parquet")
        meter.time(f"score {name}, Python", *LIBRARY, "score", study, name, path)
        command(f"score one {name}, CLI", "score", name, one, "--out", inputs.work / "one.parquet")
        meter.time(f"score one {name}, loaded model", *LIBRARY, "latency", study, name, path, ONE[name])
        command(f"explain {name}", "explain", name, one, "--out", inputs.work / "one.html")
        if name != "rhythm":
            command(f"monitor {name}, CLI", "monitor", name, path)
    set_params(study, {"icu.scoring.path": str(sources["icu"][1])})
    for flow in ("score", "monitor"):
        meter.time(f"{flow} icu, flow from Python", *LIBRARY, "flow", flow, study)
    audit(meter, command, inputs, study, other)
    for name, words in {
        "flow from Python": [*LIBRARY, "flow", "retrain", other],
        "dvc repro": ["dvc", "repro"],
    }.items():
        if meter.wants(f"first run, {name}"):
            where = {"cwd": other} if words[0] == "dvc" else {}
            new_workspace(other, sources)
            meter.time(f"first run, {name}", *words, **where)


def audit(meter, command, inputs, study, other):
    for name in ("audit show icu@1", "audit diff icu@1 icu@1", "audit verify", "audit reproduce icu@1"):
        command(name)
    patient, remote = min(inputs.sources(meter.group)["icu"][1].rglob("*.psv")).stem, inputs.work / "remote"
    command("audit patient", "audit", "patient", patient)
    log = PredictionLog(Workspace.open(study))
    for entry in map(log.entry, log.names()[:1]):
        command("audit prediction", "audit", "prediction", f"{entry['batch']}-{entry['rows'] - 1}")
    for folder in (other, remote):
        shutil.rmtree(folder, ignore_errors=True)
    command("audit export", "audit", "export", "icu@1", "--out", other)
    shutil.rmtree(other, ignore_errors=True)
    if meter.wants("backup") or meter.wants("restore"):
        meter.time("backup", *WARDFLOW, "-C", study, "backup", remote, needed=True)
        meter.time("restore", *WARDFLOW, "restore", remote, other)
        shutil.rmtree(other, ignore_errors=True)
    if meter.wants("forget"):
        command("forget", "forget", patient, *APPROVAL, folder=copy_workspace(study, other))
        shutil.rmtree(other)
