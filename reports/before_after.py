"""A judge before and after tuning, on the same rows, and the HTML that Jupyter shows of that."""

from collections.abc import Mapping
from dataclasses import dataclass, field
from functools import cached_property

from ..data.scales import BINARY, Scale
from ..data.settings import Weights
from ..metrics.alignment import DEFAULT_WEIGHTS
from ..metrics.intervals import Difference, Estimate, paired
from ..optimizers.evaluator import objective
from ..optimizers.record import Tuning
from .page import render_page
from .results import Result
from .sentences import losses, performance, standing, under_floor
from .wording import change, finding, interval, plural, rubric_diff

Gain = dict[str, Difference]


@dataclass(frozen=True)
class Figures:
    """Two judges' metrics on the same `n` rows, and the change from one to the other."""

    n: int
    before: Mapping[str, Estimate]
    after: Mapping[str, Estimate]
    gain: Mapping[str, Difference]

    def row(self, metric: str) -> list[str]:
        """Before, after, the change, and that in words."""
        gain = self.gain[metric]
        sides = interval(self.before[metric]), interval(self.after[metric])
        # The interval says what p does, and without p a row fits a terminal.
        return [*sides, change(gain).partition(" p")[0], finding(gain, metric)]

    def cautions(self, min_recall: float) -> list[str]:
        """What speaks against the later one. A higher score can hide a loss in one of its terms."""
        recall = self.after.get("recall", Estimate()).value
        return losses(self.gain) + under_floor(recall, min_recall, "on test rows")


@dataclass(frozen=True)
class BeforeAfter:
    """`sides` has what was measured of these, which a spent budget may cut short.

    `before` is the starting judge, and `baseline` its rubric with a cutoff of its own. `after` is
    the tuned judge, and `uncut` its rubric with no cutoff, on labels only.
    """

    n: int
    sides: Mapping[str, Result] = field(repr=False)

    @classmethod
    def of(cls, sides: Mapping[str, Result]) -> "BeforeAfter":
        return cls(len(sides["after"].judged), sides)

    @property
    def before(self) -> Result | None:
        return self.sides.get("before")

    @property
    def after(self) -> Result | None:
        return self.sides.get("after")

    @property
    def scale(self) -> Scale:
        return next((side.scale for side in self.sides.values()), BINARY)

    @cached_property
    def gain(self) -> Gain | None:
        return self._gain("before", "after")

    @property
    def figures(self) -> Figures | None:
        if not (self.before and self.after and self.gain):
            return None
        return Figures(self.n, self.before.metrics, self.after.metrics, self.gain)

    @cached_property
    def baseline_gain(self) -> Gain | None:
        return self._gain("baseline", "after")

    @cached_property
    def rubric_gain(self) -> Gain | None:
        return self._gain("before", "uncut")

    @cached_property
    def cutoff_gain(self) -> Gain | None:
        return self._gain("uncut", "after")

    @cached_property
    def lead(self) -> float:
        """The gain in the search's objective, in which an ERROR is a miss."""
        if not (self.before and self.after):
            return 0
        return round(objective(self.after.judged) - objective(self.before.judged), 9)

    def answer(self, *, changed: bool = True, tried: bool = True, rows: str = "test") -> str:
        """Whether tuning helped, in one sentence. `tried` says that a round of edits was run."""
        if not self.n:
            return f"The judge is not measured, because there are no {rows} rows."
        if not (self.before and self.after and self.gain):
            return f"The budget of calls ran out before the judge was measured on the {rows} rows."
        if not changed:
            does = performance(self.scale, self.after.outcomes)
            edit = "better" if tried else "tried"
            return f"No edit was {edit}, so the judge stays as it is: it {does}."
        found = standing(self.scale, self.gain, self.lead, plural(self.n, f"{rows} row"))
        does = performance(self.scale, self.after.outcomes, self.before.outcomes)
        return f"The tuned judge {found}: it {does}."

    def only(self, ids: set[str]) -> "BeforeAfter":
        """The figures on some of the rows."""
        sides = {
            name: Result.of([item for item in side.judged if item.row.id in ids], side.weights)
            for name, side in self.sides.items()
        }
        return BeforeAfter(len(ids), sides)

    def as_json(self) -> dict[str, object]:
        metrics = {name: side.metrics for name, side in self.sides.items()}.get
        return {
            "n": self.n,
            "errors": {name: side.errors for name, side in self.sides.items()},
            "before": metrics("before"),
            "after": metrics("after"),
            "gain": self.gain,
            "baseline": metrics("baseline"),
            "baseline_gain": self.baseline_gain,
            "rubric_gain": self.rubric_gain,
            "cutoff_gain": self.cutoff_gain,
        }

    def _gain(self, first: str, second: str) -> Gain | None:
        if first not in self.sides or second not in self.sides:
            return None
        old, new = self.sides[first], self.sides[second]
        if "uncut" in (first, second):
            old, new = old.on_labels(), new.on_labels()
        return paired(old.outcomes, new.outcomes, new.weights, scale=self.scale)


_FLATTERING = "These rows chose the rubric, so they flatter it. Measure it on other rows too."


def fragment(
    old_rubric: str,
    new_rubric: str,
    figures: BeforeAfter | None = None,
    rows: str = "test",
    *,
    answer: str = "",
    notes: tuple[str, ...] = (),
) -> str:
    """The opening sentence, the diff and the figures. `rows` names the split of the figures."""
    diff = rubric_diff(old_rubric, new_rubric, "before", "after")
    if figures and not answer:
        same_verdicts = figures.before and figures.before == figures.after
        answer = figures.answer(changed=bool(diff) or not same_verdicts, rows=rows)
    return render_page(
        "fragment.html",
        answer=answer,
        diff=diff,
        rubric=new_rubric,
        test=figures,
        rows=rows,
        notes=notes,
    )


def tuning_fragment(tuning: Tuning, weights: Weights = DEFAULT_WEIGHTS) -> str:
    """`fragment` for a search alone, which has measured nothing but its validation rows."""
    if not tuning.rounds:
        cut_short = "The budget of calls ran out before the starting rubric was measured."
        return fragment(tuning.best.rubric, tuning.best.rubric, answer=cut_short)
    first, last = tuning.rounds[0].best, tuning.rounds[-1].best
    sides = {"before": Result.of(first.judged, weights), "after": Result.of(last.judged, weights)}
    notes = (*tuning.warnings, *([] if last is first else [_FLATTERING]))
    return fragment(
        first.draft.rubric, tuning.best.rubric, BeforeAfter.of(sides), "validation", notes=notes
    )
