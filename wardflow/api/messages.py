"""The bodies of requests and answers, and what passes between the server and its workers."""

import json
from base64 import b64decode
from collections.abc import Callable
from dataclasses import dataclass, field
from typing import Annotated, Any, Literal

from pydantic import BaseModel, BeforeValidator, ConfigDict, Field, WithJsonSchema

from wardflow.core.errors import ConfigError

JSON, FHIR_JSON = "application/json", "application/fhir+json"

Row = dict[str, str | int | float | bool | None]


def _decoded(text: object) -> bytes:
    if not isinstance(text, str):
        raise ValueError("base64 is text")
    return b64decode("".join(text.split()), validate=True)


Base64 = Annotated[
    bytes, BeforeValidator(_decoded), WithJsonSchema({"type": "string", "contentEncoding": "base64"})
]


class ScoreRequest(BaseModel):
    """Either `tables` or `files`, with all that is known of each stay so far."""

    model_config = ConfigDict(extra="forbid", strict=True)

    tables: dict[str, list[Row]] = Field(
        {}, description="Rows in the export's own columns, by the mapping's table names."
    )
    files: dict[str, Base64] = Field({}, description="Files in base64 by their names, such as an ECG's.")


class Score(BaseModel):
    """A row of `wardflow score`. Each kind of model adds its own columns, such as `stay_id`, `hour` and `risk`."""

    model_config = ConfigDict(extra="allow")

    not_scored: str | None = Field(description="Why there is no risk.")
    caution: str | None = Field(description="Why the risk deserves less trust.")
    outcome: str = Field(description="What is predicted, in words.")
    prediction_id: str = Field(description="For `wardflow audit prediction`.")
    model_version: str


class Scores(BaseModel):
    scores: list[Score] = Field(description="Each stay's newest prediction, or all rows of each record.")
    warnings: list[str] = Field(description="About the request as a whole, such as values with no stay.")


class Problem(BaseModel):
    error: str = Field(description="The cause and its remedy. It quotes no patient's data.")


class Health(BaseModel):
    status: Literal["ok", "starting"]


@dataclass(frozen=True)
class Call:
    model: str
    body: bytes
    is_fhir: bool


@dataclass(frozen=True)
class Answer:
    status: int
    body: bytes
    media_type: str
    version: str = ""
    results: dict[str, int] = field(default_factory=dict)
    """How many rows were `scored`, `cautioned` and `not_scored`."""


def read_body(body: bytes, note: Callable[[dict[str, Any]], object] = id) -> Any:
    """Parse JSON, and show each object to `note`. A parser alone would keep the last of two equal names."""

    def as_object(pairs: list[tuple[str, Any]]) -> dict[str, Any]:
        if len(found := dict(pairs)) < len(pairs):
            raise ConfigError(
                "An object in the body has the same name twice. Send each table and column once."
            )
        note(found)
        return found

    return json.loads(body, object_pairs_hook=as_object)


def refusal(status: int, cause: str, *, is_fhir: bool = False) -> Answer:
    """An error as a `Problem`, or as FHIR's OperationOutcome."""
    if not is_fhir:
        return Answer(status, Problem(error=cause).model_dump_json().encode(), JSON)
    codes = {
        401: "login",
        404: "not-found",
        408: "timeout",
        413: "too-long",
        422: "invalid",
        503: "transient",
    }
    issue = {"severity": "error", "code": codes.get(status, "exception"), "diagnostics": cause}
    outcome = {"resourceType": "OperationOutcome", "issue": [issue]}
    return Answer(status, json.dumps(outcome).encode(), FHIR_JSON)
