"""Reading and writing params.yaml."""

import sys
import textwrap
from collections.abc import Collection, Iterator, Mapping
from functools import lru_cache, reduce
from pathlib import Path
from typing import Any

import yaml
from pydantic import ValidationError

from wardflow.config.decisions import decisions, left_open, models_example, open_choices, require_settled
from wardflow.config.params import WITH_BRANCHES, Params
from wardflow.config.section import Section, faults_in_words
from wardflow.core.errors import ConfigError

HEADER = """\
# wardflow's only configuration. A key that is left out takes its default.
# `wardflow settings` lists every key, and `wardflow settings KEY` explains one, such as split or serve.
# `wardflow check` tries this file on your data, and trains nothing.
"""
_WIDTH = 110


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
    require_settled(
        content, "params.yaml leaves choices open. Write your answer in place of each ??? and its question:"
    )
    try:
        return WITH_BRANCHES.model_validate(content)
    except ValidationError as error:
        raise ConfigError(f"params.yaml: {faults_in_words(error)}") from None


def render_params(params: Params, questions: Mapping[str, str] | None = None) -> str:
    """The settings that a user must decide and those that differ from their defaults, each with its comment.

    `questions` are the settings to leave open, by dotted key.
    """
    asked = {key: left_open(question) for key, question in (questions or {}).items()}
    shown = [f"{branch}.{key}" for branch in params.branches for key in decisions(params.branch(branch))]
    shown += asked
    parts = [HEADER]
    for name in dict.fromkeys([*params.branches, *type(params).model_fields]):
        lines = list(_setting_lines(params, name, name, shown, asked))
        if name in params.branches and not params.branch(name).models:
            lines += [f"  # {line}" for line in models_example(params.branch(name)).splitlines()]
        if lines:
            parts.append("".join(f"{line}\n" for line in lines))
    return "\n".join(parts)


def _setting_lines(
    section: Section, name: str, key: str, shown: Collection[str], asked: Mapping[str, str]
) -> Iterator[str]:
    """Nothing for a setting at its default, unless its dotted `key` is among `shown` or leads to one of them."""
    field, value = type(section).model_fields[name], getattr(section, name)
    if value == field.default and not any(f"{other}.".startswith(f"{key}.") for other in shown):
        return
    indent = "  " * key.count(".")
    comment = f"{indent}# "
    yield from textwrap.wrap(
        field.description or "", _WIDTH, initial_indent=comment, subsequent_indent=comment
    )
    if isinstance(value, Section):
        names = type(value).model_fields
        lines = [
            line for inner in names for line in _setting_lines(value, inner, f"{key}.{inner}", shown, asked)
        ]
        yield f"{indent}{name}:" if lines else f"{indent}{name}: {{}}"
        yield from lines
    else:
        plain = section.model_dump(mode="json", include={name})
        for other, question in asked.items():
            if f"{other}.".startswith(f"{key}."):
                *parents, last = other.split(".")[key.count(".") :]
                reduce(lambda table, parent: table.setdefault(parent, {}), parents, plain)[last] = question
        yield textwrap.indent(_as_yaml(name, plain[name]), indent)


def _as_yaml(name: str, value: Any) -> str:
    """A key with its value. In a table of entries, such as `variables`, each short entry takes one line."""
    root = yaml.compose(
        yaml.safe_dump({name: value}, default_flow_style=None, sort_keys=False, allow_unicode=True)
    )
    assert isinstance(root, yaml.MappingNode)
    root.flow_style = False
    if isinstance(value, dict):
        [(_, table)] = root.value
        for (_, node), entry in zip(table.value, value.values(), strict=True):
            if isinstance(entry, dict) and len(str(entry)) < _WIDTH - 20:
                node.flow_style = True
    # A question stays on one line, so that none of it is left behind by its answer.
    width = sys.maxsize if open_choices({name: value}) else _WIDTH
    return yaml.serialize(root, allow_unicode=True, width=width).rstrip("\n")
