"""Each of DVC's internals that the adapter relies on, with the real DVC and a stage that is a shell command."""

import shutil

import pytest
import yaml
from dvc.repo import Repo

from wardflow.core.dvc_repo import SITE_CACHE, blocking_dvc_commands, ensure_repo
from wardflow.core.dvc_repo.cache import Blob, Cache
from wardflow.core.dvc_repo.lock_file import LockFile, lock_path
from wardflow.core.dvc_repo.remote import object_id, open_remote
from wardflow.core.dvc_repo.stages import (
    CommandFailed,
    NotRecorded,
    any_out_of_date,
    recover_from_crash,
    restore_or_run,
)
from wardflow.core.errors import Busy
from wardflow.core.workspace import Workspace
from wardflow.operations.pruning import RECENT_RUNS, prune_cache

STAGES = {
    "copy": {"cmd": "touch ran && mkdir out && cp input out/file", "deps": ["input"], "outs": ["out"]},
    "fails": {"cmd": "exit 3", "outs": ["never"]},
    "idle": {"cmd": "exit 0", "outs": ["forgotten"]},
}


@pytest.fixture
def place(tmp_path, monkeypatch):
    place = Workspace(tmp_path / "study")
    ensure_repo(place)
    (place.root / "dvc.yaml").write_text(yaml.safe_dump({"stages": STAGES}))
    monkeypatch.chdir(place.root)
    monkeypatch.setenv("SHELL", "/bin/sh")
    return place


def copy(place, text):
    """Bring the stage up to date for this input, and say how that was done."""
    (place.root / "input").write_text(text)
    (ran := place.root / "ran").unlink(missing_ok=True)
    changed = restore_or_run(place, "copy", ran.exists)
    assert (place.root / "out/file").read_text() == text
    return "ran" if ran.exists() else "restored" if changed else "unchanged"


def test_an_unquoted_date_in_any_setting_stops_no_stage(place):
    place.params_file.write_text(
        "split: {test_from: 2025-09-15}\n"
        "icu:\n"
        "  task: {deaths_known_until: 2026-06-30}\n"
        "  models: {late: {task: {deaths_known_until: 2026-06-30 12:00:00}}}\n"
    )
    assert copy(place, "one") == "ran"
    recover_from_crash(place)
    assert lock_path(place).exists() and not any_out_of_date(place, ["copy"])


def cached_texts(place):
    return {path.read_text() for path in Cache(place).all_files() if path.suffix != ".dir"}


def test_a_stage_runs_is_skipped_or_is_restored(place):
    assert [copy(place, text) for text in "aaba"] == ["ran", "unchanged", "ran", "restored"]
    assert not any_out_of_date(place, ["copy"]) and (place.root / SITE_CACHE).is_dir()
    (place.root / "input").write_text("other")
    assert any_out_of_date(place, ["copy"])


@pytest.mark.parametrize(("name", "error"), [("fails", CommandFailed), ("idle", NotRecorded)])
def test_a_failed_command_is_told_from_a_failure_of_dvc(place, name, error):
    with pytest.raises(error):
        restore_or_run(place, name, lambda: True)


@pytest.mark.parametrize("suffix", ["", ".dir"])
def test_a_damaged_file_or_listing_in_the_cache_is_made_again(place, suffix):
    copy(place, "a")
    (victim,) = (path for path in Cache(place).all_files() if path.suffix == suffix)
    victim.chmod(0o644)
    victim.write_text("rot")
    victim.chmod(0o444)
    shutil.rmtree(place.root / "out")
    assert copy(place, "a") == "ran"


def test_a_torn_lock_file_and_a_stale_note_of_writers_block_no_run(place):
    copy(place, "a")
    (place.root / ".dvc/tmp/rwlock").write_text("")
    lock_path(place).write_text(lock_path(place).read_text()[:60] + ": [")
    recover_from_crash(place)
    assert copy(place, "a") == "restored"


def test_the_lock_file_is_read_and_written_as_dvc_does(place):
    copy(place, "a")
    lock = LockFile.read(place)
    assert (lock.names(), lock.paths_read("copy"), lock.paths_written("copy")) == (
        ["copy"],
        ["input"],
        ["out"],
    )
    for kept in ([], ["copy"]):
        lock.only(kept).write(lock_path(place))
        assert any_out_of_date(place, ["copy"]) == (not kept)


def test_dvc_gc_keeps_what_the_adapter_says_is_needed(place):
    cache = Cache(place)
    for text in "ab":
        copy(place, text)
    (place.root / "weights").write_text("pinned")
    cache.pin(blobs := {cache.put(place.root / "weights")})
    needed = cache.files_for(blobs, LockFile.read(place).outputs())
    with Repo() as repo:
        repo.gc(workspace=True, force=True)
    assert cache.all_files() == needed and cached_texts(place) == {"b", "pinned"}
    assert cache.pinned() == blobs and any(cache.run_records.iterdir())


def test_pruning_keeps_recent_runs_and_what_a_user_added(place):
    (place.root / "notes").write_text("the user's")
    with Repo() as repo:
        repo.add("notes")
    for text in "abcde":
        copy(place, text)
        prune_cache(place)
    assert cached_texts(place) == {"the user's", *"abcde"[-RECENT_RUNS:]}
    assert [copy(place, text) for text in "ca"] == ["restored", "ran"]


def test_a_cache_that_was_moved_is_found_and_never_pruned(place, tmp_path):
    (place.root / ".dvc/config.local").write_text(f"[cache]\ndir = {tmp_path / 'shared'}\n")
    for text in "abcd":
        copy(place, text)
        prune_cache(place)
    assert Cache(place).is_shared and cached_texts(place) == set("abcd")


def test_a_dvc_command_makes_the_workspace_busy(place, monkeypatch):
    monkeypatch.setattr("dvc.lock.DEFAULT_TIMEOUT", 0)
    with blocking_dvc_commands(place), pytest.raises(Busy):
        copy(place, "a")


def test_the_remote_holds_objects_where_dvc_push_puts_them(place, tmp_path):
    copy(place, "a")
    url, cache = str(tmp_path / "remote"), Cache(place)
    with Repo(config={"remote": {"theirs": {"url": url}}}) as repo:
        repo.push(["copy"], remote="theirs")
    pushed = {object_id(str(path.relative_to(place.root)), Blob.of(path)): path for path in cache.all_files()}
    (partial := tmp_path / "remote/files/md5/.cut.tmp").write_text("cut short")
    extra = Blob.of(place.root / "dvc.yaml").md5
    with open_remote(place, url) as remote:
        assert [remote.size_bytes(id) for id in pushed] == [path.stat().st_size for path in pushed.values()]
        assert remote.size_bytes(extra) is None and remote.count_others([]) == len(pushed) == 2
        remote.send({extra: place.root / "dvc.yaml"})
        remote.delete(pushed)
        remote.delete_partial_uploads()
        remote.put_root_file("index", place.root / "input")
    with open_remote(place, url) as remote:
        assert remote.count_others([extra]) == 0 and not partial.exists()
        remote.receive(extra, tmp_path / "received")
        assert Blob.of(tmp_path / "received").md5 == extra
        with pytest.raises(FileNotFoundError):
            remote.receive(min(pushed), tmp_path / "lost")
        assert remote.get_root_file("index", tmp_path / "index") and (tmp_path / "index").read_text() == "a"
        remote.delete_root_file("index")
        assert not remote.get_root_file("index", tmp_path / "index")
