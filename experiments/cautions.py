"""What speaks against a new judge, in its figures on the test rows."""

from collections.abc import Mapping
from typing import Any

from ..metrics.intervals import Difference
from .wording import METRICS, change


def cautions(figures: Mapping[str, Any], min_recall: float) -> list[str]:
    """`figures` has `n`, `after` and `gain`. A higher score can hide a loss in one of its terms."""
    found: list[str] = []
    gain = {name: Difference(**figure) for name, figure in figures["gain"].items()}
    if not gain["score"].significant_gain:
        worse = "is lower than before" if (gain["score"].value or 0) < 0 else "may be chance"
        found.append(f"The gain is not significant: on {figures['n']} test rows the score {worse}.")
    found += [
        f"The {name.replace('_', ' ')} is lower than before: {change(figures['gain'][name])}."
        for name in METRICS[1:4]
        if gain[name].significant_loss
    ]
    recall = figures["after"]["recall"]["value"]
    if recall is not None and recall < min_recall - 1e-9:
        found.append(f"The recall on test rows is {recall:.3f}, under min_recall ({min_recall}).")
    return found
