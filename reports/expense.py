"""What a judge costs, and how long it takes, as measured on some rows."""

from collections.abc import Mapping, Sequence
from dataclasses import asdict, astuple, dataclass, fields
from statistics import fmean
from typing import Self

from ..models.ledger import Usage
from .wording import price


@dataclass(frozen=True)
class Expense:
    """A cached call counts as it did when it was paid for. None is unknown.

    `seconds_per_item` adds up an item's calls, without any wait for a free slot.
    """

    dollars_per_1000: float | None = None
    seconds_per_item: float | None = None
    calls_per_item: float | None = None
    tokens_per_item: float | None = None

    @classmethod
    def of(cls, used: Usage, items: int) -> Self:
        """From the judge's usage alone: the meta-judge is no part of serving."""
        costs = [cost for cost in (used.cost, used.cached_cost) if cost is not None]
        calls = (used.calls + used.cached) / items
        seconds = used.seconds / used.timed * calls if used.timed else None
        read, written = used.cached_input_tokens, used.cached_output_tokens
        tokens = (used.input_tokens + used.output_tokens + read + written) / items
        return cls(1000 * sum(costs) / items if costs else None, seconds, calls, tokens or None)

    @classmethod
    def mean(cls, some: Sequence["Expense"]) -> Self:
        known = (
            [v for v in each if v is not None] for each in zip(*map(astuple, some), strict=True)
        )
        return cls(*(fmean(each) if each else None for each in known))

    @classmethod
    def logged(cls, metrics: Mapping[str, float]) -> Self:
        """From the metrics of a run."""
        return cls(*(metrics.get(f"cost_{field.name}") for field in fields(cls)))

    def metrics(self) -> dict[str, float | None]:
        return {f"cost_{name}": value for name, value in asdict(self).items()}

    @property
    def summary(self) -> str:
        """Both figures in words."""
        time = "the time for an item is unknown"
        cost = "the cost is unknown until the model has a price in rart.toml"
        if self.seconds_per_item is not None:
            time = f"an item takes {self.latency}"
        if self.dollars_per_1000 is not None:
            cost = f"1,000 items cost {self.price}"
        return f"{time}, and {cost}"

    @property
    def price(self) -> str:
        return price(self.dollars_per_1000)

    @property
    def latency(self) -> str:
        seconds = self.seconds_per_item
        if seconds is None:
            return "unknown"
        return f"{seconds:.1f} s" if seconds >= 1 else f"{1000 * seconds:.0f} ms"
