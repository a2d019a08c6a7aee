"""A client for an OpenAI-style server, on the standard library alone.

The python export holds a copy of this file.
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
from typing import Any

from ..models.concessions import FEW_LOGPROBS, Attempts, Concessions, optional_parts

_WAIT_ASKED = re.compile(r'(?i)(?:"retryDelay"\s*:\s*"|(?:try again|retry) in )(\d+\.?\d*) ?s')
# Most quotas are for a minute, so a limit that names no wait is sat out for longer than that.
_PATIENCE, _LONGEST_WAIT = 90.0, 300.0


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
                reply = self._with_retries(_without(body, attempts.left_out))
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
                hopeless = error.wait > _LONGEST_WAIT or "insufficient_quota" in str(error)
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
        asked = header or _WAIT_ASKED.search(said)
        # Servers echo a wrong key.
        said = said.replace(self._key, "[key]") if self._key else said
        message = f"the judge's server answered {status}: {said[:2000]}"
        raise ServerError(message, status, float(asked[1]) if asked else 0)


def _without(body: dict[str, Any], parts: set[str]) -> dict[str, Any]:
    gone = parts | {"top_logprobs"} if "logprobs" in parts else parts - {"top_logprobs"}
    if "top_logprobs" in parts:
        body = body | {"top_logprobs": FEW_LOGPROBS}
    renamed = {"max_completion_tokens": body["max_tokens"]} if "max_tokens" in parts else {}
    return {key: value for key, value in body.items() if key not in gone} | renamed
