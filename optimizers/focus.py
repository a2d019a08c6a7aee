"""Rows as the reflector reads them: a draft's rows, a round's focus set, and its anchors."""

from collections import Counter
from collections.abc import Iterable, Sequence
from dataclasses import dataclass
from itertools import zip_longest
from typing import Any

from ..data.files import to_json
from ..data.rows import Row
from ..metrics.variety import Wording
from ..models.model import estimate_tokens
from ..programs.assess import Judged
from ..programs.clauses import clauses
from ..programs.reflector import CASE_FIELDS
from .excerpts import excerpt, shared_out, size

Case = dict[str, Any]

# In bytes, for all of one row's inputs.
_LONGEST_ROW = 5000


@dataclass(frozen=True)
class Cases:
    """Shows rows to a reflector that reads `tokens` in a call."""

    tokens: int

    def of(self, row: Row, reason: str = "") -> Case:
        """A long input is cut to the part that the rationale, or else the `reason`, is about."""
        item = {f"input_{n}" if n in CASE_FIELDS else n: value for n, value in row.inputs.items()}
        # A byte for each token leaves one row about a quarter of a call.
        limit = min(self.tokens, _LONGEST_ROW)
        rooms = dict(zip(item, shared_out(list(map(size, item.values())), limit), strict=True))
        cut = [name for name in item if size(item[name]) > rooms[name]]
        item |= {n: excerpt(item[n], row.rationale.strip() or reason, rooms[n]) for n in cut}
        notes = {
            "cut": cut,
            "human_label": row.label,
            "rationale": excerpt(row.rationale, "", limit // 2),
            "also_failed": row.rationale and row.also_failed,
        }
        return item | {name: note for name, note in notes.items() if note}

    def of_judged(self, item: Judged, rubric: str) -> Case:
        verdict = item.verdict
        said = {
            "judge_label": verdict.label,
            "judge_reason": excerpt(verdict.reason, "", min(self.tokens, _LONGEST_ROW) // 2),
            "judge_clause": _numbers(rubric).get(verdict.clause),
        }
        shown = {"mistake": item.mistake} | self.of(item.row, verdict.reason)
        return shown | {name: value for name, value in said.items() if value}


def within(cases: Iterable[Case], tokens: int) -> list[Case]:
    """The first cases that fit, and at least one."""
    kept: list[Case] = []
    for case in cases:
        tokens -= estimate_tokens(to_json(case)) + 4
        if tokens < 0 and kept:
            break
        kept.append(case)
    return kept


def focus_set(judged: Sequence[Judged]) -> list[Judged]:
    """Wrong labels, and right labels with wrong reasons. The kinds take turns, lest one be cut."""
    kinds = (*(mistake.name for mistake in judged[0].row.on_scale.mistakes), "wrong_reason")
    turns = zip_longest(*([item for item in judged if item.mistake == kind] for kind in kinds))
    return [item for turn in turns for item in turn if item]


def most_like(focus: Sequence[Row], others: Sequence[Row]) -> list[Row]:
    """The other rows, those that are worded most like the focus rows first."""
    if not others:
        return []
    rows = [*focus, *others]
    wording = Wording([to_json(row.context) for row in rows], [row.output for row in rows])
    return [rows[at] for at in wording.most_like(range(len(focus)), range(len(focus), len(rows)))]


def clause_figures(judged: Sequence[Judged], rubric: str) -> list[Case]:
    """For each clause that the judge cited, how often it was right, and how it was wrong."""
    return [
        {"clause": number, **counts}
        for text, number in _numbers(rubric).items()
        if (counts := Counter(j.mistake or "right" for j in judged if j.verdict.clause == text))
    ]


def _numbers(rubric: str) -> dict[str | None, int]:
    return {clause.text: number for number, clause in enumerate(clauses(rubric), start=1)}
