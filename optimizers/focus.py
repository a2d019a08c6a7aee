"""The focus set: the judge's mistakes that the reflector is shown, and anchors beside them."""

from collections.abc import Iterable, Sequence
from dataclasses import dataclass
from itertools import zip_longest
from random import Random
from typing import Any

from ..data.criteria import Shape
from ..data.files import to_json
from ..data.inputs import Inputs
from ..data.rows import Row
from ..data.scales import BINARY
from ..models.model import estimate_tokens
from ..programs.assess import MISTAKES, Judged
from ..programs.reflector import CASE_FIELDS
from .excerpts import excerpt, shared_out, size

KINDS = MISTAKES["binary"]


@dataclass(frozen=True)
class Focus:
    """Mistakes and anchors, and whether the reflector may read their rationales.

    With no `inputs`, a row has the usual ones for its scale.
    """

    mistakes: tuple[Judged, ...] = ()
    anchors: tuple[Judged, ...] = ()
    with_rationales: bool = True
    tokens: int = 0
    too_strict: bool = False
    inputs: Inputs | None = None

    def cases(self, items: Sequence[Judged]) -> list[dict[str, Any]]:
        """Rows as the reflector sees them."""
        return [_judged_case(j, self.with_rationales, self.tokens, self.inputs) for j in items]


def build_focus(
    judged: Sequence[Judged],
    *,
    tokens: int,
    anchors: int,
    with_rationales: bool,
    rng: Random,
    inputs: Inputs | None = None,
) -> Focus:
    """Take mistakes of each kind in turn, while they fit in `tokens`.

    Rows whose reasons were not measured can have no wrong reason, which makes vanilla's set.
    """
    shuffled = rng.sample(list(judged), len(judged))
    scale = judged[0].row.on_scale if judged else BINARY

    def within(items: Sequence[Judged], room: int) -> tuple[Judged, ...]:
        cases = (_judged_case(item, with_rationales, tokens, inputs) for item in items)
        return tuple(items[: len(_fitting(cases, room))])

    by_kind = [[item for item in shuffled if item.mistake == k] for k in MISTAKES[scale.kind]]
    right = [item for item in shuffled if item.mistake is None]
    by_label = [[item for item in right if item.row.label == label] for label in scale.labels[::-1]]
    shown = within(_in_turn(by_label)[:anchors], tokens // 2)
    return Focus(within(_in_turn(by_kind), tokens), shown, with_rationales, tokens, inputs=inputs)


def cases_within(
    rows: Sequence[Row], room: int, tokens: int, inputs: Inputs | None = None
) -> list[dict[str, Any]]:
    """The first rows that fit, as the reflector sees them before any is judged."""
    return _fitting((_case(row, row.rationale, "", tokens, inputs) for row in rows), room)


def _fitting(cases: Iterable[dict[str, Any]], room: int) -> list[dict[str, Any]]:
    kept: list[dict[str, Any]] = []
    for case in cases:
        room -= estimate_tokens(to_json(case))
        if room < 0 and kept:
            break
        kept.append(case)
    return kept


def _in_turn(groups: Sequence[Sequence[Judged]]) -> list[Judged]:
    return [item for turn in zip_longest(*groups) for item in turn if item]


def _judged_case(
    item: Judged, with_rationale: bool, tokens: int, inputs: Inputs | None
) -> dict[str, Any]:
    row, verdict = item.row, item.verdict
    # Which part of a row is kept would tell of its rationale, so vanilla's goes by the reason.
    case = _case(row, row.rationale if with_rationale else "", verdict.reason, tokens, inputs)
    said = {"judge_label": verdict.label, "judge_reason": excerpt(verdict.reason, "", tokens)}
    first = {"row": row.id} | ({"mistake": item.mistake} if item.mistake else {})
    return first | case | {name: text for name, text in said.items() if text}


def _case(
    row: Row, rationale: str, reason: str, tokens: int, inputs: Inputs | None
) -> dict[str, Any]:
    inputs = inputs or Shape.of(None, row.on_scale).inputs
    given = inputs.join(row.context, row.output, row.model_extra)
    item = {f"input_{n}" if n in CASE_FIELDS else n: value for n, value in given.items()}
    # A byte for each token of the budget leaves one field about a quarter of it.
    rooms = [tokens] * 2 if inputs.usual else shared_out(list(map(size, item.values())), 2 * tokens)
    cut = {name: room for name, room in zip(item, rooms, strict=True) if size(item[name]) > room}
    item |= {n: excerpt(item[n], rationale.strip() or reason, room) for n, room in cut.items()}
    notes = {
        "cut": list(cut),
        "human_label": row.label,
        "rationale": excerpt(rationale, "", tokens),
    }
    return {"row": row.id, **item} | {name: note for name, note in notes.items() if note}
