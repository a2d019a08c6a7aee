"""Recognising a change that a person rejected, when it comes back in other words."""

import re
from collections.abc import Iterable, Sequence
from functools import cache, cached_property
from statistics import fmean
from typing import Any

from ..data.rejected import RejectedChange, RejectedText
from ..data.rows import Row
from .edits import Change
from .faults import fault_types

# The `likeness` from which two wordings are one clause.
ALIKE = 0.6
# The share of a clause's telling letters that a rationale holds, when it names the same fault.
_NAMED = 0.5
_WORD = re.compile(r"\w+")
_OF_ANY_CLAUSE = (
    "fail fails failed pass passes reject rejects mark flag output outputs reply replies response "
    "responses answer answers text contain contains include includes mention mentions state states "
    "say says make makes give gives use uses does doesn t s 실패 통과 출력 출력은 출력이 답변 "
    "답변은 답변이 경우 실패다 실패로 실패입니다 처리한다 판정한다"
)


class Vetoes:
    """A change is a rejected one if it is worded alike, or was made from the same rows."""

    def __init__(self, rejected: Sequence[str], train: Sequence[Row]) -> None:
        self._rejected = [
            each.change if isinstance(each, RejectedText) else RejectedChange(text=each)
            for each in rejected
            if each.strip()
        ]
        self._train = train
        self._rationales = {row.id: row.rationale for row in train}

    def against(self, change: Change, rubric: str) -> RejectedChange | None:
        """The rejected change that this edit to `rubric` repeats."""
        for veto in self._rejected:
            if "remove" in (veto.op, change.op):
                if (veto.op, veto.text) == (change.op, change.old):
                    return veto
            elif likeness(change.new, veto.text, rubric) >= ALIKE or self._same_source(
                change, veto
            ):
                return veto
        return None

    def _same_source(self, change: Change, veto: RejectedChange) -> bool:
        """A reflector may cite every row that it was shown, so the wording says which it meant."""
        source = set(veto.rows)
        for kind in self._kinds if source else ():
            if 2 * len(kind.intersection(veto.rows)) >= len(kind):
                source |= kind
        shared = source.intersection(change.rows)
        others = set(change.rows) - shared
        if not (shared and others):
            return bool(shared)
        ours = _named(change.new, [veto.text, *(self._rationales.get(r, "") for r in shared)])
        theirs = _named(change.new, (self._rationales.get(row, "") for row in others))
        if len(shared) > len(others):
            return ours >= theirs
        return ours > theirs and ours >= _NAMED

    @cached_property
    def _kinds(self) -> list[set[str]]:
        return [{row.id for row in kind.rows} for kind in fault_types(self._train)]


def likeness(first: str, second: str, rubric: str = "") -> float:
    """From 0 to 1. Words of the rubric, which its clauses tend to share, do not count."""
    for known in (_common() | _words(rubric), _common(), frozenset[str]()):
        ours, theirs = ([_grams([w]) for w in _words(text) - known] for text in (first, second))
        if theirs:
            # Each word counts alike, so that one long word in common does not decide.
            return fmean([*_nearest(ours, theirs), *_nearest(theirs, ours)])
    return float(first == second)


def _nearest(words: Sequence[set[str]], others: Sequence[set[str]]) -> list[float]:
    return [max((2 * len(a & b) / (len(a) + len(b)) for b in others), default=0) for a in words]


def _named(clause: str, texts: Iterable[str]) -> float:
    ours = _grams(_words(clause) - _common())
    shared = (len(ours & _grams(_words(text))) for text in texts)
    return max(shared, default=0) / max(1, len(ours))


def _words(text: str) -> frozenset[str]:
    return frozenset(_WORD.findall(text.casefold()))


def _grams(words: Iterable[str]) -> set[str]:
    """Runs of letters outlast a change of ending. A Korean or Chinese character says more."""
    found: set[str] = set()
    for word in words:
        size = 2 if max(word) >= "\u3040" else 3
        found |= {f" {word}"[at : at + size] for at in range(max(1, len(word) + 2 - size))}
    return found


@cache
def _common() -> frozenset[str]:
    from sklearn.feature_extraction import text

    library: Any = text
    return frozenset(library.ENGLISH_STOP_WORDS) | _words(_OF_ANY_CLAUSE)
