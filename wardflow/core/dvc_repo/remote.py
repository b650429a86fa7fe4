"""A DVC remote: objects named by their MD5, as `dvc push` sends them, and plain files at its root."""

from collections.abc import Iterable, Iterator, Mapping
from contextlib import contextmanager
from functools import cached_property
from pathlib import Path
from typing import Any
from urllib.parse import urlsplit

from wardflow.core.dvc_repo import open_repo
from wardflow.core.dvc_repo.cache import DEFAULT_FOLDER, LISTING_SUFFIX, Blob
from wardflow.core.errors import ConfigError, WardflowError
from wardflow.core.workspace import Workspace


def object_id(name: str, blob: Blob) -> str:
    """The id under which a remote holds the workspace's file of this relative name."""
    is_listing = name.startswith(DEFAULT_FOLDER) and name.endswith(LISTING_SUFFIX)
    return blob.md5 + (LISTING_SUFFIX if is_listing else "")


class Remote:
    """Its objects are listed once, when first needed. Sizes, counts and deletions go by that listing."""

    def __init__(self, store: Any) -> None:
        self._store, self._fs = store, store.fs
        self._root = self._fs.parent(self._fs.parent(store.path))

    def size_bytes(self, id: str) -> int | None:
        """None if there is no such object."""
        return self._sizes.get(self._store.oid_to_path(id))

    def count_others(self, ids: Iterable[str]) -> int:
        """How many finished objects it holds besides these."""
        return sum(not _is_partial(path) for path in self._sizes.keys() - self._paths(ids))

    def send(self, files: Mapping[str, Path]) -> None:
        """Upload files by their ids, in place of any objects that have these ids."""
        from dvc.fs import localfs

        if files:
            self.delete(files)
            self._store.add([str(path) for path in files.values()], localfs, list(files), check_exists=False)

    def receive(self, id: str, path: Path) -> None:
        """Download an object. Raises FileNotFoundError if there is none."""
        self._fs.get_file(self._store.oid_to_path(id), str(path))

    def delete(self, ids: Iterable[str]) -> None:
        for path in sorted(self._sizes.keys() & self._paths(ids)):
            self._fs.rm_file(path)

    def delete_partial_uploads(self) -> None:
        for path in sorted(filter(_is_partial, {*self._sizes, *self._fs.ls(self._root)})):
            self._fs.rm_file(path)

    def get_root_file(self, name: str, path: Path) -> bool:
        """Download a file from the root, and return whether there is one."""
        if is_there := self._fs.exists(self._fs.join(self._root, name)):
            self._fs.get_file(self._fs.join(self._root, name), str(path))
        return is_there

    def put_root_file(self, name: str, path: Path) -> None:
        self._fs.put_file(str(path), self._fs.join(self._root, name))

    def delete_root_file(self, name: str) -> None:
        self._fs.rm_file(self._fs.join(self._root, name))

    @cached_property
    def _sizes(self) -> dict[str, int]:
        paths = list(self._fs.find(self._store.path))
        return dict(zip(paths, (info["size"] for info in self._fs.info(paths)), strict=True)) if paths else {}

    def _paths(self, ids: Iterable[str]) -> set[str]:
        return set(map(self._store.oid_to_path, ids))


@contextmanager
def open_remote(workspace: Workspace, url: str) -> Iterator[Remote]:
    """Open an absolute path or a URL. Credentials, and an endpoint other than Amazon's, come from the environment."""
    from dvc.exceptions import DvcException
    from dvc_objects.fs.base import RemoteMissingDepsError

    with open_repo(workspace, {"remote": {"backup": {"url": url}}}) as repo:
        try:
            yield Remote(repo.cloud.get_remote_odb("backup"))
        except RemoteMissingDepsError:
            raise ConfigError(
                f"This remote needs DVC's plugin: pip install dvc-{urlsplit(url).scheme}"
            ) from None
        except (DvcException, OSError) as error:
            raise WardflowError(f"The remote could not be used: {error}") from None


def _is_partial(path: str) -> bool:
    return path.endswith(".tmp")
