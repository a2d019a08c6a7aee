"""The focus set: the judge's mistakes that the reflector is shown, and anchors beside them."""

from collections.abc import Iterable, Sequence
from dataclasses import dataclass
from itertools import zip_longest
from random import Random
from typing import Any

from ..data.files import to_json
from ..data.rows import Row
from ..models.model import estimate_tokens
from ..programs.assess import Judged

KINDS = ("missed_fail", "false_fail", "wrong_reason")
_ITEM = ("context", "output")


@dataclass(frozen=True)
class Focus:
    """Mistakes and anchors, and whether the reflector may read their rationales."""

    mistakes: tuple[Judged, ...] = ()
    anchors: tuple[Judged, ...] = ()
    with_rationales: bool = True
    tokens: int = 0
    too_strict: bool = False

    def cases(self, items: Sequence[Judged]) -> list[dict[str, Any]]:
        """Rows as the reflector sees them."""
        return [_judged_case(item, self.with_rationales, self.tokens) for item in items]


def build_focus(
    judged: Sequence[Judged], *, tokens: int, anchors: int, with_rationales: bool, rng: Random
) -> Focus:
    """Take mistakes of each kind in turn, while they fit in `tokens`.

    Rows whose reasons were not measured can have no wrong reason, which makes vanilla's set.
    """
    shuffled = rng.sample(list(judged), len(judged))

    def within(items: Sequence[Judged], room: int) -> tuple[Judged, ...]:
        cases = (_judged_case(item, with_rationales, tokens) for item in items)
        return tuple(items[: len(_fitting(cases, room))])

    mistakes = within(_in_turn([[j for j in shuffled if j.mistake == k] for k in KINDS]), tokens)
    right = [item for item in shuffled if item.mistake is None]
    by_label = [[item for item in right if item.row.label == label] for label in ("PASS", "FAIL")]
    return Focus(
        mistakes, within(_in_turn(by_label)[:anchors], tokens // 2), with_rationales, tokens
    )


def cases_within(rows: Sequence[Row], room: int, tokens: int) -> list[dict[str, Any]]:
    """The first rows that fit, as the reflector sees them before any is judged."""
    return _fitting((_case(row, True, tokens) for row in rows), room)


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


def _judged_case(item: Judged, with_rationale: bool, tokens: int) -> dict[str, Any]:
    said = {
        "judge_label": item.verdict.label,
        "judge_reason": _clipped(item.verdict.reason, tokens),
    }
    case = {"row": item.row.id, "mistake": item.mistake} | _case(item.row, with_rationale, tokens)
    return {name: value for name, value in (case | said).items() if value or name in _ITEM}


def _case(row: Row, with_rationale: bool, tokens: int) -> dict[str, Any]:
    item = {name: _clipped(getattr(row, name), tokens) for name in _ITEM}
    why = {"rationale": _clipped(row.rationale, tokens)} if with_rationale and row.rationale else {}
    return {"row": row.id, **item, "human_label": row.label, **why}


def _clipped(value: object, tokens: int) -> object:
    # A byte for each token of the budget leaves one field about a quarter of it.
    text = (value if isinstance(value, str) else to_json(value)).encode()
    return value if len(text) <= tokens else f"{text[:tokens].decode(errors='ignore')}…"
