import json
import random
from contextlib import contextmanager

import pytest

from tests.support import answer
from wardflow.core.errors import ConfigError, VerificationFailed
from wardflow.core.workspace import Workspace
from wardflow.operations.audit.verify import verify
from wardflow.registry.chain_heads import read_heads
from wardflow.registry.history import write_history
from wardflow.registry.registry import Registry
from wardflow.registry.version_data import VersionData


def guarded_files(place):
    version_data = VersionData(Registry.open(place))
    blobs = version_data.all_blobs()
    folders = [place.registry, place.data / "predictions"]
    files = {path for folder in folders for path in folder.rglob("*") if path.is_file()}
    return sorted(
        files
        | {version_data.cache.path(blob.md5) for blob in blobs}
        | set(version_data.cache.pin_texts(blobs))
    )


@contextmanager
def rewritten(contents):
    before = {path: path.read_bytes() for path in contents}

    def write(state):
        for path, data in state.items():
            path.unlink(missing_ok=True)
            if data is not None:
                path.write_bytes(data)

    write(contents)
    yield
    write(before)


def damage(kind, path, files, rng):
    data = path.read_bytes()
    if kind == "flip":
        at = rng.randrange(len(data))
        return {path: data[:at] + bytes([data[at] ^ 1 << rng.randrange(8)]) + data[at + 1 :]}
    if kind == "truncate":
        # The end of a line is where a cut is hardest to see.
        return {
            path: data[: rng.choice([rng.randrange(len(data)), len(data) - 1, data.rfind(b"\n", 0, -1) + 1])]
        }
    if kind == "swap":
        other = rng.choice([file for file in files if file.read_bytes() != data])
        return {path: other.read_bytes(), other: data}
    return {path: None}


@pytest.mark.parametrize("kind", ["flip", "truncate", "remove", "swap"])
def test_any_damage_to_any_file_is_named(audited, kind):
    place, rng = Workspace.open(audited), random.Random(kind)
    files = guarded_files(place)
    assert len(files) > 80 and verify(place).faults == []
    for path in files:
        contents = damage(kind, path, files, rng)
        with rewritten(contents):
            said = " ".join(verify(place).faults)
        assert any(file.name in said for file in contents), (path, said)
    assert verify(place).faults == []


@pytest.mark.parametrize(
    "name",
    [
        "registry/x",
        "registry/icu/9/x",
        "registry/icu/1/model/x",
        "data/predictions/x",
        "data/predictions/recent/x",
    ],
)
def test_an_added_file_is_named_and_the_exit_code_is_4(audited, name):
    (audited / name).parent.mkdir(exist_ok=True)
    (audited / name).write_text("planted")
    (fault,) = answer(audited, "audit", "verify", code=4)["faults"]
    assert fault.endswith("was added") and name.startswith(fault.split()[0])


@pytest.mark.parametrize("which", [0, -1])
def test_a_removed_batch_of_predictions_shows(audited, which):
    sorted((audited / "data/predictions/recent").iterdir())[which].unlink()
    assert "removed" in " ".join(verify(Workspace.open(audited)).faults)


def test_only_the_kept_head_shows_a_history_that_was_chained_anew(audited, hospital):
    place = Workspace.open(audited)
    heads = read_heads(hospital / "january.json", hospital / "january.pub")
    assert verify(place, heads).faults == []
    history = Registry.open(place).history
    write_history(
        place.registry, [], [{**entry, "by": "Nobody"} if "by" in entry else entry for entry in history]
    )
    assert verify(place).faults == []
    assert "rewritten or shortened" in verify(place, heads).faults[0]


def test_an_edited_head_fails_its_signature(hospital, tmp_path):
    anchor = json.loads((hospital / "january.json").read_text())
    anchor["heads"]["history"]["entries"] -= 1
    (tmp_path / "head.json").write_text(json.dumps(anchor))
    with pytest.raises(VerificationFailed, match="not signed with that key"):
        read_heads(tmp_path / "head.json", hospital / "january.pub")
    with pytest.raises(ConfigError, match="--public-key"):
        read_heads(tmp_path / "head.json", None)


def test_a_history_from_a_newer_release_is_refused_as_such(audited):
    place = Workspace.open(audited)
    write_history(place.registry, Registry.open(place).history, [{"event": "new kind", "format_version": 2}])
    assert "Upgrade wardflow" in answer(audited, "models", code=2)["error"]
