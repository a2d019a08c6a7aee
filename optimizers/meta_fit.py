"""Trying the meta-judge on pairs of reasons, and fitting its cutoff on them."""

from collections.abc import Sequence
from dataclasses import dataclass
from itertools import cycle, islice
from random import Random
from typing import Any

import numpy as np

from ..data.rows import Row
from ..metrics.separation import best_cut
from ..models.endpoint import Failure
from ..models.loop import run_each
from ..programs.meta_judge import MetaJudge
from ..programs.runtime import log_odds
from .cutoff import chance
from .faults import FaultType

# Of each kind. A few show whether it answers at all; a cutoff takes more.
_FEW, _ENOUGH = 3, 16
_UNRELATED = ("The file is saved in the wrong format.", "The font is too small to read.")


@dataclass(frozen=True)
class Fit:
    """The meta-judge with its cutoff, and what is wrong with it, if it is of no use."""

    meta_judge: MetaJudge
    fault: str | None = None


def takes_cutoff(meta_judge: MetaJudge) -> bool:
    profile = meta_judge.model().profile
    return profile.logprobs or profile.needs_help


def fit_meta_judge(meta_judge: MetaJudge, types: Sequence[FaultType]) -> Fit:
    """Two rationales of one fault type should agree, and two of different types should not."""
    if not types:
        return Fit(meta_judge)
    model = meta_judge.model()
    fitting = takes_cutoff(meta_judge)
    pairs = _pairs(types, _ENOUGH if fitting else _FEW, vary=fitting)

    async def ask(pair: tuple[Row, str, bool]) -> dict[str, Any] | Failure:
        row, reason, _ = pair
        item = {"context": row.context, "output": row.output}
        return await meta_judge.ask(model, **item, human_reason=row.rationale, judge_reason=reason)

    found = run_each(ask, pairs, model.endpoint.settings.concurrency, "Trying the meta-judge")
    usable = [(f, p[2]) for f, p in zip(found, pairs, strict=True) if not isinstance(f, Failure)]
    if not usable:
        cause = next(each.cause for each in found if isinstance(each, Failure))
        return Fit(meta_judge, f"gave no usable reply to any of {len(pairs)} pairs ({cause})")
    same, agreed = np.array([s for _, s in usable]), [bool(f["agree"]) for f, _ in usable]
    if same.all() or not same.any():
        return Fit(meta_judge)
    chances: list[Any] = [each["probability"] for each, _ in usable]
    if None not in chances and len(set(chances)) > 1:
        meta_judge = meta_judge.copied()
        meta_judge.cutoff = cutoff = chance(best_cut(same, np.array(list(map(log_odds, chances)))))
        agreed = [each > cutoff for each in chances]
    if len(set(agreed)) == 1:
        did = "agreed" if agreed[0] else "disagreed"
        return Fit(meta_judge, f"{did} on all {len(usable)} pairs of like and unlike reasons")
    return Fit(meta_judge)


def _pairs(types: Sequence[FaultType], count: int, *, vary: bool) -> list[tuple[Row, str, bool]]:
    """A row, a reason for failing it, and whether that is the person's.

    With `vary`, a like reason is in other words, as a judge's would be. A repeat of the same words
    is agreed with so surely that it would lift the cutoff over every paraphrase.
    """
    rng, pairs = Random(0), list[tuple[Row, str, bool]]()
    varied = [kind for kind in types if vary and len(kind.typical(2)) > 1]
    for at, kind in enumerate(islice(cycle(varied or types), count)):
        note = rng.choice(kind.notes)
        own, words = {row.id for row in kind.rows}, note.text.split()
        said = {other.text for other in kind.notes if other.row.rationale == note.row.rationale}
        alike = [other.text for other in kind.typical(8) if other.text not in said]
        like = rng.choice(alike or [" ".join(words[: max(8, len(words) // 2)])])
        others = [row.rationale for t in types for row in t.rows if row.id not in own]
        unlike = rng.choice(others) if others else _UNRELATED[at % len(_UNRELATED)]
        pairs += [(note.row, like if vary else note.row.rationale, True), (note.row, unlike, False)]
    return pairs
