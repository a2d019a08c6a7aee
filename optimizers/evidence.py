"""What the same rows say of one judge against another."""

from collections.abc import Sequence

import numpy as np

from ..data.scales import BINARY, ERROR, FAIL, PASS
from ..metrics.alignment import Floats
from ..metrics.separation import Flags, Lead, choice_lead, kappa_lead, separation_lead, share_lead
from ..programs.assess import Judged
from ..programs.runtime import log_odds


def failed(judged: Sequence[Judged]) -> Flags:
    return np.array([item.row.label == FAIL for item in judged], dtype=bool)


def has_probabilities(judged: Sequence[Judged]) -> bool:
    """Of FAIL, so never for grades or pairs."""
    usable = [j.verdict for j in judged if j.verdict.label != ERROR and j.row.on_scale.binary]
    return bool(usable) and all(verdict.probability is not None for verdict in usable)


def scores(judged: Sequence[Judged], *, by_probability: bool) -> Floats:
    """How strongly the judge fails each row. An ERROR is as wrong as can be."""

    def score(item: Judged) -> float:
        if item.verdict.label == ERROR:
            wrong = item.row.label == PASS
            return (np.inf if wrong else -np.inf) if by_probability else wrong
        if by_probability:
            return log_odds(item.verdict.probability or 0)
        return item.verdict.label == FAIL

    return np.array([score(item) for item in judged], dtype=float)


def separates_better(old: Sequence[Judged], new: Sequence[Judged], *, labels: bool = False) -> Lead:
    """By probabilities where both have them, so that a judge gains nothing by being stricter.

    Grades go by weighted kappa, and pairs by agreement over both orders. With `labels`, only the
    verdicts that are reported count.
    """
    scale = old[0].row.on_scale if old else BINARY
    if not scale.binary:
        before, after = ([item.outcome for item in side] for side in (old, new))
        if scale.kind == "graded":
            return kappa_lead(scale, before, after)
        return choice_lead(before, after, both_orders=not labels)
    known = not labels and has_probabilities(old) and has_probabilities(new)
    sides = (scores(side, by_probability=known) for side in (old, new))
    return separation_lead(failed(old), *sides)


def reasons_better(old: Sequence[Judged], new: Sequence[Judged]) -> Lead:
    """In the share of rows with a rationale that get the person's label for the person's reason.

    With probabilities only the rows that both catch count, or a lower cutoff would be a gain.
    """
    pairs = [pair for pair in zip(old, new, strict=True) if pair[0].row.explained]
    if has_probabilities(old) and has_probabilities(new):
        pairs = [pair for pair in pairs if all(item.comparable for item in pair)]
    sides = ([pair[side].match == "same" for pair in pairs] for side in (0, 1))
    return share_lead(*(np.array(side, dtype=bool) for side in sides))


def gain(old: Sequence[Judged], new: Sequence[Judged]) -> float:
    """In standard errors: better separation, or better reasons with separation no worse."""
    lead = separates_better(old, new)
    return max(lead.z, reasons_better(old, new).z) if lead.value >= 0 else lead.z
