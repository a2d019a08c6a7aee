"""Fitting the probability of FAIL over which an item fails."""

import math
from collections.abc import Mapping, Sequence
from dataclasses import replace

import numpy as np

from ..data.rows import Row
from ..data.scales import ERROR, PASS
from ..metrics.separation import best_cut
from ..programs.assess import Judged
from ..programs.frozen import WHOLE
from ..programs.runtime import log_odds
from .edits import Draft
from .evaluator import Evaluator
from .evidence import failed, has_probabilities, scores, separates_better

FOLDS = 5
# In standard errors. Noise gives a judge that needs no cutoff this much once in twenty.
_CLEAR = 1.645
# And a recall that is on its floor falls this far under it once in ten.
_SHORT = 1.282
# A few PASSes tell little of one clause's spread, so that of all the clauses counts as this many
# more. And in log odds, the least spread: some models give every PASS the same probability.
_SHARED_ROWS, _LEAST_SPREAD = 10, 0.5
# In spreads. A steady clause's FAILs lie far past this, and would pull the margin over another's.
_FARTHEST = 6


def with_cutoffs(
    evaluator: Evaluator,
    draft: Draft,
    rows: Sequence[Row],
    min_recall: float,
    title: str,
    *,
    more: Sequence[Row] = (),
    always: bool = False,
    few: bool = False,
) -> tuple[Draft, list[Judged]]:
    """The draft at its best cutoffs, and each row as judged by cutoffs fitted on the others.

    A draft's cutoffs by clause move together. One that has none keeps the model's own labels,
    unless those are clearly worse or `always` is set. `more` are rows to fit on, and not to score.
    `few` says that no other rows can confirm a gain, so low recall alone does not earn a cutoff.
    """
    scored = {row.id for row in rows}
    more = [row for row in more if row.id not in scored]
    if draft.form == "whole":
        draft = replace(draft, cutoffs={})
    own, extra = evaluator.labels(draft, rows, title), evaluator.labels(draft, more, title)
    if not has_probabilities([*own, *extra]) or (draft.form == "clauses" and not draft.cutoffs):
        return draft, own
    # Dealt by label, so that every fold leaves both labels to fit on.
    order = sorted(range(len(own)), key=lambda at: own[at].row.label)
    crossed = list(own)
    for fold in range(FOLDS):
        held = set(order[fold::FOLDS])
        others = [item for at, item in enumerate(own) if at not in held]
        fitted = _fitted(draft, [*others, *extra], min_recall)
        for at, item in zip(held, evaluator.labels(fitted, [rows[at] for at in held]), strict=True):
            crossed[at] = item
    lead = separates_better(own, crossed, labels=True)
    mends_recall = _recall(own) < min_recall <= _recall(crossed)
    if few and mends_recall and lead.z < 1:
        error = math.sqrt(min_recall * (1 - min_recall) / int((~failed(own)).sum()))
        mends_recall = _recall(own) + _SHORT * error < min_recall
    if always or draft.cutoffs or mends_recall or lead.z >= _CLEAR:
        return _fitted(draft, [*own, *extra], min_recall), crossed
    return draft, own


def clause_cutoffs(answers: Mapping[str, Sequence[Judged]], min_recall: float) -> dict[str, float]:
    """For each clause a cutoff that is as many of its own spreads over its usual PASS.

    A model leans differently on each clause, and wavers more on some. With one margin for all,
    those would cause most of the false FAILs, and the steady ones would never fire.
    """
    rows = zip(*answers.values(), strict=True)
    usable = [row for row in rows if all(item.verdict.label != ERROR for item in row)]
    fails = failed([row[0] for row in usable])
    if fails.all() or not fails.any():
        return dict.fromkeys(answers, 0.5)
    odds = np.array([scores(row, by_probability=True) for row in usable])
    passes = odds[~fails]
    usual, own = passes.mean(axis=0), passes.var(axis=0)
    variance = (len(passes) * own + _SHARED_ROWS * own.mean()) / (len(passes) + _SHARED_ROWS)
    spread = np.maximum(np.sqrt(variance), _LEAST_SPREAD)
    over = np.minimum(((odds - usual) / spread).max(axis=1), _FARTHEST)
    margin = best_cut(fails, over, min_recall)
    return dict(zip(answers, map(chance, usual + margin * spread), strict=True))


def chance(odds: float) -> float:
    """The probability for log odds, kept inside what a reply's own can reach."""
    return float(f"{1 / (1 + math.exp(-min(max(odds, -16), 16))):.10g}")


def _fitted(draft: Draft, judged: Sequence[Judged], min_recall: float) -> Draft:
    usable = [item for item in judged if item.verdict.label != ERROR]
    if len({item.row.label for item in usable}) < 2:
        return draft
    shift = best_cut(failed(usable), scores(usable, by_probability=True), min_recall)
    cutoffs = draft.cutoffs or {WHOLE: 0.5}
    return replace(draft, cutoffs={key: chance(log_odds(c) + shift) for key, c in cutoffs.items()})


def _recall(judged: Sequence[Judged]) -> float:
    passed = [item.verdict.label == PASS for item in judged if item.row.label == PASS]
    return sum(passed) / len(passed)
