"""Which unlabelled rows a tune would learn the most from."""

from collections.abc import Sequence
from typing import Literal

from ...data.files import to_json
from ...data.rows import Row
from ...data.scales import ERROR
from ...metrics.variety import Wording
from ...programs.assess import Judged
from ...programs.runtime import log_odds
from ...programs.verdict import Verdict

Why = Literal["unsure", "uncovered", "varied"]

# In log odds from the cutoff: between about 20% and 80% where that is a half.
_UNSURE = 1.4


def informative(
    rows: Sequence[Row],
    labelled: Sequence[Row],
    count: int,
    seed: int,
    judged: Sequence[Judged] = (),
    cutoff: float = 0.5,
) -> dict[str, Why]:
    """The ids of `count` of the rows, and why each is worth rating.

    `judged` has a judge's verdicts on some of them. Up to a third are then rows that it is unsure
    of, and up to a third rows that no clause covers: it finds no fault in them, and their wording
    is unlike that of the rows in which people found none. The others are varied.
    """
    if not rows or count <= 0:
        return {}
    everything = [*rows, *labelled]
    contexts = [r.context if isinstance(r.context, str) else to_json(r.context) for r in everything]
    wording = Wording(contexts, [row.output for row in everything])
    places, known = {row.id: at for at, row in enumerate(rows)}, range(len(rows), len(everything))
    verdicts = {places[j.row.id]: j.verdict for j in judged if j.verdict.label != ERROR}
    share, scale = -(-count // 3), rows[0].on_scale

    margins = {at: _margin(verdict, cutoff) for at, verdict in verdicts.items()}
    unsure = sorted((at for at in margins if margins[at] < _UNSURE), key=margins.__getitem__)
    chosen: dict[int, Why] = dict.fromkeys(wording.best_varied(unsure, share, seed), "unsure")

    faultless = [at for at, v in verdicts.items() if not scale.needs_reason(v.label)]
    cleared = [at for at in known if not scale.needs_reason(everything[at].label)]
    uncovered = wording.unfamiliar([at for at in faultless if at not in chosen], cleared)
    room = min(share, count - len(chosen))
    chosen |= dict.fromkeys(wording.best_varied(uncovered, room, seed), "uncovered")

    rest = [at for at in range(len(rows)) if at not in chosen]
    varied = wording.varied(rest, [*known, *chosen], count - len(chosen), seed)
    chosen |= dict.fromkeys(varied, "varied")
    return {rows[at].id: why for at, why in chosen.items()}


def _margin(verdict: Verdict, cutoff: float) -> float:
    """How far the verdict is from being another one. With nothing to tell by, it is sure."""
    if getattr(verdict, "flipped", False):
        return 0
    if verdict.probability is None:
        return _UNSURE
    return abs(log_odds(verdict.probability) - log_odds(cutoff))
