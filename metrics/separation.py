"""How well a judge's scores tell the labels apart, and where to cut them."""

import numpy as np
from numpy.typing import NDArray

from .alignment import Floats

Flags = NDArray[np.bool_]
_CUTS = 200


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
