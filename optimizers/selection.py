"""What a rubric's metrics come to, and when they are good enough."""

from collections.abc import Mapping

from ..data.settings import TuneSettings

Metrics = Mapping[str, float | None]


def rank(metrics: Metrics, settings: TuneSettings) -> float:
    """`score`, less the amount by which recall falls short of the floor."""
    recall = metrics["recall"]
    shortfall = 0 if recall is None else max(0, settings.min_recall - recall)
    # Rounded, so that two equal ranks are not told apart by the order of a sum.
    return round((metrics["score"] or 0) - shortfall, 10)


def beats_chance(metrics: Metrics) -> bool:
    """False for a judge that fails everything, passes everything, or tosses a coin."""
    return (metrics["specificity"] or 0) + (metrics["recall"] or 0) > 1 + 1e-9


def meets_targets(metrics: Metrics, settings: TuneSettings) -> bool:
    """Whether each target is met. One whose metric is undefined is passed over."""
    met = [
        value >= target - 1e-9
        for name, target in settings.targets.items()
        if (value := metrics[name]) is not None
    ]
    return bool(met) and all(met) and beats_chance(metrics)
