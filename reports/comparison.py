"""Judges side by side: how good each is, against what it costs and how long it takes."""

from collections.abc import Sequence
from dataclasses import asdict, dataclass
from functools import cached_property
from typing import Any

from ..data.scales import Scale
from ..data.settings import Weights
from ..metrics.alignment import Outcome
from ..metrics.intervals import Difference, Estimate
from ..metrics.measures import measures
from .expense import Expense
from .page import COLOURS, as_image, new_panel, render_page
from .results import as_json
from .wording import direction

# A price or a time must be this much lower to be worth naming.
_SAVING = 0.9


def main_metrics(scale: Scale) -> tuple[str, ...]:
    """The score, and the metrics that it is made of."""
    measured = measures(scale)
    labels = ("specificity", "recall") if scale.binary else (measured.headline,)
    return ("score", *labels, measured.reasoned)


@dataclass(frozen=True)
class Entry:
    """One judge's figures. If its run has lost the `outcomes`, it is paired with none."""

    run_id: str
    name: str
    metrics: dict[str, Estimate]
    expense: Expense
    errors: int = 0
    outcomes: Sequence[Outcome] | None = None

    def figure(self, metric: str = "score") -> dict[str, float | None]:
        return asdict(self.metrics.get(metric, Estimate()))

    @property
    def score(self) -> float | None:
        return self.figure()["value"]


@dataclass(frozen=True)
class Board:
    """Judges that can be compared: scored on the same rows and scale, by the same formula."""

    title: str
    scale: Scale
    weights: Weights
    entries: Sequence[Entry]

    @cached_property
    def best(self) -> Entry:
        """The highest score. A tie goes to fewer errors, and then to the lower price."""

        def merit(entry: Entry) -> tuple[float, int, float]:
            price = entry.expense.dollars_per_1000
            score = -1 if entry.score is None else round(entry.score, 9)
            return score, -entry.errors, float("-inf") if price is None else -price

        return max(self.entries, key=merit)

    @cached_property
    def differences(self) -> dict[str, dict[str, Difference]]:
        """By run id, each other judge less the best, row by row."""
        best, paired = self.best, measures(self.scale).paired
        return {
            entry.run_id: paired(best.outcomes, entry.outcomes, self.weights)
            for entry in self.entries
            if entry is not best and best.outcomes and entry.outcomes
        }

    def gap(self, entry: Entry) -> dict[str, float | None] | None:
        found = self.differences.get(entry.run_id)
        return asdict(found["score"]) if found else None

    @property
    def columns(self) -> list[str]:
        measured = (
            name
            for name in main_metrics(self.scale)[1:]
            if any(entry.figure(name)["value"] is not None for entry in self.entries)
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
        gaps = [(e, gap) for e in self.entries if (gap := self.gap(e)) and gap["value"] is not None]
        close = [(entry, gap) for entry, gap in gaps if not direction(gap)]
        if saving := self._saving([entry for entry, _ in close if entry.errors <= best.errors]):
            entry, saved = saving
            low = next(gap["low"] for each, gap in close if each is entry) or 0
            return (
                f"{top}, but {entry.name} may be enough: it {saved}, and is not clearly worse, "
                f"though these rows allow a gap of up to {abs(low):.2f}."
            )
        if close:
            entry, gap = max(close, key=lambda pair: pair[1]["value"] or 0)
            if abs(gap["value"] or 0) < 1e-9:
                return f"{best.name} and {entry.name} tie at a score of {best.score:.2f}{errors}."
            return f"{top}, but its lead over {entry.name} may be chance."
        if len(gaps) < len(self.entries) - 1:
            return f"{top}."
        others = gaps[0][0].name if len(gaps) == 1 else "each of the others"
        return f"{top}, and {others} is clearly worse."

    def _saving(self, entries: Sequence[Entry]) -> tuple[Entry, str] | None:
        """The cheapest of these or, where no price is lower than the best's, the fastest."""
        top = self.best.expense
        for field in ("dollars_per_1000", "seconds_per_item"):
            limit = _SAVING * (getattr(top, field) or 0)
            amounts = ((getattr(entry.expense, field), entry) for entry in entries)
            if lower := [pair for pair in amounts if pair[0] is not None and pair[0] < limit]:
                entry = min(lower, key=lambda pair: pair[0])[1]
                own = entry.expense
                if field == "dollars_per_1000":
                    return entry, f"costs {own.price} for 1,000 items against {top.price}"
                return entry, f"takes {own.latency} an item against {top.latency}"
        return None

    def standing(self, entry: Entry) -> dict[str, Any]:
        """For JSON: the entry's cost, and its paired differences from the best."""
        found = self.differences.get(entry.run_id)
        return {
            "cost": asdict(entry.expense),
            "best": entry is self.best,
            "difference": as_json(found) if found else None,
        }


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
        for number, entry in enumerate(board.entries, 1):
            amount, score = getattr(entry.expense, field), entry.figure()
            if amount is not None and entry.score is not None:
                colour = COLOURS[0] if entry is board.best else COLOURS[-1]
                if score["low"] is not None:
                    axes.vlines(amount, score["low"], score["high"], color=colour, alpha=0.4)
                axes.plot(amount, entry.score, "o", color=colour, clip_on=False)
                points.setdefault((amount, entry.score), []).append(str(number))
        for point, numbers in points.items():
            axes.annotate(", ".join(numbers), point, (6, 3), textcoords="offset points")
        if points:
            most = max(amount for amount, _ in points)
            axes.set(xlabel=label, ylabel="score", xlim=(0, 1.15 * most or 1))
            axes.locator_params(axis="x", nbins=5)
            plots[label] = as_image(figure)
    return plots
