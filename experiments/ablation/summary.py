"""Each arm's figures over all seeds."""

from collections import defaultdict
from collections.abc import Sequence
from dataclasses import asdict, dataclass, replace
from functools import cache
from statistics import fmean
from typing import Any

from ...data.scales import BINARY, Scale
from ...data.settings import Weights
from ...metrics.alignment import Outcome
from ...metrics.intervals import Estimate, sign_test
from ...metrics.measures import Measures, measures
from ...reports.ablation import CUT, as_difference, criterion_answer
from ...reports.comparison import main_metrics
from ...reports.results import Result, as_json
from ...reports.sentences import losses, under_floor

_CURVE_POINTS = 40


@dataclass(frozen=True)
class Cell:
    """One arm at one seed.

    `curve` has the validation score of each choice, by calls spent, and `validated` has the
    results behind those scores.
    """

    criterion: str
    arm: str
    seed: int
    result: Result
    calls: int
    rubric: str
    curve: Sequence[tuple[int, float]]
    validated: Sequence[Result] = ()
    scale: Scale = BINARY

    @property
    def measures(self) -> Measures:
        return measures(self.scale)


def summarise(
    cells: Sequence[Cell], weights: Weights, budget: int, min_recall: float = 0
) -> dict[str, dict[str, Any]]:
    grouped: dict[str, dict[str, list[Cell]]] = defaultdict(lambda: defaultdict(list))
    for cell in cells:
        grouped[cell.criterion][cell.arm].append(cell)
    criteria: dict[str, dict[str, Any]] = {}
    for criterion, arms in grouped.items():
        figures = {name: _arm(name, arms, weights, budget, min_recall) for name in arms}
        first = arms["seed"][0]
        found = {
            "n": len(first.result.judged),
            "shown": main_metrics(first.scale),
            "arms": figures,
            "lead": _lead(arms, figures, weights),
        }
        criteria[criterion] = found | {"answer": criterion_answer(found)}
    return criteria


def _lead(
    arms: dict[str, list[Cell]], figures: dict[str, dict[str, Any]], weights: Weights
) -> dict[str, Any] | None:
    """The best arm against the next best. With cutoffs, only the arms that have one compete."""
    cut = "seed" + CUT in arms
    scores = {
        name: value
        for name in arms
        if name.endswith(CUT) == cut
        and (value := figures[name]["metrics"]["score"]["value"]) is not None
    }
    untuned = "seed" + CUT * cut
    if len(scores) < 2 or untuned not in scores:
        return None
    # A tie goes to the guideline, which comes first.
    winner, second, *_ = sorted(scores, key=lambda name: -round(scores[name], 9))
    each_seed = [
        [cell.result.metrics["score"].value or 0 for cell in pair]
        for pair in zip(arms[winner], arms[second], strict=True)
    ]
    return {
        "winner": winner,
        "runner_up": second,
        "gain": _gain(arms[second], arms[winner], weights)["score"],
        "over_guideline": _gain(arms[untuned], arms[winner], weights)["score"],
        "seeds": len(each_seed),
        "seeds_ahead": sum(ours > theirs + 1e-9 for ours, theirs in each_seed),
    }


def _arm(
    name: str, arms: dict[str, list[Cell]], weights: Weights, budget: int, min_recall: float
) -> dict[str, Any]:
    own, ours = arms[name], arms.get("rart" + CUT * name.endswith(CUT))
    steps = [round(budget * point / _CURVE_POINTS) for point in range(_CURVE_POINTS + 1)]
    gain = _gain(arms["seed"], own, weights)
    return {
        "calls": fmean(cell.calls for cell in own),
        "errors": sum(cell.result.errors for cell in own),
        "metrics": as_json(own[0].measures.estimates(_pooled(own), weights)),
        "gain": gain,
        "warnings": losses({name: as_difference(each) for name, each in gain.items()})
        + _floor_misses(own, min_recall),
        "rart_gain": _gain(own, ours, weights) if ours and ours is not own else None,
        "curve": [[calls, fmean(_score_at(cell, calls) for cell in own)] for calls in steps],
        "curve_intervals": _intervals(own, steps, weights),
        "seeds": [
            {
                "seed": c.seed,
                "score": c.result.metrics["score"].value,
                "calls": c.calls,
                "rubric": c.rubric,
            }
            for c in own
        ],
    }


def _gain(before: Sequence[Cell], after: Sequence[Cell], weights: Weights) -> dict[str, Any]:
    """The interval and `p` allow for the choice of test rows; `sign_p` for the choice of seeds."""
    found = as_json(after[0].measures.paired(_pooled(before), _pooled(after), weights))
    for name, figure in found.items():
        pairs = [
            (old.result.metrics[name].value, new.result.metrics[name].value)
            for old, new in zip(before, after, strict=True)
        ]
        figure["sign_p"] = sign_test(b - a for a, b in pairs if a is not None and b is not None)
    return found


def _floor_misses(cells: Sequence[Cell], min_recall: float) -> list[str]:
    """Seed by seed: a user ends up with one rubric, and pooling can hide the one that misses."""
    return [
        text
        for cell in cells
        if "recall" in cell.result.metrics
        for text in under_floor(
            cell.result.metrics["recall"].value, min_recall, f"at random seed {cell.seed}"
        )
    ]


def _intervals(
    cells: Sequence[Cell], steps: Sequence[int], weights: Weights
) -> list[dict[str, Any]]:
    """The validation score of the choices held at each step, pooled over the seeds."""

    @cache
    def score(*choices: int) -> Estimate:
        held = [
            replace(cell, result=cell.validated[choice])
            for cell, choice in zip(cells, choices, strict=True)
            if cell.validated
        ]
        return cells[0].measures.estimates(_pooled(held), weights)["score"]

    return [
        {"calls": calls, **asdict(score(*(_choice_at(cell, calls) for cell in cells)))}
        for calls in steps
    ]


def _pooled(cells: Sequence[Cell]) -> list[Outcome]:
    """A row keeps its cluster at every seed, so more seeds do not pass for more rows."""
    return [replace(o, id=f"{cell.seed} {o.id}") for cell in cells for o in cell.result.outcomes]


def _score_at(cell: Cell, calls: int) -> float:
    return cell.curve[_choice_at(cell, calls)][1]


def _choice_at(cell: Cell, calls: int) -> int:
    return sum(spent <= calls for spent, _ in cell.curve) - 1
