"""The hashes of a source that is too large to scan for the sake of a file or two."""

from collections.abc import Iterator, Mapping
from pathlib import Path

from wardflow.files import sha256
from wardflow.manifest import UNREADABLE


class OnDemand(Mapping[str, str]):
    """Files that are hashed when first asked for: one record may lie among a million. It lists only `names`."""

    def __init__(self, folder: Path, names: list[str]) -> None:
        self._folder = folder
        self._names = [name for name in dict.fromkeys(names) if (folder / name).is_file()]
        self._hashes: dict[str, str] = {}

    def __getitem__(self, name: str) -> str:
        if name not in self._hashes:
            if not (self._folder / name).is_file():
                raise KeyError(name)
            try:
                self._hashes[name] = sha256(self._folder / name)
            except OSError:
                self._hashes[name] = UNREADABLE
        return self._hashes[name]

    def __iter__(self) -> Iterator[str]:
        return iter(self._names)

    def __len__(self) -> int:
        return len(self._names)
