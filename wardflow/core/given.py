"""An export that a caller holds in memory. It is laid out as files in a private folder, so one reader serves both."""

from collections.abc import Mapping
from pathlib import Path
from typing import Any, Protocol, TypeAlias, runtime_checkable

from wardflow.core.errors import ConfigError

Export: TypeAlias = str | Path | Mapping[str, Any]
"""A path or a database's URL; or, by name, tables, signals or the bytes of files."""

_MAX_NAME_BYTES = 200


@runtime_checkable
class TakesGiven(Protocol):
    """A model that can score tables or arrays."""

    def write_given(self, given: Mapping[str, Any], config: Any, folder: Path) -> None:
        """Write them to `folder` as an export that `config` reads. Raises ConfigError for what it cannot take."""


def write_export(given: Mapping[str, Any], model: object, config: Any, folder: Path) -> Path:
    """Lay out what was given in the new `folder`. Bytes are a file's content, and the model writes the rest."""
    folder.mkdir()
    if are_files(given):
        for name, content in given.items():
            (folder / file_name(name)).write_bytes(content)
    elif isinstance(model, TakesGiven):
        model.write_given(given, config, folder)
    else:
        raise ConfigError("This model scores files only.")
    return folder


def are_files(given: Mapping[str, Any]) -> bool:
    return bool(given) and all(isinstance(content, bytes) for content in given.values())


def file_name(name: object) -> str:
    """The name, if a file can have it and be listed under it."""
    text = str(name)
    is_plain = text.isprintable() and text == text.strip() and not {"/", "\\"} & set(text)
    if not text or text[0] == "." or not is_plain or len(text.encode()) > _MAX_NAME_BYTES:
        raise ConfigError(
            f"The name of a file, stay or record must be 1 to {_MAX_NAME_BYTES} bytes of printable text, with no "
            "slash, no point at its start and no space at either end."
        )
    return text
