"""Edits to a rubric: applying them, remembering where they came from, and applying them again."""

import re
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field, replace
from typing import Literal, TypeVar, cast

from ..data.criteria import slots
from ..programs.clauses import LOCK, Clause, clauses
from ..programs.frozen import Form
from ..programs.judge import Judge, ProgramJudge, normal_rubric
from ..programs.reflector import Edit

AnyJudge = TypeVar("AnyJudge", bound=Judge | ProgramJudge)


class Refused(Exception):
    """An edit cannot be made. The message completes "the edit was refused because ..."."""


@dataclass(frozen=True)
class Change:
    """An edit that names clauses by their text, so that it outlives their numbers.

    `old` is the clause that was replaced or removed or, for an add, the one that it follows.
    `rows` are the ids of the training rows that led to it. A clause that names a kind of fault is
    a fault type, and `fault` is its short name.
    """

    op: Literal["add", "replace", "remove"]
    old: str
    new: str
    rows: tuple[str, ...] = ()
    round: int = 0
    fault: str = ""

    def __str__(self) -> str:
        if self.op == "replace":
            return f'replace "{self.old}" with "{self.new}"'
        return f'{self.op} "{self.new or self.old}"'


@dataclass(frozen=True)
class Draft:
    """A rubric, the net changes that made it from its guideline, and how it is asked."""

    rubric: str
    changes: tuple[Change, ...] = ()
    form: Form = "whole"
    cutoffs: Mapping[str, float] = field(default_factory=dict[str, float], hash=False)

    def of(self, judge: AnyJudge) -> AnyJudge:
        """A copy of the judge that asks this draft."""
        return cast(AnyJudge, judge.with_rubric(self.rubric, self.form, self.cutoffs))

    def since(self, earlier: "Draft") -> list[Change]:
        """The changes that an earlier draft lacks."""
        return [change for change in self.changes if change not in earlier.changes]

    def apply(self, change: Change) -> "Draft":
        """The draft after one more change, with no cutoffs. Raises `Refused`."""
        found = clauses(self.rubric)
        texts = [clause.text for clause in found]
        target = found[texts.index(change.old)] if change.old in texts else None
        if change.op != "remove" and change.new in texts:
            raise Refused("the rubric has that clause already")
        if change.op == "add":
            rubric, expected = inserted(self.rubric, target, change.new), [*texts, change.new]
        else:
            rubric = _rewritten(self.rubric, target, change)
            texts.remove(change.old)
            expected = [*texts, change.new] if change.op == "replace" else texts
        if not expected:
            raise Refused("it would leave no clause")
        if set(slots(rubric)) != set(slots(self.rubric)):
            raise Refused("it would add or drop a {{slot}}")
        rubric = normal_rubric(rubric)
        if sorted(clause.text for clause in clauses(rubric)) != sorted(expected):
            raise Refused("it would not stand as one clause of Markdown")
        return Draft(rubric, _netted(self.changes, change), self.form)


def as_change(edit: Edit, rubric: str, rows: Sequence[str], round_number: int) -> Change:
    """The reflector's edit to `rubric`, which the `rows` of these ids led to."""
    found = clauses(rubric)
    number = edit.clause or 0
    old = found[number - 1].text if 1 <= number <= len(found) else ""
    text = re.sub(r"^(([-*+]|\d+[.)]|\[\d+\]) )+", "", " ".join(edit.text.split()))
    while LOCK.search(text):
        text = LOCK.sub("", text).strip()
    new, fault = ("", "") if edit.op == "remove" else (text, " ".join(edit.fault.split())[:80])
    return Change(edit.op, old, new, tuple(rows), round_number, fault)


def replay(guideline: str, changes: Sequence[Change]) -> tuple[Draft, list[str]]:
    """Tuned changes on top of an edited guideline, and the conflicts, where the guideline wins."""
    draft = Draft(normal_rubric(guideline))
    conflicts: list[str] = []
    for change in changes:
        if change.new in (clause.text for clause in clauses(draft.rubric)):
            continue
        try:
            draft = draft.apply(change)
        except Refused as cause:
            conflicts.append(f"The tuned edit ({change}) is left out, because {cause}.")
    return draft, conflicts


def _rewritten(rubric: str, target: Clause | None, change: Change) -> str:
    if target is None:
        raise Refused("the rubric has no such clause")
    if target.locked:
        raise Refused("the clause is locked")
    if change.op == "remove":
        return _removed(rubric, target)
    return _replaced(rubric, target, change.new)


def _netted(changes: Sequence[Change], new: Change) -> tuple[Change, ...]:
    """Fold a change to a tuned clause into the change that made the clause."""
    first = next((c for c in changes if new.op != "add" and c.new == new.old), None)
    if first is None:
        return (*changes, new)
    rows = tuple(dict.fromkeys(first.rows + new.rows))
    folded = replace(first, new=new.new, rows=rows, round=new.round, fault=new.fault or first.fault)
    if new.op == "remove":
        folded = replace(folded, op="remove")
    undone = new.op == "remove" if first.op == "add" else folded.old == folded.new
    return tuple(folded if c is first else c for c in changes if not (undone and c is first))


def _replaced(rubric: str, clause: Clause, text: str) -> str:
    return _spliced(rubric, clause.start, clause.end, [clause.prefix + text])


def _removed(rubric: str, clause: Clause) -> str:
    lines, end = rubric.split("\n"), clause.end
    between_gaps = not "".join(
        lines[clause.start - 1 : clause.start] + lines[end : end + 1]
    ).strip()
    return _spliced(rubric, clause.start, end + between_gaps, [])


def inserted(rubric: str, after: Clause | None, text: str) -> str:
    """The rubric with a new clause after another and in its style, or else at the end."""
    lines = rubric.split("\n")
    last = clauses(rubric)[-1:]
    # A list under a heading means something, such as "Pass if", so do not join one unasked.
    if not after and last and last[0].end == len(lines) and not re.search("(?m)^#", rubric):
        after = last[0]
    if after is None:
        return f"{rubric}\n\n{text}"
    if not after.is_item:
        return _spliced(rubric, after.end, after.end, ["", after.prefix + text])
    marker = re.sub(r"\d+", lambda number: str(int(number[0]) + 1), after.prefix)
    return _spliced(rubric, after.end, after.end, [marker + text])


def _spliced(rubric: str, start: int, end: int, new: list[str]) -> str:
    lines = rubric.split("\n")
    return "\n".join(lines[:start] + new + lines[end:]).strip()
