"""wardflow uses what its libraries promise, or else bounds their versions."""

import ast
import re
import tomllib
from importlib.metadata import version

import pytest
from packaging.requirements import Requirement
from packaging.version import Version
from sklearn.base import BaseEstimator

from tests.support import REPOSITORY


@pytest.mark.parametrize("name", ["dvc", "dvc-data", "dvc-objects", "prefect"])
def test_a_library_behind_an_adapter_is_bounded_at_the_next_minor_version(name):
    declared = tomllib.loads((REPOSITORY / "pyproject.toml").read_text())["project"]["dependencies"]
    (allowed,) = (found.specifier for found in map(Requirement, declared) if found.name == name)
    installed = Version(version(name))
    assert installed in allowed and f"{installed.major}.{installed.minor + 1}" not in allowed


def test_no_private_name_of_a_library_is_imported_and_none_of_an_estimator_is_used():
    private = re.compile(r"(?:^|\.)_(?!_)")
    inherited = {"_parameter_constraints", *filter(private.match, dir(BaseEstimator))}
    found = []
    for path in (
        path for folder in ("wardflow", "flows", "tasks") for path in (REPOSITORY / folder).rglob("*.py")
    ):
        for node in ast.walk(ast.parse(path.read_bytes())):
            if isinstance(node, ast.Import | ast.ImportFrom):
                names = (f"{getattr(node, 'module', '')}.{alias.name}".lstrip(".") for alias in node.names)
                found += [name for name in names if private.search(name) and not name.startswith("wardflow.")]
            elif (name := getattr(node, "attr", getattr(node, "id", None))) in inherited:
                found.append(f"{path.name}: {name}")
    assert found == []
