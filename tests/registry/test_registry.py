import os
import signal
import subprocess
import sys

import pytest

from wardflow.core.errors import ConfigError, VerificationFailed
from wardflow.core.files import hash_tree
from wardflow.core.workspace import Workspace
from wardflow.registry.registry import Registry


@pytest.mark.parametrize(
    ("name", "message"),
    [
        ("icu", "no champion yet. Use icu@latest"),
        ("icu@7", "newest version is icu@1"),
        ("icu@../1", "a number, latest or champion"),
        ("icv@1", "Did you mean 'icu'"),
    ],
)
def test_wrong_names_say_what_to_do(trained, name, message):
    with pytest.raises(ConfigError, match=message):
        Registry.open(Workspace.open(trained)).resolve(name)


def test_a_version_holds_hashes_parameters_and_environment(trained):
    version = Registry.open(Workspace.open(trained)).resolve("ICU@latest")
    record = version.record()
    assert version.faults() == []
    for stage in record["stages"].values():
        assert stage["outputs"] and stage["code"]
        assert stage["outputs"] == sorted(hash_tree(trained / stage["folder"]).values())
    assert record["stages"]["icu_trees"]["params"]["seed"] == 0
    assert {"torch", "lightgbm", "prefect"} <= record["environment"]["packages"].keys()


def test_a_changed_model_is_not_loaded(study):
    import wardflow

    file = max((study / "registry/icu/1/model").rglob("*.*"), key=lambda path: path.stat().st_size)
    with file.open("ab") as out:
        out.write(b" ")
    with pytest.raises(VerificationFailed, match=f"{file.name} was changed"):
        wardflow.load(study, "icu@1")


KILLED_AT_A_RENAME = """
import os, sys
from pathlib import Path
from wardflow.registry.registry import change
from wardflow.core.workspace import Workspace

root, left = Path(sys.argv[1]), int(sys.argv[2])
(root / "made").mkdir()
(root / "made" / "model").write_text("weights")

def kill(event, _):
    global left
    if event == "os.rename" and (left := left - 1) < 0:
        os.kill(os.getpid(), 9)

sys.addaudithook(kill)
with change(Workspace(root)) as pending:
    facts = dict(sha256="", fingerprint="", synthetic=True, headline={})
    pending.events.append({"event": "registered", "model": "icu@1", **facts})
    pending.replace[root / "registry/icu/1"] = root / "made"
"""


def test_a_version_appears_whole_or_not_at_all(tmp_path):
    seen = []
    for renames in range(20):
        root = tmp_path / str(renames)
        root.mkdir()
        done = subprocess.run([sys.executable, "-c", KILLED_AT_A_RENAME, root, str(renames)], env=os.environ)
        seen.append(list(Registry.open(Workspace(root)).versions))
        files = sorted(path.name for path in (root / "registry").rglob("*") if path.is_file())
        assert files == (["head.json", "history.jsonl", "model"] if seen[-1] else [])
        if done.returncode != -signal.SIGKILL:
            break
    assert done.returncode == 0 and seen[0] == [] and seen[-2] == ["icu@1"]
