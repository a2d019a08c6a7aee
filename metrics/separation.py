"""How well one judge tells PASS from FAIL against another, and where to cut its scores."""

from dataclasses import dataclass

import numpy as np
from numpy.typing import NDArray

from .alignment import Floats

Flags = NDArray[np.bool_]
_CUTS = 200


@dataclass(frozen=True)
class Lead:
    """A gain on the same rows, and how many standard errors it is."""

    value: float = 0
    z: float = 0


def separation(failed: Flags, scores: Floats) -> float:
    """The chance that a FAIL outscores a PASS (AUC). On labels it is balanced accuracy."""
    return float(_placements(failed, scores)[0].mean())


def separation_lead(failed: Flags, old: Floats, new: Floats) -> Lead:
    """DeLong's paired test. The error is never under one row's worth."""
    if min(failed.sum(), (~failed).sum()) < 2:
        return Lead()
    gains = [b - a for a, b in zip(_placements(failed, old), _placements(failed, new), strict=True)]
    error = sum(float(gain.var(ddof=1)) / len(gain) for gain in gains) ** 0.5
    value = round(float(gains[0].mean()), 10)
    return Lead(value, round(value / max(error, 0.5 / max(map(len, gains))), 8))


def share_lead(old: Flags, new: Flags) -> Lead:
    """McNemar's test, for a share of the same rows."""
    won, lost = int((new & ~old).sum()), int((old & ~new).sum())
    return (
        Lead((won - lost) / len(old), (won - lost) / (won + lost) ** 0.5) if won + lost else Lead()
    )


def best_cut(failed: Flags, scores: Floats, min_recall: float = 0) -> float:
    """The score over which to fail, for the best balanced accuracy that keeps `min_recall`.

    Each row counts in part on either side of a nearby cut, or the best one would sit at the edge
    of one lucky row. Recall must clear its floor by a standard error, to hold on other rows too.
    """
    spread = np.concatenate([scores[side] - scores[side].mean() for side in (failed, ~failed)])
    width: float = max(float(spread.std()), float(scores.std()) / 4, 1e-6) * len(scores) ** -0.2
    cuts = np.linspace(float(scores.min()) - width, float(scores.max()) + 3 * width, _CUTS)
    fails = (1 + np.tanh((scores - cuts[:, None]) / width)) / 2
    caught, passed = fails[:, failed].mean(axis=1), 1 - fails[:, ~failed].mean(axis=1)
    floor = min_recall + (min_recall * (1 - min_recall) / (~failed).sum()) ** 0.5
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
