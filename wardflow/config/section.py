"""The base of every part of params.yaml."""

from typing import Any

from pydantic import BaseModel, ConfigDict, model_validator

from wardflow.core.errors import suggest


class Section(BaseModel):
    """Frozen and typed. A field's description becomes its comment in params.yaml."""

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
