"""Grouping people's rationales into fault types, by their wording and with no model."""

import re
from collections import Counter
from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np

from ..data.files import to_json
from ..data.rows import Row

MAX_TYPES = 8
_SENTENCE_END = re.compile(r"(?<=[.!?])\s+|(?<=[。！？])|\n+")
_WORD = re.compile(r"\w+")
# One text of a pair, with any noun before its letter. A sentence's first "A" is more often a word.
POSITION = re.compile(
    r"(?:\b(?i:output|response|answer|reply|argument|option|text|summary|model)[ _]"
    r"|(?<=[\w,] )|^(?=B))([AB])(?![A-Za-z0-9-])"
)
# Types whose wordings are this alike (a cosine) are one.
_ALIKE = 0.7


@dataclass(frozen=True)
class Note:
    """One sentence of a row's rationale, with the row's own details blanked out."""

    row: Row
    text: str


@dataclass(frozen=True)
class FaultType:
    """Notes that make one complaint, the most typical first."""

    notes: tuple[Note, ...]

    @property
    def rows(self) -> list[Row]:
        return list({note.row.id: note.row for note in self.notes}.values())

    def typical(self, count: int) -> list[Note]:
        """Notes that are worded differently, the commonest wordings first."""
        first = {note.text: note for note in reversed(self.notes)}
        return [first[text] for text, _ in Counter(n.text for n in self.notes).most_common(count)]


def fault_types(rows: Sequence[Row]) -> list[FaultType]:
    """The types that two rows or more show, the largest first."""
    from sklearn import cluster
    from sklearn.feature_extraction import text

    notes = _notes(rows)
    if len(notes) < 2:
        return []
    # Runs of letters need no word breaks and no stemming, and so suit any language.
    texts: Any = text
    vectors = texts.TfidfVectorizer(analyzer="char_wb", ngram_range=(3, 4), sublinear_tf=True)
    found = vectors.fit_transform([f" {note.text} " for note in notes])
    shared: Any = np.asarray((found > 0).mean(axis=0)).ravel()
    telling = (shared > 1 / len(notes)) & (shared <= 0.6)
    if not telling.any():
        return [FaultType(tuple(notes))]
    points = texts.normalize(found[:, telling])
    distinct = len({row.indices.tobytes() for row in points.sorted_indices()})
    clusters: Any = cluster
    means = clusters.KMeans(min(MAX_TYPES, distinct), n_init=10, random_state=0).fit(points)
    centres, distances = texts.normalize(means.cluster_centers_), means.transform(points)
    home = [
        int(np.argmax([*(centres[:at] @ centre > _ALIKE), True]))
        for at, centre in enumerate(centres)
    ]
    groups: dict[int, list[Note]] = {}
    nearest: list[int] = distances.min(axis=1).argsort(kind="stable").tolist()
    for at in nearest:
        groups.setdefault(home[int(means.labels_[at])], []).append(notes[at])
    types = [FaultType(tuple(group)) for group in groups.values()]
    return sorted((t for t in types if len(t.rows) > 1), key=lambda t: -len(t.rows))


def _notes(rows: Sequence[Row]) -> list[Note]:
    """A rationale may list several faults. What people also say of the best rows names none."""
    best = (row for row in rows if not row.on_scale.needs_reason(row.label))
    of_passes = {sentence for row in best for sentence in _sentences(row.rationale)}
    said = [
        (row, _without_positions(row, sentence), _words(f"{to_json(row.context)} {row.output}"))
        for row in rows
        if row.explained
        for sentence in _sentences(row.rationale)
        if sentence not in of_passes
    ]
    # A word is a detail if it is the row's own, and people hardly use it unless a row does.
    general = Counter(word for _, sentence, own in said for word in _words(sentence) - own)
    used = Counter(word for _, sentence, _ in said for word in _words(sentence))
    often = max(2, len(said) // 25)

    def blanked(sentence: str, own: set[str]) -> str:
        details = {word for word in own if general[word] < 2 and used[word] < often}
        text = _WORD.sub(lambda word: "…" if word[0].casefold() in details else word[0], sentence)
        return re.sub(r"…(\s*…)+", "…", text)

    return [Note(row, blanked(sentence, own)) for row, sentence, own in said]


def _without_positions(row: Row, sentence: str) -> str:
    """A pair is asked in both orders, so "A" and "B" mean nothing in a rubric."""
    if row.on_scale.kind != "pairwise":
        return sentence

    def named(found: re.Match[str]) -> str:
        return "the better one" if found[1] == row.label else "the worse one"

    return POSITION.sub(named, sentence)


def _sentences(text: str) -> list[str]:
    return [part.strip() for part in _SENTENCE_END.split(text) if _WORD.search(part)]


def _words(text: str) -> set[str]:
    return set(_WORD.findall(text.casefold()))
