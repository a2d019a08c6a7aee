"""How a python export calls an OpenAI-style server.

The export holds a copy of this file, so it may use only the standard library.
"""

import http.client
import itertools
import json
import random
import re
import time
import urllib.error
import urllib.parse
import urllib.request
from collections.abc import Callable, Mapping
from typing import Any

from ..models.concessions import (
    LONGEST_WAIT,
    Attempts,
    Concessions,
    optional_parts,
    wait_named,
    without,
)
from ..models.cuts import CUT_PROMPT, PADDING, is_cut, may_be_cut, tokens_read
from .runtime import Procedure, no_verdict

Send = Callable[[dict[str, Any]], Any]

# Most quotas are for a minute, so a limit that names no wait is sat out for longer than that.
_PATIENCE = 90.0


def judge_item(
    procedure: Procedure, bodies: Mapping[str, Any], item: Mapping[str, object], send: Send
) -> dict[str, Any]:
    """`bodies` has the request for a `label`, and for each label's `reason`, less the messages."""
    replies = [_ask(send, bodies["label"], chat) for chat in procedure.requests(item)]
    try:
        answers = [procedure.read(*_said(reply), at) for at, reply in enumerate(replies)]
    except ValueError as error:
        return no_verdict(error)
    verdict = procedure.decide(answers)
    if not procedure.lacks_reason(label := verdict["label"], verdict["reason"]):
        return verdict
    reply = _ask(send, bodies["reason"][label], procedure.reason_request(item, label))
    try:
        return verdict | {"reason": procedure.read_reason(_said(reply)[0], label)}
    except ValueError as error:
        return no_verdict(error)


class ServerError(OSError):
    """A request got no reply. `status` is 0 if there was no answer in HTTP."""

    def __init__(self, message: str, status: int = 0, wait: float = 0) -> None:
        super().__init__(message)
        self.status, self.wait = status, wait


class Server:
    """A `send` for an OpenAI-style server. `model` is its name for the model, if that differs.

    It tries again after a passing fault, and does without a schema, log-probabilities or a
    temperature of 0 where the server refuses them. When it gives up, it raises `ServerError`.
    """

    def __init__(
        self,
        base_url: str,
        api_key: str = "",
        *,
        model: str | None = None,
        retries: int = 4,
        timeout: float = 120,
    ) -> None:
        address = urllib.parse.urlsplit(base_url)
        if address.scheme not in ("http", "https"):
            raise ValueError("base_url must start with http:// or https://")
        self._url, self._key = base_url.rstrip("/") + "/chat/completions", api_key.strip()
        if not re.fullmatch("[ -~]*", self._key):
            raise ValueError("the API key holds a line break or a character that is not ASCII")
        self._model, self._retries, self._timeout = model, retries, timeout
        # A proxy cannot reach this machine's loopback.
        near = address.hostname in ("127.0.0.1", "localhost", "::1")
        self._opener = urllib.request.build_opener(
            urllib.request.ProxyHandler({} if near else None)
        )
        self._concessions = Concessions()

    def __call__(self, body: dict[str, Any]) -> Any:
        body = body | {"model": self._model or body["model"]}
        attempts = Attempts(self._concessions, optional_parts(body))
        while True:
            try:
                reply = self._with_retries(without(body, attempts.left_out))
            except ServerError as error:
                if not attempts.try_again(str(error), error.status, error.status in (400, 422)):
                    raise
            else:
                attempts.answered()
                return reply

    def _with_retries(self, body: dict[str, Any]) -> Any:
        waited = 0.0
        for tries in itertools.count():
            try:
                return self._once(body)
            except ServerError as error:
                passing = error.status in (0, 408, 429) or error.status >= 500
                limited = error.status == 429 and not error.wait and waited < _PATIENCE
                more = tries < self._retries or (limited and self._retries > 0)
                hopeless = error.wait > LONGEST_WAIT or "insufficient_quota" in str(error)
                if hopeless or not (passing and more):
                    raise
                pause = error.wait or min(0.25 * 2**tries, 20) * random.uniform(1, 1.25)
            time.sleep(pause)
            waited += pause
        return None

    def _once(self, body: dict[str, Any]) -> Any:
        data = json.dumps(body, ensure_ascii=False, separators=(",", ":")).encode()
        request = urllib.request.Request(self._url, data, {"Content-Type": "application/json"})
        request.add_unredirected_header("Authorization", f"Bearer {self._key or 'none'}")
        try:
            try:
                with self._opener.open(request, timeout=self._timeout) as response:
                    return json.load(response)
            except urllib.error.HTTPError as error:
                with error:
                    status, said = error.code, error.read().decode(errors="replace")
                    header = re.fullmatch(r"(\d+\.?\d*)", error.headers.get("Retry-After", ""))
        except (OSError, ValueError, http.client.HTTPException) as error:
            raise ServerError(f"the judge's server gave no reply: {error}") from None
        wait = float(header[1]) if header else wait_named(said)
        # Servers echo a wrong key.
        said = said.replace(self._key, "[key]") if self._key else said
        message = f"the judge's server answered {status}: {said[:2000]}"
        raise ServerError(message, status, wait)


def _ask(send: Send, body: Mapping[str, Any], chat: list[dict[str, str]]) -> Any:
    """The chat completion or, if the server cut the prompt, the ValueError that says so."""

    def completion(messages: list[dict[str, str]]) -> Any:
        reply = send({"model": body["model"], "messages": messages, **body})
        return reply.model_dump() if hasattr(reply, "model_dump") else reply

    reply = completion(chat)
    cut = is_cut(chat, reply)
    if not cut and may_be_cut(reply):
        longer = [*chat[:-1], {**chat[-1], "content": chat[-1]["content"] + PADDING}]
        cut = tokens_read(completion(longer)) == tokens_read(reply)
    return ValueError(CUT_PROMPT.format(tokens=tokens_read(reply))) if cut else reply


def _said(reply: Any) -> tuple[str, Any]:
    """The text and the log-probabilities in a chat completion."""
    if isinstance(reply, ValueError):
        raise reply
    try:
        choice = reply["choices"][0]
        message, ended = choice["message"], choice.get("finish_reason")
        if ended == "length":
            raise ValueError("the reply was cut off by `max_tokens`")
        if ended == "content_filter" or message.get("refusal"):
            raise ValueError("the provider refused this item")
        logprobs = choice["logprobs"].get("content") if choice.get("logprobs") else None
        # A reply may hold half of a surrogate pair, which no file can.
        return message["content"].encode(errors="replace").decode(), logprobs
    except (LookupError, TypeError, AttributeError):
        raise ValueError("the reply is no chat completion with a text") from None
