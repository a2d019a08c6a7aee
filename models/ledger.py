"""Calls, tokens, cost and time by role, and the cap on calls."""

import threading
from collections import defaultdict
from collections.abc import Generator, Sequence
from contextlib import contextmanager
from dataclasses import asdict, dataclass
from typing import Any, Self

import dspy

from ..data.errors import Stopped

# DSPy's context, unlike a ContextVar of ours, follows work into its optimizers' threads.
_settings: Any = dspy.settings
# Users' programs enter their calls from many threads.
_entering = threading.Lock()


class BudgetSpent(Stopped):
    """A ledger's cap on calls was reached."""

    def __init__(self, max_calls: int) -> None:
        super().__init__(
            f"Stopped at the cap of {max_calls} calls. Finished calls are kept: "
            "run the command again to go on, or raise --max-calls."
        )


@dataclass
class Usage:
    """What one role used. `calls` are requests sent, retries included.

    `cached` ones were free, and `cached_cost` is what they would have cost. `seconds` is the
    time that `timed` replies took: a cached one counts with the time that it took when paid for.
    """

    calls: int = 0
    cached: int = 0
    input_tokens: int = 0
    output_tokens: int = 0
    cost: float | None = None
    cached_cost: float | None = None
    cached_input_tokens: int = 0
    cached_output_tokens: int = 0
    seconds: float = 0.0
    timed: int = 0

    @classmethod
    def of_reply(
        cls, tokens: Sequence[int], cost: float | None, seconds: float | None, *, cached: bool
    ) -> Self:
        """What one reply adds. A paid call is itself entered before it is sent."""
        used = cls(seconds=seconds or 0.0, timed=int(seconds is not None))
        if cached:
            used.cached, used.cached_cost = 1, cost
            used.cached_input_tokens, used.cached_output_tokens = tokens[:2]
        else:
            used.cost, (used.input_tokens, used.output_tokens) = cost, tokens[:2]
        return used

    def add(self, other: "Usage") -> None:
        self.calls += other.calls
        self.cached += other.cached
        self.input_tokens += other.input_tokens
        self.output_tokens += other.output_tokens
        self.cached_input_tokens += other.cached_input_tokens
        self.cached_output_tokens += other.cached_output_tokens
        self.seconds += other.seconds
        self.timed += other.timed
        if other.cost is not None:
            self.cost = (self.cost or 0) + other.cost
        if other.cached_cost is not None:
            self.cached_cost = (self.cached_cost or 0) + other.cached_cost


class Ledger:
    """Counts the calls made while it is open. Ledgers nest, and each one's caps hold.

    `max_calls` caps what is sent. `limit` caps distinct requests, paid for or cached, so that
    optimizers meet one budget from a cold cache or a warm one.
    """

    def __init__(self, max_calls: int | None = None, *, limit: int = 0) -> None:
        self.max_calls, self.limit, self.exhausted = max_calls, limit, False
        self._requests: set[str] = set()
        self.roles: dict[str, Usage] = defaultdict(Usage)

    @property
    def calls(self) -> int:
        return sum(usage.calls for usage in self.roles.values())

    @property
    def asked(self) -> int:
        """Calls with the cached ones, which is what the work would cost from a cold start."""
        return sum(usage.calls + usage.cached for usage in self.roles.values())

    @property
    def spent(self) -> int:
        """The distinct requests that count against `limit`."""
        return len(self._requests)

    def admit(self, key: str) -> None:
        if not self.limit or key in self._requests:
            return
        if self.spent >= self.limit:
            self.exhausted = True
            raise BudgetSpent(self.limit)
        self._requests.add(key)

    @property
    def full_cost(self) -> float | None:
        """The cost from a cold start, if every model that was asked has a price."""
        asked = [(u.cost, u.cached_cost) for u in self.roles.values() if u.calls or u.cached]
        if (None, None) in asked:
            return None
        return sum(cost or 0 for pair in asked for cost in pair)

    def summary(self, roles: Sequence[str]) -> dict[str, Any]:
        """`calls` has the requests that were sent; `usage` adds cached calls, tokens and cost."""
        return {
            "calls": {role: self.roles[role].calls for role in roles},
            "usage": {role: asdict(self.roles[role]) for role in roles},
        }

    @contextmanager
    def open(self) -> Generator[Self]:
        with _settings.context(rart_ledgers=(*_open_ledgers(), self)):
            yield self


def admit(key: str) -> None:
    """Count a request in every open ledger that has a `limit`."""
    with _entering:
        for ledger in _open_ledgers():
            ledger.admit(key)


def record(role: str, usage: Usage) -> None:
    """Enter usage in every open ledger. Calls are entered first, and refused past a cap."""
    ledgers = _open_ledgers()
    with _entering:
        for ledger in ledgers if usage.calls > 0 else ():
            if ledger.max_calls is not None and ledger.calls >= ledger.max_calls:
                ledger.exhausted = True
                raise BudgetSpent(ledger.max_calls)
        for ledger in ledgers:
            ledger.roles[role].add(usage)


def exhausted() -> bool:
    """Whether an open ledger has refused a call."""
    return any(ledger.exhausted for ledger in _open_ledgers())


def capped() -> bool:
    """Whether an open ledger has a `max_calls`."""
    return any(ledger.max_calls is not None for ledger in _open_ledgers())


def _open_ledgers() -> tuple[Ledger, ...]:
    return _settings.get("rart_ledgers", ())
