"""Agreement among raters."""

from collections.abc import Iterable, Sequence

import numpy as np

from ..data.rows import Label


def agreement(panels: Iterable[Sequence[Label]]) -> dict[str, float | int | None]:
    """From each item's labels. Items may have any number of raters; one alone tells nothing.

    Kappa and alpha are None if every label is the same.
    """
    counts = [(panel.count("FAIL"), panel.count("PASS")) for panel in panels if len(panel) > 1]
    found: dict[str, float | int | None] = {"items": len(counts)}
    found |= dict.fromkeys(("pairwise", "fleiss_kappa", "krippendorff_alpha"))
    if not counts:
        return found
    fails, passes = np.array(counts, dtype=float).T
    raters = fails + passes
    split = 2 * fails * passes / (raters * (raters - 1))
    total, share = float(raters.sum()), float(fails.sum() / raters.sum())
    found["pairwise"] = 1 - float(split.mean())
    if by_chance := 2 * share * (1 - share):
        found["fleiss_kappa"] = 1 - float(split.mean()) / by_chance
        found["krippendorff_alpha"] = 1 - float(split @ raters) * (total - 1) / total**2 / by_chance
    return found
