"""Runs commands and stages in forks of processes that have the libraries loaded.

Imports take most of a short command's time. Each command and stage still has a process of its own.
"""

import atexit
import gc
import multiprocessing
import os
import subprocess
import sys
import tempfile
from contextlib import ExitStack
from functools import cache
from pathlib import Path

from wardflow.tasks.engine.warm import ADDRESS, listening_in

# Without Prefect, which reads its settings from the environment as it is imported.
_LIBRARIES = [
    *("pandas", "pyarrow.parquet", "pyarrow.dataset", "duckdb", "sqlalchemy", "dvc.repo", "typer", "jinja2"),
    *("scipy.signal", "scipy.stats", "sklearn.metrics", "lightgbm", "numba", "torch", "matplotlib.figure"),
    "great_expectations",
]
_FORKS = multiprocessing.get_context("forkserver")
# wardflow comes first, as it turns the libraries' telemetry off. Each fork imports the test runner's script again.
_FORKS.set_forkserver_preload(["wardflow", "pytest", *_LIBRARIES])


@cache
def warm_stages():
    """The environment in which all the runs of this process share one warm process."""
    if sys.platform != "linux":
        return {}
    stack = ExitStack()
    atexit.register(stack.close)
    folder = Path(stack.enter_context(tempfile.TemporaryDirectory()))
    return {ADDRESS: stack.enter_context(listening_in(folder))}


def run_forked(words, cwd, env):
    """Like `subprocess.run(["wardflow", *words], capture_output=True, text=True)`."""
    with tempfile.TemporaryDirectory() as folder:
        outputs = [Path(folder, "stdout"), Path(folder, "stderr")]
        process = _FORKS.Process(target=_be_wardflow, args=(words, cwd, env, outputs))
        process.start()
        process.join()
        return subprocess.CompletedProcess(words, process.exitcode, *(path.read_text() for path in outputs))


def _be_wardflow(words, cwd, env, outputs):
    gc.freeze()  # A collection would copy every page of the libraries.
    for stream, path in zip((sys.stdout, sys.stderr), outputs, strict=True):
        with path.open("a") as file:
            os.dup2(file.fileno(), stream.fileno())
    os.chdir(cwd or ".")
    os.environ.clear()
    os.environ.update(env)
    sys.argv = ["wardflow", *words]
    from wardflow.cli.main import main

    main()
