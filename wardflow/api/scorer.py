"""A worker's side of the API: from the bytes of a request to those of its answer, by way of `score`."""

import json
import logging
import traceback
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from logging.handlers import BufferingHandler
from typing import Any

import numpy as np
import pandas as pd

from wardflow.api.fhir import Bundle
from wardflow.api.messages import FHIR_JSON, JSON, Answer, Call, ScoreRequest, read_body, refusal
from wardflow.core.errors import ConfigError, DataRefused, WardflowError, safe_message
from wardflow.core.given import Export
from wardflow.core.progress import LOGGER
from wardflow.core.workspace import Workspace
from wardflow.operations.loading import LoadedModel
from wardflow.registry.registry import Registry
from wardflow.registry.version import Version

_LOADED_VERSIONS = 16
_OF_AN_ALERT = ("hour", "time", "risk", "prediction_id", "reasons")
_SHAPE = (
    'The body must be JSON: either {"tables": {NAME: [ROW, ...]}}, in which a row holds only text, numbers, '
    'true, false and null, or {"files": {NAME: BASE64}}.'
)


class _Refused(Exception):
    def __init__(self, status: int, cause: str) -> None:
        self.status, self.cause = status, cause


class Scorer:
    """Keeps versions loaded, and nothing about any stay."""

    def __init__(self, workspace: Workspace) -> None:
        self._workspace = workspace
        self._loaded: dict[str, LoadedModel] = {}

    def load_champions(self) -> None:
        """Spare the first caller the wait. One that does not load gives its cause to whoever asks for it."""
        with suppress(WardflowError):
            registry = Registry.open(self._workspace)
            for champion in filter(None, map(registry.champion, registry.models)):
                with suppress(WardflowError):
                    self._load(champion)

    def answer(self, call: Call) -> Answer:
        """It raises nothing, since a library's error may quote a patient's value."""
        try:
            model = self._model(call.model)
            try:
                return _score(model, call)
            except (ConfigError, DataRefused) as error:
                raise _Refused(422, str(error)) from None
        except _Refused as refused:
            status, cause = refused.status, refused.cause
        except Exception as error:
            status, cause = 503 if isinstance(error, WardflowError | OSError) else 500, safe_message(error)
            with suppress(OSError), self._workspace.log("api").open("a") as log:
                log.writelines([*traceback.format_tb(error.__traceback__), cause, "\n"])
        return refusal(status, cause, is_fhir=call.is_fhir)

    def _model(self, name: str) -> LoadedModel:
        """The name is resolved once for each request, so a promotion holds from the next, and splits none."""
        self._workspace.params()  # A broken params.yaml is not the caller's fault.
        registry = Registry.open(self._workspace)
        try:
            version = registry.resolve(name)
        except ConfigError:
            # Its own message quotes the name, in which a caller may have put anything.
            champions = (
                ", ".join(filter(registry.champion, registry.models)) or "none; see `wardflow promote`"
            )
            raise _Refused(404, f"No version has that name. Models with a champion: {champions}.") from None
        if version.name in registry.retired:
            raise _Refused(404, f"{version.name} was retired, and scores no more.")
        return self._load(version)

    def _load(self, version: Version) -> LoadedModel:
        key = f"{version.name} {version.sha256}"
        self._loaded[key] = (
            self._loaded.pop(key) if key in self._loaded else LoadedModel(self._workspace, version)
        )
        if len(self._loaded) > _LOADED_VERSIONS:
            del self._loaded[next(iter(self._loaded))]
        return self._loaded[key]


def _score(model: LoadedModel, call: Call) -> Answer:
    bundle, key = Bundle(call.body) if call.is_fhir else None, model.branch.stored().ID
    if bundle and key != "stay_id":
        raise ConfigError(f"{model.version.name} scores recordings, which a FHIR Bundle does not hold.")
    source: Any = model.reading().source if bundle else None
    given = {"bundle.json": bundle.text.encode(source.encoding)} if bundle else _given(call.body)
    with _warnings() as warnings:
        scores = model.score_quietly(given, "fhir" if bundle else None, reasons="newest")
    rows = _answered(scores, key)
    plain = {"scores": rows, "warnings": warnings}
    content = bundle.answer(rows, warnings, source.time_zone) if bundle else plain
    not_scored = sum(row["not_scored"] is not None for row in rows)
    cautioned = sum(row["not_scored"] is None and row["caution"] is not None for row in rows)
    results = {"scored": len(rows) - not_scored - cautioned, "cautioned": cautioned, "not_scored": not_scored}
    return Answer(
        200, json.dumps(content).encode(), FHIR_JSON if bundle else JSON, model.version.name, results
    )


def _given(body: bytes) -> Export:
    try:
        request = ScoreRequest.model_validate(read_body(body))
    except (ValueError, RecursionError):
        raise ConfigError(_SHAPE) from None  # pydantic's message quotes the input
    if bool(request.tables) == bool(request.files):
        raise ConfigError(_SHAPE)
    return request.tables or request.files


def _rows(scores: pd.DataFrame) -> list[dict[str, Any]]:
    rows = json.loads(scores.to_json(orient="records", date_format="iso", date_unit="s", double_precision=15))
    return [row | {"reasons": json.loads(row["reasons"])} if row.get("reasons") else row for row in rows]


def _answered(scores: pd.DataFrame, key: str) -> list[dict[str, Any]]:
    """Each stay's last hour, even if that has no risk: an older risk would pass for the present one."""
    if "hour" not in scores:
        return _rows(scores)
    ids, in_time = (
        scores[key].to_numpy(object),
        np.argsort(scores["hour"].to_numpy(float, na_value=np.inf), kind="stable"),
    )
    alerts = in_time[scores["alert"].to_numpy(bool, na_value=False)[in_time]]
    newest, alerted = (sorted(dict(zip(ids[some], some, strict=True)).values()) for some in (in_time, alerts))
    rows = _rows(scores.take(newest + alerted))
    if "reasons" not in scores:
        return rows[: len(newest)]
    by_stay = {row[key]: {name: row[name] for name in _OF_AN_ALERT} for row in rows[len(newest) :]}
    return [row | {"newest_alert": by_stay.get(row[key])} for row in rows[: len(newest)]]


@contextmanager
def _warnings() -> Iterator[list[str]]:
    """Those that `score` would print. The list is filled when the block ends."""
    found: list[str] = []
    LOGGER.addHandler(handler := BufferingHandler(capacity=2**30))
    try:
        yield found
        found += [record.getMessage() for record in handler.buffer if record.levelno >= logging.WARNING]
    finally:
        LOGGER.removeHandler(handler)
