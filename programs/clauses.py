"""A rubric as clauses: the paragraphs and list items of its Markdown."""

import re
from dataclasses import dataclass
from itertools import pairwise, zip_longest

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


def standalone(rubric: str) -> dict[str, str]:
    """Each clause that can be asked alone, and the text that gives it its meaning.

    That is its heading, the line that introduces its list, and any table or code after it.
    """
    lines, found = rubric.split("\n"), clauses(rubric)
    headings = [t.map for t in _markdown.parse(rubric) if t.type == "heading_open" and t.map]
    starts = sorted([len(lines), *(c.start for c in found), *(start for start, _ in headings)])
    inside = {at for start, end in headings for at in range(start, end)}
    opening = (
        [line for at, line in enumerate(lines[: found[0].start]) if at not in inside]
        if found
        else []
    )
    texts: dict[str, str] = {}
    leads: list[Clause] = []
    for clause, following in zip_longest(found, found[1:]):
        leads = [lead for lead in leads if len(lead.prefix) < len(clause.prefix)]
        if clause.text.endswith(":") and following and len(following.prefix) > len(clause.prefix):
            leads.append(clause)
            continue
        start, end = next((h for h in reversed(headings) if h[0] < clause.start), (0, 0))
        after = lines[clause.end : next(at for at in starts if at > clause.start)]
        above = [*opening, *lines[start:end], *(lead.text for lead in leads if lead.start >= start)]
        parts = [*above, LOCK.sub("", clause.text).strip(), *after]
        texts[clause.text] = "\n".join(part for part in parts if part.strip())
    return texts
