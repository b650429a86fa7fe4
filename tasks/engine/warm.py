"""Starts stages as forks of one process that has their libraries loaded.

Importing torch, scikit-learn and Great Expectations anew for each stage takes a quarter of a small run. While
`warm_process` is open, `python -m wardflow.tasks NAME` hands its stage over and waits. Each stage still has a
process of its own, with the caller's folder, environment and console, and the same `runner.main`.
"""

import gc
import json
import os
import signal
import socket
import subprocess
import sys
import threading
from collections.abc import Iterable, Iterator
from contextlib import ExitStack, contextmanager, suppress
from functools import cache
from importlib import import_module
from pathlib import Path
from typing import TypedDict

ADDRESS = "WARDFLOW_WARM"
_STDERR = 2

# What libraries load only on their first use, by the name in a stage's stamp.
_LATE = {
    "pyarrow": ["pyarrow.dataset"],
    "torch": ["torch._dynamo"],
    "matplotlib": ["matplotlib.backends.backend_svg"],
}


class _Request(TypedDict):
    stages: list[str]
    run: bool
    """Whether to run the first stage, or only to load the libraries of all."""
    folder: str
    environment: dict[str, str]


@contextmanager
def warm_process(root: Path) -> Iterator[None]:
    """Keep a warm process for the stages that start in this block, unless the caller has one already."""
    # Outside Linux, system libraries do not survive a fork.
    if sys.platform != "linux" or ADDRESS in os.environ:
        yield
        return
    with listening_in(root / ".wardflow") as address:
        os.environ[ADDRESS] = address
        try:
            yield
        finally:
            del os.environ[ADDRESS]


@contextmanager
def listening_in(folder: Path) -> Iterator[str]:
    """Start a warm process with its socket in a private folder, and yield its address."""
    # Through /proc, because a socket's path may not be longer than 107 bytes.
    descriptor = os.open(folder, os.O_RDONLY)
    address = f"/proc/{os.getpid()}/fd/{descriptor}/warm.sock"
    Path(address).unlink(missing_ok=True)
    with socket.socket(socket.AF_UNIX) as listener:
        listener.bind(address)
        listener.listen()
        command = [sys.executable, "-P", "-m", "wardflow.tasks.engine.warm", str(listener.fileno())]
        process = subprocess.Popen(command, cwd=folder, pass_fds=[listener.fileno()])
    try:
        yield address
    finally:
        process.kill()
        process.wait()
        Path(address).unlink(missing_ok=True)
        os.close(descriptor)


def expect(names: Iterable[str]) -> None:
    """Have these stages' libraries loaded now, while the caller waits for something else."""
    with socket.socket(socket.AF_UNIX) as connection, suppress(KeyError, OSError):
        connection.connect(os.environ[ADDRESS])
        _send(connection, list(names), run=False)


def hand_over(name: str) -> int | None:
    """The stage's exit code, or None if there is no warm process to run it."""
    if ADDRESS not in os.environ:
        return None
    with socket.socket(socket.AF_UNIX) as connection:
        if connection.connect_ex(os.environ[ADDRESS]):
            return None
        signal.signal(signal.SIGINT, signal.SIG_IGN)  # Ctrl-C reaches the stage itself.
        with suppress(ConnectionError):
            _send(connection, [name], run=True)
            return (connection.recv(1) or b"\x01")[0]
        return 1


def _send(connection: socket.socket, stages: list[str], *, run: bool) -> None:
    request = _Request(stages=stages, run=run, folder=os.getcwd(), environment=dict(os.environ))
    socket.send_fds(connection, [b" "], [_STDERR])
    connection.sendall(json.dumps(request).encode() + b"\n")


def _serve(listener: socket.socket) -> None:
    interrupt = signal.signal(signal.SIGINT, signal.SIG_IGN)
    from wardflow.core.cores import use_one_thread
    from wardflow.core.processes import WATCHER, collect_less_often, end_with_parent
    from wardflow.tasks.engine.runner import main

    end_with_parent()
    collect_less_often()
    use_one_thread()
    callers: dict[int, socket.socket] = {}
    signal.signal(signal.SIGCHLD, lambda *_: _tell_of_ended(callers))
    while True:
        with listener.accept()[0] as connection, connection.makefile("rb") as lines, ExitStack() as closing:
            consoles = socket.recv_fds(connection, 1, 1)[1]
            for console in consoles:
                closing.callback(os.close, console)
            if not (line := lines.readline()).endswith(b"\n"):
                continue  # The caller was killed.
            request: _Request = json.loads(line)
            for name in request["stages"]:
                _load_libraries(Path(request["folder"]), name)
            if not request["run"]:
                continue
            gc.freeze()  # A collection in the fork would copy every page of the libraries.
            if (child := os.fork()) == 0:
                code = 1
                try:
                    listener.close()
                    signal.signal(signal.SIGINT, interrupt)
                    signal.signal(signal.SIGCHLD, signal.SIG_DFL)
                    threading.Thread(
                        target=_end_with_caller, args=[connection], name=WATCHER, daemon=True
                    ).start()
                    os.dup2(consoles[0], _STDERR)
                    os.chdir(request["folder"])
                    os.environ.clear()
                    os.environ.update(request["environment"])
                    code = main(request["stages"][0])
                    sys.stdout.flush()
                finally:
                    os._exit(code)
            callers[child] = connection.dup()
            _tell_of_ended(callers)


def _tell_of_ended(callers: dict[int, socket.socket]) -> None:
    """Send the exit code of each stage that has ended to its caller. They are keyed by the stage's process."""
    for child in list(callers):
        # A signal may call this again at any point. Only one call gets each exit code.
        with suppress(ChildProcessError, ConnectionError):
            ended, status = os.waitpid(child, os.WNOHANG)
            if ended:
                with callers.pop(child) as caller:
                    code = os.waitstatus_to_exitcode(status)
                    caller.sendall(bytes([code if code >= 0 else 1]))


def _load_libraries(root: Path, name: str) -> None:
    """Import the modules that a stage's stamp lists. None may start a thread or other work, which a fork would lack."""
    from wardflow.core.files import read_json
    from wardflow.tasks.engine.stamp import stamp_file

    if name.endswith(("manifest", "gate")):  # These always run, and seldom need what they could reach.
        return
    # Whatever is wrong here, the stage will meet it too, and can say so.
    with suppress(Exception):
        stamp = read_json(root / stamp_file(name))
        modules = [module for library in stamp["libraries"] for module in _LATE.get(library, ())]
        modules += ["great_expectations"] if name.endswith("_validate") else []
        for module in (*modules, *(module for module in stamp["code"] if module.startswith("wardflow."))):
            with suppress(ImportError):  # The stamp also lists functions.
                import_module(module)
        if "numba" in sys.modules:
            start_numba()


@cache
def start_numba() -> None:
    """numba fills its tables on the first call of any function."""
    import numba

    numba.njit(lambda: 0)()


def _end_with_caller(connection: socket.socket) -> None:
    connection.recv(1)
    os._exit(1)


if __name__ == "__main__":
    _serve(socket.socket(fileno=int(sys.argv[1])))
