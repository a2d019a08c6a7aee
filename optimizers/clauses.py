"""A rubric as clauses: the paragraphs and list items of its Markdown."""

import re
from dataclasses import dataclass
from itertools import pairwise

from markdown_it import MarkdownIt

# With HTML off, the lock's comment stays part of the paragraph that it ends.
_markdown = MarkdownIt("commonmark", {"html": False}).enable("table").disable("inline")
LOCK = re.compile(r"<!--\s*locked\s*-->\s*$", re.IGNORECASE)


@dataclass(frozen=True)
class Clause:
    """`text` is on one line. `prefix` is the list marker or indent; `start:end` are its lines."""

    text: str
    prefix: str
    start: int
    end: int

    @property
    def locked(self) -> bool:
        return bool(LOCK.search(self.text))

    @property
    def is_item(self) -> bool:
        return bool(self.prefix.strip("> \t"))


def clauses(rubric: str) -> list[Clause]:
    lines, tokens = rubric.split("\n"), _markdown.parse(rubric)
    found: list[Clause] = []
    for token, inline in pairwise(tokens):
        if token.type == "paragraph_open" and token.map:
            start, end = token.map
            opening = inline.content.partition("\n")[0].strip()
            prefix = lines[start][: max(0, lines[start].rfind(opening))]
            found.append(Clause(" ".join(inline.content.split()), prefix, start, end))
    return found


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
