"""What every branch's section of params.yaml has, and how it defines several models from one source."""

import re
from collections.abc import Iterator, Mapping
from typing import TYPE_CHECKING, Any, ClassVar, Self

from pydantic import Field, ValidationError, field_validator, model_validator

from wardflow.config.governance import Governed
from wardflow.config.operations import Operated
from wardflow.config.section import Section, faults_in_words
from wardflow.core.errors import ConfigError

MAX_MODELS = 100
_MODEL_NAME = re.compile(r"[a-z][a-z0-9_-]{0,39}")

TODAYS = {"path", "password_variable", "schemas", "extract_start", "extract_hours"}
"""The keys of `source` that describe one export, and so never belong to a version."""
_OF_TRAINING = {"mode", "keep_earlier_nights", "max_lost_stays", "patients_repeat", "as_of"}


class BranchSettings(Operated, Governed):
    """Its own keys define the model that bears the branch's name, and are the defaults of those under `models`."""

    SOURCE_KEYS: ClassVar[tuple[str, ...]] = ("source", "feed")
    """Dotted keys that say how the export is read and validated, which is done once for all models."""
    OUTCOME_KEYS: ClassVar[tuple[str, ...]] = ()
    """Dotted keys that together define the outcome. A model that sets one takes none from the branch."""
    SHOWN_KEYS: ClassVar[tuple[str, ...]] = ()
    """Dotted keys that a new params.yaml shows even at their defaults, because a user must decide them."""
    MODEL_EXAMPLES: ClassVar[tuple[str, ...]] = ("strict: {gate: {floors: {auroc: 0.8}}}",)
    """Entries of `models` that a new params.yaml shows as a comment."""

    if TYPE_CHECKING:
        source: Any
        """A section with at least `format` and `path`."""

    models: dict[str, dict[str, Any]] = Field(
        {},
        max_length=MAX_MODELS,
        description="Further models from the same source, by name, each with the keys in which it differs.",
    )

    @field_validator("models", mode="before")
    @classmethod
    def _plain_names(cls, models: Any) -> Any:
        if not isinstance(models, dict):
            return {} if models is None else models
        for name in models:
            if not _MODEL_NAME.fullmatch(str(name)):
                raise ValueError(
                    f"{name!r} must begin with a letter, and be up to 40 lower-case letters, digits, _ and -"
                )
        return {name: {} if keys is None else keys for name, keys in models.items()}

    @model_validator(mode="after")
    def _models_are_sound(self) -> Self:
        for name, keys in self.models.items():
            if shared := [key for key in (*self.SOURCE_KEYS, "models") if _sets(keys, key)]:
                raise ValueError(
                    f"models.{name}.{shared[0]}: all models of a branch share this setting. Move it out of `models`"
                )
            try:
                self.model(name)
            except ValidationError as error:
                raise ValueError(faults_in_words(error, "models", name)) from None
        return self

    def model(self, name: str) -> Self:
        """The whole settings of one under `models`. Any other name gives the branch's own model."""
        own = self.model_copy(update={"models": {}})
        if name not in self.models:
            return own
        keys, plain = self.models[name], own.model_dump(mode="json")
        if any(_sets(keys, key) for key in self.OUTCOME_KEYS):
            for key in self.OUTCOME_KEYS:
                head, _, last = key.rpartition(".")
                del (plain[head] if head else plain)[last]
        # Whoever reads a file of scores takes every row in it for one outcome. A database has a table for each.
        if "://" not in (self.scoring.out or ""):
            plain["scoring"]["out"] = None
        return self.model_validate(_merged(own, plain, keys))

    def changed(self, keys: Mapping[str, Any]) -> Self:
        """A copy with other values. A section keeps the keys that are not named."""
        try:
            return self.model_validate(_merged(self, self.model_dump(mode="json"), keys))
        except ValidationError as error:
            raise ConfigError(faults_in_words(error)) from None

    def respelt(self) -> Self:
        """A stored version's settings as they are written today, so that it can be trained again."""
        return self

    def mapping(self) -> dict[str, Any]:
        """The settings that say how an export is read. A version holds its own."""
        return {"source": self.source.model_dump(mode="json", exclude=TODAYS | _OF_TRAINING)}

    def with_mapping(self, mapping: Mapping[str, Any]) -> Self:
        """A copy that reads exports by another mapping."""
        blank = type(self.source)(format=self.source.format, path=self.source.path)
        return self.model_copy(update={"source": blank}).changed(mapping)

    def with_todays(self, today: Self) -> Self:
        """A copy with today's description of the export."""
        return self.model_copy(
            update={"source": self.source.model_copy(update=today.source.model_dump(include=TODAYS))}
        )

    def mapping_for_scores(self) -> dict[str, Any]:
        """The part of `mapping` that a score can depend on."""
        return self.mapping()


def mapping_differences(branch: str, first: Mapping[str, Any], second: Mapping[str, Any]) -> Iterator[str]:
    """The settings in which two mappings differ, such as icu.variables.lactate."""
    for part in first:
        for key in dict.fromkeys([*first[part], *second[part]]):
            if first[part].get(key) != second[part].get(key):
                yield f"{branch}.{part}.{key}"


def _sets(keys: Any, dotted: str) -> bool:
    head, _, rest = dotted.partition(".")
    return isinstance(keys, Mapping) and head in keys and (not rest or _sets(keys[head], rest))


def _merged(section: Section, plain: Mapping[str, Any], keys: Mapping[str, Any]) -> dict[str, Any]:
    """`plain` with `keys`. Sections are merged key by key; lists and tables of names are replaced."""
    merged = dict(plain)
    for key, value in keys.items():
        inner = vars(section).get(key)
        is_section = key in plain and isinstance(inner, Section) and isinstance(value, Mapping | None)
        merged[key] = _merged(inner, plain[key], value or {}) if inner and is_section else value
    return merged
