"""A place that answers requests: how many at once, what is tried again, and when to give up."""

import asyncio
import os
import time
from collections.abc import Awaitable, Callable
from contextlib import suppress
from dataclasses import replace
from functools import cached_property

import dspy
import tenacity
from dspy import lm15

from ..data.errors import InputError, RartError, Stopped
from ..data.extras import missing
from ..data.models import ModelSettings, Price
from ..data.profiles import SERVER_PREFIX, Profile
from ..data.progress import note
from . import faults
from .catalogue import cost, profile
from .concessions import CONCEDED, LONGEST_WAIT, Attempts, Concessions
from .internals import as_lm_error
from .ledger import Usage, record
from .plain import PlainRoute
from .replies import Failure, Tokens, tokens_of
from .routes import DEFAULT_TIMEOUT, Destination, EngineRoute, Route
from .throttle import Throttle
from .wire import caches_only_if_marked, known_refusals, optional_in, without

MAX_FAILURES_IN_A_ROW = 8

_MAX_RATE_LIMITS = 30
_HARMLESS = (lm15.Message.user("This is a test of the connection. Reply as briefly as you can."),)
Timer = Callable[[float], None]
_backoff = tenacity.wait_random_exponential(multiplier=0.5, min=0.1, max=30)


class Endpoint:
    """Sends requests within the settings' limits. Faults that doom every call raise `Stopped`."""

    def __init__(
        self, route: Route, settings: ModelSettings, price: Price | None, host: str | None = None
    ) -> None:
        """With `host`, the user is told where each role's calls go, before the first."""
        self.route, self.settings, self.price = route, settings, price
        self._host, self._announced = host, set[str]()
        self._slots, self._throttle = asyncio.Semaphore(settings.concurrency), Throttle(settings)
        self._failures, self._answered = 0, False
        self._stopped: RartError | None = None
        self._checking = asyncio.Lock()

    @cached_property
    def profile(self) -> Profile:
        return profile(self.settings)

    @cached_property
    def _concessions(self) -> Concessions:
        return Concessions(known_refusals(self.settings, self.profile))

    @cached_property
    def needs_cache_mark(self) -> bool:
        return isinstance(self.route, EngineRoute) and caches_only_if_marked(self.settings)

    async def send(
        self, request: lm15.Request, role: str, timer: Timer | None = None
    ) -> lm15.Response | Failure:
        """`timer` is told the seconds that the reply took, with no wait for a slot or a retry."""
        if self._host and role not in self._announced:
            self._announced.add(role)
            note(str(Destination(role, self.settings.name, self._host)))
        async with self._slots:
            try:
                return await self._conceding(request, lambda r: self._with_retries(r, role, timer))
            except dspy.LMError as error:
                return await self._failure(error, request, role)

    def raise_if_stopped(self) -> None:
        """For callers whose own libraries swallow the error of a single call."""
        if self._stopped:
            raise self._stopped

    def resume(self) -> None:
        if self._stopped:
            self._stopped, self._failures = None, 0

    def cost(self, *tokens: int) -> float | None:
        """Of the counts that `Tokens` holds, in its order."""
        return cost(self.price, Tokens(*tokens))

    async def _conceding(
        self, request: lm15.Request, send: Callable[[lm15.Request], Awaitable[lm15.Response]]
    ) -> lm15.Response:
        """Send the request and, while it is refused, each smaller one that is worth a try."""
        attempts = Attempts(self._concessions, optional_in(request.config))
        while True:
            try:
                response = await send(without(request, attempts.left_out))
            except dspy.LMError as error:
                if not attempts.try_again(error.message, error.status, faults.about_form(error)):
                    raise
            else:
                for part in sorted(attempts.answered()):
                    note(f"Model `{self.settings.name}` refuses {CONCEDED[part]} from now on.")
                return response

    async def _with_retries(
        self, request: lm15.Request, role: str, timer: Timer | None
    ) -> lm15.Response:
        tries = 0

        def spent(state: tenacity.RetryCallState) -> bool:
            nonlocal tries
            if isinstance(error := _error(state), dspy.LMRateLimitError):
                return state.attempt_number > _MAX_RATE_LIMITS or not self._throttle.hold(error)
            tries += 1
            return tries > self.settings.retries

        retrying = tenacity.AsyncRetrying(
            retry=tenacity.retry_if_exception(_worth_retrying), stop=spent, wait=_wait, reraise=True
        )
        return await retrying(self._in_turn, request, role, timer)

    async def _in_turn(
        self, request: lm15.Request, role: str, timer: Timer | None = None
    ) -> lm15.Response:
        await self._throttle.enter(self.raise_if_stopped)
        start = time.monotonic()
        try:
            response = await self._once(request, role)
        finally:
            self._throttle.leave()
        self._throttle.answered()
        self._failures, self._answered = 0, True
        tokens, seconds = tokens_of(response), time.monotonic() - start
        self._record(role, Usage.of_reply(tokens, self.cost(*tokens), seconds, cached=False))
        if timer:
            timer(seconds)
        return response

    def _record(self, role: str, usage: Usage) -> None:
        # Only that route can tell a hit of DSPy's cache from a call, so it keeps its own count.
        if not isinstance(self.route, PlainRoute):
            record(role, usage)

    async def _once(self, request: lm15.Request, role: str) -> lm15.Response:
        self.raise_if_stopped()
        variable = self.settings.api_key_env
        if variable and not os.environ.get(variable):
            self._stopped = InputError(
                f"The environment variable that `api_key_env` names for `{self.settings.name}` "
                "is not set. Set it to the key, or correct rart.toml."
            )
            raise self._stopped
        self._record(role, Usage(calls=1))
        # The embedded model's first call waits for a download; its own route has a time-out.
        limit = None if self.settings.embedded else self.settings.timeout or DEFAULT_TIMEOUT
        try:
            async with asyncio.timeout(limit):
                return await self.route.send(request)
        except TimeoutError:
            raise dspy.LMTimeoutError(f"no reply within {limit:g} s") from None
        except ImportError as error:
            if self.settings.embedded:
                raise InputError(f"The embedded model's engine cannot load: {error}") from None
            otherwise = (
                "Bedrock, Vertex AI and Mistral need it. If the model is on a server of yours, "
                "set `base_url`. If it is another provider's, write it as provider/model."
            )
            raise missing("litellm", f"The model `{self.settings.name}`", otherwise) from None
        except RartError:
            raise
        except Exception as error:
            raise as_lm_error(error, self.settings.name) from error

    async def _failure(self, error: dspy.LMError, request: lm15.Request, role: str) -> Failure:
        cause = faults.cause(error, self.settings.api_key_env)
        if faults.too_long(error):
            return Failure(f"too long for the model: {cause}")
        if faults.refused(error):
            return Failure(f"the provider refused this item: {cause}")
        self._failures += 1
        advice = self._advice(error)
        if advice and not (faults.may_be_the_items(error) and await self._is_up(request, role)):
            where = f" at {self.settings.base_url}" if self.settings.base_url else ""
            retired = (
                "\nIf the model is retired, name another in rart.toml. Then measure and approve "
                f"the same rubric on it:\n{faults.MOVE_JUDGE}"
            )
            self._stopped = self._stopped or Stopped(
                f"Model `{self.settings.name}`{where}: {cause.rstrip('.')}. {advice}, "
                "then run the command again. Finished calls are kept."
                + (retired if role == "judge" and faults.unknown_model(error) else "")
            )
            raise self._stopped
        return Failure(cause)

    async def _is_up(self, request: lm15.Request, role: str) -> bool:
        """Whether the same request is answered when it holds no item.

        A rerun sends first the items that failed before, so a row of failures proves no outage.
        """
        async with self._checking:
            if self._failures:
                harmless = replace(request, messages=_HARMLESS)
                with suppress(dspy.LMError):
                    await self._conceding(harmless, lambda r: self._in_turn(r, role))
                    return True
            return not self._failures

    def _advice(self, error: dspy.LMError) -> str | None:
        """What the user must do, if more calls are of no use until then."""
        if isinstance(error, dspy.LMAuthError | dspy.LMNotConfiguredError):
            return "Check the key, and that `api_key_env` in rart.toml names its variable"
        if isinstance(error, dspy.LMBillingError):
            return "Check the account's credit"
        if faults.unknown_model(error):
            return f"Check the model's `name` and `base_url` in rart.toml{self._whole_name()}"
        if isinstance(error, dspy.LMConfigurationError | dspy.LMUnsupportedFeatureError):
            return "Check the model's settings in rart.toml"
        if (asked := faults.wait_asked(error)) > LONGEST_WAIT:
            return f"Wait the {asked:g} s that it asks for"
        unreachable = isinstance(error, dspy.LMTransportError) and not self._answered
        if not unreachable and self._failures < MAX_FAILURES_IN_A_ROW:
            return None
        if isinstance(error, dspy.LMRateLimitError):
            return "Check the account's quota, or set `requests_per_minute` in rart.toml"
        if isinstance(error, dspy.LMInvalidRequestError):
            return f"Check the model's settings in rart.toml{self._whole_name()}"
        return "Check that the server is up, and `base_url` and `timeout` in rart.toml"

    def _whole_name(self) -> str:
        name = self.settings.name
        if not self.settings.base_url or (sent := SERVER_PREFIX.sub("", name)) == name:
            return ""
        return f' (it was sent as `{sent}`; to send all of it, write name = "openai/{name}")'


def _error(state: tenacity.RetryCallState) -> BaseException | None:
    return state.outcome.exception() if state.outcome else None


def _worth_retrying(error: BaseException) -> bool:
    if not isinstance(error, dspy.LMError) or faults.too_long(error) or faults.refused(error):
        return False
    return dspy.is_retryable_lm_error(error) and faults.wait_asked(error) <= LONGEST_WAIT


def _wait(state: tenacity.RetryCallState) -> float:
    """After a rate limit it is the throttle that waits, for every request at once."""
    error = _error(state)
    if isinstance(error, dspy.LMRateLimitError) or not isinstance(error, dspy.LMError):
        return 0
    return faults.wait_asked(error) or _backoff(state)
