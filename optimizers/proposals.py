"""Asking the reflector for edits: a draft from the rows themselves, and then mends of mistakes."""

import re
from collections import Counter
from collections.abc import Sequence
from dataclasses import dataclass, field
from itertools import islice
from random import Random
from typing import Any

import numpy as np

from ..data.files import to_json
from ..data.rows import Row
from ..data.settings import TuneSettings
from ..metrics.likeness import worded
from ..models.model import estimate_tokens
from ..models.replies import Failure
from ..programs.assess import Judged
from ..programs.clauses import starts
from ..programs.reflector import FEW_CASES, MEND, Edit, Reflector, drafting
from ..programs.runtime import numbered
from .edits import Change, Draft, as_change
from .focus import Case, Cases, clause_figures, focus_set, most_like, within
from .forms import Whole
from .guards import POSITION
from .record import Rejection

USUAL_TOKENS = 32_000
# What a prompt needs beside the reflector's instruction, the rubric and the rows.
_OVERHEAD, _LEAST = 650, 50
_TOO_LONG = re.compile("too long|context length")
_REMEMBERED = 15


@dataclass
class Revision:
    """A round's new rubric, the edits that it left out, and the mistakes that it was made from."""

    draft: Draft
    focus: tuple[Judged, ...] = ()
    rejections: list[Rejection] = field(default_factory=list[Rejection])
    failure: str | None = None


@dataclass
class Proposer:
    """`rejected` are the changes that a person has turned down, and `tried` those of this search.

    `answered` says whether any reply of the reflector's could be used.
    """

    reflector: Reflector
    settings: TuneSettings
    rejected: Sequence[str] = ()
    tried: list[Rejection] = field(default_factory=list[Rejection])
    answered: bool = False

    def __post_init__(self) -> None:
        self._most = self.settings.focus_tokens or USUAL_TOKENS
        self._read: dict[str, Row] = {}

    def draft(self, start: Draft, rows: Sequence[Row], form: Whole) -> Revision:
        """Read the rows, as many in each call as fit, each call adding to the rubric so far."""
        revision, scale, done, calls = Revision(start), rows[0].on_scale, 0, 0
        self._read |= {row.id: row for row in rows}
        while done < len(rows) and (self.answered or calls < 2):
            cases = self._cases(revision.draft)
            shown = within(map(cases.of, islice(rows, done, None)), cases.tokens)
            some = list(zip(rows[done : done + len(shown)], shown, strict=True))
            faulty = [each for each in some if scale.needs_reason(each[0].label)]
            sound = [each for each in some if not scale.needs_reason(each[0].label)]
            title = f"Round 1, drafting from rows {done + 1:,} to {done + len(some):,}"
            if self._revise(revision, faulty, sound, form, 1, title, task=drafting(scale)):
                done, calls = done + len(some), calls + 1
        return revision

    def mend(
        self, parent: Draft, judged: Sequence[Judged], form: Whole, number: int, strict: bool
    ) -> Revision:
        """Read the judge's mistakes. `strict` says that its recall is under the floor."""
        revision, mistakes = Revision(parent), focus_set(judged)
        self._read |= {item.row.id: item.row for item in judged}
        wrong = {item.row.id for item in judged if item.mistake}
        others = [row for row in self._read.values() if row.id not in wrong]
        while True:
            cases = self._cases(parent)
            shown = (cases.of_judged(item, parent.rubric) for item in mistakes)
            focus = within(shown, cases.tokens * 2 // 3)
            revision.focus = tuple(mistakes[: len(focus)])
            rows = [item.row for item in revision.focus]
            alike = most_like(rows, others)[: self.settings.anchors]
            anchors = within(map(cases.of, alike), cases.tokens // 3)
            if self._revise(
                revision,
                list(zip(rows, focus, strict=True)),
                list(zip(alike, anchors, strict=False)),
                form,
                number,
                f"Round {number}, reflecting",
                task=MEND,
                figures=clause_figures(judged, parent.rubric),
                too_strict=strict or all(item.too_strict for item in mistakes),
            ):
                return revision

    def _revise(
        self,
        revision: Revision,
        focus: Sequence[tuple[Row, Case]],
        anchors: Sequence[tuple[Row, Case]],
        form: Whole,
        number: int,
        title: str,
        *,
        task: str,
        **more: Any,
    ) -> bool:
        """One call. False means that it was too long for the model, and that the next is shorter.

        Rows go by their places: an id may be long, or may tell who wrote the output.
        """
        draft, shown = revision.draft, [*focus, *anchors]
        cases = [{"row": str(at)} | case for at, (_, case) in enumerate(shown, start=1)]
        room = self.settings.max_rubric_characters * 9 // 10
        task += f" The rubric has {len(draft.rubric):,} characters, and may have {room:,}."
        inputs = {"focus": cases[: len(focus)], "anchors": cases[len(focus) :]}
        inputs |= {"task": f"{task} {form.advice}".strip(), **more}
        (edits,) = self.ask(draft, shown[0][0], [inputs], title)
        if isinstance(edits, Failure):
            tokens = estimate_tokens(str(cases))
            if _TOO_LONG.search(edits.cause) and min(tokens, self._most) > 4 * _LEAST:
                self._most = min(tokens, self._most) // 2
                return False
            revision.failure = edits.cause
            return True
        ids = {str(at): row.id for at, (row, _) in enumerate(shown, start=1)}
        behind, changes = [item.row.id for item in revision.focus], list[list[Change]]()
        for edit in edits:
            named = [ids[at] for at in dict.fromkeys(edit.rows) if at in ids]
            changes += [[as_change(edit, draft.rubric, named or behind, number)]]
        revision.draft = form.combine(draft, changes, revision.rejections)
        return True

    def ask(
        self, draft: Draft, row: Row, each: Sequence[dict[str, Any]], title: str
    ) -> list[list[Edit] | Failure]:
        """The edits for each set of inputs. `row` is any of those that are shown."""
        model, scale = self.reflector.model(), row.on_scale
        shared: dict[str, Any] = {
            "rubric": numbered(draft.rubric, starts(draft.rubric)),
            "refused": self._earlier(),
            **{"figures": [], "anchors": [], "too_strict": False, "task": "", "wording": 0},
        }
        if scale.declared:
            shared["scale"] = scale.declared

        async def ask(inputs: dict[str, Any]) -> list[Edit] | Failure:
            found = await self.reflector.ask(model, **shared | inputs)
            self.answered |= not isinstance(found, Failure)
            return found if isinstance(found, Failure) else found["edits"]

        return model.each(ask, each, title, "call")

    def _earlier(self) -> list[str]:
        """The latest that fit in a quarter of a call."""
        vetoed = [f"{text}: a person rejected it" for text in self.rejected[-_REMEMBERED:]]
        said = [*map(str, self.tried[-_REMEMBERED:]), *vetoed]
        while estimate_tokens(" ".join(said)) > self._room() // 4:
            del said[0]
        return said

    def _room(self) -> int:
        """The most estimated tokens in a prompt, beside the reflector's instruction."""
        model = self.reflector.model()
        if not (context := model.profile.context_tokens):
            return 2 * self._most
        options = model.parameters()
        reply = options.get("max_completion_tokens") or options.get("max_tokens") or context // 4
        # JSON takes more tokens than the estimate allows for, so a fifth is kept spare.
        fixed = _OVERHEAD + estimate_tokens(self.reflector.instruction)
        return max(0, min((context - reply) * 4 // 5 - fixed, 2 * self._most))

    def _cases(self, draft: Draft) -> Cases:
        known = self.reflector.model().profile.context_tokens
        taken = estimate_tokens(" ".join([draft.rubric, *self._earlier()])) if known else 0
        return Cases(max(_LEAST, min(self._most, self._room() - taken)))


# A small reflector cannot read many rows or write a rubric. So rationales are grouped by their
# wording, and it finishes one sentence for each group.

MAX_TYPES = 8
_SENTENCE_END = re.compile(r"(?<=[.!?])\s+|(?<=[。！？])|\n+")
_WORD = re.compile(r"\w+")
# Types whose wordings are this alike (a cosine) are one.
_ALIKE = 0.7
_TOKENS = 1500


@dataclass(frozen=True)
class Note:
    """One sentence of a row's rationale, with the row's own details blanked out."""

    row: Row
    text: str


@dataclass(frozen=True)
class Group:
    """Notes that make one complaint, the most typical first."""

    notes: tuple[Note, ...]

    @property
    def rows(self) -> list[Row]:
        return list({note.row.id: note.row for note in self.notes}.values())

    def typical(self, count: int) -> list[Note]:
        """Notes that are worded differently, the commonest wordings first."""
        said = [note.text or note.row.output for note in self.notes]
        return [self.notes[said.index(text)] for text, _ in Counter(said).most_common(count)]


class SmallProposer(Proposer):
    """It offers several wordings of each clause, for the form to choose among."""

    def draft(self, start: Draft, rows: Sequence[Row], form: Whole) -> Revision:
        groups = [
            ([n.row.model_copy(update={"rationale": n.text}) for n in g.typical(FEW_CASES)], g.rows)
            for g in worded_alike(rows)
        ]
        return self._worded(Revision(start), groups, form, 1)

    def mend(
        self, parent: Draft, judged: Sequence[Judged], form: Whole, number: int, strict: bool
    ) -> Revision:
        """A few mistakes that call for one clause. Asked alone, a clause cannot be an exception."""
        mistakes = focus_set(judged)
        harsh = [item for item in mistakes if item.too_strict]
        missed = [item for item in mistakes if not item.too_strict]
        eases = bool(harsh) and not form.advice and (strict or not missed)
        if not (mistakes := harsh if eases else missed):
            return Revision(parent)
        groups = [group.rows for group in worded_alike([item.row for item in mistakes])]
        rows = Random(number).choice(groups or [[item.row for item in mistakes]])
        if "{label}" in rows[0].on_scale.prompts.openings[0]:
            # The clause will name one label, so its rows must share that.
            rows = [row for row in rows if row.label == rows[0].label]
        revision = Revision(parent, tuple(item for item in mistakes if item.row in rows))
        return self._worded(revision, [(rows[:FEW_CASES], rows)], form, number, eases=eases)

    def _worded(
        self,
        revision: Revision,
        groups: Sequence[tuple[list[Row], list[Row]]],
        form: Whole,
        number: int,
        *,
        eases: bool = False,
    ) -> Revision:
        """Each group has the rows to show, and all that the clause is for."""
        cases, draft = Cases(_TOKENS), revision.draft
        proposals: list[list[Change]] = []
        for at, (shown, rows) in enumerate(groups, start=1):
            told = [cases.of(row) for row in shown]
            each = [{"focus": told, "wording": n, "too_strict": eases} for n in range(2 - eases)]
            if shown[0].explained:
                # People's words may fit few outputs, where the outputs' own fit many.
                bare = [cases.of(r.model_copy(update={"rationale": ""})) for r in rows[:FEW_CASES]]
                each.append({"focus": bare, "wording": 1})
            title, ids = f"Round {number}, wording {at} of {len(groups)}", [row.id for row in rows]
            proposals.append([])
            for edits in self.ask(draft, rows[0], each, title):
                if isinstance(edits, Failure):
                    revision.failure = edits.cause
                else:
                    proposals[-1] += [as_change(edit, draft.rubric, ids, number) for edit in edits]
        revision.draft = form.combine(draft, proposals, revision.rejections)
        return revision


def proposer_for(reflector: Reflector) -> type[Proposer]:
    return SmallProposer if reflector.model().profile.needs_help else Proposer


def worded_alike(rows: Sequence[Row]) -> list[Group]:
    """The groups of two faulty rows or more, the largest first. With no rationales, by output."""
    from sklearn import cluster, preprocessing

    faulty = (row for row in rows if row.on_scale.needs_reason(row.label))
    notes = _notes(rows) or [Note(row, "") for row in faulty]
    if len(notes) < 2:
        return []
    found = worded([f" {note.text or note.row.output[:2000]} " for note in notes])
    shared: Any = np.asarray((found > 0).mean(axis=0)).ravel()
    telling = (shared > 1 / len(notes)) & (shared <= 0.6)
    if not telling.any():
        return [Group(tuple(notes))]
    scaling: Any = preprocessing
    points = scaling.normalize(found[:, telling])
    distinct = len({row.indices.tobytes() for row in points.sorted_indices()})
    clusters: Any = cluster
    means = clusters.KMeans(min(MAX_TYPES, distinct), n_init=10, random_state=0).fit(points)
    centres, distances = scaling.normalize(means.cluster_centers_), means.transform(points)
    home = [
        int(np.argmax([*(centres[:at] @ centre > _ALIKE), True]))
        for at, centre in enumerate(centres)
    ]
    groups: dict[int, list[Note]] = {}
    nearest: list[int] = distances.min(axis=1).argsort(kind="stable").tolist()
    for at in nearest:
        groups.setdefault(home[int(means.labels_[at])], []).append(notes[at])
    types = [Group(tuple(group)) for group in groups.values()]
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
    if not row.on_scale.paired:
        return sentence

    def named(found: re.Match[str]) -> str:
        which = "better" if found["letter"] == row.label else "worse"
        return f"{found['before'] or ''}the {which} one"

    return POSITION.sub(named, sentence)


def _sentences(text: str) -> list[str]:
    return [part.strip() for part in _SENTENCE_END.split(text) if _WORD.search(part)]


def _words(text: str) -> set[str]:
    return set(_WORD.findall(text.casefold()))
