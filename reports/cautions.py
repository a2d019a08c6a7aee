"""What speaks against a new judge, in its figures on the test rows."""

from collections.abc import Mapping
from typing import Any

from .wording import METRICS, change, direction

_WATCHED = (*METRICS[1:4], "weighted_kappa", "agreement", "reasoned_accuracy")


def cautions(figures: Mapping[str, Any], min_recall: float) -> list[str]:
    """`figures` has `after` and `gain`. A higher score can hide a loss in one of its terms."""
    recall = figures["after"].get("recall", {}).get("value")
    return losses(figures["gain"]) + under_floor(recall, min_recall, "on test rows")


def losses(gain: Mapping[str, Any]) -> list[str]:
    """A sentence for each term of the score that fell significantly."""
    return [
        f"The {name.replace('_', ' ')} is lower than before: {change(gain[name])}."
        for name in _WATCHED
        if name in gain and direction(gain[name]) < 0
    ]


def under_floor(recall: float | None, min_recall: float, where: str) -> list[str]:
    if recall is None or recall >= min_recall - 1e-9:
        return []
    return [f"The recall {where} is {recall:.3f}, under min_recall ({min_recall})."]
