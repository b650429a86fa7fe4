"""The routes, and what a request must pass before a worker sees it: the token, the load and its size."""

import asyncio
import time
from hmac import compare_digest
from importlib.metadata import version
from typing import Annotated, Any

from fastapi import Depends, FastAPI, Path, Request, Response
from fastapi.security import HTTPAuthorizationCredentials, HTTPBearer
from fastapi_offline import FastAPIOffline
from starlette.exceptions import HTTPException
from starlette.requests import ClientDisconnect

from wardflow.api.messages import (
    FHIR_JSON,
    JSON,
    Answer,
    Call,
    Health,
    Problem,
    ScoreRequest,
    Scores,
    refusal,
)
from wardflow.api.metrics import Metrics
from wardflow.api.workers import Workers

MAX_BODY_BYTES = 32 * 2**20
BODY_WAIT_S = 30
OPEN_REQUESTS_PER_WORKER = 8

_REFUSALS = {
    401: "Send the token in .wardflow/api-token, as `Authorization: Bearer TOKEN`.",
    404: "There is no such model, version or route.",
    408: f"The body did not arrive within {BODY_WAIT_S} seconds.",
    413: f"The body is larger than the limit of {MAX_BODY_BYTES // 2**20} MiB. Send fewer stays at once.",
    422: "The request is malformed, or its data are refused.",
    503: "The server is busy, or cannot score just now. Try again.",
}
_HEADERS = {401: {"WWW-Authenticate": "Bearer"}, 503: {"Retry-After": "1"}}
_RESOURCE = {"schema": {"type": "object", "required": ["resourceType"]}}
_BUNDLE = {"schema": _RESOURCE["schema"] | {"properties": {"resourceType": {"const": "Bundle"}}}}

Bearer = Annotated[HTTPAuthorizationCredentials | None, Depends(HTTPBearer(auto_error=False))]
Model = Annotated[str, Path(description="Such as icu, which is its champion, or icu@3.", examples=["icu"])]


class Door:
    """Lets a request through to the workers, or refuses it before its body is read."""

    def __init__(self, workers: Workers, token: str) -> None:
        self._workers, self._token, self._open = workers, token.encode(), 0
        self.metrics = Metrics()
        self.metrics.open_requests.set_function(lambda: self._open)

    def admits(self, bearer: HTTPAuthorizationCredentials | None) -> bool:
        return bearer is not None and compare_digest(bearer.credentials.encode(), self._token)

    async def score(self, request: Request, bearer: Bearer, model: str, *, is_fhir: bool) -> Response:
        began = time.monotonic()
        try:
            answer = await self._answer(request, bearer, model, is_fhir)
        except HTTPException as refused:
            answer = refusal(refused.status_code, _REFUSALS[refused.status_code], is_fhir=is_fhir)
        self.metrics.count("fhir" if is_fhir else "score", answer, time.monotonic() - began)
        return _response(answer)

    async def _answer(self, request: Request, bearer: Bearer, model: str, is_fhir: bool) -> Answer:
        if not self.admits(bearer):
            raise HTTPException(401)
        if int(request.headers.get("content-length", 0)) > MAX_BODY_BYTES:
            raise HTTPException(413)
        if self._open >= OPEN_REQUESTS_PER_WORKER * self._workers.count:
            raise HTTPException(503)
        self._open += 1
        try:
            return await self._workers.answer(Call(model, await _body(request), is_fhir))
        finally:
            self._open -= 1


def create_app(workers: Workers, token: str) -> FastAPI:
    app = FastAPIOffline(
        title="wardflow",
        version=version("wardflow"),
        summary="Scores from the workspace's models. Research software, not a medical device.",
        redoc_url=None,
        redirect_slashes=False,
        swagger_ui_parameters={"validatorUrl": None},
    )
    door = Door(workers, token)

    @app.exception_handler(HTTPException)
    async def refuse(_: Request, error: HTTPException) -> Response:
        response = _response(refusal(error.status_code, _REFUSALS.get(error.status_code, error.detail)))
        response.headers.update(error.headers or {})
        return response

    @app.post(
        "/v1/models/{model}/score",
        response_model=Scores,
        responses={status: {"description": text, "model": Problem} for status, text in _REFUSALS.items()},
        openapi_extra=_takes({JSON: {"schema": ScoreRequest.model_json_schema()}}),
    )
    async def score(request: Request, bearer: Bearer, model: Model) -> Response:
        """Score stays or ECGs. The answer is in the prediction log before it is sent."""
        return await door.score(request, bearer, model, is_fhir=False)

    @app.post(
        "/v1/models/{model}/fhir",
        response_class=Response,
        responses={
            status: {"description": text, "content": {FHIR_JSON: _RESOURCE}}
            for status, text in {200: "A Bundle with a RiskAssessment for each stay.", **_REFUSALS}.items()
        },
        openapi_extra=_takes({FHIR_JSON: _BUNDLE}),
    )
    async def score_bundle(request: Request, bearer: Bearer, model: Model) -> Response:
        """Score the encounters of a FHIR R4 Bundle. A refusal is an OperationOutcome."""
        return await door.score(request, bearer, model, is_fhir=True)

    @app.get("/health", responses={503: {"description": "The workers are starting.", "model": Health}})
    async def health(response: Response) -> Health:
        """Whether the workers can score. It needs no token."""
        is_ready = workers.is_ready()
        response.status_code = 200 if is_ready else 503
        return Health(status="ok" if is_ready else "starting")

    @app.get(
        "/metrics",
        response_class=Response,
        responses={
            200: {"content": {"text/plain": {}}},
            401: {"description": _REFUSALS[401], "model": Problem},
        },
    )
    async def metrics(bearer: Bearer) -> Response:
        """Counts and times, for Prometheus."""
        if not door.admits(bearer):
            raise HTTPException(401)
        return Response(door.metrics.text(), media_type="text/plain; version=0.0.4")

    return app


async def _body(request: Request) -> bytes:
    body = bytearray()
    try:
        async with asyncio.timeout(BODY_WAIT_S):
            async for part in request.stream():
                body += part
                if len(body) > MAX_BODY_BYTES:
                    raise HTTPException(413)
    except (TimeoutError, ClientDisconnect):
        raise HTTPException(408) from None
    return bytes(body)


def _takes(content: dict[str, Any]) -> dict[str, Any]:
    """A body for the OpenAPI page alone. FastAPI would read one before the token, and quote it in its errors."""
    return {"requestBody": {"required": True, "content": content}}


def _response(answer: Answer) -> Response:
    headers = {"Cache-Control": "no-store", **_HEADERS.get(answer.status, {})}
    return Response(answer.body, answer.status, headers, answer.media_type)
