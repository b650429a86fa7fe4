"""A workspace's lasting state, sent to a DVC remote and brought back from its address alone.

Files go to the remote's object store by MD5, as `dvc push` sends them. An index at the remote's root says
where each belongs, and is written last: an interrupted backup leaves the previous one whole. Beside it,
a list that is written first says what a backup may leave behind, so that the next can delete it.
"""

import json
import shutil
from collections.abc import Iterable, Iterator
from contextlib import contextmanager
from pathlib import Path, PurePosixPath
from typing import Any
from urllib.parse import urlsplit

from wardflow.core.dvc_repo import ensure_repo, open_repo
from wardflow.core.dvc_repo.cache import Blob, md5
from wardflow.core.errors import ConfigError, VerificationFailed, WardflowError
from wardflow.core.files import read_json, write_json
from wardflow.core.locks import hold
from wardflow.core.workspace import Workspace
from wardflow.operations.audit.verify import require_intact
from wardflow.registry.chain_heads import head_faults, take_heads
from wardflow.registry.prediction_log import HEAD, WAIT_S, PredictionLog
from wardflow.registry.registry import Registry
from wardflow.registry.version_data import VersionData

INDEX = "wardflow-backup.json"
UNFINISHED = "wardflow-unfinished.json"
CACHE = ".dvc/cache"


def backup(workspace: Workspace, address: str | None, wait_s: float = 0) -> dict[str, Any]:
    """Send what the remote lacks, then drop from it what only earlier backups held."""
    address = address or workspace.params().backup.remote
    if not address:
        raise ConfigError("Name a remote: set backup.remote in params.yaml, or give its address.")
    with hold(workspace, "run", wait_s), workspace.scratch() as scratch:
        # A damaged workspace must never replace a good backup.
        require_intact(workspace)
        with hold(workspace, "predictions", WAIT_S), hold(workspace, "registry", WAIT_S):
            registry = Registry.read(workspace)
            files, heads = _lasting_files(registry, scratch), take_heads(registry)["heads"]
        blobs = {name: Blob.of(path) for name, path in files.items()}
        with _remote(workspace, address) as store:
            previous = _read(store, INDEX, scratch) or {"heads": heads, "files": {}}
            if head_faults(registry, previous["heads"]):
                raise VerificationFailed(
                    "The remote holds a backup whose history this workspace does not continue. "
                    "Choose an empty remote, or restore from this one."
                )
            wanted = {_checksum(name, blob): name for name, blob in blobs.items()}
            held = {_checksum(name, Blob(*pair)) for name, pair in previous["files"].items()}
            ours = {*wanted, *held, *(_read(store, UNFINISHED, scratch) or {}).get("checksums", ())}
            _write(store, UNFINISHED, {"checksums": sorted(ours)}, scratch)
            sizes = _sizes(store)
            # What no index vouches for may have been sent in part.
            missing = {
                checksum: name
                for checksum, name in wanted.items()
                if checksum not in held
                or sizes.get(store.oid_to_path(checksum)) != files[name].stat().st_size
            }
            _delete(store, sizes.keys() & set(map(store.oid_to_path, missing)))
            _send(store, {checksum: files[name] for checksum, name in missing.items()})
            if any(md5(files[name]) != blobs[name].md5 for name in missing.values()):
                raise WardflowError(
                    "A file changed while it was sent. The previous backup stands; run this again."
                )
            _write(store, INDEX, {"heads": heads, "files": blobs}, scratch)
            drafts = {path for path in (*sizes, *store.fs.ls(_root(store))) if path.endswith(".tmp")}
            _delete(store, drafts | sizes.keys() & set(map(store.oid_to_path, ours - wanted.keys())))
            _delete(store, {store.fs.join(_root(store), UNFINISHED)})
            foreign = sizes.keys() - drafts - set(map(store.oid_to_path, ours))
    return {"files": len(files), "sent": len(missing), "foreign": len(foreign), "heads": heads}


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
            index = _read(store, INDEX, scratch)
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
    """By name. Those that a promotion, a score or a person may change while the rest is sent are copies."""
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
    for number, path in enumerate(below(*loose, workspace.registry, workspace.reports)):
        if path not in files:
            files[path] = Path(shutil.copyfile(path, scratch / str(number)))
    files |= version_data.cache.draft_pin(blobs, scratch)

    def name(path: Path) -> str:
        is_cached = path.is_relative_to(version_data.cache.folder)
        return (
            CACHE / path.relative_to(version_data.cache.folder)
            if is_cached
            else path.relative_to(workspace.root)
        ).as_posix()

    return dict(sorted((name(path), source) for path, source in files.items()))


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


def _root(store: Any) -> str:
    return store.fs.parent(store.fs.parent(store.path))


def _read(store: Any, name: str, scratch: Path) -> dict[str, Any] | None:
    if not store.fs.exists(path := store.fs.join(_root(store), name)):
        return None
    store.fs.get_file(path, str(scratch / name))
    try:
        return read_json(scratch / name)
    except (json.JSONDecodeError, UnicodeDecodeError, KeyError):
        raise VerificationFailed(f"The remote's {name} is damaged.") from None


def _write(store: Any, name: str, content: dict[str, Any], scratch: Path) -> None:
    write_json(scratch / name, content)
    store.fs.put_file(str(scratch / name), store.fs.join(_root(store), name))


def _sizes(store: Any) -> dict[str, int]:
    """Of every file in the remote's object store, by path."""
    paths = list(store.fs.find(store.path))
    return dict(zip(paths, (info["size"] for info in store.fs.info(paths)), strict=True)) if paths else {}


def _delete(store: Any, paths: Iterable[str]) -> None:
    for path in sorted(paths):
        store.fs.rm_file(path)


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
