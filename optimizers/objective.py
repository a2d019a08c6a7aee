"""What makes one rubric better than another, and when one is good enough."""

from collections.abc import Mapping, Sequence

from ..data.scales import ERROR, Scale
from ..data.settings import TuneSettings
from ..metrics.alignment import Outcome, alignment, row_weights
from ..programs.assess import Judged

Metrics = Mapping[str, float | None]

# The usual targets are for PASS and FAIL, and would end another search on its reasons alone.
_OWN_TARGETS = ("weighted_kappa", "within_one", "accuracy", "agreement", "score")


def objective(judged: Sequence[Judged]) -> float:
    """Balanced accuracy, in which a FAIL that is caught for the wrong reason counts half.

    Grades go by weighted kappa and pairs by agreement, and a wrong reason costs them as much. A
    choice that flips with the order is half right. An ERROR is a miss.
    """
    scale, outcomes = judged[0].row.on_scale, [item.outcome for item in judged]
    labels = alignment(outcomes, errors_as_misses=True, scale=scale)[scale.headline] or 0
    rows = zip(outcomes, row_weights(outcomes).tolist(), strict=True)
    faulty = [(o, weight) for o, weight in rows if scale.needs_reason(o.human)]
    lost = sum(weight * _overrated(o) for o, weight in faulty) / (sum(w for _, w in faulty) or 1)
    # Rounded, so that two equal figures are not told apart by the order of a sum.
    return round(labels - lost, 10)


def _overrated(outcome: Outcome) -> float:
    """By how much the label alone overrates a verdict. FAILs are half of balanced accuracy."""
    flipped = outcome.flipped and outcome.judge != ERROR
    luck = (0.5 if outcome.judge == outcome.human else -0.5) * flipped
    return luck + 0.25 * (outcome.match in ("different", "error"))


def shortfall(metrics: Metrics, settings: TuneSettings) -> float:
    """How far recall is under its floor. Pairs, and grades with no `pass_from`, have none."""
    recall = metrics.get("recall")
    return 0 if recall is None else round(max(0, settings.min_recall - recall), 10)


def beats_chance(metrics: Metrics, scale: Scale) -> bool:
    """False for a judge that gives everything one label, or tosses a coin."""
    return (metrics[scale.headline] or 0) > scale.chance + 1e-9 and metrics.get("order_flips") != 1


def meets_targets(metrics: Metrics, scale: Scale, settings: TuneSettings) -> bool:
    """Whether each target is met. One whose metric is undefined is passed over."""
    targets: dict[str, float] = {str(name): value for name, value in settings.targets.items()}
    suited = any(name in targets and name in metrics for name in _OWN_TARGETS)
    if targets and scale.target and not suited:
        targets[scale.headline] = scale.target
    met = [v >= goal - 1e-9 for n, goal in targets.items() if (v := metrics.get(n)) is not None]
    usable = beats_chance(metrics, scale) and not shortfall(metrics, settings)
    return bool(met) and all(met) and usable
