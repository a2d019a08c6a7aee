"""Changing one clause of a rubric, and leaving the rest of its Markdown as it is."""

import re

from ..programs.clauses import LOCK as LOCK
from ..programs.clauses import Clause as Clause
from ..programs.clauses import clauses as clauses


def numbered(rubric: str) -> str:
    """The rubric with `[n]` before each clause, counting from 1."""
    lines = rubric.split("\n")
    for number, clause in enumerate(clauses(rubric), start=1):
        rest = lines[clause.start].removeprefix(clause.prefix)
        lines[clause.start] = f"{clause.prefix}[{number}] {rest}"
    return "\n".join(lines)


def replaced(rubric: str, clause: Clause, text: str) -> str:
    return _spliced(rubric, clause.start, clause.end, [clause.prefix + text])


def removed(rubric: str, clause: Clause) -> str:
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
