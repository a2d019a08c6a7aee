"""What a rubric's metrics come to, and when they are good enough."""

from collections.abc import Mapping

from ..data.settings import TuneSettings

Metrics = Mapping[str, float | None]

# The usual targets are for PASS and FAIL, and would end another search on its reasons alone. So
# these hold too, unless `targets` names one of `_OWN_TARGETS`.
_HEADLINE_TARGETS = {"weighted_kappa": 0.9, "agreement": 0.95}
_OWN_TARGETS = ("weighted_kappa", "within_one", "accuracy", "agreement", "score")
_MOST_FLIPS = 0.1


def rank(metrics: Metrics, settings: TuneSettings) -> float:
    """`score`, less the amount by which recall falls short of the floor."""
    # Rounded, so that two equal ranks are not told apart by the order of a sum.
    return round((metrics["score"] or 0) - shortfall(metrics, settings), 10)


def shortfall(metrics: Metrics, settings: TuneSettings) -> float:
    """How far recall is under its floor. Pairs, and grades with no `pass_from`, have none."""
    recall = metrics.get("recall")
    return 0 if recall is None else max(0, settings.min_recall - recall)


def beats_chance(metrics: Metrics) -> bool:
    """False for a judge that gives everything one label, or tosses a coin."""
    if "weighted_kappa" in metrics:
        return (metrics["weighted_kappa"] or 0) > 1e-9
    if "agreement" in metrics:
        return (metrics["agreement"] or 0) > 0.5 + 1e-9 and metrics["order_flips"] != 1
    return (metrics["specificity"] or 0) + (metrics["recall"] or 0) > 1 + 1e-9


def meets_targets(metrics: Metrics, settings: TuneSettings) -> bool:
    """Whether each target is met. One whose metric is undefined is passed over."""
    targets: dict[str, float] = {str(name): value for name, value in settings.targets.items()}
    if targets and not any(name in targets and name in metrics for name in _OWN_TARGETS):
        targets |= _HEADLINE_TARGETS
        if (metrics.get("order_flips") or 0) > _MOST_FLIPS + 1e-9:
            return False
    met = [
        value >= target - 1e-9
        for name, target in targets.items()
        if (value := metrics.get(name)) is not None
    ]
    return bool(met) and all(met) and beats_chance(metrics)
