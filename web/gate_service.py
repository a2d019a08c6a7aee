"""The gate over HTTP."""

import asyncio
import secrets
import uuid
from importlib.metadata import version
from typing import Any, Literal

from fastapi import HTTPException, Request, Response, Security
from fastapi.exceptions import RequestValidationError
from fastapi.security import HTTPBearer
from pydantic import BaseModel, ConfigDict, Field

from ..data.errors import InputError, RartError
from ..data.items import Result
from ..data.rows import AnyContext, Name, OptionalText
from ..lifecycle.serving.reloading_gate import ReloadingGate
from ..models.loop import submit
from .guards import Body, Guard, new_app

_ANSWERS: dict[int | str, dict[str, Any]] = {
    401: {"description": "The token is missing or wrong"},
    413: {"description": "The body is over 1 MiB"},
    429: {"description": "The service is full; see Retry-After"},
    502: {"description": "A model gave no usable reply; the outcome is `error`", "model": Result},
    503: {"description": "The gate cannot run; nothing is served"},
}


class ToRevise(Body):
    """With no `output`, the generator writes the first attempt. Other fields are kept.

    For a judge with named inputs, send each under its name in place of `context` and `output`.
    """

    model_config = ConfigDict(extra="allow")

    id: Name = Field(default_factory=lambda: uuid.uuid4().hex)
    context: AnyContext = ""
    output: OptionalText | dict[str, Any] | list[Any] = None


class ToJudge(ToRevise):
    """An item with its `output`."""


class Health(BaseModel):
    """`problems` names the parts at fault. The causes, which hold paths, go to standard error."""

    status: Literal["ok", "degraded", "down"]
    versions: dict[str, int | str]
    problems: list[str] = []


def gate_service(live: ReloadingGate, token: str | None, max_requests: int) -> Guard:
    """With no token, only requests to a loopback address are answered."""
    app = new_app(title="rart gate", version=version("rart"))
    secured = [Security(HTTPBearer(auto_error=False))] if token else []
    under_way = 0

    def admit(request: Request) -> None:
        scheme, _, given = request.headers.get("authorization", "").partition(" ")
        if not token or request.scope["path"] == "/health":
            return
        if scheme.lower() != "bearer" or not secrets.compare_digest(given.encode(), token.encode()):
            advice = "Send the service's RART_TOKEN as `Authorization: Bearer …`."
            raise HTTPException(401, advice, {"WWW-Authenticate": "Bearer"})

    async def answer(body: ToRevise, retries: int | None) -> Response:
        nonlocal under_way
        given = body.model_dump(exclude_unset=True)
        try:
            item = live.spec.intake.request(given, body.id, only_judge=retries == 0)
        except InputError as error:
            fault = {"type": "value_error", "loc": ["body"], "msg": f"Value error, {error}"}
            raise RequestValidationError([fault]) from None
        if under_way >= max_requests:
            raise HTTPException(429, "The service is full. Try again soon.", {"Retry-After": "1"})
        under_way += 1
        try:
            result = await asyncio.wrap_future(submit(live.decide(item, retries)))
        except RartError as error:
            raise HTTPException(503, str(error), {"Retry-After": "5"}) from None
        finally:
            under_way -= 1
        status = 502 if result.outcome == "error" else 200
        return Response(result.line(), status, media_type="application/json")

    async def judge(item: ToJudge) -> Response:
        """Apply the rules and every criterion to the output, and call no generator."""
        return await answer(item, 0)

    async def revise(item: ToRevise) -> Response:
        """Judge the output, or write one, and revise it until it passes or is dropped."""
        return await answer(item, None)

    async def health(response: Response) -> Health:
        """The version that is live for each criterion. It needs no token."""
        faults, warnings = live.faults(), live.warnings()
        response.status_code = 503 if faults else 200
        return Health(
            status="down" if faults else "degraded" if warnings else "ok",
            versions=dict(live.spec.versions),
            problems=[*faults, *warnings],
        )

    for route in (judge, revise):
        app.post(
            f"/v1/{route.__name__}", response_model=Result, responses=_ANSWERS, dependencies=secured
        )(route)
    app.get("/health", response_model_exclude_defaults=True)(health)
    return Guard(app, not token, admit)
