"""What speaks against a new judge, in its figures on the test rows."""

from collections.abc import Mapping
from dataclasses import fields
from typing import Any

from ..metrics.intervals import Difference
from .wording import METRICS, change


def cautions(figures: Mapping[str, Any], min_recall: float) -> list[str]:
    """`figures` has `n`, `after` and `gain`. A higher score can hide a loss in one of its terms."""
    found: list[str] = []
    score = _difference(figures["gain"]["score"])
    if not score.significant_gain:
        worse = "is lower than before" if (score.value or 0) < 0 else "may be chance"
        found.append(f"The gain is not significant: on {figures['n']} test rows the score {worse}.")
    recall = figures["after"]["recall"]["value"]
    return found + losses(figures["gain"]) + under_floor(recall, min_recall, "on test rows")


def losses(gain: Mapping[str, Any]) -> list[str]:
    """A sentence for each term of the score that fell significantly."""
    return [
        f"The {name.replace('_', ' ')} is lower than before: {change(gain[name])}."
        for name in METRICS[1:4]
        if _difference(gain[name]).significant_loss
    ]


def under_floor(recall: float | None, min_recall: float, where: str) -> list[str]:
    if recall is None or recall >= min_recall - 1e-9:
        return []
    return [f"The recall {where} is {recall:.3f}, under min_recall ({min_recall})."]


def _difference(figure: Mapping[str, Any]) -> Difference:
    return Difference(**{field.name: figure[field.name] for field in fields(Difference)})
