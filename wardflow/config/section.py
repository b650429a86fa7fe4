"""The base of every part of params.yaml."""

from typing import Any

from pydantic import BaseModel, ConfigDict, ValidationError, model_validator

from wardflow.core.errors import suggest


class Section(BaseModel):
    """Frozen and typed. A field's description is its entry in the reference of settings."""

    model_config = ConfigDict(frozen=True, extra="forbid", coerce_numbers_to_str=True, allow_inf_nan=False)

    @model_validator(mode="before")
    @classmethod
    def _known_keys(cls, content: Any) -> Any:
        # A heading whose lines were all deleted or commented out reads as None.
        if content is None:
            return {}
        if isinstance(content, dict):
            for key in content:
                if key not in cls.model_fields:
                    raise ValueError(f"unknown key {key!r}. {suggest(str(key), cls.model_fields)}")
        return content


def faults_in_words(error: ValidationError, *above: str) -> str:
    """Each wrong setting by its dotted key, with what is wrong. `above` are the keys that lead to the section."""
    return "; ".join(
        f"{'.'.join(map(str, (*above, *fault['loc']))) or 'top level'}: {fault['msg'].removeprefix('Value error, ')}"
        for fault in error.errors()
    )
