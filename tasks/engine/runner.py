"""What surrounds a stage function in its own process, whether DVC or Prefect asked for it.

Libraries print and raise patients' values, so everything that the process writes goes to a private log.
Only progress lines and the messages of wardflow's own errors reach the console.
"""

import faulthandler
import logging
import os
import shutil
import sys
import tempfile
import traceback
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from dataclasses import replace
from pathlib import Path
from typing import TypedDict

from wardflow.config.document import parse_params
from wardflow.core.cluster import pool_of
from wardflow.core.cores import use_one_thread
from wardflow.core.dvc_repo.stages import forget_hashes
from wardflow.core.errors import ConfigError, SourceUnavailable, WardflowError, safe_message, suggest
from wardflow.core.files import read_json, sha256, write_json, write_text
from wardflow.core.journal import recover
from wardflow.core.locks import hold
from wardflow.core.parallel import using
from wardflow.core.processes import collect_less_often, end_with_parent
from wardflow.core.progress import LOGGER, Console
from wardflow.core.results import ValidatedCounts
from wardflow.core.shared_cores import own_core
from wardflow.core.store import Store
from wardflow.core.summary import read_summary
from wardflow.core.workspace import Workspace
from wardflow.operations.feed import await_export, compare_labelled, compare_with_earlier
from wardflow.operations.pages.addresses import any_lost
from wardflow.registry.approvers import record_approvers
from wardflow.registry.registry import Registry
from wardflow.tasks.engine.stage import Run, Stage
from wardflow.tasks.engine.stamp import own_code_of, read_snapshot, stamp_file, write_stamps
from wardflow.tasks.table import STAMP, render_dvc_yaml, stage_table

# Set by a caller that prints the outcome itself, to a file that it removes to stop the stages.
DRIVEN = "WARDFLOW_DRIVEN"
INTERRUPTED = 130
AS_OF = "WARDFLOW_AS_OF"


class StageExit(TypedDict):
    """How a stage's process ended, as it leaves it in its `outcome_file`."""

    exit_code: int
    message: str
    passing: bool
    """Whether the fault is temporary."""


def outcome_file(workspace: Workspace, name: str) -> Path:
    return workspace.state / "outcomes" / f"{name}.json"


def main(name: str) -> int:
    """Run a stage in the current folder's workspace, and return its exit code."""
    os.umask(0o077)
    end_with_parent(lambda: DRIVEN not in os.environ or os.path.exists(os.environ[DRIVEN]))
    collect_less_often()
    use_one_thread()
    workspace = Workspace(Path.cwd())
    log = workspace.log(Path(name).name)
    _divert_output(log, name)
    outcome: StageExit = {"exit_code": 0, "message": "", "passing": False}
    try:
        # Stages may run side by side, but every run begins with the stamp alone.
        with hold(workspace, "stage", wait_s=30, shared=name != STAMP):
            recover(workspace)
            _stamp(workspace) if name == STAMP else _run(workspace, name)
    except KeyboardInterrupt:
        outcome["exit_code"] = INTERRUPTED
    except Exception as error:
        with suppress(OSError):
            traceback.print_exc()
        outcome = {
            "exit_code": error.exit_code if isinstance(error, WardflowError) else 1,
            "message": safe_message(error, log.relative_to(workspace.root)),
            "passing": isinstance(error, SourceUnavailable),
        }
        if DRIVEN not in os.environ:
            LOGGER.error(outcome["message"])
    write_json(outcome_file(workspace, name), outcome)
    return outcome["exit_code"]


def _stamp(workspace: Workspace) -> None:
    _emptied(_scratch(workspace))
    params = workspace.params()
    if as_of := os.environ.get(AS_OF):
        plain = params.model_dump(mode="json")
        for branch in params.dated_branches:
            plain[branch]["source"]["as_of"] = as_of
        params = parse_params(plain)
    table = stage_table(params)
    if refresh_dvc_yaml(workspace, table):
        raise ConfigError("The stages have changed, so dvc.yaml was written anew. Run the command again.")
    write_stamps(workspace.root, params, table.values(), workspace.forgotten())
    # A list that was first recorded by an approval could be emptied before that approval without a trace.
    record_approvers(workspace)
    forget_hashes(workspace)
    # DVC tracks no page, so a stray file in the report stage's output has it run that stage again.
    if (latest := workspace.latest_report.parent).exists() and any_lost(
        workspace.reports, Registry.open(workspace).versions
    ):
        (latest / "incomplete").touch()


def refresh_dvc_yaml(workspace: Workspace, table: dict[str, Stage]) -> bool:
    """Bring dvc.yaml in line with the table. True if that changed it."""
    path, text = workspace.root / "dvc.yaml", render_dvc_yaml(table)
    stale = not path.exists() or path.read_text(encoding="utf-8") != text
    if stale:
        write_text(path, text)
    return stale


def _run(workspace: Workspace, name: str) -> None:
    params = read_snapshot(workspace.root)
    table = stage_table(params)
    if name not in table:
        raise ConfigError(f"There is no stage {name!r}. {suggest(name, table)}")
    stage, stamp = table[name], workspace.root / stamp_file(name)
    store = Store(workspace.data / "store" / name, sha256(stamp))
    run = Run.of(workspace, table, name, params, store)
    if stage.step.name == "manifest":
        await_export(workspace, stage.branch, params.branch(stage.branch).feed)
    watched = [stamp, *(workspace.root / table[before].out for before in stage.after)]
    before = _sizes_and_times(watched)
    _emptied(run.out)
    # This timer needs no interpreter lock, so it also ends a stage that hangs inside a library.
    faulthandler.dump_traceback_later(60 * params.runs.stage_limit_minutes, exit=True)
    try:
        with _room_to_work(workspace, name):
            stage.step.function(run)
        # DVC hashes inputs after the stage, and would pair an edited input with this output for good.
        own = {pair for code in own_code_of(workspace.root, stage, params) for pair in code.hashes.items()}
        if _sizes_and_times(watched) != before or not own <= read_json(stamp)["code"].items():
            raise WardflowError("An input changed while the stage ran. Run again.")
        # A backfill is meant to be smaller than today's data.
        if stage.step.name == "validate" and not os.environ.get(AS_OF):
            summary = read_summary(run.out, ValidatedCounts)
            compare_with_earlier(workspace, stage.branch, params.branch(stage.branch).feed, summary)
        if stage.step.name == "labels" and not os.environ.get(AS_OF):
            compare_labelled(workspace, stage.model, params.model(stage.model), run.out)
    except BaseException:
        shutil.rmtree(run.out, ignore_errors=True)
        raise
    store.prune()


@contextmanager
def _room_to_work(workspace: Workspace, name: str) -> Iterator[None]:
    """A private folder for temporary files, and a share of the cores."""
    os.environ["TMPDIR"] = tempfile.tempdir = str(_emptied(_scratch(workspace) / name))
    pool = pool_of(workspace, workspace.params().workers)
    with own_core(workspace, pool.size) as for_a_job, using(replace(pool, core_for_a_job=for_a_job)):
        yield
    shutil.rmtree(tempfile.tempdir, ignore_errors=True)


def _scratch(workspace: Workspace) -> Path:
    return workspace.state / "scratch"


def _sizes_and_times(paths: list[Path]) -> dict[Path, tuple[int, int]]:
    files = (file for path in paths for file in (path, *path.rglob("*")) if file.is_file())
    return {file: (status.st_size, status.st_mtime_ns) for file in files if (status := file.stat())}


def _emptied(folder: Path) -> Path:
    shutil.rmtree(folder, ignore_errors=True)
    folder.mkdir(parents=True)
    return folder


def _divert_output(log: Path, name: str) -> None:
    console = Console(os.fdopen(os.dup(sys.stderr.fileno()), "w"), name)
    with log.open("a") as file:
        for stream in (sys.stdout, sys.stderr):
            os.dup2(file.fileno(), stream.fileno())
    LOGGER.handlers = [console, logging.StreamHandler(sys.stderr)]
    LOGGER.setLevel(logging.INFO)
    LOGGER.propagate = False
