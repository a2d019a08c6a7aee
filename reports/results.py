"""A judge's results on some rows, as they are shown and stored."""

from collections.abc import Mapping, Sequence
from dataclasses import asdict, dataclass
from typing import Any

from ..data.settings import Weights
from ..metrics.alignment import Outcome, confusion
from ..metrics.intervals import Estimate, estimates
from ..models.ledger import Ledger
from ..programs.assess import Judged
from .wording import MISTAKES

# Enough to compare runs by. The rest, and the intervals, are in each run's artifacts.
HEADLINE = ("score", "specificity", "recall", "reasoned_specificity", "reason_agreement", "kappa")


@dataclass(frozen=True)
class Result:
    judged: Sequence[Judged]
    metrics: dict[str, Estimate]

    @classmethod
    def of(cls, judged: Sequence[Judged], weights: Weights) -> "Result":
        return cls(judged, estimates([item.outcome for item in judged], weights))

    @property
    def outcomes(self) -> list[Outcome]:
        return [item.outcome for item in self.judged]

    @property
    def errors(self) -> int:
        """Rows for which the judge or the meta-judge gave nothing usable."""
        return sum(item.mistake == "error" for item in self.judged)

    def headline(self, prefix: str) -> dict[str, float | None]:
        values = {f"{prefix}_{name}": self.metrics[name].value for name in HEADLINE}
        return values | {f"{prefix}_errors": self.errors}

    def summary(self) -> dict[str, Any]:
        return {
            "n": len(self.judged),
            "errors": self.errors,
            "metrics": as_json(self.metrics),
            "confusion": confusion(self.outcomes),
            "fails_without_rationale": sum(
                item.row.label == "FAIL" and not item.row.explained for item in self.judged
            ),
            "disagreements": [
                described(j) for kind in MISTAKES for j in self.judged if j.mistake == kind
            ],
        }

    def stored(self) -> dict[str, Any]:
        """The summary, and what a later paired test needs of each row."""
        return {"format": 1, **self.summary(), "outcomes": [asdict(o) for o in self.outcomes]}


def stored_outcomes(stored: Mapping[str, Any]) -> list[Outcome]:
    return [Outcome(**outcome) for outcome in stored["outcomes"]]


def as_json(metrics: Mapping[str, Estimate]) -> dict[str, dict[str, float | None]]:
    return {name: asdict(estimate) for name, estimate in metrics.items()}


def described(item: Judged) -> dict[str, Any]:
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


def usage(ledger: Ledger) -> dict[str, Any]:
    return ledger.summary(("judge", "meta_judge", "reflector"))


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
