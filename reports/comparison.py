"""Judges side by side: how good each is, against what it costs and how long it takes."""

import math
from collections.abc import Sequence
from dataclasses import dataclass
from functools import cached_property

from ..data.scales import Scale
from ..data.settings import Weights
from ..metrics.alignment import Outcome
from ..metrics.intervals import Difference, Estimate
from ..metrics.measures import measures
from .expense import Expense
from .page import COLOURS, as_image, new_panel, render_page
from .wording import direction, finding

# The share of the best judge's price, or of its time, under which a saving is worth naming.
# Times vary with a server's load, so it takes more.
_CHEAPER, _FASTER = 0.9, 2 / 3
# If the rows cannot rule out a loss of this much score, they do not show that a judge is enough.
_WIDE_GAP = 0.15


def main_metrics(scale: Scale) -> tuple[str, ...]:
    """The score, and the metrics that it is made of."""
    return ("score", *scale.label_metrics, scale.reasoned)


@dataclass(frozen=True)
class Entry:
    """One judge's figures. If its run has lost the `outcomes`, it is paired with none."""

    run_id: str
    name: str
    metrics: dict[str, Estimate]
    expense: Expense
    errors: int = 0
    outcomes: Sequence[Outcome] | None = None

    def figure(self, metric: str = "score") -> Estimate:
        return self.metrics.get(metric, Estimate())

    @property
    def score(self) -> float | None:
        return self.figure().value


def _merit(entry: Entry) -> tuple[float, int, float]:
    """The highest score wins. A tie goes to fewer errors, and then to the lower price."""
    price = entry.expense.dollars_per_1000
    score = -1 if entry.score is None else round(entry.score, 9)
    return score, -entry.errors, -math.inf if price is None else -price


@dataclass(frozen=True)
class Board:
    """Judges that can be compared: scored on the same rows and scale, by the same formula."""

    title: str
    scale: Scale
    weights: Weights
    entries: Sequence[Entry]

    @property
    def best(self) -> Entry:
        return self.ranked[0]

    @cached_property
    def ranked(self) -> list[Entry]:
        return sorted(self.entries, key=_merit, reverse=True)

    @cached_property
    def differences(self) -> dict[str, dict[str, Difference]]:
        """By run id, each other judge less the best, row by row."""
        best, paired = self.best, measures(self.scale).paired
        return {
            entry.run_id: paired(best.outcomes, entry.outcomes, self.weights)
            for entry in self.entries
            if entry is not best and best.outcomes and entry.outcomes
        }

    def gap(self, entry: Entry) -> Difference | None:
        found = self.differences.get(entry.run_id)
        return found["score"] if found else None

    def against_best(self, entry: Entry) -> str:
        """`gap` in words."""
        if gap := self.gap(entry):
            return finding(gap).replace("no change", "a tie")
        return "the best" * (entry is self.best and len(self.entries) > 1)

    @property
    def columns(self) -> list[str]:
        measured = (
            name
            for name in main_metrics(self.scale)[1:]
            if any(entry.figure(name).value is not None for entry in self.entries)
        )
        return ["score", *measured]

    @property
    def answer(self) -> str:
        """Which is best, and whether one that costs less may be enough."""
        best = self.best
        if best.score is None:
            return "No judge has a score on these rows."
        errors = f", leaving out {best.errors} in ERROR" * bool(best.errors)
        if len(self.entries) == 1:
            return f"{best.name} scores {best.score:.2f}{errors}, with no other run to compare."
        top = f"{best.name} scores highest ({best.score:.2f}{errors})"
        gaps = [(e, gap) for e in self.entries if (gap := self.gap(e)) and gap.value is not None]
        close = [(entry, gap) for entry, gap in gaps if not direction(gap)]
        if saving := self._saving([entry for entry, _ in close if entry.errors <= best.errors]):
            entry, saved = saving
            worst = abs(next(gap.low for each, gap in close if each is entry) or 0)
            if worst > _WIDE_GAP:
                return (
                    f"{top}, and it takes more rows to tell whether {entry.name} is enough: "
                    f"it {saved}, but could score up to {worst:.2f} lower."
                )
            return (
                f"{top}, but {entry.name} may be enough: it {saved}, "
                f"and probably scores at most {worst:.2f} lower."
            )
        if close:
            entry, gap = max(close, key=lambda pair: pair[1].value or 0)
            if abs(gap.value or 0) < 1e-9:
                return f"{best.name} and {entry.name} tie at a score of {best.score:.2f}{errors}."
            return f"{top}, but its lead over {entry.name} may be chance."
        if len(gaps) < len(self.entries) - 1:
            return f"{top}."
        others = gaps[0][0].name if len(gaps) == 1 else "each of the others"
        return f"{top}, and {others} is clearly worse."

    def _saving(self, entries: Sequence[Entry]) -> tuple[Entry, str] | None:
        """The cheapest of these or, if none is cheaper than the best, the fastest at its price."""
        top = self.best.expense
        price, seconds = top.dollars_per_1000, top.seconds_per_item
        prices = [(entry.expense.dollars_per_1000, entry) for entry in entries]
        if entry := _least(prices, _CHEAPER * (price or 0)):
            return entry, f"costs {entry.expense.price} for 1,000 items instead of {top.price}"
        no_dearer = (e for own, e in prices if own is None or price is None or own <= price)
        times = [(entry.expense.seconds_per_item, entry) for entry in no_dearer]
        if entry := _least(times, _FASTER * (seconds or 0)):
            return entry, f"takes {entry.expense.latency} an item instead of {top.latency}"
        return None

    def standing(self, entry: Entry) -> dict[str, object]:
        """For JSON: the entry's cost, and its paired differences from the best."""
        found = self.differences.get(entry.run_id)
        return {
            "cost": entry.expense,
            "best": entry is self.best,
            "difference": found,
        }


def _least(amounts: Sequence[tuple[float | None, Entry]], limit: float) -> Entry | None:
    under = [(amount, entry) for amount, entry in amounts if amount is not None and amount < limit]
    return min(under, key=lambda pair: pair[0])[1] if under else None


def comparison_report(answer: str, boards: Sequence[Board], warnings: Sequence[str] = ()) -> str:
    plots = [_plots(board) for board in boards]
    return render_page(
        "comparison.html", answer=answer, boards=boards, plots=plots, warnings=warnings
    )


def _plots(board: Board) -> dict[str, str]:
    """Points bear the table's numbers, as a plot may have no font for a name."""
    plots: dict[str, str] = {}
    for field, label in (
        ("dollars_per_1000", "dollars for 1,000 items"),
        ("seconds_per_item", "seconds for one item"),
    ):
        points: dict[tuple[float, float], list[str]] = {}
        figure, axes = new_panel()
        for number, entry in enumerate(board.ranked, 1):
            amount, score = getattr(entry.expense, field), entry.figure()
            if amount is not None and entry.score is not None:
                colour = COLOURS[0] if entry is board.best else COLOURS[-1]
                if score.low is not None:
                    axes.vlines(amount, score.low, score.high, color=colour, alpha=0.4)
                layer = 2 + (entry is board.best)
                axes.plot(amount, entry.score, "o", color=colour, clip_on=False, zorder=layer)
                points.setdefault((amount, entry.score), []).append(str(number))
        for point, numbers in points.items():
            axes.annotate(", ".join(numbers), point, (6, 3), textcoords="offset points")
        amounts = [amount for amount, _ in points]
        # The embedded model is free, and a plot of zeros shows nothing.
        if any(amounts):
            least, most = min(amounts), max(amounts)
            axes.set(xlabel=label, ylabel="score")
            if least and most > 20 * least:
                axes.set(xscale="log", xlim=(least / 2, most * 3))
                axes.xaxis.set_major_formatter("{x:g}")
            else:
                axes.set_xlim(0, 1.2 * most)
                axes.locator_params(axis="x", nbins=5)
            plots[label] = as_image(figure)
    return plots
