"""How well one judge tells the labels apart against another, and where to cut its scores."""

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np
from numpy.typing import NDArray

from ..data.scales import ERROR, Scale
from .alignment import DEFAULT_WEIGHTS, Floats, Outcome, Totals

Flags = NDArray[np.bool_]
_CUTS = 200


@dataclass(frozen=True)
class Lead:
    """A gain on the same rows, and how many standard errors it is."""

    value: float = 0
    z: float = 0


def separation(failed: Flags, scores: Floats, weights: Floats | None = None) -> float:
    """The chance that a FAIL outscores a PASS (AUC). On labels it is balanced accuracy."""
    weights = np.ones(len(scores)) if weights is None else weights
    order = np.argsort(scores[~failed])
    passes, under = scores[~failed][order], np.append(0, np.cumsum(weights[~failed][order]))
    twice = sum(under[np.searchsorted(passes, scores[failed], side)] for side in ("left", "right"))
    return float(np.average(twice, weights=weights[failed]) / (2 * under[-1]))


def separation_lead(failed: Flags, old: Floats, new: Floats) -> Lead:
    """DeLong's paired test. The error is never under one row's worth."""
    if min(failed.sum(), (~failed).sum()) < 2:
        return Lead()
    gains = [b - a for a, b in zip(_placements(failed, old), _placements(failed, new), strict=True)]
    error = sum(float(gain.var(ddof=1)) / len(gain) for gain in gains) ** 0.5
    return _lead(float(gains[0].mean()), error, max(map(len, gains)))


def kappa_lead(scale: Scale, old: Sequence[Outcome], new: Sequence[Outcome]) -> Lead:
    """In weighted kappa, by the jackknife. An ERROR counts as a miss."""
    if len(old) < 2:
        return Lead()
    totals = Totals(scale)

    def kappas(outcomes: Sequence[Outcome]) -> Floats:
        """On all the rows, and then without each."""
        terms = np.array([totals.terms(o.case, errors_as_misses=True) for o in outcomes], float)
        sums = terms.sum(axis=0) - np.vstack([np.zeros(totals.size), terms])
        return np.nan_to_num(totals.metrics(sums, DEFAULT_WEIGHTS)["weighted_kappa"])

    gains = kappas(new) - kappas(old)
    return _lead(float(gains[0]), float(gains[1:].std()) * (len(old) - 1) ** 0.5, len(old))


def choice_lead(old: Sequence[Outcome], new: Sequence[Outcome], *, both_orders: bool) -> Lead:
    """In agreement on pairs. Over `both_orders`, a verdict that flips is right in one of two."""

    def credit(outcome: Outcome) -> float:
        flips = both_orders and outcome.flipped and outcome.judge != ERROR
        return 0.5 if flips else outcome.judge == outcome.human

    if len(old) < 2:
        return Lead()
    gains = np.array([credit(b) - credit(a) for a, b in zip(old, new, strict=True)], dtype=float)
    # The error under "no gain", as in McNemar's test: four rows won are not certainty.
    return _lead(float(gains.mean()), float(gains @ gains) ** 0.5 / len(gains), len(gains))


def _lead(value: float, error: float, rows: int) -> Lead:
    """The error is never under half a row's worth."""
    value = round(value, 10)
    return Lead(value, round(value / max(error, 0.5 / rows), 8))


def share_lead(old: Flags, new: Flags) -> Lead:
    """McNemar's test, for a share of the same rows."""
    won, lost = int((new & ~old).sum()), int((old & ~new).sum())
    return (
        Lead((won - lost) / len(old), (won - lost) / (won + lost) ** 0.5) if won + lost else Lead()
    )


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


def _placements(failed: Flags, scores: Floats) -> tuple[Floats, Floats]:
    """For each FAIL the share of PASSes under it, and for each PASS the share of FAILs over it."""

    def share_under(these: Floats, others: Floats) -> Floats:
        others = np.sort(others)
        under = np.searchsorted(others, these, "left") + np.searchsorted(others, these, "right")
        return under / (2 * len(others))

    fails, passes = scores[failed], scores[~failed]
    return share_under(fails, passes), 1 - share_under(passes, fails)
