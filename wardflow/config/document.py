"""Reading and writing params.yaml."""

import textwrap
from collections.abc import Iterator
from functools import lru_cache
from pathlib import Path
from typing import Any

import yaml
from pydantic import ValidationError

from wardflow.config.params import WITH_BRANCHES, Params
from wardflow.config.section import Section, faults_in_words
from wardflow.core.errors import ConfigError

HEADER = "# wardflow's only configuration. A key that you leave out takes its default.\n"


class _Loader(yaml.SafeLoader):
    """PyYAML lets the last of two equal keys win, which would silently drop a setting."""

    def construct_mapping(self, node: yaml.MappingNode, deep: bool = False) -> dict[Any, Any]:
        seen = set()
        for key, _ in node.value:
            if str(key.value) in seen:
                raise yaml.MarkedYAMLError(problem=f"{key.value!r} is set twice", problem_mark=key.start_mark)
            seen.add(str(key.value))
        return super().construct_mapping(node, deep)


def read_params(path: Path) -> Params:
    return _parse_text(path.read_bytes())


@lru_cache(maxsize=8)
def _parse_text(text: bytes) -> Params:
    """Cached, because parsing takes longer than scoring a stay."""
    try:
        content = yaml.load(text, _Loader)
    except yaml.MarkedYAMLError as error:
        line = f", line {error.problem_mark.line + 1}" if error.problem_mark else ""
        raise ConfigError(f"params.yaml{line}: {error.problem}.") from None
    except yaml.YAMLError:
        raise ConfigError("params.yaml is not UTF-8 text.") from None
    return parse_params(content)


def parse_params(content: Any) -> Params:
    try:
        return WITH_BRANCHES.model_validate(content)
    except ValidationError as error:
        raise ConfigError(f"params.yaml: {faults_in_words(error)}") from None


def render_params(params: Params) -> str:
    """Every setting with its comment."""
    return HEADER + "\n".join(_lines(params, "")) + "\n"


def _lines(section: Section, indent: str) -> Iterator[str]:
    plain = section.model_dump(mode="json")
    for name, field in type(section).model_fields.items():
        value = getattr(section, name)
        if not indent:
            if value is None:
                continue
            yield ""
        comment = f"{indent}# "
        yield from textwrap.wrap(
            field.description or "", 110, initial_indent=comment, subsequent_indent=comment
        )
        if isinstance(value, Section):
            yield f"{indent}{name}:"
            yield from _lines(value, indent + "  ")
        else:
            flow = None if isinstance(plain[name], list | dict) and plain[name] else False
            text = yaml.safe_dump(
                {name: plain[name]}, default_flow_style=flow, sort_keys=False, allow_unicode=True
            )
            yield textwrap.indent(text.rstrip("\n"), indent)
