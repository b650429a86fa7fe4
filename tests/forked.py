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
from concurrent.futures import ProcessPoolExecutor
from contextlib import ExitStack, chdir
from functools import cache
from multiprocessing import forkserver
from pathlib import Path

from wardflow.tasks.engine.warm import ADDRESS, listening_in


@cache
def _forks():
    context = multiprocessing.get_context("forkserver")
    context.set_forkserver_preload(["tests.preloaded"])
    with chdir(Path(__file__).parent.parent):  # Only from there can it import `tests`.
        forkserver.ensure_running()
    return context


def call_forked(function, *arguments):
    """A function's result, from a process that has everything loaded and no threads."""
    with ProcessPoolExecutor(1, _forks()) as pool:
        return pool.submit(function, *arguments).result()


@cache
def warm_stages():
    """The environment in which all the runs of this process share one warm process."""
    if sys.platform != "linux":
        return {}
    stack = ExitStack()
    atexit.register(stack.close)
    folder = Path(stack.enter_context(tempfile.TemporaryDirectory()))
    return {ADDRESS: stack.enter_context(listening_in(folder))}


@cache
def shared_prefect():
    """A Prefect server for the runs of this process, since starting one takes longer than a small run."""
    from tests.support import free_port, wait_for_port
    from wardflow.flows.local_server import Server, new_password
    from wardflow.flows.prefect_adapter import API_ONLY

    folder = tempfile.TemporaryDirectory()
    server = Server(Path(folder.name), Path(folder.name, "log"), free_port(), new_password(), API_ONLY)
    atexit.register(folder.cleanup)
    atexit.register(server.stop)
    server.start()
    wait_for_port(server.port)
    return server.home, server.api_url, server.password


def run_forked(words, cwd, env, prefect=None):
    """Like `subprocess.run(["wardflow", *words], capture_output=True, text=True)`.

    With the address of a `prefect` server, a run uses that in place of starting its own.
    """
    with tempfile.TemporaryDirectory() as folder:
        outputs = [Path(folder, "stdout"), Path(folder, "stderr")]
        process = _forks().Process(target=_be_wardflow, args=(words, cwd, env, outputs, prefect))
        process.start()
        process.join()
        return subprocess.CompletedProcess(words, process.exitcode, *(path.read_text() for path in outputs))


def _be_wardflow(words, cwd, env, outputs, prefect):
    gc.freeze()  # A collection would copy every page of the libraries.
    for stream, path in zip((sys.stdout, sys.stderr), outputs, strict=True):
        with path.open("a") as file:
            os.dup2(file.fileno(), stream.fileno())
    os.chdir(cwd or ".")
    os.environ.clear()
    os.environ.update(env)
    sys.argv = ["wardflow", *words]
    if prefect:
        from wardflow.flows import local_server, prefect_adapter

        local_server.temporary_server = lambda _: prefect_adapter.connected(*prefect)
    from wardflow.cli.main import main

    main()
