"""A place that answers requests: how many at once, what is tried again, and when to give up."""

import asyncio
import os
import re
import time
from dataclasses import dataclass, replace

import dspy
import tenacity
from dspy import lm15
from dspy.clients.errors import wrap_error

from ...data.errors import InputError, RartError, Stopped
from ...data.settings import ModelSettings, Price
from .ledger import Usage, record
from .routes import DEFAULT_TIMEOUT, Route

MAX_RETRY_AFTER = 300.0
MAX_FAILURES_IN_A_ROW = 8

_TOO_LONG = re.compile(r"context (size|length|window)|too long|too many tokens", re.IGNORECASE)
_backoff = tenacity.wait_random_exponential(multiplier=0.5, min=0.1, max=30)


@dataclass(frozen=True)
class Failure:
    """Why a call gave nothing usable. It costs one row an ERROR, and the job goes on."""

    cause: str


class Endpoint:
    """Sends requests within the settings' limits. Faults that doom every call raise `Stopped`."""

    def __init__(self, route: Route, settings: ModelSettings, price: Price | None) -> None:
        self.route, self.settings, self.price = route, settings, price
        self._slots = asyncio.Semaphore(settings.concurrency)
        self._takes_schema: bool | None = None
        self._failures, self._answered = 0, False
        self._stopped: RartError | None = None
        self._pacing, self._next_start = asyncio.Lock(), 0.0

    async def send(self, request: lm15.Request, role: str) -> lm15.Response | Failure:
        # A slot is held through backoff, so that a rate limit slows the whole job down.
        async with self._slots:
            try:
                response = await self._with_or_without_schema(request, role)
            except dspy.LMError as error:
                return self._failure(error)
        self._failures, self._answered = 0, True
        tokens = tokens_of(response)
        record(
            role, Usage(input_tokens=tokens[0], output_tokens=tokens[1], cost=self.cost(*tokens))
        )
        return response

    def raise_if_stopped(self) -> None:
        """For callers whose own libraries swallow the error of a single call."""
        if self._stopped:
            raise self._stopped

    def resume(self) -> None:
        if self._stopped:
            self._stopped, self._failures = None, 0

    def cost(self, input_tokens: int, output_tokens: int) -> float | None:
        if self.price is None:
            return None
        return (input_tokens * self.price.input + output_tokens * self.price.output) / 1e6

    async def _with_or_without_schema(self, request: lm15.Request, role: str) -> lm15.Response:
        """Servers word their refusal of a JSON schema in many ways, so try without one once."""
        if request.config.response_format is None:
            return await self._with_retries(request, role)
        if self._takes_schema is not False:
            try:
                response = await self._with_retries(request, role)
            except (dspy.LMInvalidRequestError, dspy.LMUnsupportedFeatureError) as error:
                if self._takes_schema or _too_long(error) or _unknown_model(error):
                    raise
            else:
                self._takes_schema = True
                return response
        plain = replace(request, config=replace(request.config, response_format=None))
        response = await self._with_retries(plain, role)
        self._takes_schema = bool(self._takes_schema)
        return response

    async def _with_retries(self, request: lm15.Request, role: str) -> lm15.Response:
        retrying = tenacity.AsyncRetrying(
            retry=tenacity.retry_if_exception(_worth_retrying),
            stop=tenacity.stop_after_attempt(self.settings.retries + 1),
            wait=_wait,
            reraise=True,
        )
        return await retrying(self._once, request, role)

    async def _once(self, request: lm15.Request, role: str) -> lm15.Response:
        await self._pace()
        self.raise_if_stopped()
        variable = self.settings.api_key_env
        if variable and not os.environ.get(variable):
            self._stopped = InputError(
                f"The environment variable that `api_key_env` names for `{self.settings.name}` "
                "is not set. Set it to the key, or correct rart.toml."
            )
            raise self._stopped
        record(role, Usage(calls=1))
        # The embedded model's first call waits for a download; its own route has a time-out.
        limit = None if self.settings.embedded else self.settings.timeout or DEFAULT_TIMEOUT
        try:
            async with asyncio.timeout(limit):
                return await self.route.send(request)
        except TimeoutError:
            raise dspy.LMTimeoutError(f"no reply within {limit:g} s") from None
        except ImportError:
            raise InputError(
                f"DSPy has no client of its own for the model `{self.settings.name}`. Write it as "
                "provider/model, set `base_url`, or install more providers: "
                "pip install 'dspy[litellm]'."
            ) from None
        except RartError:
            raise
        except Exception as error:
            raise wrap_error(error, model=self.settings.name) from error

    async def _pace(self) -> None:
        """Requests start evenly, so that no minute holds more than its share, retries included."""
        if rate := self.settings.requests_per_minute:
            async with self._pacing:
                if not self._stopped:
                    await asyncio.sleep(self._next_start - time.monotonic())
                # A timer fires a little late, and at a high rate that must not add up.
                self._next_start = max(self._next_start, time.monotonic() - 0.005) + 60 / rate

    def _failure(self, error: dspy.LMError) -> Failure:
        said = " ".join(error.message.partition("\n\n")[0].split())
        cause = without_keys(said, self.settings.api_key_env)[:300]
        if _too_long(error):
            return Failure(f"too long for the model: {cause}")
        self._failures += 1
        if advice := self._advice(error):
            where = f" at {self.settings.base_url}" if self.settings.base_url else ""
            self._stopped = self._stopped or Stopped(
                f"Model `{self.settings.name}`{where}: {cause.rstrip('.')}. {advice}, "
                "then run the command again. Finished calls are kept."
            )
            raise self._stopped
        return Failure(cause)

    def _advice(self, error: dspy.LMError) -> str | None:
        """What the user must do, if more calls are of no use until then."""
        if isinstance(error, dspy.LMAuthError | dspy.LMNotConfiguredError):
            return "Check the key, and that `api_key_env` in rart.toml names its variable"
        if isinstance(error, dspy.LMBillingError):
            return "Check the account's credit"
        if _unknown_model(error):
            return "Check the model's `name` and `base_url` in rart.toml"
        if isinstance(error, dspy.LMConfigurationError | dspy.LMUnsupportedFeatureError):
            return "Check the model's settings in rart.toml"
        if (error.retry_after or 0) > MAX_RETRY_AFTER:
            return f"Wait the {error.retry_after:g} s that it asks for"
        unreachable = isinstance(error, dspy.LMTransportError) and not self._answered
        if unreachable or self._failures >= MAX_FAILURES_IN_A_ROW:
            return "Check that the server is up, and `base_url` and `timeout` in rart.toml"
        return None


def tokens_of(response: lm15.Response) -> tuple[int, int]:
    return response.usage.input_tokens or 0, response.usage.output_tokens or 0


def without_keys(text: str, variable: str | None = None) -> str:
    """Servers echo a wrong key, and the cause goes to the terminal and to MLflow."""
    for name, value in os.environ.items():
        secret = name == variable or (len(value) > 7 and re.search("KEY|TOKEN|SECRET", name))
        if value.strip() and secret:
            text = text.replace(value.strip(), "[key]")
    return text


def _too_long(error: dspy.LMError) -> bool:
    return isinstance(error, dspy.ContextWindowExceededError) or (
        error.status == 413 or (error.status == 400 and bool(_TOO_LONG.search(error.message)))
    )


def _unknown_model(error: dspy.LMError) -> bool:
    return isinstance(error, dspy.LMUnsupportedModelError) or error.status == 404


def _retry_after(error: BaseException | None) -> float:
    return (error.retry_after or 0) if isinstance(error, dspy.LMError) else 0


def _worth_retrying(error: BaseException) -> bool:
    retryable = isinstance(error, dspy.LMError) and dspy.is_retryable_lm_error(error)
    return retryable and _retry_after(error) <= MAX_RETRY_AFTER


def _wait(state: tenacity.RetryCallState) -> float:
    return _retry_after(state.outcome and state.outcome.exception()) or _backoff(state)
