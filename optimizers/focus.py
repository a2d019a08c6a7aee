"""The focus set: the judge's mistakes that the reflector is shown, and anchors beside them."""

from collections.abc import Sequence
from dataclasses import dataclass
from itertools import zip_longest
from random import Random
from typing import Any

from ..data.files import to_json
from ..programs.assess import Judged
from ..programs.lm.model import estimate_tokens

KINDS = ("missed_fail", "false_fail", "wrong_reason")


@dataclass(frozen=True)
class Focus:
    """Mistakes and anchors, and whether the reflector may read their rationales."""

    mistakes: tuple[Judged, ...] = ()
    anchors: tuple[Judged, ...] = ()
    with_rationales: bool = True
    tokens: int = 0

    def cases(self, items: Sequence[Judged]) -> list[dict[str, Any]]:
        """Rows as the reflector sees them."""
        return [_case(item, self.with_rationales, self.tokens) for item in items]


def build_focus(
    judged: Sequence[Judged], *, tokens: int, anchors: int, with_rationales: bool, rng: Random
) -> Focus:
    """Take mistakes of each kind in turn, while they fit in `tokens`.

    Rows whose reasons were not measured can have no wrong reason, which makes vanilla's set.
    """
    shuffled = rng.sample(list(judged), len(judged))

    def within(items: Sequence[Judged], room: int) -> tuple[Judged, ...]:
        kept: list[Judged] = []
        for item in items:
            room -= estimate_tokens(to_json(_case(item, with_rationales, tokens)))
            if room < 0 and kept:
                break
            kept.append(item)
        return tuple(kept)

    mistakes = within(_in_turn([[j for j in shuffled if j.mistake == k] for k in KINDS]), tokens)
    right = [item for item in shuffled if item.mistake is None]
    by_label = [[item for item in right if item.row.label == label] for label in ("PASS", "FAIL")]
    return Focus(
        mistakes, within(_in_turn(by_label)[:anchors], tokens // 2), with_rationales, tokens
    )


def _in_turn(groups: Sequence[Sequence[Judged]]) -> list[Judged]:
    return [item for turn in zip_longest(*groups) for item in turn if item]


def _case(item: Judged, with_rationale: bool, tokens: int) -> dict[str, Any]:
    def clipped(value: object) -> object:
        # A character for each token of the budget leaves one field about a quarter of it.
        text = value if isinstance(value, str) else to_json(value)
        return value if len(text) <= tokens else f"{text[:tokens]}…"

    row = item.row
    case = {
        "row": row.id,
        "mistake": item.mistake,
        "context": clipped(row.context),
        "output": clipped(row.output),
        "human_label": row.label,
        "rationale": clipped(row.rationale) if with_rationale and row.rationale else None,
        "judge_label": item.verdict.label,
        "judge_reason": clipped(item.verdict.reason) or None,
    }
    return {name: value for name, value in case.items() if value is not None}
