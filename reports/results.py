"""A judge's results on some rows, as they are shown and stored."""

from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass, field, replace

from ..data.scales import BINARY, Scale
from ..data.settings import Weights
from ..metrics.alignment import DEFAULT_WEIGHTS, Outcome, confusion
from ..metrics.intervals import Estimate, estimates
from ..models.ledger import Ledger, Usage
from ..programs.assess import Judged
from .page import render_page
from .sentences import performance
from .wording import interval, printed, term

_ROLES = ("judge", "meta_judge", "reflector")


@dataclass(frozen=True)
class Result:
    judged: Sequence[Judged] = field(repr=False)
    metrics: dict[str, Estimate]
    weights: Weights = DEFAULT_WEIGHTS

    @classmethod
    def of(cls, judged: Sequence[Judged], weights: Weights = DEFAULT_WEIGHTS) -> "Result":
        outcomes = [item.outcome for item in judged]
        return cls(judged, estimates(outcomes, weights, scale=_scale(judged)), weights)

    @property
    def scale(self) -> Scale:
        return _scale(self.judged)

    @property
    def confusion(self) -> dict[str, dict[str, int]]:
        return confusion(self.outcomes, self.scale)

    @property
    def answer(self) -> str:
        """How good the judge is, in one sentence."""
        return f"The judge {performance(self.scale, self.outcomes)}."

    @property
    def mistakes(self) -> list[Judged]:
        """The rows that the judge got wrong, by kind."""
        wrong = [item for item in self.judged if item.mistake]
        kinds = [*self.scale.all_mistakes, *(item.mistake for item in wrong)]
        return sorted(wrong, key=lambda item: kinds.index(item.mistake))

    @property
    def score_name(self) -> str:
        reasoned = self.metrics[self.scale.reasoned]
        return score_name(self.weights, self.scale, reasons=reasoned.value is not None)

    def on_labels(self) -> "Result":
        """The same verdicts, with their reasons left out of the figures."""
        return Result.of([Judged(item.row, item.verdict) for item in self.judged], self.weights)

    @property
    def outcomes(self) -> list[Outcome]:
        return [item.outcome for item in self.judged]

    @property
    def errors(self) -> int:
        """Rows for which the judge or the meta-judge gave nothing usable."""
        return sum(item.mistake == "error" for item in self.judged)

    @property
    def without_rationale(self) -> int:
        return sum(
            self.scale.needs_reason(item.row.label) and not item.row.explained
            for item in self.judged
        )

    def headline(self, prefix: str) -> dict[str, float | None]:
        values = {name: estimate.value for name, estimate in self.metrics.items()}
        return logged(prefix, values, self.weights, self.scale) | {f"{prefix}_errors": self.errors}

    def summary(self) -> dict[str, object]:
        return {
            "n": len(self.judged),
            "errors": self.errors,
            "metrics": self.metrics,
            "confusion": self.confusion,
            "fails_without_rationale": self.without_rationale,
            "disagreements": [described(item) for item in self.mistakes],
        }

    def stored(self) -> dict[str, object]:
        """The summary, and what a later paired test needs of each row."""
        return {"format": 1, **self.summary(), "outcomes": [o.stored() for o in self.outcomes]}

    def rows(self, names: Iterable[str]) -> list[list[str]]:
        """A table of these metrics, with its header first."""
        found = ([name, interval(self.metrics[name]), term(name, self.scale)] for name in names)
        return [["", "value [95%]", "meaning"], *found]

    def __repr__(self) -> str:
        return printed(self.answer, self.rows(self.scale.shown))

    def _repr_html_(self) -> str:
        return render_page("result.html", result=self, names=self.scale.shown)


def score_name(weights: Weights, scale: Scale = BINARY, reasons: bool = True) -> str:
    """The name under which a score is logged. Scores of one name come from one formula."""
    used = weights if reasons else weights.model_copy(update={"reasoned_specificity": 0})
    kind = () if scale.binary else (scale.kind,)
    if not kind and dict(used) == dict(DEFAULT_WEIGHTS):
        return "score"
    return "_".join(["score", *kind, *(f"{weight:g}".replace("+", "") for _, weight in used)])


def logged(
    prefix: str, values: Mapping[str, float | None], weights: Weights, scale: Scale
) -> dict[str, float | None]:
    """The metrics that runs are compared by, under their names in MLflow."""
    score = score_name(weights, scale, reasons=values[scale.reasoned] is not None)
    return {f"{prefix}_{score if name == 'score' else name}": values[name] for name in scale.shown}


def _scale(judged: Sequence[Judged]) -> Scale:
    return judged[0].row.on_scale if judged else BINARY


def described(item: Judged) -> dict[str, object]:
    """A row with the person's rationale beside the judge's reason."""
    row = item.row
    return {
        "id": row.id,
        "kind": item.mistake,
        "context": row.context,
        "output": row.output,
        "label": row.label,
        "rationale": row.rationale,
        "verdict": item.verdict.label,
        "reason": item.verdict.reason,
        "meta_judge": item.remark,
    }


def usage(ledger: Ledger, roles: Sequence[str] = _ROLES) -> dict[str, Usage]:
    """What each role has used so far."""
    return {role: replace(ledger.roles[role]) for role in roles}


def spending(used: Mapping[str, Usage]) -> dict[str, object]:
    """The keys that every result which calls a model has in its JSON."""
    return {"calls": {role: each.calls for role, each in used.items()}, "usage": used}


def usage_metrics(ledger: Ledger) -> dict[str, float | None]:
    """Calls count the cached ones, so that runs compare alike whichever ran first."""
    used = ledger.roles.values()
    costs = [role.cost for role in used if role.cost is not None]
    values = {f"calls_{name}": role.calls + role.cached for name, role in ledger.roles.items()} | {
        "calls": ledger.asked,
        "calls_paid": ledger.calls,
        "tokens_in": sum(role.input_tokens for role in used),
        "tokens_out": sum(role.output_tokens for role in used),
        "dollars": sum(costs) if costs else None,
    }
    # MLflow's compare view sorts by name and shows a few rows, which should be the test figures.
    return {f"used_{name}": value for name, value in values.items()}
