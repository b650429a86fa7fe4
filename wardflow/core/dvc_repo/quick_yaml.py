"""Has DVC read dvc.yaml and dvc.lock with libyaml, and check each text once.

Otherwise it parses and checks both in pure Python for every stage, which takes longer than many stages do.
"""

from collections.abc import Iterator
from contextlib import contextmanager, suppress
from typing import Any

import yaml

LOADER = getattr(yaml, "CSafeLoader", yaml.SafeLoader)
"""PyYAML's wheels have libyaml. A build from source may not."""

_valid: set[int] = set()
_users: list[tuple[Any, Any]] = []
"""For each open block, DVC's own functions. Threads need not leave in the order in which they came."""


@contextmanager
def quick_yaml() -> Iterator[None]:
    from dvc.utils import strictyaml

    parse, validate = _users[0] if _users else (strictyaml.parse_yaml, strictyaml.validate)
    _users.append((parse, validate))

    def parse_quickly(text: str, path: str, typ: str = "safe") -> Any:
        # Both are generated, so no comment is lost. For a broken one DVC must raise its own error.
        if str(path).endswith(("dvc.yaml", "dvc.lock")):
            with suppress(yaml.YAMLError):
                return yaml.load(text, LOADER) or {}
        return parse(text, path, typ)

    def validate_once(data: Any, schema: Any, text: str | None = None, **where: Any) -> Any:
        if text is None or hash((id(schema), text)) not in _valid:
            data = validate(data, schema, text, **where)
            _valid.add(hash((id(schema), text)))
        return data

    strictyaml.parse_yaml = parse_quickly
    strictyaml.validate = validate_once
    try:
        yield
    finally:
        _users.pop()
        if not _users:
            strictyaml.parse_yaml, strictyaml.validate = parse, validate
