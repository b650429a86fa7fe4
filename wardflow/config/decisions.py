"""What a user must decide in a new params.yaml: the settings that are always shown, and those left open."""

from collections.abc import Iterator, Mapping
from typing import Any

from wardflow.config.branch import BranchSettings
from wardflow.core.errors import ConfigError

_OPEN = "???"


def decisions(settings: BranchSettings) -> tuple[str, ...]:
    """Dotted keys below a branch's section, which are shown even at their defaults."""
    return ("source.format", "source.path", *settings.SHOWN_KEYS, "promotion", "scoring.path")


def models_example(settings: BranchSettings) -> str:
    """A sentence and a `models` section, to be written as a comment."""
    entries = "".join(f"  {entry}\n" for entry in settings.MODEL_EXAMPLES)
    return f"Further models from the same source, each with the keys in which it differs:\nmodels:\n{entries}"


def left_open(question: str) -> str:
    """The value of a setting that the data do not settle. Nothing runs until the user has replaced it."""
    return f"{_OPEN} {question}"


def open_choices(content: Any) -> dict[str, str]:
    """The question of each open setting, by its dotted key.

    >>> open_choices({"icu": {"source": {"format": "table", "time_unit": left_open("minutes or hours")}}})
    {'icu.source.time_unit': 'minutes or hours'}
    """

    def below(value: Any, keys: tuple[str, ...]) -> Iterator[tuple[str, str]]:
        if _is_open(value):
            yield ".".join(keys), value.removeprefix(_OPEN).strip()
        elif isinstance(value, Mapping):
            for key, inner in value.items():
                yield from below(inner, (*keys, str(key)))

    return dict(below(content, ()))


def without_open_choices(content: Any) -> Any:
    if not isinstance(content, Mapping):
        return content
    return {key: without_open_choices(value) for key, value in content.items() if not _is_open(value)}


def require_settled(content: Any, lead: str) -> None:
    """Raise ConfigError, with `lead` and each open setting's question, if there is any."""
    if choices := open_choices(content):
        raise ConfigError(lead + "".join(f"\n  {key}: {question}" for key, question in choices.items()))


def _is_open(value: Any) -> bool:
    return isinstance(value, str) and value.partition(" ")[0] == _OPEN
