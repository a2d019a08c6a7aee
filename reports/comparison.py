"""Judges side by side, and the one that wins: how good each is, against its cost and its time."""

import math
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, replace
from functools import cached_property
from statistics import fmean

from ..data.scales import Scale
from ..data.settings import Weights
from ..metrics.alignment import Outcome
from ..metrics.intervals import Difference, Estimate, estimates, paired
from ..tracking.records import RunRecord
from .expense import Expense
from .page import COLOURS, as_image, new_panel, render_page
from .wording import change, direction, finding, named, plural

# The share of the best judge's price, or of its time, under which a saving is worth naming.
# Times vary with a server's load, so it takes more.
_CHEAPER, _FASTER = 0.9, 2 / 3
# If the rows cannot rule out a loss this large, they do not show that a judge is enough.
_WIDE_GAP = 0.15
# Parameters that a run's line has already, or that follow from others.
_SAID = {"criterion", "model", "overrides", "version", "test_digest", "max_calls"}


@dataclass(frozen=True)
class Entry:
    """One run's judge or, with `seeds`, one setting's. If `outcomes` are lost, it pairs with none.

    Only a tune has `validation`, its leading figure on those rows, and `spare_recall`, by how much
    its recall there is over `min_recall`. The other figures are from the rows it was tested on.
    """

    run_id: str
    name: str
    metrics: Mapping[str, Estimate]
    expense: Expense
    errors: int = 0
    outcomes: Sequence[Outcome] | None = None
    validation: float | None = None
    spare_recall: float = 0
    seeds: Sequence["Entry"] = ()

    @classmethod
    def pooled(cls, name: str, runs: Sequence["Entry"], scale: Scale, weights: Weights) -> "Entry":
        """The runs of one setting, by seed. Its `run_id` is that of the judge to keep."""
        kept, outcomes = ranked(runs, scale)[0], _pooled(runs)
        known = [run.validation for run in runs if run.validation is not None]
        return cls(
            kept.run_id,
            name,
            estimates(outcomes, weights, scale=scale) if outcomes else kept.metrics,
            Expense.mean([run.expense for run in runs]),
            sum(run.errors for run in runs),
            outcomes,
            fmean(known) if known else None,
            fmean(run.spare_recall for run in runs),
            runs,
        )

    @property
    def runs(self) -> Sequence["Entry"]:
        return self.seeds or [self]

    @property
    def too_strict(self) -> bool:
        return self.spare_recall < -1e-9

    def figure(self, metric: str) -> Estimate:
        return self.metrics.get(metric, Estimate())


def ranked(entries: Sequence[Entry], scale: Scale) -> list[Entry]:
    """The best first. Every choice between runs is made here.

    Tunes go by validation, so that the test rows stay a fair measure of the winner, and one that
    breaks `min_recall` comes after those that do not. A tie goes to the cheaper judge.
    """

    def place(entry: Entry) -> tuple[float, ...]:
        costs = entry.expense.dollars_per_1000, entry.expense.tokens_per_item
        dearness = (math.inf if cost is None else round(cost, 9) for cost in costs)
        return *_merit(entry, scale), *dearness

    return sorted(entries, key=place)


def _merit(entry: Entry, scale: Scale) -> tuple[float, ...]:
    """The less, the better. On validation an ERROR counts as a miss already."""
    if entry.validation is not None:
        return 0, entry.too_strict, -round(entry.validation, 9)
    figure = entry.figure(scale.headline).value
    return 1, math.inf if figure is None else -round(figure, 9), entry.errors


def paired_over_seeds(
    old: Entry, new: Entry, scale: Scale, weights: Weights
) -> dict[str, Difference]:
    """Row by row and seed by seed. The one with fewer seeds repeats its runs."""
    count = max(len(old.runs), len(new.runs))
    before, after = (_pooled(([*each.runs] * count)[:count]) for each in (old, new))
    return paired(before, after, weights, scale=scale)


def _pooled(runs: Sequence[Entry]) -> list[Outcome]:
    """A row keeps its cluster at every seed, so more seeds do not pass for more rows."""
    each = ((at, outcome) for at, run in enumerate(runs) for outcome in run.outcomes or ())
    return [replace(outcome, id=f"{at} {outcome.id}") for at, outcome in each]


@dataclass(frozen=True)
class Board:
    """Judges that can be compared: tested on the same `rows`, and on one scale."""

    title: str
    scale: Scale
    weights: Weights
    entries: Sequence[Entry]
    rows: str = "test rows"

    @cached_property
    def ranked(self) -> list[Entry]:
        return ranked(self.entries, self.scale)

    @property
    def best(self) -> Entry:
        return self.ranked[0]

    @property
    def leaders(self) -> list[Entry]:
        """The best, and those that only their cost or their order puts after it."""
        return [e for e in self.ranked if _merit(e, self.scale) == _merit(self.best, self.scale)]

    @property
    def validated(self) -> bool:
        return self.best.validation is not None

    def figure(self, entry: Entry) -> Estimate:
        """The leading one."""
        return entry.figure(self.scale.headline)

    def on_validation(self, entry: Entry) -> str:
        if entry.validation is None:
            return ""
        spread = _spread([run.validation for run in entry.seeds])
        return f"{entry.validation:.3f}{spread}{', under min_recall' * entry.too_strict}"

    def spread(self, entry: Entry) -> str:
        return _spread([self.figure(run).value for run in entry.seeds])

    @cached_property
    def differences(self) -> dict[str, dict[str, Difference]]:
        """By run id, each other judge less the best."""
        return {
            entry.run_id: paired_over_seeds(self.best, entry, self.scale, self.weights)
            for entry in self.ranked[1:]
            if self.best.outcomes and entry.outcomes
        }

    def gap(self, entry: Entry) -> Difference | None:
        return self.differences.get(entry.run_id, {}).get(self.scale.headline)

    def against_best(self, entry: Entry) -> str:
        """`gap` in words."""
        if gap := self.gap(entry):
            return finding(gap).replace("no change", "a tie")
        return "the winner" * (entry is self.best and len(self.entries) > 1)

    @property
    def parts(self) -> list[str]:
        """The metrics to show beside the leading one."""
        scale = self.scale
        names = (n for n in (*scale.label_metrics, scale.reasoned) if n != scale.headline)
        return [n for n in names if any(e.figure(n).value is not None for e in self.entries)]

    @property
    def answer(self) -> str:
        """Which wins, and whether the test rows bear that out."""
        best, metric = self.best, named(self.scale.headline)
        if (value := self.figure(best).value) is None:
            if self.validated:
                return f"{best.name} did best on validation, and has no {metric} on {self.rows}."
            return f"No judge's {metric} is defined on these rows."
        errors = f", leaving out {best.errors} in ERROR" * bool(best.errors)
        if len(self.entries) == 1:
            return f"The {metric} of {best.name} is {value:.2f}{errors} on the {self.rows}."
        if not self.validated:
            return f"{best.name} has the highest {metric} ({value:.2f}{errors}){self._others}."
        how = "wins on validation"
        if tied := self.leaders[1:]:
            others = tied[0].name if len(tied) == 1 else plural(len(tied), "other")
            how = f"ties with {others} on validation, and wins as it costs no more"
        figure = f"On the {self.rows} its {metric} is {value:.2f}{errors}"
        return f"{best.name} {how}. {figure}{self._others}."

    @property
    def _others(self) -> str:
        """The end of `answer`."""
        gaps = [(e, gap) for e in self.ranked if (gap := self.gap(e)) and gap.value is not None]
        if better := [entry for entry, gap in gaps if direction(gap) > 0]:
            return f", but there {better[0].name} is clearly better"
        close = [(entry, gap) for entry, gap in gaps if not direction(gap)]
        if saving := self._saving([e for e, _ in close if e.errors <= self.best.errors]):
            entry, saved = saving
            worst = abs(next(gap.low for each, gap in close if each is entry) or 0)
            if worst > _WIDE_GAP:
                return (
                    f", and it takes more rows to tell whether {entry.name} is enough: "
                    f"it {saved}, but could be up to {worst:.2f} lower"
                )
            return (
                f", but {entry.name} may be enough: it {saved}, "
                f"and is probably at most {worst:.2f} lower"
            )
        if close:
            entry, gap = max(close, key=lambda pair: pair[1].value or 0)
            if abs(gap.value or 0) < 1e-9:
                return f", the same as that of {entry.name}"
            if (gap.value or 0) > 0:
                return f", and that of {entry.name} is higher, which may be chance"
            return f", but its lead over {entry.name} may be chance"
        if len(gaps) < len(self.entries) - 1:
            return ""
        return (
            f", and {gaps[0][0].name if len(gaps) == 1 else 'each of the others'} is clearly worse"
        )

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
        return {"cost": entry.expense, "best": entry is self.best, "difference": found}

    def as_json(self) -> dict[str, object]:
        settings = [
            {"name": e.name, "runs": [run.run_id for run in e.runs], "validation": e.validation}
            | {"metrics": e.metrics, **self.standing(e)}
            for e in self.ranked
        ]
        about = {"title": self.title, "answer": self.answer, "metric": self.scale.headline}
        return {**about, "best": self.best.run_id, "settings": settings}


@dataclass(frozen=True)
class ListedRun:
    """A run with its figures on the test rows, or else with the `failure` that left it none."""

    record: RunRecord
    name: str
    scale: Scale
    version: int | None = None
    stopped: str | None = None
    before: Mapping[str, Estimate] | None = None
    after: Mapping[str, Estimate] | None = None
    gain: Mapping[str, Difference] | None = None
    failure: str | None = None

    @property
    def validation(self) -> float | None:
        return self.record.metrics.get(f"val_best_{self.scale.headline}")

    def as_json(self) -> dict[str, object]:
        run, keys = self.record, ("version", "stopped", "before", "after", "gain", "failure")
        return {
            "run_id": run.id,
            **{key: getattr(run, key) for key in ("name", "kind", "parent", "status")},
            "started": run.started.isoformat(timespec="seconds"),
            "parameters": run.parameters,
            "metrics": run.metrics,
            "cost": Expense.logged(run.metrics),
            **{key: getattr(self, key) for key in ("validation", *keys)},
        }


@dataclass(frozen=True)
class Comparison:
    """The board of the latest run is first."""

    boards: Sequence[Board]
    warnings: Sequence[str] = ()
    runs: Sequence[ListedRun] = ()

    @property
    def answer(self) -> str:
        if not self.boards:
            return "None of these runs got as far as measuring a judge."
        board = next((each for each in self.boards if len(each.entries) > 1), self.boards[0])
        return f"For {board.title}: {board.answer}" if len(self.boards) > 1 else board.answer

    @property
    def cautions(self) -> list[str]:
        """The runs that failed, and then the warnings."""
        failed = (run for run in self.runs if run.failure)
        return [*(f"{r.name} ({r.record.id[:8]}) {r.failure}" for r in failed), *self.warnings]

    @property
    def tunes(self) -> list[list[str]]:
        """A table of each tune's figures and the settings that differ, with its header first."""
        runs = [run for run in self.runs if run.record.kind == "tune" and not run.failure]
        given = [run.record.parameters for run in runs]
        names = sorted({name for each in given for name in each} - _SAID)
        # A run by an earlier release has no value for a later setting, which is no difference.
        differ = [name for name in names if len({each[name] for each in given if name in each}) > 1]
        differ = ["criterion"] * (len({each.get("criterion") for each in given}) > 1) + differ
        table = [["run", *differ, "validation", "test", "gain on test", "calls to search"]]
        for run, parameters in zip(runs, given, strict=True):
            name, calls = run.scale.headline, run.record.metrics.get("used_search_requests")
            after, gain = (run.after or {}).get(name), (run.gain or {}).get(name)
            figures = (run.validation, after and after.value)
            table.append(
                [
                    run.record.id[:8],
                    *(parameters.get(each, "") for each in differ),
                    *("" if value is None else f"{value:.3f}" for value in figures),
                    change(gain) if gain else "",
                    f"{calls:,.0f}" if calls else "",
                ]
            )
        return table if runs else []

    def as_json(self) -> dict[str, object]:
        standings = {
            run.run_id: {
                "group": place,
                "best": run.run_id == board.best.run_id,
                "difference": board.differences.get(entry.run_id),
            }
            for place, board in enumerate(self.boards)
            for entry in board.entries
            for run in entry.runs
        }
        unranked = {"group": None, "best": False, "difference": None}
        return {
            "answer": self.answer,
            "runs": [run.as_json() | standings.get(run.record.id, unranked) for run in self.runs],
            "groups": [board.as_json() for board in self.boards],
            "warnings": self.cautions,
        }


def _spread(values: Sequence[float | None]) -> str:
    known = [value for value in values if value is not None]
    return f" ({min(known):.2f} to {max(known):.2f})" if len(known) > 1 else ""


def _least(amounts: Sequence[tuple[float | None, Entry]], limit: float) -> Entry | None:
    under = [(amount, entry) for amount, entry in amounts if amount is not None and amount < limit]
    return min(under, key=lambda pair: pair[0])[1] if under else None


def comparison_report(found: Comparison) -> str:
    return render_page("comparison.html", found=found, plots=list(map(_plots, found.boards)))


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
            amount, score = getattr(entry.expense, field), board.figure(entry)
            if amount is not None and score.value is not None:
                colour = COLOURS[0] if entry is board.best else COLOURS[-1]
                if score.low is not None:
                    axes.vlines(amount, score.low, score.high, color=colour, alpha=0.4)
                layer = 2 + (entry is board.best)
                axes.plot(amount, score.value, "o", color=colour, clip_on=False, zorder=layer)
                points.setdefault((amount, score.value), []).append(str(number))
        for point, numbers in points.items():
            axes.annotate(", ".join(numbers), point, (6, 3), textcoords="offset points")
        amounts = [amount for amount, _ in points]
        # The embedded model is free, and a plot of zeros shows nothing.
        if any(amounts) and len(board.entries) > 1:
            least, most = min(amounts), max(amounts)
            axes.set(xlabel=label, ylabel=named(board.scale.headline))
            if least and most > 20 * least:
                axes.set(xscale="log", xlim=(least / 2, most * 3))
                axes.xaxis.set_major_formatter("{x:g}")
            else:
                axes.set_xlim(0, 1.2 * most)
                axes.locator_params(axis="x", nbins=5)
            plots[label] = as_image(figure)
    return plots
