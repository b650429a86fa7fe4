"""A workspace's lasting state, sent to a DVC remote and brought back from its address alone.

Files go to the remote's object store by MD5, as `dvc push` sends them. An index at the remote's root says
where each belongs, and is written last: an interrupted backup leaves the previous one whole.
"""

import json
import shutil
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path, PurePosixPath
from typing import Any
from urllib.parse import urlsplit

from wardflow.dvc_repo import ensure_repo, open_repo
from wardflow.errors import ConfigError, VerificationFailed, WardflowError
from wardflow.files import read_json, write_json
from wardflow.locks import hold
from wardflow.operations.audit.verify import require_intact
from wardflow.registry.anchor import anchor_faults, make_anchor
from wardflow.registry.holdings import Holdings
from wardflow.registry.pins import Blob
from wardflow.registry.registry import Registry
from wardflow.workspace import Workspace

INDEX = "wardflow-backup.json"
CACHE = ".dvc/cache"


def backup(workspace: Workspace, address: str | None, wait_s: float = 0) -> dict[str, Any]:
    """Send what the remote lacks, then drop from it what only the previous backup held."""
    address = address or workspace.params().backup.remote
    if not address:
        raise ConfigError("Name a remote: set backup.remote in params.yaml, or give its address.")
    with hold(workspace, "run", wait_s), workspace.scratch() as scratch:
        # A damaged workspace must never replace a good backup.
        require_intact(workspace)
        with hold(workspace, "predictions", 600):
            registry = Registry.open(workspace)
            files = _lasting_files(registry, scratch)
            heads = make_anchor(registry)["heads"]
        blobs = {name: Blob.of(path) for name, path in files.items()}
        with _remote(workspace, address) as store:
            previous = _read_index(store, scratch)
            if previous and anchor_faults(registry, previous["heads"]):
                raise VerificationFailed(
                    "The remote holds a backup whose history this workspace does not continue. "
                    "Choose an empty remote, or restore from this one."
                )
            wanted = {_checksum(name, blob): files[name] for name, blob in blobs.items()}
            missing = sorted(wanted.keys() - set(store.oids_exist(list(wanted))))
            _send(store, {checksum: wanted[checksum] for checksum in missing})
            write_json(scratch / INDEX, {"heads": heads, "files": blobs})
            store.fs.put_file(str(scratch / INDEX), _index_path(store))
            before = (
                {_checksum(name, Blob(*pair)) for name, pair in previous["files"].items()}
                if previous
                else set()
            )
            for checksum in store.oids_exist(list(before - wanted.keys())):
                store.delete(checksum)
    return {"files": len(files), "sent": len(missing), "heads": heads}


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
        with _remote(draft, absolute(address, Path.cwd())) as store, draft.scratch() as scratch:
            index = _read_index(store, scratch)
            if index is None:
                raise ConfigError(f"There is no {INDEX} at that address, so it holds no backup.")
            _receive(store, {name: Blob(*pair) for name, pair in index["files"].items()}, draft.root)
        require_intact(draft, index["heads"])
        shutil.rmtree(draft.root / ".dvc" / "tmp", ignore_errors=True)
        draft.root.replace(target)
    finally:
        shutil.rmtree(draft.root, ignore_errors=True)
    return Workspace(target)


def _lasting_files(registry: Registry, scratch: Path) -> dict[str, Path]:
    workspace, holdings = registry.workspace, Holdings(registry)
    folders = [workspace.registry, workspace.data / "predictions", workspace.kept, workspace.reports]
    paths = [
        workspace.params_file,
        workspace.root / "dvc.yaml",
        workspace.forgotten_file,
        holdings.cache.pin_file,
    ]
    paths += [path for folder in folders for path in sorted(folder.rglob("*"))]
    files = {path.relative_to(workspace.root).as_posix(): path for path in paths if path.is_file()}
    blobs = holdings.all_blobs()
    for path in (*(holdings.cache.path(blob.md5) for blob in blobs), *holdings.cache.pin_texts(blobs)):
        if path.is_relative_to(holdings.cache.folder) and path.exists():
            files[f"{CACHE}/{path.relative_to(holdings.cache.folder).as_posix()}"] = path
    # These are replaced by promotions and scores, which may go on while the rest is sent.
    with hold(workspace, "registry", 120):
        for number, name in enumerate(
            ("registry/history.jsonl", "registry/head.json", "data/predictions/head.json")
        ):
            if name in files:
                files[name] = Path(shutil.copyfile(files[name], scratch / str(number)))
    return files


def _checksum(name: str, blob: Blob) -> str:
    return blob.md5 + (".dir" if name.startswith(CACHE) and name.endswith(".dir") else "")


@contextmanager
def _remote(workspace: Workspace, address: str) -> Iterator[Any]:
    """The remote's object store. Credentials, and an endpoint other than Amazon's, come from the environment."""
    from dvc.exceptions import DvcException
    from dvc_objects.fs.base import RemoteMissingDepsError

    url = absolute(address, workspace.root)
    if "://" not in url and Path(url).is_relative_to(workspace.root):
        raise ConfigError("The remote lies inside the workspace, and would be lost with it.")
    with open_repo(workspace, {"remote": {"backup": {"url": url}}}) as repo:
        try:
            yield repo.cloud.get_remote_odb("backup")
        except RemoteMissingDepsError:
            raise ConfigError(
                f"This remote needs DVC's plugin: pip install dvc-{urlsplit(url).scheme}"
            ) from None
        except (DvcException, OSError) as error:
            raise WardflowError(f"The remote could not be used: {error}") from None


def absolute(address: str, base: Path) -> str:
    return address if "://" in address else str((base / Path(address).expanduser()).resolve())


def _index_path(store: Any) -> str:
    return store.fs.join(store.fs.parent(store.fs.parent(store.path)), INDEX)


def _read_index(store: Any, scratch: Path) -> dict[str, Any] | None:
    if not store.fs.exists(_index_path(store)):
        return None
    store.fs.get_file(_index_path(store), str(scratch / "previous.json"))
    try:
        return read_json(scratch / "previous.json")
    except (json.JSONDecodeError, UnicodeDecodeError, KeyError):
        raise VerificationFailed(f"The remote's {INDEX} is damaged.") from None


def _send(store: Any, files: dict[str, Path]) -> None:
    from dvc.fs import localfs

    if files:
        store.add([str(path) for path in files.values()], localfs, list(files), check_exists=False)


def _receive(store: Any, files: dict[str, Blob], root: Path) -> None:
    for name, blob in files.items():
        if PurePosixPath(name).is_absolute() or ".." in PurePosixPath(name).parts:
            raise VerificationFailed("The backup names a file outside the workspace.")
        path = root / name
        path.parent.mkdir(parents=True, exist_ok=True)
        try:
            store.fs.get_file(store.oid_to_path(_checksum(name, blob)), str(path))
        except FileNotFoundError:
            raise VerificationFailed(f"The backup has lost {name}.") from None
        if Blob.of(path) != blob:
            raise VerificationFailed(f"The backup's copy of {name} is damaged.")
