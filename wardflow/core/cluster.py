"""Runs the jobs of `parallel.spread` on dask.distributed.

Jobs, results and errors travel as files in the workspace, which the workers share. The scheduler sees one path
and a number for each job, so its memory, logs and dashboard hold no patient's data.
"""

import gc
import os
import pickle
import re
import tempfile
import threading
import time
import traceback
from collections.abc import Callable, Iterator, Sequence
from concurrent.futures import CancelledError
from contextlib import (
    AbstractContextManager,
    chdir,
    contextmanager,
    redirect_stderr,
    redirect_stdout,
    suppress,
)
from functools import cache, lru_cache, partial
from importlib.metadata import requires, version
from importlib.util import find_spec
from pathlib import Path
from typing import Any

from wardflow.config.operations import Workers
from wardflow.core.cores import use_one_thread
from wardflow.core.errors import ConfigError, SourceUnavailable, WardflowError, safe_message
from wardflow.core.files import digest, sha256
from wardflow.core.parallel import Pool, run_alone, using
from wardflow.core.workspace import Workspace

_JOBS = "jobs.pickle"
_POLL_S = 1
# A job sets its process's folder, output and torch's seed.
_ONE_AT_A_TIME = threading.Lock()


def pool_of(workspace: Workspace, config: Workers) -> Pool:
    """Where params.yaml says that jobs run. Work of one job never needs the scheduler."""
    return Pool(config.cores, partial(_on_cluster, workspace, config) if config.scheduler else None)


def working(workspace: Workspace, config: Workers) -> AbstractContextManager[None]:
    """Inside this block, jobs run in that pool."""
    return using(pool_of(workspace, config))


def _on_cluster(
    workspace: Workspace, config: Workers, function: Callable[[Any], Any], items: Sequence[Any]
) -> Iterator[Any]:
    with workspace.scratch() as folder, _connected(config) as client:
        import cloudpickle

        with (folder / _JOBS).open("wb") as file:
            cloudpickle.dump((Path.cwd(), workspace.log("workers"), function, items), file)
        try:
            for future in client.map(partial(_work, str(folder), _installation()), range(len(items))):
                path = folder / _result(client, future, config)
                result, error = pickle.loads(path.read_bytes())
                path.unlink()
                if isinstance(error, SourceUnavailable):
                    raise SourceUnavailable(f"{error} Every dask worker must see it at the same path.")
                if error:
                    raise error
                yield result
        finally:
            with suppress(OSError):
                client.run(_let_go, on_error="ignore")


@contextmanager
def _connected(config: Workers) -> Iterator[Any]:
    if not find_spec("distributed"):
        raise ConfigError("workers.scheduler needs dask. Install wardflow with its `cluster` extra.")
    from distributed import Client

    # A client that failed to connect takes dask's lock when it is collected, and would hang a start that holds it.
    gc.collect()
    try:
        client = Client(config.scheduler, timeout=config.wait_seconds, set_as_default=False)
    except (OSError, TypeError):  # TypeError: a tls:// address, and no certificate
        raise WardflowError(
            f"The dask scheduler at {config.scheduler} did not answer. Check that it runs and, for tls://, "
            "dask's certificates. Without workers.scheduler, this machine does the work."
        ) from None
    with client:
        yield client


def _result(client: Any, future: Any, config: Workers) -> str:
    """Wait for a job, but give up once the scheduler has had no worker for too long. It would wait for ever."""
    from distributed import KilledWorker

    deadline = time.monotonic() + config.wait_seconds
    while time.monotonic() < deadline:
        try:
            return future.result(timeout=_POLL_S)
        except TimeoutError:
            if client.status == "running" and client.nthreads():
                deadline = time.monotonic() + config.wait_seconds
        except KilledWorker:
            raise WardflowError("One job killed several dask workers. Give them more memory.") from None
        except ImportError:
            raise ConfigError("A dask worker lacks wardflow. Install this release on every worker.") from None
        except CancelledError:
            raise WardflowError(
                "The dask scheduler went away. Run again: finished shards are kept."
            ) from None
    raise WardflowError(f"The dask scheduler has had no worker for {config.wait_seconds:g} s.")


def _work(folder: str, installation: str, position: int) -> str:
    """Run a job on a worker. Returns the name of the file with the result or the error."""
    if installation != _installation():
        raise ConfigError(
            "A dask worker has other code or libraries than this machine. Install the same, and restart it."
        )
    if not os.access(Path(folder, _JOBS), os.R_OK):
        raise ConfigError("A dask worker cannot read the workspace. It needs the same path and account.")
    with _ONE_AT_A_TIME:
        os.umask(0o077)
        cwd, log_path, function, items = _load(folder)
        with log_path.open("a") as log, redirect_stdout(log), redirect_stderr(log):
            outcome: tuple[Any, WardflowError | None]
            try:
                use_one_thread()
                with chdir(cwd if cwd.is_dir() else folder):
                    outcome = run_alone(function, items[position]), None
            except Exception as error:
                traceback.print_exc()
                outcome = None, error if isinstance(error, WardflowError) else _crash(error, log_path)
        descriptor, name = tempfile.mkstemp(dir=folder)
        with os.fdopen(descriptor, "wb") as file:
            pickle.dump(outcome, file)
    return Path(name).name


def _crash(error: Exception, log: Path) -> WardflowError:
    return WardflowError(safe_message(error, Path(*log.parts[-3:])))


@lru_cache(maxsize=1)
def _load(folder: str) -> Any:
    return pickle.loads(Path(folder, _JOBS).read_bytes())


def _let_go() -> None:
    _load.cache_clear()


@cache
def _installation() -> str:
    """Digest the installed code and libraries. Every worker must have those that a version's record will name."""
    package = Path(__file__).parents[1]
    # Those two are links in a clone, and hold no job.
    code = [
        path
        for path in sorted(package.rglob("*.py"))
        if path.relative_to(package).parts[0] not in ("flows", "tasks")
    ]
    libraries = [
        re.split(r"[^\w.-]", line)[0] for line in requires("wardflow") or () if "extra ==" not in line
    ]
    return digest([*map(sha256, code), *map(version, libraries)])
