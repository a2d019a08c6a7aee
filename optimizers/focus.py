"""Rows as the reflector reads them: a draft's rows, a round's focus set, and its anchors."""

import math
import re
from collections import Counter
from collections.abc import Iterable, Sequence
from dataclasses import dataclass
from itertools import groupby, zip_longest
from typing import Any

from ..data.files import as_text, to_json
from ..data.rows import Row
from ..metrics.likeness import Wording
from ..models.model import estimate_tokens
from ..programs.assess import Judged
from ..programs.clauses import clauses
from ..programs.reflector import CASE_FIELDS

Case = dict[str, Any]

# In bytes, for all of one row's inputs.
_LONGEST_ROW = 5000
# A run of text up to a sentence's end, or else up to a space, or else of a fixed length.
_PIECE = r"(?s).{{1,{0}}}?(?:[.!?]\s+|[。！？\n]|\Z)|.{{1,{0}}}\s|.{{1,{0}}}"
_WORD = re.compile(r"\w+")
_UNSPACED = re.compile("[\u0e00-\u0e7f\u3040-\u30ff\u3400-\u9fff\uac00-\ud7af]")
_MOST_TERMS = 400
# In bytes: a mark of what was cut, and the least of a value that is worth showing.
_MARK, _LEAST = 45, 100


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


def size(value: object) -> int:
    """In bytes of UTF-8."""
    return len(as_text(value).encode(errors="replace"))


def excerpt(value: Any, about: str, limit: int) -> Any:
    """The value within about `limit` bytes. Marks such as `[… 300 characters cut …]` fill the gaps.

    What shares rare words with `about` is kept first, and then what is near that or at either end.
    A list stays a list and an object an object, so a chat keeps its roles and tool calls.
    """
    if size(value) <= limit:
        return value
    kept: Any = None
    given: Any = value
    if isinstance(value, dict) and limit >= _LEAST * len(given):
        spare = limit - size(dict.fromkeys(given, ""))
        rooms = shared_out([size(each) for each in given.values()], spare)
        kept = {k: excerpt(given[k], about, room) for k, room in zip(given, rooms, strict=True)}
    elif isinstance(value, list) and limit >= 3 * _LEAST:
        kept = _of_list(given, about, limit)
    # Escapes and keys take room too, and a text can always be made to fit.
    fits = kept is not None and size(kept) <= limit * 1.1
    return kept if fits else _of_text(as_text(given), about, limit)


def shared_out(sizes: Sequence[int], room: int) -> list[int]:
    """Equal shares of `room`, where what the small ones leave over goes to the others."""
    shares = list(sizes)
    for done, at in enumerate(sorted(range(len(sizes)), key=sizes.__getitem__)):
        shares[at] = min(sizes[at], max(room, 0) // (len(sizes) - done))
        room -= shares[at]
    return shares


def _of_text(text: str, about: str, limit: int) -> str:
    # Even at four bytes to a character, one piece fits.
    pieces: list[str] = re.findall(_PIECE.format(max(1, min(300, limit // 8))), text)
    kept: set[int] = set()
    room = limit - _MARK
    for at in _by_worth(pieces, about):
        cost = size(pieces[at]) + _MARK * (not kept & {at - 1, at + 1})
        if cost <= room or not kept:
            kept.add(at)
            room -= cost
    runs = groupby(range(len(pieces)), kept.__contains__)
    texts = ((shown, "".join(pieces[at] for at in run)) for shown, run in runs)
    return "".join(t if shown else f"[… {len(t):,} characters cut …]" for shown, t in texts)


def _of_list(items: list[Any], about: str, limit: int) -> list[Any]:
    order = _by_worth([as_text(item) for item in items], about)
    chat = all(isinstance(item, dict) and "role" in item for item in items)
    if chat:
        # The last turn is the one that is judged, or the one that the output answers.
        order = list(dict.fromkeys([order[0], len(items) - 1, *order]))
    kept: dict[int, Any] = {}
    room = limit - _MARK
    for done, at in enumerate(order):
        mark = _MARK * (not kept.keys() & {at - 1, at + 1})
        # No one item may crowd out all the others.
        allowed = (room - mark) // (1 if done == len(items) - 1 else 2)
        if size(items[at]) + 4 <= allowed or allowed >= _LEAST:
            kept[at] = excerpt(items[at], about, allowed)
            room -= size(to_json(kept[at])) + 2 + mark
    found: list[Any] = []
    for shown, run in groupby(range(len(items)), kept.__contains__):
        places = list(run)
        gap = f"[… {len(places):,} of {len(items):,} {'turns' if chat else 'items'} cut …]"
        found += [kept[at] for at in places] if shown else [gap]
    return found


def _by_worth(pieces: Sequence[str], about: str) -> list[int]:
    """The pieces' places, the one most worth keeping first."""
    folded, worth = [piece.casefold() for piece in pieces], [0.0] * len(pieces)
    for term in _terms(about):
        found = [at for at, piece in enumerate(folded) if term in piece]
        for at in found:
            worth[at] += math.log(len(pieces) / len(found)) ** 2
    best, last = max(worth) or 1, len(pieces) - 1
    peak = worth.index(best) if best in worth else 0

    def rank(at: int) -> float:
        near_an_end = max(0.3 / (1 + at), 0.25 / (1 + last - at))
        return -max(worth[at] / best, 0.8 / (1 + abs(at - peak)), near_an_end)

    return sorted(range(len(pieces)), key=rank)


def _terms(text: str) -> list[str]:
    """Runs of letters match a word in any inflection. In Asian scripts two are enough."""
    terms: dict[str, None] = {}
    for word in _WORD.findall(text.casefold()):
        length = 2 if _UNSPACED.search(word) else 4
        if length == 4 and len(word) < 3 and not word.isdigit():
            continue
        runs = (word[at : at + length] for at in range(max(1, len(word) - length + 1)))
        terms |= dict.fromkeys(runs)
    return list(terms)[:_MOST_TERMS]
