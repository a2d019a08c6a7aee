"""The plain sentences that open a result, in counts of rows, and what speaks against a judge."""

from collections import Counter
from collections.abc import Mapping, Sequence

from ..data.scales import ERROR, Scale
from ..metrics.alignment import Outcome
from ..metrics.intervals import Difference
from .wording import change, direction, plural

Outcomes = Sequence[Outcome]
_WATCHED = (
    *("specificity", "recall", "reasoned_specificity"),
    *("weighted_kappa", "agreement", "reasoned_accuracy"),
)


def performance(scale: Scale, now: Outcomes, before: Outcomes | None = None) -> str:
    """What a judge does, to follow "it". With `before`, each count is set against that one."""

    def moved(count: int, earlier: int) -> str:
        if before is None:
            return ""
        if count == earlier:
            return ", as before"
        return f", {'up' if count > earlier else 'down'} from {earlier:,}"

    old = before or ()
    counts = (scale.counts(Counter((o.human, o.judge) for o in each)) for each in (now, old))
    parts = [
        f"{new.verb} {new.part:,} of {plural(new.whole, new.noun)}{moved(new.part, was.part)}"
        for new, was in zip(*counts, strict=True)
    ]
    # Reasons are news only where they account for a change that the labels do not.
    same, same_before = _same_reason(now), _same_reason(old)
    if before is not None and same != same_before and _right(now) == _right(old):
        parts.append(f"gives people's reason for {same:,}{moved(same, same_before)}")
    if errors := sum(o.judge == ERROR for o in now):
        parts.append(f"gives no verdict on {errors:,}")
    return ", and ".join(filter(None, [", ".join(parts[:-1]), parts[-1]]))


def standing(scale: Scale, gain: Mapping[str, Difference], lead: float, rows: str) -> str:
    """Whether a judge is better than the one before it, to follow "The tuned judge".

    `lead` is its gain in the search's objective. A score can be raised by strictness alone.
    """
    labels = direction(gain[scale.headline])
    if lead < 0:
        return "is worse" if labels < 0 else f"did worse, though on {rows} that may be chance"
    if not lead:
        return "does no better"
    if surely_better(scale, gain):
        return "is better"
    return f"did better, but on {rows} that may be chance"


def surely_better(scale: Scale, gain: Mapping[str, Difference]) -> bool:
    """Whether its labels are significantly better, or its reasons are and its labels no worse."""
    labels, reasons = gain[scale.headline], gain[scale.reasoned]
    return direction(labels) > 0 or (direction(reasons) > 0 and (labels.value or 0) > -1e-12)


def _right(outcomes: Outcomes) -> int:
    return sum(o.human == o.judge for o in outcomes)


def _same_reason(outcomes: Outcomes) -> int:
    return sum(o.match == "same" for o in outcomes)


def losses(gain: Mapping[str, Difference]) -> list[str]:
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
