"""How well a judge's probabilities of FAIL tell the labels apart, and where to cut them."""

import math
from collections.abc import Mapping, Sequence

import numpy as np
from numpy.typing import NDArray

from ..data.scales import ERROR, FAIL, PASS
from ..metrics.alignment import Floats, row_weights
from ..programs.assess import Judged
from ..programs.runtime import log_odds

Flags = NDArray[np.bool_]

_CUTS = 200
# A few PASSes tell little of one clause's spread, so that of all the clauses counts as this many
# more. And in log odds, the least spread: some models give every PASS the same probability.
_SHARED_ROWS, _LEAST_SPREAD = 10, 0.5
# In spreads. A steady clause's FAILs lie far past this, and would pull the margin over another's.
_FARTHEST = 6


def failed(judged: Sequence[Judged]) -> Flags:
    return np.array([item.row.label == FAIL for item in judged], dtype=bool)


def has_probabilities(judged: Sequence[Judged]) -> bool:
    """Of FAIL, so never for grades or pairs."""
    usable = [j.verdict for j in judged if j.verdict.label != ERROR and j.row.on_scale.binary]
    return bool(usable) and all(verdict.probability is not None for verdict in usable)


def scores(judged: Sequence[Judged]) -> Floats:
    """How strongly the judge fails each row, in log odds. An ERROR is as wrong as can be."""

    def score(item: Judged) -> float:
        verdict = item.verdict
        if verdict.label == ERROR:
            return log_odds(item.row.label == PASS)
        return log_odds(
            verdict.label == FAIL if verdict.probability is None else verdict.probability
        )

    return np.array(list(map(score, judged)), dtype=float)


def whole_cutoff(judged: Sequence[Judged], min_recall: float) -> float:
    """The cutoff with the best balanced accuracy that keeps `min_recall`."""
    usable = [item for item in judged if item.verdict.label != ERROR]
    if len({item.row.label for item in usable}) < 2:
        return 0.5
    weights = row_weights([item.row for item in usable])
    return chance(best_cut(failed(usable), scores(usable), min_recall, weights))


def clause_cutoffs(answers: Mapping[str, Sequence[Judged]], min_recall: float) -> dict[str, float]:
    """For each clause a cutoff that is as many of its own spreads over its usual PASS.

    A model leans differently on each clause, and wavers more on some. With one margin for all,
    those would cause most of the false FAILs, and the steady ones would never fire.
    """
    rows = zip(*answers.values(), strict=True)
    usable = [row for row in rows if all(item.verdict.label != ERROR for item in row)]
    fails = failed([row[0] for row in usable])
    if fails.all() or not fails.any():
        return dict.fromkeys(answers, 0.5)
    odds = np.array([scores(row) for row in usable])
    passes = odds[~fails]
    usual, own = passes.mean(axis=0), passes.var(axis=0)
    variance = (len(passes) * own + _SHARED_ROWS * own.mean()) / (len(passes) + _SHARED_ROWS)
    spread = np.maximum(np.sqrt(variance), _LEAST_SPREAD)
    over = np.minimum(((odds - usual) / spread).max(axis=1), _FARTHEST)
    margin = best_cut(fails, over, min_recall, row_weights([row[0].row for row in usable]))
    return dict(zip(answers, map(chance, usual + margin * spread), strict=True))


def chance(odds: float) -> float:
    """The probability for log odds, kept inside what a reply's own can reach."""
    return float(f"{1 / (1 + math.exp(-min(max(odds, -16), 16))):.10g}")


def separation(failed: Flags, scores: Floats) -> float:
    """The chance that a FAIL outscores a PASS (AUC). On labels it is balanced accuracy."""
    passes = np.sort(scores[~failed])
    twice = sum(np.searchsorted(passes, scores[failed], side) for side in ("left", "right"))
    return float(np.mean(twice) / (2 * len(passes)))


def best_cut(
    failed: Flags, scores: Floats, min_recall: float = 0, weights: Floats | None = None
) -> float:
    """The score over which to fail, for the best balanced accuracy that keeps `min_recall`.

    Each row counts in part on either side of a nearby cut, or the best one would sit at the edge
    of one lucky row. Recall must clear its floor by a standard error, to hold on other rows too.
    """
    spread = np.concatenate([scores[side] - scores[side].mean() for side in (failed, ~failed)])
    width: float = max(float(spread.std()), float(scores.std()) / 4, 1e-6) * len(scores) ** -0.2
    cuts = np.linspace(float(scores.min()) - width, float(scores.max()) + 3 * width, _CUTS)
    fails = (1 + np.tanh((scores - cuts[:, None]) / width)) / 2
    weights = np.ones(len(scores)) if weights is None else weights
    bad, good = (weights * side / (weights @ side) for side in (failed, ~failed))
    caught, passed = fails @ bad, 1 - fails @ good
    floor = min_recall + (min_recall * (1 - min_recall) * float(good @ good)) ** 0.5
    # Only a cut far over every row has a recall of 1, and it catches nothing.
    allowed = passed >= min(floor, (1 + min_recall) / 2, 0.99)
    return float(cuts[np.where(allowed, caught + passed, -1).argmax()])
