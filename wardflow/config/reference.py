"""The reference of all settings, made from the sections' JSON schema, for the manual and `wardflow settings`."""

import json
import textwrap
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass
from html import escape
from typing import Any

from wardflow.config.params import WITH_BRANCHES
from wardflow.core.branch import BRANCHES, branch_named
from wardflow.core.errors import ConfigError, suggest

Schema = Mapping[str, Any]

_TYPES = {
    "array": "list",
    "boolean": "true or false",
    "integer": "whole number",
    "object": "mapping",
    "string": "text",
}
_BOUNDS = {"minimum": "from", "exclusiveMinimum": "over", "maximum": "up to", "exclusiveMaximum": "under"}


@dataclass(frozen=True)
class Setting:
    key: str
    """Dotted. NAME stands for a name of the user's choice, and [] for each item of a list."""
    description: str
    takes: str
    """The values that it accepts, in words. Empty for a section, whose settings follow it."""
    default: str | None
    """As JSON, which is also YAML. None for a section, and for a setting that must be given."""


def all_settings() -> list[Setting]:
    """Every section and setting of params.yaml, each section before what it holds."""
    schema = WITH_BRANCHES.model_json_schema()
    shared = {f"{name}.{key}" for name in BRANCHES for key in branch_named(name).settings().SOURCE_KEYS}

    def walk(section: Schema, prefix: str, around: tuple[Schema, ...] = ()) -> Iterator[Setting]:
        for name, field in section["properties"].items():
            key = prefix + name
            description = field.get("description", "")
            if key in shared:
                description += " The same for all of the branch's models."
            suffix, inner = next(_sections_within(field, schema["$defs"]), (None, {}))
            if inner in (section, *around):
                # A section that holds others of its kind, as a rule does, is listed once.
                takes = "a list of mappings like this one" if suffix else "a mapping like this one"
                yield Setting(key, description, takes, json.dumps(field["default"]))
                continue
            if suffix == "":
                yield Setting(key, description, "", None)
            else:
                default = json.dumps(field["default"], ensure_ascii=False) if "default" in field else None
                yield Setting(key, description, _in_words(field), default)
            if inner:
                yield from walk(inner, f"{key}{suffix}.", (*around, section))

    return list(walk(schema, ""))


def settings_under(key: str) -> list[Setting]:
    """The setting or section of this dotted key, with all that it holds. An empty key gives everything."""
    settings = all_settings()
    found = [s for s in settings if not key or s.key == key or s.key.startswith((f"{key}.", f"{key}[]"))]
    if not found:
        keys = [setting.key for setting in settings]
        meant = [other for other in keys if other.endswith(f".{key}")]
        parent = key.rpartition(".")[0]
        nearby = [other for other in keys if other.rpartition(".")[0] == (parent if parent in keys else "")]
        hint = f"Did you mean {' or '.join(meant)}?" if meant else suggest(key, nearby)
        raise ConfigError(f"There is no setting {key!r}. {hint}")
    return found


def as_text(settings: Sequence[Setting]) -> str:
    lines = []
    for setting in settings:
        value = f": {setting.default or '(required)'}    [{setting.takes}]" if setting.takes else ""
        lines.append(setting.key + value)
        lines += textwrap.wrap(setting.description, 100, initial_indent="    ", subsequent_indent="    ")
    return "\n".join(lines)


def as_markdown(settings: Sequence[Setting]) -> str:
    """A heading for each section, with a table of its settings."""
    rows: dict[str, list[str]] = {"": []}
    introductions = {"": "## Top level"}
    for setting in settings:
        # Descriptions are plain text, in which <model> and * are no markup.
        description = escape(setting.description, quote=False).replace("*", r"\*").replace("|", r"\|")
        if setting.takes:
            section = max((key for key in rows if not key or setting.key.startswith(f"{key}.")), key=len)
            name = setting.key.removeprefix(f"{section}.")
            default = f"`{setting.default}`" if setting.default else "required"
            rows[section].append(f"| `{name}` | {default} | {setting.takes} | {description} |\n")
        else:
            rows[setting.key] = []
            introductions[setting.key] = (
                f"{'###' if '.' in setting.key else '##'} {setting.key}\n\n{description}"
            )
    header = "| Key | Default | Takes | Meaning |\n|---|---|---|---|\n"
    return "\n".join(
        f"{introductions[key]}\n\n{header * bool(rows[key])}{''.join(rows[key])}" for key in rows
    )


def _sections_within(field: Schema, definitions: Schema) -> Iterator[tuple[str, Schema]]:
    """The section that a field is, or holds many of, with what that adds to its key."""
    for option in field.get("anyOf", [field]):
        holders = {"": option, ".NAME": option.get("additionalProperties"), "[]": option.get("items")}
        for suffix, held in holders.items():
            if isinstance(held, dict) and "$ref" in held:
                yield suffix, definitions[held["$ref"].rpartition("/")[2]]


def _in_words(field: Schema) -> str:
    if "anyOf" in field:
        return ", or ".join(map(_in_words, field["anyOf"]))
    if choices := field.get("enum", [field["const"]] if "const" in field else []):
        return ", ".join(map(str, choices))
    bounds = (f"{word} {field[bound]:,.10g}" for bound, word in _BOUNDS.items() if bound in field)
    kind: str = field["type"]
    return " ".join([_TYPES.get(kind, kind), *bounds])
