"""Bad nights. After each, the champion scores, the next run needs no clean-up, and the workspace verifies."""

import json
import os
import shutil
import signal
import subprocess
import threading
from datetime import UTC, datetime, timedelta
from functools import partial

import pytest
import yaml

from tests.support import answer, command, dvc_repro, environment, lacking, set_params, stages_with, until
from tests.survival import kill_a_run, recover
from wardflow.config.operations import Feed
from wardflow.core.errors import DataRefused
from wardflow.core.files import hash_tree, write_json
from wardflow.core.locks import hold
from wardflow.core.workspace import Workspace
from wardflow.operations.feed import await_export, compare_with_earlier
from wardflow.operations.pruning import prune_leftovers
from wardflow.operations.status import workspace_status
from wardflow.registry.registry import Registry
from wardflow.registry.version_data import VersionData


@pytest.mark.long
def test_kill_9_of_a_stage_the_flow_and_the_server_in_turn(supplied, hospital):
    set_params(supplied, {"icu.corex.resamples": 2})
    assert kill_a_run(supplied, "stage", "icu_corex", 0.1)
    assert "was killed" in answer(supplied, "status")["needs_a_person"][0]
    assert kill_a_run(supplied, "flow", "icu_register", 0.3)
    (supplied / ".dvc/tmp/rwlock").write_text("")
    assert kill_a_run(supplied, "server", "icu_register", 0.1)
    result = recover(supplied, hospital / "ward")
    assert {"icu_corex", "icu_trees"} <= stages_with("unchanged", result)
    assert [model["model"] for model in answer(supplied, "models")["models"]][3:] == ["icu@4"]


def test_damaged_cache_files_and_a_torn_lock_change_no_result(supplied, hospital):
    version_data, grid = (
        VersionData(Registry.open(Workspace.open(supplied))),
        hash_tree(supplied / "data/icu/grid"),
    )
    version, lock = version_data.registry.resolve("icu@3"), (supplied / "dvc.lock").read_text()
    listing = json.loads(
        version_data.cache.path(yaml.safe_load(lock)["stages"]["icu_grid"]["outs"][0]["md5"]).read_text()
    )
    for checksum in (
        listing[0]["md5"],
        version_data.files(version)["members.parquet"].md5,
        version_data.index(version).md5,
    ):
        version_data.cache.path(checksum).chmod(0o644)
        version_data.cache.path(checksum).write_text("rot")
        version_data.cache.path(checksum).chmod(0o444)
    shutil.rmtree(supplied / "data/icu/grid")
    (supplied / "dvc.lock").write_text(lock[: len(lock) // 2] + ": [")
    result = recover(supplied, hospital / "ward")
    assert "icu_grid" in stages_with("ran", result) and "icu_gil" in stages_with("restored", result)
    assert hash_tree(supplied / "data/icu/grid") == grid and result["registered"] == []


FILL_THE_DISK = """
mount -t tmpfs -o size=400m disk "$1" && cp -a "$2" "$1/study" && cd "$1" || exit 9
cat /dev/zero > ballast; truncate -s -300K ballast
wardflow -C study run icu_ingest; echo "exit code $?"
rm ballast
wardflow -C study run icu_ingest && wardflow -C study audit verify && wardflow -C study score icu "$3" --out s.csv
"""


def test_a_full_disk_is_named_and_loses_nothing(supplied, hospital, tmp_path):
    if subprocess.run(["unshare", "-Urm", "true"], capture_output=True).returncode:
        lacking("a small disk needs user namespaces")
    (tmp_path / "disk").mkdir()
    min((tmp_path / "export").rglob("*.psv")).unlink()
    done = command(
        "unshare", "-Urm", "sh", "-c", FILL_THE_DISK, "sh", tmp_path / "disk", supplied, hospital / "ward"
    )
    assert "exit code 1" in done.stdout and "No space" in done.stderr


def test_an_export_that_changes_midway_is_read_again_and_a_second_run_waits(supplied, tmp_path):
    set_params(supplied, {"runs.retry_seconds": [0]})
    first, second, *_ = sorted((tmp_path / "export").rglob("*.psv"))
    first.unlink()
    words = ["wardflow", "-C", supplied, "run", "icu_ingest", "--json"]
    record = supplied / ".wardflow/outcomes/icu_manifest.json"
    record.unlink()
    with subprocess.Popen(
        words, stdout=subprocess.PIPE, stderr=subprocess.PIPE, text=True, env=environment()
    ) as run:
        until(record.exists)
        second.write_text("\n".join(second.read_text().splitlines()[:-1]))
        waited = answer(supplied, "run", "icu_ingest", "--wait", "600")
        _, console = run.communicate()
    assert run.returncode == 0 and "Trying again" in console and second.stem not in console
    assert "icu_ingest" in stages_with("unchanged", waited)


def test_a_stage_that_hangs_is_stopped(supplied):
    set_params(supplied, {"runs.stage_limit_minutes": 0.005, "icu.corex.resamples": 1000})
    dvc_repro(supplied, "icu_corex", code=255)
    assert "Timeout" in max((supplied / "logs").glob("*/icu_corex.log")).read_text()


def test_a_run_waits_for_the_marker_and_refuses_stale_or_shrunken_exports(supplied, tmp_path):
    place = Workspace.open(supplied)
    with pytest.raises(DataRefused, match="not complete"):
        await_export(place, "icu", Feed(marker="_SUCCESS", wait_minutes=0))
    threading.Timer(0.5, (tmp_path / "export" / "_SUCCESS").touch).start()
    await_export(place, "icu", Feed(marker="_SUCCESS", max_age_hours=1))
    command("find", tmp_path / "export", "-exec", "touch", "-d", "30 hours ago", "{}", "+")
    with pytest.raises(DataRefused, match="30 hours old"):
        await_export(place, "icu", Feed(max_age_hours=26))

    before = Registry.open(place).latest("icu").results()["validate"]
    compare_with_earlier(place, "icu", Feed(), {**before, "kept": before["kept"] * 2})
    with pytest.raises(DataRefused, match="100 stays against"):
        compare_with_earlier(place, "icu", Feed(), {**before, "kept": 100})
    with pytest.raises(DataRefused, match="lactate in 0% of stays"):
        compare_with_earlier(
            place, "icu", Feed(), {**before, "coverage": {**before["coverage"], "lactate": 0}}
        )


def test_status_fails_when_a_served_flow_is_overdue(audited):
    place, now = Workspace.open(audited), datetime.now(UTC)
    assert not workspace_status(place, now + timedelta(days=9))["flows"]["retrain"]["overdue"], "never served"
    place.last_run("retrain").unlink()
    write_json(place.last_run("serve"), {"started": (now - timedelta(hours=26)).isoformat()})
    assert "retrain is overdue" in answer(audited, "status", code=4)["needs_a_person"][0]
    with hold(place, "run"):
        assert not workspace_status(place)["flows"]["retrain"]["overdue"], "it is running"


def test_old_logs_go_and_new_ones_stay(audited):
    old = audited / "logs" / "2020-01-01"
    old.mkdir()
    (old / "icu_trees.log").touch()
    command("touch", "-d", "31 days ago", old / "icu_trees.log", old)
    prune_leftovers(Workspace.open(audited))
    assert not old.exists() and list((audited / "logs").glob("*/icu_trees.log"))


@pytest.mark.long
def test_ctrl_c_ends_the_whole_run(supplied):
    set_params(supplied, {"icu.corex.resamples": 1000, "icu.gil.epochs": 2})
    words = ["wardflow", "-C", supplied, "run"]
    versions = hash_tree(supplied / "registry/icu")
    # A test runner in the background passes on an ignored SIGINT.
    attentive = partial(signal.signal, signal.SIGINT, signal.default_int_handler)
    with subprocess.Popen(
        words, stderr=subprocess.PIPE, text=True, env=environment(), process_group=0, preexec_fn=attentive
    ) as run:
        next(line for line in run.stderr if line.startswith("  icu_corex"))
        os.killpg(run.pid, signal.SIGINT)
        said = run.communicate()[1]
    assert "Interrupted" in said and "Traceback" not in said and "failed" not in said
    assert run.returncode == 130 and hash_tree(supplied / "registry/icu") == versions
    with hold(Workspace.open(supplied), "stage", wait_s=5):  # No stage goes on.
        assert not (supplied / "models/icu/corex/summary.json").exists()
