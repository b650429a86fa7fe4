"""A setting that names a user's own class or function."""

from collections.abc import Iterator
from typing import Any

from pydantic import Field, JsonValue, field_validator, model_validator

from wardflow.config.section import Section


class Imported(Section):
    """The import path alone may stand for the whole section."""

    import_path: str | None = Field(
        None,
        description="module.name, of a module in the workspace's folder or an installed one. null: none.",
    )
    settings: dict[str, JsonValue] = Field({}, description="The keyword arguments that it is called with.")

    @model_validator(mode="wrap")
    @classmethod
    def _from_path_alone(cls, content: Any, validate: Any) -> Any:
        return validate({"import_path": content} if isinstance(content, str) else content)

    @field_validator("import_path")
    @classmethod
    def _dotted(cls, path: str | None) -> str | None:
        if path is None:
            return None
        parts = path.replace(":", ".").split(".")
        if len(parts) < 2 or not all(map(str.isidentifier, parts)) or "py" in parts[-2:]:
            raise ValueError("write module.name, such as my_code.Net for the class Net in my_code.py")
        return ".".join(parts)

    def data_files(self) -> tuple[str, ...]:
        """Files of the workspace that count as part of the code."""
        return ()


def imported_in(value: object) -> Iterator[Imported]:
    """The settings that name something, in a section at any depth."""
    if isinstance(value, Imported):
        if value.import_path:
            yield value
    elif isinstance(value, Section):
        for inner in vars(value).values():
            yield from imported_in(inner)
