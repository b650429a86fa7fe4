"""Starts stages as forks of one process that has their libraries loaded.

Importing torch, scikit-learn and Great Expectations anew for each stage takes half of a small run. While
`warm_process` is open, `python -m wardflow.tasks NAME` hands its stage over and waits. Each stage still has a
process of its own, and the same `runner.main`.
"""

import os
import signal
import socket
import subprocess
import sys
import threading
from collections.abc import Iterable, Iterator
from contextlib import contextmanager, suppress
from importlib import import_module
from pathlib import Path

ADDRESS = "WARDFLOW_WARM"
_EXPECT, _RUN = "expect", "run"

# By the name in a stage's stamp. None of these starts work on import, so forking afterwards is safe.
_HEAVY = {
    "pandas": ["pandas", "pyarrow.parquet"],
    "scipy": ["scipy.signal", "scipy.stats"],
    "scikit-learn": ["sklearn.base"],
    "torch": ["torch", "torch._dynamo"],
    "lightgbm": ["lightgbm"],
    "numba": ["numba"],
    "matplotlib": ["matplotlib.figure"],
}


@contextmanager
def warm_process(root: Path) -> Iterator[None]:
    """For the stages of the workspace at `root`."""
    if sys.platform != "linux":  # Elsewhere, system libraries do not survive a fork.
        yield
        return
    # Through /proc, because a socket's path may not be longer than 107 bytes.
    state = os.open(root / ".wardflow", os.O_RDONLY)
    address = f"/proc/{os.getpid()}/fd/{state}/warm.sock"
    Path(address).unlink(missing_ok=True)
    with socket.socket(socket.AF_UNIX) as listener:
        listener.bind(address)
        listener.listen()
        command = [sys.executable, "-P", "-m", "wardflow.tasks.engine.warm", str(listener.fileno())]
        process = subprocess.Popen(command, cwd=root, pass_fds=[listener.fileno()])
    os.environ[ADDRESS] = address
    try:
        yield
    finally:
        del os.environ[ADDRESS]
        process.kill()
        process.wait()
        Path(address).unlink(missing_ok=True)
        os.close(state)


def expect(names: Iterable[str]) -> None:
    """Have these stages' libraries loaded now, while the caller waits for something else."""
    with socket.socket(socket.AF_UNIX) as connection, suppress(KeyError, OSError):
        connection.connect(os.environ[ADDRESS])
        connection.sendall(" ".join([_EXPECT, *names]).encode())


def hand_over(name: str) -> int | None:
    """The stage's exit code, or None if there is no warm process to run it."""
    if ADDRESS not in os.environ:
        return None
    with socket.socket(socket.AF_UNIX) as connection:
        if connection.connect_ex(os.environ[ADDRESS]):
            return None
        signal.signal(signal.SIGINT, signal.SIG_IGN)  # Ctrl-C reaches the stage itself.
        with suppress(ConnectionError):
            connection.sendall(f"{_RUN} {name}".encode())
            return (connection.recv(1) or b"\x01")[0]
        return 1


def _serve(listener: socket.socket) -> None:
    interrupt = signal.signal(signal.SIGINT, signal.SIG_IGN)
    from wardflow.core.processes import WATCHER, collect_less_often, end_with_parent
    from wardflow.tasks.engine.runner import main

    end_with_parent()
    collect_less_often()
    while True:
        with listener.accept()[0] as connection:
            verb, _, names = connection.recv(4096).decode().partition(" ")
            for name in names.split():
                _load_libraries(name)
            if verb != _RUN:
                continue
            if (child := os.fork()) == 0:
                code = 1
                try:
                    listener.close()
                    signal.signal(signal.SIGINT, interrupt)
                    threading.Thread(
                        target=_end_with_caller, args=[connection], name=WATCHER, daemon=True
                    ).start()
                    code = main(names)
                    sys.stdout.flush()
                finally:
                    os._exit(code)
            code = os.waitstatus_to_exitcode(os.waitpid(child, 0)[1])
            with suppress(ConnectionError):
                connection.sendall(bytes([code if code >= 0 else 1]))


def _load_libraries(name: str) -> None:
    from wardflow.core.files import read_json
    from wardflow.tasks.engine.stamp import stamp_file

    # Whatever is wrong here, the stage will meet it too, and can say so.
    with suppress(Exception):
        libraries = (
            read_json(Path(stamp_file(name)))["libraries"] if not name.endswith(("manifest", "gate")) else {}
        )
        modules = [module for library, names in _HEAVY.items() if library in libraries for module in names]
        for module in [*modules, *(["great_expectations"] if name.endswith("_validate") else [])]:
            import_module(module)


def _end_with_caller(connection: socket.socket) -> None:
    connection.recv(1)
    os._exit(1)


if __name__ == "__main__":
    _serve(socket.socket(fileno=int(sys.argv[1])))
