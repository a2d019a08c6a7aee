"""What a study of retries found, and its report."""

import math
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from itertools import cycle

from ..metrics.intervals import Estimate
from ..models.ledger import Usage
from .page import COLOURS, as_image, new_panel, render_page
from .results import spending

# A budget is enough if all further retries would serve no more than this share of the items.
_ENOUGH = 0.01


@dataclass(frozen=True)
class Point:
    """What a gate with this many retries would have done."""

    retries: int
    served: int
    pass_rate: float
    low: float | None
    high: float | None
    calls_per_served: float | None
    cost_per_served: float | None

    @property
    def estimate(self) -> Estimate:
        return Estimate(self.pass_rate, self.low, self.high)


@dataclass(frozen=True)
class Retried:
    """One generator on `n` items. With none, its `curve` is empty."""

    n: int
    blocked: int
    errors: int
    first_error: str | None
    curve: Sequence[Point]

    @property
    def suggested_retries(self) -> int | None:
        enough = (p for p in self.curve if self.curve[-1].served - p.served <= _ENOUGH * self.n)
        return next((point.retries for point in enough), None)

    @property
    def levelled(self) -> bool:
        """Whether next to nothing is left to serve, or the last retries added next to nothing.

        Those are the last third, and at least two: a slow climb adds little at any one step.
        """
        rates = [point.pass_rate for point in self.curve]
        last = max(2, math.ceil((len(rates) - 1) / 3))
        if rates and 1 - rates[-1] <= _ENOUGH + 1e-9:
            return True
        return len(rates) > last and rates[-1] - rates[-1 - last] <= _ENOUGH + 1e-9

    @property
    def advice(self) -> str:
        """The curve in a sentence."""
        curve = self.curve
        first, chosen, last = curve[0], curve[self.suggested_retries or 0], curve[-1]
        start, tried = f"{first.pass_rate:.0%}", _retries(last.retries)
        if (errors := self.errors) > 0.01 * self.n:
            return (
                f"{last.pass_rate:.0%} of items pass within {tried}, but {errors:,} of "
                f"{self.n:,} ended in error, so mend that before you choose a number of retries."
            )
        if not self.levelled:
            return (
                f"The pass rate has not levelled off after {tried}: it is {last.pass_rate:.0%}, "
                f"against {start} with none, so try a higher --retries."
            )
        if chosen is first and first.pass_rate >= 0.99:
            return f"No retries are needed: {start} of items pass at once."
        if chosen is first:
            return (
                f"Retries do not help: {start} of items pass at once, and {tried} added at most 1%."
            )
        rest = "at most 1% are left" if chosen is last else f"going on to {tried} added at most 1%"
        return (
            f"Allow {_retries(chosen.retries)}: {chosen.pass_rate:.0%} of items then pass, "
            f"up from {start}, and {rest}."
        )

    def as_json(self) -> dict[str, object]:
        return {
            **vars(self),
            "suggested_retries": self.suggested_retries,
            "levelled": self.levelled,
        }


@dataclass(frozen=True)
class RetriesStudy:
    run_id: str
    items: int
    retries: int
    judges: str
    generators: Mapping[str, Retried]
    usage: Mapping[str, Usage]
    report: str | None = None

    @property
    def answer(self) -> str:
        """How many retries to allow, for the generator that gets the most items through."""
        drawn = {name: found for name, found in self.generators.items() if found.curve}
        if not drawn:
            return "No item reached the judge, so there is no pass rate to show."

        def merit(name: str) -> tuple[float, int]:
            return drawn[name].curve[-1].pass_rate, -(drawn[name].suggested_retries or 0)

        said = drawn[best := max(drawn, key=merit)].advice
        if len(self.generators) == 1:
            return said
        return f"With {best}, the generator that passes the most items, {said[0].lower()}{said[1:]}"

    def as_json(self) -> dict[str, object]:
        return vars(self) | {"answer": self.answer} | spending(self.usage)


def _retries(count: int) -> str:
    return "1 retry" if count == 1 else f"{count} retries"


def retries_report(study: RetriesStudy) -> str:
    (rate_figure, rate), (price_figure, price) = new_panel(), new_panel()
    generators = study.generators
    points = [point for found in generators.values() for point in found.curve]
    priced = all(point.cost_per_served for point in points if point.served)
    spending = "cost_per_served" if priced else "calls_per_served"
    for found, colour in zip(generators.values(), cycle(COLOURS), strict=False):
        x, y, low, high, spent = (
            [vars(point)[key] for point in found.curve]
            for key in ("retries", "pass_rate", "low", "high", spending)
        )
        rate.plot(x, y, ".-", color=colour)
        rate.fill_between(x, low, high, color=colour, alpha=0.12, linewidth=0)
        price.plot(x, spent, ".-", color=colour)
    rate.set(ylabel="items that pass", ylim=(0, 1.02))
    rate.yaxis.set_major_formatter("{x:.0%}")
    price.set(ylabel=f"{'dollars' if priced else 'calls'} for each served item", ylim=(0, None))
    for axes in (rate, price):
        axes.set_xlabel("retries allowed")
        axes.locator_params(axis="x", integer=True)
    # Names go in the page's own legend, where any script has a font.
    return render_page(
        "retries.html",
        study=study,
        rate=as_image(rate_figure),
        price=as_image(price_figure),
        colours=COLOURS,
    )
