"""Agreement among raters."""

from collections.abc import Iterable, Sequence
from dataclasses import dataclass

import numpy as np
from numpy.typing import NDArray

from ..data.rows import Label
from ..data.scales import Scale


@dataclass(frozen=True)
class Agreement:
    """On the `items` that have several raters. `pairwise` is the share of pairs that agree."""

    items: int = 0
    pairwise: float | None = None
    fleiss_kappa: float | None = None
    krippendorff_alpha: float | None = None


def agreement(panels: Iterable[Sequence[Label]], scale: Scale | None = None) -> Agreement:
    """From each item's labels. Items may have any number of raters; one alone tells nothing.

    Kappa and alpha are None if every label is the same. On a `scale` of grades, alpha counts a
    disagreement by the square of the number of steps between the two grades.
    """
    rated = [panel for panel in panels if len(panel) > 1]
    if not rated:
        return Agreement()
    labels = scale.labels if scale else sorted({label for panel in rated for label in panel})
    counts = np.array([[panel.count(label) for label in labels] for panel in rated], dtype=float)
    raters, shares = counts.sum(axis=1), counts.sum(axis=0) / counts.sum()
    steps = np.arange(len(labels), dtype=float)
    unequal = 1 - np.eye(len(labels))
    distance = np.subtract.outer(steps, steps) ** 2 if scale else unequal

    def apart(weights: NDArray[np.float64]) -> NDArray[np.float64]:
        """For each item, the mean over its pairs of raters."""
        return (counts @ weights * counts).sum(axis=1) / (raters * (raters - 1))

    split, total = float(apart(unequal).mean()), float(raters.sum())
    if not (by_chance := float(shares @ unequal @ shares)):
        return Agreement(len(rated), 1 - split)
    observed = float(apart(distance) @ raters) * (total - 1) / total**2
    alpha = 1 - observed / float(shares @ distance @ shares)
    return Agreement(len(rated), 1 - split, 1 - split / by_chance, alpha)
