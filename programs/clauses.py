"""A rubric as clauses: the paragraphs and list items of its Markdown."""

import re
from dataclasses import dataclass
from itertools import accumulate, pairwise, zip_longest

from markdown_it import MarkdownIt

# With HTML off, the lock's comment stays part of the paragraph that it ends.
_markdown = MarkdownIt("commonmark", {"html": False}).enable("table").disable("inline")
LOCK = re.compile(r"<!--\s*locked\s*-->\s*$", re.IGNORECASE)


@dataclass(frozen=True)
class Clause:
    """`text` is on one line. `prefix` is the list marker or indent; `start:end` are its lines.

    `depth` grows with each list or quotation that it is in.
    """

    text: str
    prefix: str
    start: int
    end: int
    depth: int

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
            found.append(Clause(" ".join(inline.content.split()), prefix, start, end, token.level))
    return found


def starts(rubric: str) -> list[int]:
    """Where the text of each clause starts, in characters."""
    lines = list(accumulate((len(line) + 1 for line in rubric.split("\n")), initial=0))
    return [lines[clause.start] + len(clause.prefix) for clause in clauses(rubric)]


def standalone(rubric: str) -> dict[str, str]:
    """Each clause that can be asked alone, and the text that gives it its meaning.

    That is its heading, the line that introduces its list, and any table or code after it. A
    table or code that follows no clause goes with those under its heading, or else with all.
    """
    lines, found = rubric.split("\n"), clauses(rubric)
    headings = [t.map for t in _markdown.parse(rubric) if t.type == "heading_open" and t.map]
    heading_starts, clause_starts = {start for start, _ in headings}, {c.start for c in found}
    starts = sorted({len(lines), *clause_starts, *heading_starts})

    def next_start(line: int) -> int:
        return next(at for at in starts if at >= line)

    shared, titles = lines[: starts[0]], dict[int, list[str]]()
    for start, end in headings:
        titles[start] = lines[start : next_start(end)]
        if next_start(end) not in clause_starts and "".join(lines[end : next_start(end)]).strip():
            shared += titles[start]
    texts: dict[str, list[str]] = {}
    leads: list[tuple[Clause, list[str]]] = []
    for clause, following in zip_longest(found, found[1:]):
        section = max((start for start in titles if start < clause.start), default=-1)
        leads = [(c, said) for c, said in leads if c.depth < clause.depth and c.start > section]
        end = next_start(clause.end)
        own = [LOCK.sub("", clause.text).strip(), *lines[clause.end : end]]
        opens_list = following and following.start == end and following.depth > clause.depth
        if opens_list and clause.text.endswith(":"):
            leads.append((clause, own))
            continue
        above = [*titles.get(section, ()), *(line for _, said in leads for line in said)]
        # The same words under two headings are asked once, with both.
        texts.setdefault(clause.text, [*shared]).extend([*above, *own])
    return {clause: "\n".join(filter(str.strip, parts)) for clause, parts in texts.items()}
