"""Trying the meta-judge before it is trusted, and fitting a small one's cutoff."""

from collections.abc import Sequence
from itertools import cycle, islice
from random import Random
from typing import Any

import numpy as np

from ..data.files import digest
from ..data.rows import Row
from ..models.replies import Failure
from ..programs.meta_judge import MetaJudge
from ..programs.runtime import log_odds
from .cutoffs import best_cut, chance
from .proposals import worded_alike

# A row, a reason for failing it, and whether that is the person's.
_Pair = tuple[Row, str, bool]

_UNRELATED = ("The printer has run out of paper.", "The train to the coast leaves too early.")
_FOR_A_CUTOFF = 16
SWITCHED_OFF = (
    "The meta-judge took a rationale for an unrelated remark, or for another fault than itself. So "
    "reasons are not measured. Choose another model for [model.meta_judge]."
)


def checked(meta_judge: MetaJudge, train: Sequence[Row]) -> MetaJudge | None:
    """The meta-judge, with a cutoff if it needs help, or None if it is plainly wrong."""
    rows = sorted((row for row in train if row.explained), key=lambda row: digest(row.id))
    if meta_judge.model().profile.needs_help:
        meta_judge = _with_cutoff(meta_judge, rows)
    plain: list[_Pair] = []
    for row, unrelated in zip(rows, _UNRELATED, strict=False):
        plain += [(row, row.rationale, True), (row, unrelated, False)]
    answers = _answers(meta_judge, plain)
    for kind in (True, False):
        said = [found["agree"] for found, same in answers if same == kind]
        if said and kind not in said:
            return None
    return meta_judge


def _with_cutoff(meta_judge: MetaJudge, rows: Sequence[Row]) -> MetaJudge:
    """Two wordings of one complaint should agree, and two different complaints should not.

    A repeat of the same words is agreed with so surely that it would lift the cutoff too far.
    """
    rng, groups, pairs = Random(0), worded_alike(rows), list[_Pair]()
    varied = [group for group in groups if len(group.typical(2)) > 1]
    for at, group in enumerate(islice(cycle(varied or groups), _FOR_A_CUTOFF)):
        note, own = rng.choice(group.notes), {row.id for row in group.rows}
        said = {other.text for other in group.notes if other.row.rationale == note.row.rationale}
        alike = [other.text for other in group.typical(8) if other.text not in said]
        words = note.text.split()
        like = rng.choice(alike or [" ".join(words[: max(8, len(words) // 2)])])
        others = [row.rationale for g in groups for row in g.rows if row.id not in own]
        unlike = rng.choice(others) if others else _UNRELATED[at % len(_UNRELATED)]
        pairs += [(note.row, like, True), (note.row, unlike, False)]
    answers = _answers(meta_judge, pairs)
    same, chances = np.array([s for _, s in answers]), [f["probability"] for f, _ in answers]
    if None in chances or len(set(chances)) < 2 or same.all() or not same.any():
        return meta_judge
    meta_judge = meta_judge.copied()
    meta_judge.cutoff = chance(best_cut(same, np.array(list(map(log_odds, chances)))))
    return meta_judge


def _answers(meta_judge: MetaJudge, pairs: Sequence[_Pair]) -> list[tuple[dict[str, Any], bool]]:
    """Each usable reply, and what it should have said."""
    model = meta_judge.model()

    found = model.each(
        lambda pair: meta_judge.compare(model, *pair[:2]), pairs, "Trying the meta-judge", "pair"
    )
    return [
        (f, pair[2]) for f, pair in zip(found, pairs, strict=True) if not isinstance(f, Failure)
    ]
