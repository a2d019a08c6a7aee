"""What every server of ours checks before it reads a request, and how it is started."""

import html
import ipaddress
import json
import socket
from collections.abc import Callable, Mapping
from contextlib import suppress
from dataclasses import dataclass
from typing import Any
from urllib.parse import urlsplit

import uvicorn
from fastapi import FastAPI
from fastapi.exceptions import RequestValidationError
from pydantic import BaseModel, model_validator
from pydantic_core import from_json
from starlette.exceptions import HTTPException
from starlette.requests import Request
from starlette.responses import HTMLResponse, JSONResponse, Response
from starlette.types import ASGIApp, Message, Receive, Scope, Send

from ..data.errors import InputError

MAX_BODY_BYTES = 1 << 20
_PAGE = (
    '<!doctype html><html lang="en"><meta charset="utf-8"><title>rart</title>'
    '<meta name="viewport" content="width=device-width, initial-scale=1">'
    '<body style="font: 1.1rem/1.5 system-ui, sans-serif; max-width: 32rem; margin: 20vh auto; '
    'padding: 0 1rem"><h1 style="font-size: 1.4rem">This page cannot be shown</h1><p>{}</p>'
)


def is_loopback(host: str) -> bool:
    try:
        return ipaddress.ip_address(host).is_loopback
    except ValueError:
        return host == "localhost"


class Body(BaseModel):
    @model_validator(mode="before")
    @classmethod
    def _as_a_file_would_hold_it(cls, body: Any) -> Any:
        """Refuses what the readers of files do: NaN, half a surrogate pair, deep nesting."""
        return from_json(json.dumps(body, default=repr), allow_inf_nan=False)


def refusal(
    request: Request, status: int, detail: str, headers: Mapping[str, str] | None = None
) -> Response:
    """A page for a person who opened the address in a browser, and JSON for a program."""
    if request.method == "GET" and request.headers.get("accept", "").startswith("text/html"):
        return HTMLResponse(_PAGE.format(html.escape(str(detail))), status, headers)
    return JSONResponse({"detail": detail}, status, headers)


def new_app(**options: Any) -> FastAPI:
    async def refused(request: Request, error: Any) -> Response:
        return refusal(request, error.status_code, error.detail, error.headers)

    async def invalid(_: Request, error: Any) -> JSONResponse:
        # FastAPI's own answer repeats the body, and fails on one that is not text.
        faults = [{key: fault[key] for key in ("type", "loc", "msg")} for fault in error.errors()]
        return JSONResponse({"detail": faults}, 422)

    # Its docs pages load their scripts from another site.
    app = FastAPI(docs_url=None, redoc_url=None, **options)
    app.add_exception_handler(RequestValidationError, invalid)
    app.add_exception_handler(HTTPException, refused)
    return app


@dataclass
class Guard:
    """Refuses other origins, long bodies, and whatever `admit` raises an HTTPException for.

    With `local_only`, a request must name a loopback host, which stops DNS rebinding.
    """

    app: ASGIApp
    local_only: bool
    admit: Callable[[Request], None]

    async def __call__(self, scope: Scope, receive: Receive, send: Send) -> None:
        size = 0

        async def limited() -> Message:
            nonlocal size
            message = await receive()
            size += len(message.get("body", b""))
            _refuse_long(size)
            return message

        try:
            if scope["type"] == "http":
                self._check(Request(scope))
        except HTTPException as error:
            refused = refusal(Request(scope), error.status_code, error.detail, error.headers)
            await refused(scope, receive, send)
        else:
            await self.app(scope, limited, send)

    def _check(self, request: Request) -> None:
        host, origin = request.headers.get("host", ""), request.headers.get("origin")
        try:
            name = urlsplit(f"//{host}").hostname or ""
        except ValueError:
            name = ""
        if self.local_only and not is_loopback(name):
            raise HTTPException(403, "This server answers only to a loopback address.")
        if origin is not None and origin.partition("://")[2] != host:
            raise HTTPException(403, "Requests from another site's pages are refused.")
        self.admit(request)
        _refuse_long(int(request.headers.get("content-length", 0)))


def _refuse_long(size: int) -> None:
    if size > MAX_BODY_BYTES:
        raise HTTPException(413, "The body is over the limit of 1 MiB. Shorten it.")


def listen(host: str, port: int) -> tuple[socket.socket, str]:
    """An open socket, and its address as a URL. Port 0 takes any that is free."""
    family, shown = (socket.AF_INET6, f"[{host}]") if ":" in host else (socket.AF_INET, host)
    try:
        listener = socket.create_server((host, port), family=family, backlog=2048)
    except OSError as error:
        raise InputError(
            f"Cannot listen on {shown}:{port} ({error.strerror}). Choose another --host or --port."
        ) from None
    # Accepted sockets inherit this. Without it, each reply waits 40 ms for an acknowledgement.
    listener.setsockopt(socket.IPPROTO_TCP, socket.TCP_NODELAY, 1)
    return listener, f"http://{shown}:{listener.getsockname()[1]}"


def run_server(app: ASGIApp, listener: socket.socket) -> None:
    """Serve until Ctrl-C or SIGTERM, and finish the requests under way."""
    config = uvicorn.Config(app, log_level="error", ws="none", timeout_graceful_shutdown=30)
    with listener, suppress(KeyboardInterrupt):
        uvicorn.Server(config).run([listener])
