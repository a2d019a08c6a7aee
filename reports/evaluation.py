"""What an evaluation found: one judge's figures, or those of several models with one rubric."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field
from functools import cached_property

from ..metrics.intervals import Estimate
from ..models.ledger import Usage
from .comparison import Board, Comparison, Entry, comparison_report
from .expense import Expense
from .page import render_page
from .results import Result, spending
from .sentences import performance
from .wording import interval, listed, named, plural, printed


@dataclass(frozen=True)
class Measured:
    """One model's verdicts and figures. Recorded verdicts have no model and no run."""

    result: Result
    name: str = ""
    model: str | None = None
    run_id: str | None = None
    expense: Expense = field(default_factory=Expense)

    @cached_property
    def entry(self) -> Entry:
        found = self.result
        return Entry(
            self.run_id or "", self.name, found.metrics, self.expense, found.errors, found.outcomes
        )


@dataclass(frozen=True)
class Shortfall:
    """A metric under its floor. One that is undefined cannot show that it meets the floor."""

    metric: str
    value: float | None
    floor: float
    name: str

    def __str__(self) -> str:
        whose = f" of {self.name}" * bool(self.name)
        if self.value is None:
            return f"The {self.metric}{whose} is undefined, so it does not reach {self.floor:g}."
        digits = next((n for n in range(3, 10) if round(self.value, n) < self.floor), 9)
        return f"The {self.metric}{whose} is {self.value:.{digits}f}, under {self.floor:g}."


@dataclass(frozen=True)
class Evaluation:
    """`subject` says in words which judge this is. `result` and `metrics` are the first model's.

    `missing` and `unknown` are for recorded verdicts: ids with no verdict, and ids with no label.
    `only` says in words which of the split's rows were taken, if not all.
    """

    criterion: str
    split: str
    subject: str
    models: Sequence[Measured]
    usage: Mapping[str, Usage]
    floors: Mapping[str, float]
    warnings: Sequence[str] = ()
    version: int | None = None
    approved: bool = False
    run_id: str | None = None
    report: str | None = None
    missing: Sequence[str] | None = None
    unknown: Sequence[str] | None = None
    only: str = ""

    @property
    def result(self) -> Result:
        return self.models[0].result

    @property
    def metrics(self) -> dict[str, Estimate]:
        return self.result.metrics

    @property
    def leading(self) -> Result:
        """That of the best model."""
        return next(each.result for each in self.models if each.entry is self.board.best)

    @property
    def rows(self) -> str:
        kind = "row" if self.split == "all" else f"{self.split} row"
        return f"{plural(len(self.result.judged), kind)} {self.only}".strip()

    @cached_property
    def board(self) -> Board:
        title, first = f"{self.criterion}, on {self.rows}, with {self.subject}", self.result
        return Board(
            title, first.scale, first.weights, [each.entry for each in self.models], self.rows
        )

    @property
    def answer(self) -> str:
        return self.board.answer if len(self.models) > 1 else self.about(self.models[0])

    def about(self, measured: Measured) -> str:
        """One model's result in a sentence."""
        does = performance(measured.result.scale, measured.result.outcomes)
        with_model = f" with {measured.name}" * bool(measured.name)
        return f"On {self.rows}{with_model}, {self.subject} {does}."

    @property
    def cautions(self) -> list[str]:
        """The `warnings`, after those that the counts call for."""
        found: list[str] = []
        if bare := self.result.without_rationale:
            kind = self.result.scale.words.faulty_rows
            found.append(f"{bare} {kind} have no rationale, and count in the label metrics only.")
        if ids := self.missing:
            found.append(f"{len(ids)} row(s) have no verdict and are left out, such as `{ids[0]}`.")
        if ids := self.unknown:
            found.append(f"{len(ids)} verdict(s) match no labelled row, such as `{ids[0]}`.")
        return [*found, *self.warnings]

    @property
    def page(self) -> str:
        return comparison_report(
            Comparison([self.board], [*self.cautions, *map(str, self.shortfalls)])
        )

    @property
    def shortfalls(self) -> list[Shortfall]:
        return [
            Shortfall(metric, value, floor, each.name)
            for each in self.models
            for metric, floor in self.floors.items()
            if (value := each.result.metrics[metric].value) is None or value < floor - 1e-9
        ]

    @property
    def unjudged(self) -> int:
        """Rows that count in no figure: those in ERROR, and those with no recorded verdict."""
        return sum(each.result.errors for each in self.models) + len(self.missing or ())

    @property
    def passed(self) -> bool:
        """Whether every row was judged, and every model reaches every floor."""
        return not (self.shortfalls or self.unjudged)

    def as_json(self) -> dict[str, object]:
        found: dict[str, object] = {
            "answer": self.answer,
            "split": self.split,
            **self.result.summary(),
            **spending(self.usage),
            "passed": self.passed,
            "shortfalls": self.shortfalls,
            "warnings": list(self.warnings),
        }
        if self.missing is not None:
            return found | {"missing": list(self.missing), "unknown": list(self.unknown or ())}
        first = self.models[0]
        found |= {"version": self.version, "approved": self.approved, "run_id": self.run_id}
        found |= {"model": first.model, "cost": first.expense, "report": self.report}
        models = [
            {"name": each.name, "model": each.model, "run_id": each.run_id}
            | self.board.standing(each.entry)
            | each.result.summary()
            for each in self.models
            if each.name
        ]
        return found | ({"models": models} if models else {})

    def __repr__(self) -> str:
        rows = self.result.rows(self.result.scale.shown)
        if len(self.models) > 1:
            rows = [["model", named(self.result.scale.headline)]]
            rows += ([e.name, interval(self.board.figure(e))] for e in self.board.ranked)
        more = (f"Warning: {text}" for text in (*self.cautions, *self.shortfalls))
        return printed(f"{self.criterion}: {self.answer}", rows, more)

    def _repr_html_(self) -> str:
        if len(self.models) == 1:
            return render_page("result.html", result=self.result, names=self.result.scale.shown)
        return self.page


def disagreements(result: Result) -> int:
    return len(result.mistakes) - result.errors


def overall(found: Sequence[Evaluation]) -> str:
    """Several criteria in one sentence."""
    judges = plural(len(found), "judge")
    if any(each.floors for each in found):
        short = [each.criterion for each in found if not each.passed]
        if not short:
            return f"All {judges} meet every floor."
        return f"Of {judges}, the check fails for {listed(short)}."
    wrong = {each.criterion: disagreements(each.leading) for each in found}
    labels = plural(sum(len(e.leading.judged) - e.leading.errors for e in found), "label")
    most = max(wrong.values())
    worst = [name for name, count in wrong.items() if count == most]
    where = f", most often on {listed(worst)}" * (len(worst) < len(found))
    return f"The {judges} disagree with people on {sum(wrong.values()):,} of {labels}{where}."
