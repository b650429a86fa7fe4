"""A workspace's lasting state, sent to a DVC remote and brought back from its address alone.

Files go to the remote's object store by MD5, as `dvc push` sends them. An index at the remote's root says
where each belongs, and is written last: an interrupted backup leaves the previous one whole. Beside it,
a list that is written first says what a backup may leave behind, so that the next can delete it.
"""

import json
import shutil
from collections.abc import Mapping, Sequence
from contextlib import AbstractContextManager
from pathlib import Path, PurePosixPath
from typing import Any, TypedDict

from wardflow.config.imported import imported_in
from wardflow.core.dvc_repo import TEMPORARY, ensure_repo
from wardflow.core.dvc_repo.cache import DEFAULT_FOLDER, Blob, md5
from wardflow.core.dvc_repo.remote import Remote, object_id, open_remote
from wardflow.core.errors import ConfigError, VerificationFailed, WardflowError
from wardflow.core.files import read_json, write_json
from wardflow.core.locks import hold
from wardflow.core.own_code.sources import OwnCode
from wardflow.core.workspace import Workspace
from wardflow.operations.audit.verify import require_intact
from wardflow.registry.chain_heads import Heads, head_faults, take_heads
from wardflow.registry.prediction_log import HEAD, WAIT_S, PredictionLog
from wardflow.registry.registry import Registry
from wardflow.registry.version_data import VersionData

INDEX = "wardflow-backup.json"
UNFINISHED = "wardflow-unfinished.json"


class BackupResult(TypedDict):
    files: int
    sent: int
    foreign: int
    """The remote's objects that belong to no backup."""
    heads: Heads


class _Index(TypedDict):
    heads: Heads
    files: Mapping[str, Sequence[str]]
    """The SHA-256 and MD5 of each file, by its name in the workspace."""


def backup(workspace: Workspace, address: str | None, wait_s: float = 0) -> BackupResult:
    """Send what the remote lacks, then drop from it what only earlier backups held."""
    address = address or workspace.params().backup.remote
    if not address:
        raise ConfigError("Name a remote: set backup.remote in params.yaml, or give its address.")
    with hold(workspace, "run", wait_s), workspace.scratch() as scratch, PredictionLog(workspace).unmoved():
        # A damaged workspace must never replace a good backup.
        require_intact(workspace)
        with hold(workspace, "predictions", WAIT_S), hold(workspace, "registry", WAIT_S):
            registry = Registry.read(workspace)
            files, heads = _lasting_files(registry, scratch), take_heads(registry)["heads"]
        blobs = {name: Blob.of(path) for name, path in files.items()}
        with _remote(workspace, address) as remote:
            previous: _Index = _read(remote, INDEX, scratch) or _Index(heads=heads, files={})
            if head_faults(registry, previous["heads"]):
                raise VerificationFailed(
                    "The remote holds a backup whose history this workspace does not continue. "
                    "Choose an empty remote, or restore from this one."
                )
            wanted = {object_id(name, blob): name for name, blob in blobs.items()}
            held = {object_id(name, Blob(*pair)) for name, pair in previous["files"].items()}
            ours = {*wanted, *held, *(_read(remote, UNFINISHED, scratch) or {}).get("checksums", ())}
            _write(remote, UNFINISHED, {"checksums": sorted(ours)}, scratch)
            # An object that no index lists may have been sent only in part.
            missing = {
                checksum: name
                for checksum, name in wanted.items()
                if checksum not in held or remote.size_bytes(checksum) != files[name].stat().st_size
            }
            remote.send({checksum: files[name] for checksum, name in missing.items()})
            if any(md5(files[name]) != blobs[name].md5 for name in missing.values()):
                raise WardflowError(
                    "A file changed while it was sent. The previous backup stands; run this again."
                )
            _write(remote, INDEX, _Index(heads=heads, files=blobs), scratch)
            remote.delete_partial_uploads()
            remote.delete(ours - wanted.keys())
            remote.delete_root_file(UNFINISHED)
            foreign = remote.count_others(ours)
    return {"files": len(files), "sent": len(missing), "foreign": foreign, "heads": heads}


def restore(address: str, folder: Path) -> Workspace:
    """Rebuild a workspace in a new folder, and verify it. Its next run makes the working data again."""
    target = folder.resolve()
    if target.is_file() or (target.exists() and any(target.iterdir())):
        raise ConfigError(f"{folder} is not empty. Restore into a new folder.")
    draft = Workspace(target.with_name(f".{target.name}.restoring"))
    shutil.rmtree(draft.root, ignore_errors=True)
    draft.root.mkdir(mode=0o700, parents=True)
    try:
        ensure_repo(draft)
        with _remote(draft, absolute(address, Path.cwd())) as remote, draft.scratch() as scratch:
            index: _Index | None = _read(remote, INDEX, scratch)
            if index is None:
                raise ConfigError(f"There is no {INDEX} at that address, so it holds no backup.")
            _receive(remote, {name: Blob(*pair) for name, pair in index["files"].items()}, draft.root)
        require_intact(draft, index["heads"])
        shutil.rmtree(draft.root / TEMPORARY, ignore_errors=True)
        draft.root.replace(target)
    finally:
        shutil.rmtree(draft.root, ignore_errors=True)
    return Workspace(target)


def _lasting_files(registry: Registry, scratch: Path) -> dict[str, Path]:
    """The files to back up, by relative name. Those that may change while the rest is sent are copied first."""
    workspace, version_data, log = (
        registry.workspace,
        VersionData(registry),
        PredictionLog(registry.workspace),
    )
    blobs = version_data.all_blobs()

    def below(*places: Path) -> list[Path]:
        found = (path for place in places for path in (place, *sorted(place.rglob("*"))))
        return [path for path in found if path.is_file() and path.suffix != ".tmp"]

    folders = [
        *(version.folder for version in registry.versions.values()),
        *log.folder.glob("*/"),
        workspace.kept,
    ]
    files = {path: path for path in below(*folders, *(version_data.cache.path(blob.md5) for blob in blobs))}
    loose = [workspace.params_file, workspace.root / "dvc.yaml", workspace.forgotten_file, log.folder / HEAD]
    loose += _own_files(workspace)
    for number, path in enumerate(below(*loose, workspace.registry, workspace.reports)):
        if path not in files:
            files[path] = Path(shutil.copyfile(path, scratch / str(number)))
    files |= version_data.cache.draft_pin(blobs, scratch)

    def name(path: Path) -> str:
        is_cached = path.is_relative_to(version_data.cache.folder)
        return (
            DEFAULT_FOLDER / path.relative_to(version_data.cache.folder)
            if is_cached
            else path.relative_to(workspace.root)
        ).as_posix()

    return dict(sorted((name(path), source) for path, source in files.items()))


def _own_files(workspace: Workspace) -> list[Path]:
    """Where the workspace would hold the user's code that the next run needs."""
    params = workspace.params()
    named = (imported for model in params.models for imported in imported_in(params.model(model)))
    return [workspace.root / name for one in named for name in OwnCode.gather(workspace.root, one).files]


def _remote(workspace: Workspace, address: str) -> AbstractContextManager[Remote]:
    url = absolute(address, workspace.root)
    if "://" not in url and Path(url).is_relative_to(workspace.root):
        raise ConfigError("The remote lies inside the workspace, and would be lost with it.")
    return open_remote(workspace, url)


def absolute(address: str, base: Path) -> str:
    """A URL as it is, or a path resolved from `base`."""
    return address if "://" in address else str((base / Path(address).expanduser()).resolve())


def _read(remote: Remote, name: str, scratch: Path) -> Any:
    """Read a JSON file at the remote's root. None if there is none."""
    if not remote.get_root_file(name, scratch / name):
        return None
    try:
        return read_json(scratch / name)
    except (json.JSONDecodeError, UnicodeDecodeError, KeyError):
        raise VerificationFailed(f"The remote's {name} is damaged.") from None


def _write(remote: Remote, name: str, content: Mapping[str, object], scratch: Path) -> None:
    write_json(scratch / name, content)
    remote.put_root_file(name, scratch / name)


def _receive(remote: Remote, files: dict[str, Blob], root: Path) -> None:
    for name, blob in files.items():
        if PurePosixPath(name).is_absolute() or ".." in PurePosixPath(name).parts:
            raise VerificationFailed("The backup names a file outside the workspace.")
        path = root / name
        path.parent.mkdir(parents=True, exist_ok=True)
        try:
            remote.receive(object_id(name, blob), path)
        except FileNotFoundError:
            raise VerificationFailed(f"The backup has lost {name}.") from None
        if Blob.of(path) != blob:
            raise VerificationFailed(f"The backup's copy of {name} is damaged.")
