"""Figures and terms as people read them, in the terminal and in reports alike."""

import math
from collections.abc import Iterable, Mapping, Sequence
from difflib import unified_diff

from ..data.progress import printable
from ..data.scales import BINARY, Scale
from ..metrics.intervals import ALPHA, Difference, Estimate

LABEL_METRICS = ("balanced_accuracy", "specificity", "recall")
TERMS = {
    "specificity": "of the outputs that people failed, the share that the judge fails",
    "recall": "of the outputs that people passed, the share that the judge passes",
    "reasoned_specificity": "of those that people failed, the share failed for the same reason",
    "reason_agreement": "where the judge gives people's label, how often it gives their reason",
    "balanced_accuracy": "the mean of specificity and recall; guessing gives 0.5",
    "accuracy": "the share of rows on which the judge gives people's label",
    "kappa": "agreement with people beyond chance: 0 is none, and 1 is perfect",
    "weighted_kappa": "agreement with people beyond chance, from 0 to 1; a near miss counts less",
    "within_one": "the share of rows graded at most one grade away from people's",
    "reasoned_accuracy": "of the rows with a rationale, the share with people's label and reason",
    "agreement": "the share of pairs in which the judge prefers what people preferred",
    "order_flips": "how often swapping the two outputs changes the verdict; lower is better",
    "longer_judge": "how often the judge prefers the longer text",
    "longer_people": "how often people prefer the longer text",
}
_NAMES = {"longer_judge": "judge picks longer", "longer_people": "people pick longer"}
_MOVES = {"order_flips": ("worse", "better"), "longer_judge": ("higher", "lower")}
STOPPED = {
    "targets": "every target was met",
    "rounds": "it reached max_rounds",
    "budget": "it reached its budget of calls",
    "spent": "it had made all the calls that it was allowed",
    "no_mistakes": "no training row was left to learn from",
    "stalled": "its last rounds gained nothing",
    "failed": "a model gave no usable reply",
}
PARTS = {"new_week": "The new week alone", "older": "The older rows alone"}


def term(name: str, scale: Scale = BINARY) -> str:
    """What a metric means."""
    return scale.words.terms.get(name) or TERMS.get(name, "")


def named(metric: str) -> str:
    """A metric's key in words."""
    return _NAMES.get(metric, metric.replace("_", " "))


def interval(figure: Estimate) -> str:
    if figure.value is None:
        return "undefined"
    if figure.low is None:
        return f"{figure.value:.3f}"
    return f"{figure.value:.3f} [{figure.low:.2f}, {figure.high:.2f}]"


def change(figure: Difference) -> str:
    if figure.value is None:
        return "undefined"
    if figure.p is None:
        return f"{figure.value:+.3f}"
    # Rounding must not take p up to the level that it is under.
    rounded = min(figure.p, ALPHA - 0.001) if figure.p < ALPHA else figure.p
    p = "p<0.001" if figure.p < 0.001 else f"p={rounded:.3f}"
    if figure.low is None or figure.high is None:
        return f"{figure.value:+.3f} {p}"
    return f"{figure.value:+.3f} [{_limit(figure.low)}, {_limit(figure.high)}] {p}"


def probability(value: float) -> str:
    """To three digits of its distance from 0 or 1, since a cutoff may lie very near either."""
    near = min(value, 1 - value)
    return f"{round(value, 2 - math.floor(math.log10(near))) if near else value:.12g}"


def direction(figure: Difference) -> int:
    """1 for a significant gain, -1 for a significant loss, and 0 for what may be chance."""
    return figure.significant_gain - figure.significant_loss


def finding(figure: Difference, metric: str = "score") -> str:
    """`direction` in words."""
    if figure.value is None:
        return ""
    up, down = _MOVES.get(metric, ("better", "worse"))
    unclear = "may be chance" if abs(figure.value) > 1e-12 else "no change"
    return {1: up, -1: down, 0: unclear}[direction(figure)]


def _limit(value: float) -> str:
    """Never rounded to zero, since the side of zero that it lies on decides the words."""
    if not value:
        return "0.00"
    return f"{value:+.2f}" if abs(value) >= 0.005 else f"{value:+.1g}"


def assigned(overrides: Mapping[str, object]) -> str:
    """A run's overrides, as `--set` takes them."""
    return " ".join(
        f"{key}={str(value).lower() if value is None or isinstance(value, bool) else value}"
        for key, value in overrides.items()
    )


def plural(count: int, noun: str) -> str:
    return f"{count:,} {noun}{'' if count == 1 else 's'}"


def listed(parts: Sequence[str]) -> str:
    return " and ".join(filter(None, [", ".join(parts[:-1]), *parts[-1:]]))


def printed(answer: str, rows: Sequence[Sequence[str]], more: Iterable[str] = ()) -> str:
    """A result as Python prints it: its answer, a table, and further lines."""
    widths = [max(map(len, column)) for column in zip(*rows, strict=True)]
    table = "\n".join("  ".join(map(str.ljust, row, widths)).rstrip() for row in rows)
    return printable("\n\n".join(filter(None, [answer, table, "\n".join(more)])))


def price(amount: float | None) -> str:
    """Dollars for a thousand items: to the cent, or to two digits where that says more."""
    if amount is None:
        return "unknown"
    decimals = 2 if amount >= 0.1 or not amount else 1 - math.floor(math.log10(amount))
    return f"${amount:,.{decimals}f}"


def dollars(amount: float | None) -> str:
    if amount is None:
        return "unknown"
    return f"${amount:.4f}" if amount >= 0.01 or not amount else f"${amount:.6f}"


def rubric_diff(old: str, new: str, old_name: str, new_name: str) -> str:
    """A unified diff that shows the whole rubric, since rubrics are short. Empty if equal."""
    before, after = old.split("\n"), new.split("\n")
    context = len(before) + len(after)
    lines = list(unified_diff(before, after, old_name, new_name, n=context, lineterm=""))
    return "\n".join(lines[:2] + lines[3:])
