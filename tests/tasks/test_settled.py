"""A run that trusts files' sizes and times must miss nothing that a run which hashes them would see."""

import os
import time
from contextlib import contextmanager
from dataclasses import replace

import wardflow as package
from tests.support import answer, dvc_repro, set_params, stages_with
from wardflow.core.dvc_repo.cache import Cache
from wardflow.core.files import hash_tree
from wardflow.core.manifest import UNREADABLE, Source
from wardflow.core.workspace import Workspace
from wardflow.registry.promotion import promote
from wardflow.tasks.engine import settled
from wardflow.tasks.engine.settled import Glance
from wardflow.tasks.table import stage_table


@contextmanager
def edited(path):
    """One byte changes, and the size, the inode and the time of modification stay."""
    content, before = path.read_bytes(), path.stat()

    def write(data):
        path.chmod(0o600)
        path.write_bytes(data)
        path.chmod(before.st_mode)
        os.utime(path, ns=(before.st_atime_ns, before.st_mtime_ns))

    write(content[:-1] + b" ")
    yield
    write(content)


@contextmanager
def added(path):
    path.touch()
    yield
    path.unlink()


@contextmanager
def away(path):
    path.rename(hidden := path.with_name(".away"))
    yield
    hidden.rename(path)


def test_nothing_to_do_is_known_at_a_glance_and_every_change_is_seen(
    supplied, tmp_path, listener, monkeypatch
):
    export, place = tmp_path / "export", Workspace.open(supplied)
    (export / ".complete").touch()
    feed = {"marker": ".complete", "wait_minutes": 0, "max_age_hours": 24}
    set_params(supplied, {"icu.feed": feed, "notify.heartbeat": listener.url})
    time.sleep(settled.TICK_S)
    always = {"stamp", "icu_manifest", "icu_gate"}
    assert always <= stages_with("ran", answer(supplied, "run"))
    quick = answer(supplied, "run")
    assert stages_with("unchanged", quick) == set(quick["stages"]) > always
    assert len(listener.received) == 2 and quick["finished"] in place.last_run("retrain").read_text()
    model = min((supplied / "models/icu/trees").iterdir())
    with edited(model):
        rehashed = answer(supplied, "run", "--rehash")
    assert (stages_with("ran", rehashed), stages_with("restored", rehashed)) == (always, {"icu_trees"})

    def glance(as_of=None):
        return Glance.take(place, stage_table(place.params()), as_of)

    def settles():
        (now := glance()).forget()
        now.remember()
        return glance().finds_nothing_to_do()

    stay = min(export.rglob("*.psv"))
    stay.touch()
    assert not settles(), "a file that was just written could change again and keep its times"
    monkeypatch.setattr(settled, "TICK_S", 0)
    (code := tmp_path / "code").mkdir()
    (code / "__init__.py").write_text("\n")
    monkeypatch.setattr(package, "__file__", str(code / "__init__.py"))
    monkeypatch.syspath_prepend(tmp_path)
    cache = Cache(place)
    changes = {
        "a stay's bytes": edited(stay),
        "a new stay": added(export / "p999999.psv"),
        "a lost stay": away(stay),
        "the export's drive": away(export),
        "the marker": away(export / ".complete"),
        "a parameter": edited(place.params_file),
        "the code": edited(code / "__init__.py"),
        "a library": added(tmp_path / "lightgbm-99.dist-info"),
        "an output": edited(model),
        "the lock": away(supplied / "dvc.lock"),
        "the ledger": edited(place.kept / "icu/ledger.json"),
        "a pinned file": edited(cache.path(min(cache.pinned()).md5)),
        "the registry": away(place.registry),
        "a page": away(place.reports / "versions/icu/1/card.html"),
    }
    for what, change in changes.items():
        assert settles(), f"before {what}"
        with change:
            assert not glance().finds_nothing_to_do(), what
    with added(model.with_name("stray")):
        assert not settles(), "an output that was changed during the run"
    with monkeypatch.context() as patch:
        patch.setattr(Source, "load", lambda *_: Source(export, {stay.name: UNREADABLE}))
        assert not settles()

    assert settles() and not glance("2020-01-01").finds_nothing_to_do()
    assert not replace(glance(), taken_at=time.time() + 8 * 24 * 3600).finds_nothing_to_do()
    tomorrow = time.time() + 25 * 3600
    with monkeypatch.context() as patch:
        patch.setattr(time, "time", lambda: tomorrow)
        assert not glance().finds_nothing_to_do(), "the export has gone stale"
    promote(place, "icu@2", "Dr Osei", "Reviewed again", override=True)
    assert not glance().finds_nothing_to_do(), "the gate is due before another champion"
    set_params(supplied, {"icu.feed": {}, "icu.source": {"format": "omop", "path": "sqlite:///export.db"}})
    assert glance().inputs is None


def test_dvc_repro_mends_an_output_that_looks_untouched_and_a_deleted_page(supplied):
    dvc_repro(supplied)
    chosen, before = supplied / "models/icu/select/selection.json", hash_tree(supplied / "models")
    pages = [supplied / "reports" / page for page in ("index.html", "latest/report.html")]
    for page in pages:
        page.unlink()
    with edited(chosen):
        assert hash_tree(supplied / "models") != before
        dvc_repro(supplied)
        assert hash_tree(supplied / "models") == before
    assert all("icu@2" in page.read_text() for page in pages)
    assert {file.name for file in pages[1].parent.iterdir()} == {"report.html", "report.json"}
