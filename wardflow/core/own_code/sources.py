"""The code behind an import path, found and hashed without running it.

A model keeps a copy of the user's modules, and only that copy ever runs. So an edit in the workspace makes the next
version, and leaves earlier ones as they were. Installed packages are not copied: their versions are recorded.
"""

import ast
import hashlib
import sys
from collections.abc import Iterator, Mapping
from dataclasses import dataclass, fields
from functools import cache, cached_property
from importlib.metadata import PackageNotFoundError, packages_distributions, version
from importlib.util import find_spec, resolve_name
from pathlib import Path
from typing import Any, Self

from wardflow.config.imported import Imported
from wardflow.core.files import digest, read_json, sha256, write_json

DESCRIPTION, COPIES = "own_code.json", "own_code"
_INSTALLED = {"site-packages", "dist-packages"}
# wardflow's own libraries of models, whose version says enough, by the name under which each is installed.
_KNOWN = {"sklearn": "scikit-learn", "torch": "torch", "lightgbm": "lightgbm"}


@dataclass(frozen=True)
class OwnCode:
    setting: str
    """The key in params.yaml that names it, for messages."""
    import_path: str
    settings: Mapping[str, Any]
    files: Mapping[str, bytes]
    """The user's modules that its imports reach, and its data files, by relative path."""
    libraries: Mapping[str, str]
    """The version of each installed package that it imports."""
    package_sha256: str | None
    """Of the Python files of the installed package that the import path names, if it names one."""

    @classmethod
    def gather(cls, root: Path, imported: Imported, setting: str = "") -> Self:
        """Look in the workspace `root`, then on Python's path. What is missing fails when it is imported."""
        assert imported.import_path
        files = {
            name: (root / name).read_bytes() for name in imported.data_files() if (root / name).is_file()
        }
        waiting, seen, libraries = {imported.import_path.rpartition(".")[0]}, set[str](), {}
        while waiting:
            seen.add(module := waiting.pop())
            top = module.partition(".")[0]
            if (place := _place(root, top)) is None:
                continue
            if _is_installed(place, root):
                libraries[top] = installed_version(top)
                continue
            waiting |= {module.rpartition(".")[0] or top} - seen
            if file := _module_file(place, module):
                files[file.as_posix()] = source = (place / file).read_bytes()
                waiting |= set(_imports(source, ".".join(file.parent.parts))) - seen
        named = imported.import_path.partition(".")[0]
        return cls(
            setting,
            imported.import_path,
            imported.settings,
            dict(sorted(files.items())),
            dict(sorted(libraries.items())),
            package_sha256(named) if named in libraries else None,
        )

    @cached_property
    def hashes(self) -> dict[str, str]:
        """As stamps and versions list them among wardflow's own code."""
        found = {f"own:{name}": hashlib.sha256(content).hexdigest() for name, content in self.files.items()}
        return found | ({f"own:{self.package}": self.package_sha256} if self.package_sha256 else {})

    @property
    def package(self) -> str:
        return self.import_path.partition(".")[0]

    @property
    def distributions(self) -> dict[str, str]:
        """`libraries`, as stamps list them."""
        return {_KNOWN.get(name, name): found for name, found in self.libraries.items()}

    def save(self, folder: Path) -> None:
        plain = {field.name: getattr(self, field.name) for field in fields(self)}
        write_json(folder / DESCRIPTION, plain | {"files": list(self.files)})
        self.write_files(folder / COPIES)

    def write_files(self, folder: Path) -> None:
        for name, content in self.files.items():
            (folder / name).parent.mkdir(parents=True, exist_ok=True)
            (folder / name).write_bytes(content)

    @classmethod
    def load(cls, folder: Path) -> Self | None:
        """What `save` left in the folder, if anything. Nothing is imported."""
        if not (folder / DESCRIPTION).exists():
            return None
        stored = read_json(folder / DESCRIPTION)
        return cls(
            **stored | {"files": {name: (folder / COPIES / name).read_bytes() for name in stored["files"]}}
        )


def own_code_below(folder: Path) -> list[OwnCode]:
    """All the user's code that a model's folder holds."""
    return [code for path in sorted(folder.rglob(DESCRIPTION)) if (code := OwnCode.load(path.parent))]


@cache
def installed_version(package: str) -> str:
    try:
        return version(_KNOWN.get(package, package))
    except PackageNotFoundError:
        # This reads every installed package's list of files, so it comes second.
        return (
            " ".join(sorted({version(name) for name in packages_distributions().get(package, ())})) or "none"
        )


def package_sha256(package: str) -> str | None:
    if package in _KNOWN or (place := _on_pythons_path(package)) is None:
        return None
    files = [*place.glob(f"{package}.py"), *(place / package).rglob("*.py")]
    return digest({file.relative_to(place).as_posix(): sha256(file) for file in files})


def _place(root: Path, top: str) -> Path | None:
    """The folder that holds a top-level module. None for wardflow, Python's own, and one that is nowhere."""
    if top == "wardflow" or top in sys.stdlib_module_names:
        return None
    if _module_file(root, top):
        return root
    # As in Python, a folder without __init__.py, such as the workspace's models/, yields to a real module.
    other = _on_pythons_path(top)
    return root if (root / top).is_dir() and not (other and _module_file(other, top)) else other


def _on_pythons_path(top: str) -> Path | None:
    if (spec := find_spec(top) if top != "__main__" else None) is None:
        return None
    location = next(iter(spec.submodule_search_locations or ()), spec.origin)
    return Path(location).parent if location else None


def _is_installed(place: Path, root: Path) -> bool:
    return place != root and not _INSTALLED.isdisjoint(place.parts)


def _module_file(place: Path, module: str) -> Path | None:
    base = Path(*module.split("."))
    return next((f for f in (base / "__init__.py", base.with_suffix(".py")) if (place / f).is_file()), None)


def _imports(source: bytes, package: str) -> Iterator[str]:
    """Every name that an import statement may mean as a module, also inside functions."""
    try:
        for node in ast.walk(ast.parse(source)):
            if isinstance(node, ast.Import):
                yield from (alias.name for alias in node.names)
            elif isinstance(node, ast.ImportFrom):
                yield (module := resolve_name("." * node.level + (node.module or ""), package))
                yield from (f"{module}.{alias.name}" for alias in node.names if alias.name != "*")
    except (SyntaxError, ValueError, ImportError):
        return  # The stage that imports it says so, and other models' stages go on.
