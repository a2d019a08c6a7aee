"""Asking the reflector for edits: a draft from the rows themselves, and then mends of mistakes."""

import re
from collections.abc import Sequence
from dataclasses import dataclass, field
from itertools import islice
from typing import Any

from ..data.rows import Row
from ..data.settings import TuneSettings
from ..models.model import estimate_tokens
from ..models.replies import Failure
from ..programs.assess import Judged
from ..programs.clauses import starts
from ..programs.reflector import MEND, Edit, Reflector, drafting
from ..programs.runtime import numbered
from .edits import Change, Draft, as_change
from .focus import Case, Cases, clause_figures, focus_set, most_like, within
from .forms import Whole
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
