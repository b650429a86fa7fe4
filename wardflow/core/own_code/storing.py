"""Store a user's fitted model without pickle: by its own `save` and `load`, or with skops."""

import io
import json
import pickletools
import sys
import zipfile
from collections.abc import Iterator
from contextlib import contextmanager
from contextvars import ContextVar
from functools import cache
from inspect import ismethod
from pathlib import Path
from typing import Any

from wardflow.core.errors import ConfigError
from wardflow.core.own_code.running import Loaded

SAVED, SKOPS_FILE = "saved", "estimator.skops"
_SCHEMA = "schema.json"
_UNPICKLING: ContextVar[str] = ContextVar("the refusal, while unpickling is forbidden", default="")


def saves_itself(model: object) -> bool:
    return all(callable(getattr(model, method, None)) for method in ("save", "load"))


def save_by_its_method(own: Loaded, model: Any, folder: Path) -> None:
    (folder / SAVED).mkdir(parents=True)
    with own.running("in `save`"):
        model.save(folder / SAVED)
    if any(_is_pickle(path) for path in (folder / SAVED).rglob("*") if path.is_file()):
        raise ConfigError(_no_pickle(own))


def load_by_its_method(own: Loaded, blank: Any, folder: Path) -> Any:
    """`load` may fill the new model `blank`, or return one, as a class method does."""
    with own.running("in `load`"):
        loaded = blank.load(folder / SAVED)
    fills = ismethod(blank.load) and blank.load.__self__ is blank and not isinstance(loaded, type(blank))
    return blank if fills else loaded


@contextmanager
def refusing_pickle(own: Loaded) -> Iterator[None]:
    """Refuse any unpickling in the block. That finds what a look at the files cannot, such as a compressed pickle."""
    _watch_unpickling()
    token = _UNPICKLING.set(_no_pickle(own))
    try:
        yield
    except ConfigError as error:
        if isinstance(error.__cause__, _Unpickled):
            raise ConfigError(_no_pickle(own)) from error
        raise
    finally:
        _UNPICKLING.reset(token)


def save_with_skops(own: Loaded, model: object, folder: Path) -> None:
    """Equal models give equal bytes. skops itself names its parts by their addresses in memory."""
    import skops.io

    with own.running("as skops stored it, for want of its own `save` and `load`"):
        written = zipfile.ZipFile(io.BytesIO(skops.io.dumps(model)))
    parts, numbers, names = set(written.namelist()), dict[int, int](), dict[str, str]()

    def renumbered(node: dict[str, Any]) -> dict[str, Any]:
        if isinstance(node.get("__id__"), int):
            node["__id__"] = numbers.setdefault(node["__id__"], len(numbers) + 1)
        if isinstance(file := node.get("file"), str) and file in parts:
            node["file"] = names.setdefault(file, f"{len(names)}{Path(file).suffix}")
        return node

    schema = json.loads(written.read(_SCHEMA), object_hook=renumbered)
    with zipfile.ZipFile(folder / SKOPS_FILE, "w") as archive:
        archive.writestr(zipfile.ZipInfo(_SCHEMA), json.dumps(schema), zipfile.ZIP_DEFLATED)
        for old, new in names.items():
            archive.writestr(zipfile.ZipInfo(new), written.read(old), zipfile.ZIP_DEFLATED)


def load_with_skops(own: Loaded, folder: Path) -> Any:
    """The file is trusted as far as the code beside it, which `own` has already run."""
    import skops.io

    with own.running("as skops read it back, for want of its own `save` and `load`"):
        file = folder / SKOPS_FILE
        return skops.io.load(file, trusted=skops.io.get_untrusted_types(file=file))


def stored_attributes(folder: Path) -> set[str]:
    """The names of all attributes in a skops file, at any depth."""
    names: set[str] = set()
    with zipfile.ZipFile(folder / SKOPS_FILE) as archive:
        json.loads(archive.read(_SCHEMA), object_hook=names.update)
    return names


class _Unpickled(ConfigError):
    pass


def _no_pickle(own: Loaded) -> str:
    return (
        f"{own.title} stores itself as a pickle, which wardflow never keeps. joblib and torch.save write one too. "
        "Have `save` write JSON, safetensors or plain arrays, or remove `save` and `load`."
    )


@cache
def _watch_unpickling() -> None:
    def hook(event: str, _: object) -> None:
        if event == "pickle.find_class" and (refusal := _UNPICKLING.get()):
            raise _Unpickled(refusal)

    sys.addaudithook(hook)


def _is_pickle(path: Path) -> bool:
    if zipfile.is_zipfile(path):
        with zipfile.ZipFile(path) as archive:
            return any(name.endswith(".pkl") for name in archive.namelist())
    content = path.read_bytes()
    try:
        pickletools.dis(content, io.StringIO())
    except (ValueError, IndexError):
        return False
    return content.endswith(b".")
