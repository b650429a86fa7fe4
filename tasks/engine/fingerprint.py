"""The code that a stage function runs, found by following its imports without running them."""

import ast
import sys
from collections.abc import Callable, Iterator
from functools import cache
from importlib.metadata import PackageNotFoundError, version
from pathlib import Path
from typing import Any

import wardflow
from wardflow.core.branch import Branch
from wardflow.core.files import digest, sha256

# These reach every branch's configuration. Stamps hold the values of parameters instead.
_FRAME = {
    "wardflow.config.params",
    "wardflow.core.branch",
    "wardflow.core.workspace",
    "wardflow.tasks.engine.stage",
}
_DISTRIBUTIONS = {"sklearn": "scikit-learn", "yaml": "pyyaml"}
_ROOT = Path(wardflow.__file__).parent.parent


def fingerprint(*functions: Callable[..., Any]) -> dict[str, dict[str, str]]:
    """Hashes of some functions and of the modules that they can reach, and the versions of their libraries."""
    own = {f"{function.__module__}.{function.__qualname__}": _code_of(function) for function in functions}
    found = _reached({name for code in own.values() for name in _imports(code)}, _FRAME.__contains__)
    found["code"] |= {name: digest(ast.unparse(code)) for name, code in own.items()}
    return {**found, "code": dict(sorted(found["code"].items()))}


def scoring_fingerprint(branch: Branch[Any, Any]) -> dict[str, dict[str, str]]:
    """The `fingerprint` of all the code that makes a branch's scores. That of pages is left out."""
    roots = {name for method in (branch.load, branch.stored) for name in _imports(_code_of(method))}
    return _reached(
        {"wardflow.operations.loading", *roots},
        lambda name: not {"report", "reports", "pages"}.isdisjoint(name.split(".")),
    )


def _reached(waiting: set[str], is_left_out: Callable[[str], bool]) -> dict[str, dict[str, str]]:
    code, seen = {}, set[str]()
    while waiting:
        name = waiting.pop()
        seen.add(name)
        if not is_left_out(name) and (path := _file(name)):
            code[name] = _hash(path)
            waiting |= _module_imports(path) - seen
    tops = {name.partition(".")[0] for name in seen} - sys.stdlib_module_names - {"wardflow"}
    libraries = {_DISTRIBUTIONS.get(top, top) for top in tops}
    return {
        "code": dict(sorted(code.items())),
        "libraries": {name: found for name in sorted(libraries) if (found := _version(name))},
    }


def _code_of(function: Callable[..., Any]) -> ast.Module:
    """A function with its module's imports, constants and private helpers, but not its other public functions."""
    module, (*owner, name) = _tree(Path(function.__code__.co_filename)), function.__qualname__.split(".")
    members = (
        member
        for node in module.body
        for member in (node.body if isinstance(node, ast.ClassDef) and [node.name] == owner else [node])
    )
    return ast.Module([node for node in members if _belongs_with(name, node)], [])


def _belongs_with(name: str, node: ast.stmt) -> bool:
    if isinstance(node, ast.FunctionDef):
        return node.name == name or node.name.startswith("_")
    return _runs(node)


def _runs(node: ast.stmt) -> bool:
    return not (isinstance(node, ast.If) and ast.unparse(node.test) == "TYPE_CHECKING")


def _imports(tree: ast.AST) -> Iterator[str]:
    for node in ast.walk(tree):
        if isinstance(node, ast.Import):
            yield from (alias.name for alias in node.names)
        elif isinstance(node, ast.ImportFrom) and node.module:
            yield node.module
            yield from (f"{node.module}.{alias.name}" for alias in node.names)


@cache
def _file(module: str) -> Path | None:
    base = _ROOT.joinpath(*module.split("."))
    if not module.startswith("wardflow.") or not base.parent.is_dir():
        return None
    return next((path for path in (base.with_suffix(".py"), base / "__init__.py") if path.is_file()), None)


@cache
def _tree(path: Path) -> ast.Module:
    return ast.parse(path.read_bytes())


@cache
def _module_imports(path: Path) -> frozenset[str]:
    return frozenset(name for node in _tree(path).body if _runs(node) for name in _imports(node))


@cache
def _hash(path: Path) -> str:
    """A module together with the templates and tables beside it that it names."""
    text = path.read_text(encoding="utf-8")
    resources = [
        other for other in sorted(path.parent.glob("*.*")) if other.suffix != ".py" and other.name in text
    ]
    return digest([sha256(file) for file in (path, *resources)])


@cache
def _version(distribution: str) -> str | None:
    try:
        return version(distribution)
    except PackageNotFoundError:
        return None
