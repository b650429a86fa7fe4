"""Kills a command at each step that writes, renames or deletes. Shared with benchmarks/crashes.py.

    python -m tests.crashes FOLDER WORK COMMAND [--every-step]

FOLDER is one that `prepare` filled. Each step has a fresh copy in WORK, a kill -9, a rerun and a check. Without
--every-step, a few telling steps stand for the hundreds.
"""

import os
import re
import shutil
import signal
import sys
import traceback
from collections import Counter
from contextlib import suppress
from pathlib import Path

import pandas as pd
import pyarrow.parquet as pq

import wardflow
from tests.icu.scoring import ward
from tests.support import answer, copy_workspace, files_holding, set_params
from wardflow.core.errors import ConfigError
from wardflow.core.workspace import Workspace
from wardflow.flows import new_data
from wardflow.operations import backup, removal
from wardflow.operations.audit.verify import verify
from wardflow.registry.prediction_log import PredictionLog
from wardflow.registry.promotion import promote
from wardflow.registry.registry import Registry
from wardflow.registry.version_data import VersionData

WHO = ("Privacy office", "As asked")
STAY, PATIENT, FORMER_ID = "old007", "p-old007", "mrn-70707"
MERGES = {"holds": "merges", "name": "merges", "columns": {"patient": "old", "into": "new"}}


def prepare(root, dated):
    """`study` has a full and an incremental version, a merged patient, scores in three forms, and a backup."""
    root.mkdir()
    study, tables = copy_workspace(dated / "study", root / "study"), ward.stays(300, 0)
    export = ward.write(
        root / "export", tables | {"merges": pd.DataFrame({"old": [FORMER_ID], "new": [PATIENT]})}
    )
    source = {
        "icu.source.mode": "incremental",
        "icu.source.path": str(export),
        "icu.source.tables.merges": MERGES,
    }
    set_params(study, source | {"icu.scoring.path": "../ward"})
    answer(study, "run")
    ward.write(root / "ward", {name: rows[rows["stay"] < "old010"] for name, rows in tables.items()})
    (study / "data/scores/old").mkdir(parents=True)
    for out in ("data/scores/old/ward.csv", f"sqlite:///{study}/data/scores/ward.db", None):
        set_params(study, {"icu.scoring.out": out})
        assert new_data.score(study).exit_code == 0
    backup.backup(Workspace.open(study), str(root / "remote"))
    ward.write(root / "ward", {name: rows[rows["stay"] < "old012"] for name, rows in tables.items()})
    wardflow.load(study, "icu@2").score(root / "ward")


def holdings_of(study):
    """Each stay that is stored, with where, and how many rows it has there."""
    held = VersionData(Registry.open(Workspace.open(study)))
    files = [
        (f"{version.name} {name.split('/')[1]}", held.cache.path(blob.md5))
        for version in held.registry.versions.values()
        if version.name not in held.registry.retired
        for name, blob in held.files(version).items()
        if name.startswith(("ingest/stays/", "ingest/events/"))
    ]
    for pattern in ("scores/*.parquet", "kept/icu/increments/*/*.parquet"):
        files += [(str(path.relative_to(study)), path) for path in (study / "data").glob(pattern)]
    files += [(batch.name, batch.scores()) for batch in PredictionLog(Workspace.open(study)).batches()]
    counts = {}
    for place, path in files:
        for name in {"stay", "stay_id"}.intersection(pq.read_schema(path).names):
            stays = pq.read_table(path, columns=[name])[name].to_pylist()
            counts |= {(place, stay): rows for stay, rows in Counter(stays).items()}
    return counts


def _run(command, root):
    place = Workspace.open(root / "study")
    if command == "forget":
        removal.forget(place, FORMER_ID, *WHO)
    elif command == "retire":
        removal.retire(place, "icu@2", *WHO)
    elif command == "promote":
        promote(place, "icu@2", *WHO)
    elif command == "score":
        assert new_data.score(place.root).exit_code == 0
    elif command == "backup":
        backup.backup(place, str(root / "remote"))
    else:
        backup.restore(str(root / "remote"), root / "again")


def _recover_and_check(command, root, expected):
    study = root / ("again" if command == "restore" else "study")
    assert verify(Workspace.open(root / "study")).faults == []
    if command == "backup":  # The earlier backup stands, or else this one.
        backup.restore(str(root / "remote"), root / "earlier")
    with suppress(ConfigError):  # It may have been done.
        _run(command, root)
    assert verify(Workspace.open(study)).faults == []
    assert (holdings_of(study), Registry.open(Workspace.open(study)).statuses) == expected
    if command == "forget":
        assert files_holding([STAY, FORMER_ID], study) == []
    if command == "backup":
        assert _names(root / "remote") == _names(root.parent / "whole/remote")


def _names(remote):
    return {path.relative_to(remote) for path in remote.rglob("*") if path.is_file()}


def _in_a_fork(work, *arguments):
    """Its exit code. The parent starts no thread, so that it stays safe to fork."""
    if (child := os.fork()) == 0:
        try:
            work(*arguments)
        except BaseException:
            traceback.print_exc()
            os._exit(1)
        os._exit(0)
    return os.waitstatus_to_exitcode(os.waitpid(child, 0)[1])


def _watch(on_step):
    def hook(event, given):
        writes = event == "open" and isinstance(given[2], int) and given[2] & (os.O_WRONLY | os.O_RDWR)
        if (writes and not str(given[0]).endswith(("lock", "/null"))) or event in (
            "os.rename",
            "os.remove",
            "os.rmdir",
        ):
            on_step(event, given[1] if event == "os.rename" else given[0])

    sys.addaudithook(hook)


def _list_steps(command, root):
    steps = []
    _watch(lambda event, path: steps.append((event, str(path))))
    _run(command, root)
    study = root / ("again" if command == "restore" else "study")
    pd.to_pickle(
        (steps[:], (holdings_of(study), Registry.open(Workspace.open(study)).statuses)), root / "found"
    )


def _die_at(step, command, root):
    left = iter(range(step, -1, -1))
    _watch(lambda *_: next(left, 0) or os.kill(os.getpid(), signal.SIGKILL))
    _run(command, root)


def _telling(steps):
    """The renames of a prediction batch, and a few steps spread evenly over those that touch a lasting file."""
    lasting = [
        n for n, (event, path) in enumerate(steps) if event == "os.rename" and "data/scratch" not in path
    ]
    batches = [n for n in lasting if re.search(r"study/data/predictions/recent/\d+\.tar\.zst$", steps[n][1])]
    spread = (lasting[n * (len(lasting) - 1) // 3] for n in range(4))
    return sorted({*batches[:1], *spread, len(steps) // 2, len(steps) - 1})


def kill_at_each_step(folder, work, command, every_step):
    """Returns the number of steps, and of kills."""
    whole, root = copy_workspace(folder, work / "whole"), work / "killed"
    assert _in_a_fork(_list_steps, command, whole) == 0
    steps, expected = pd.read_pickle(whole / "found")
    chosen = range(len(steps)) if every_step else _telling(steps)
    kills = 0
    for step in chosen:
        shutil.rmtree(root, ignore_errors=True)
        copy_workspace(folder, root)
        code = _in_a_fork(_die_at, step, command, root)
        assert code in (0, -signal.SIGKILL)
        assert _in_a_fork(_recover_and_check, command, root, expected) == 0, (command, step, steps[step])
        kills += code != 0
    return len(steps), kills


if __name__ == "__main__":
    sys.dont_write_bytecode = True
    import tests.preloaded  # noqa: F401

    print(*kill_at_each_step(Path(sys.argv[1]), Path(sys.argv[2]), sys.argv[3], "--every-step" in sys.argv))
