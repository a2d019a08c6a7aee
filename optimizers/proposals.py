"""Asking the reflector for edits: first for each fault type, and then for each focus set."""

from collections.abc import Sequence
from dataclasses import dataclass, field, replace
from random import Random
from typing import Any

from ..data.inputs import Inputs
from ..data.profiles import Profile
from ..data.rows import Row
from ..data.scales import Scale
from ..data.settings import TuneSettings
from ..models.endpoint import Failure
from ..models.loop import run_each
from ..models.model import Model, estimate_tokens
from ..programs.assess import MISTAKES, TOO_STRICT, Judged
from ..programs.reflector import FEW_CASES, Reflector, wordings
from .clauses import numbered
from .edits import Change, Draft, as_change
from .faults import FaultType
from .focus import Focus, build_focus, cases_within

# Each list holds wordings of one edit, of which at most one is taken.
Proposals = list[list[Change]]

_REMEMBERED, _TYPICAL, _WORDINGS = 10, 6, 3
# What the reflector's prompt needs beside its instruction, the rubric and the rows.
_OVERHEAD = 200
_NO_ROOM = (
    "its context is too short for the rubric, one row and its reply; "
    "raise `profile.context_tokens` or lower `max_tokens` for the reflector"
)
_ONE_FAULT = {
    "binary": (
        "This time the judge has not been asked. People failed the focus rows for one kind of "
        f"fault, and passed the anchors. Add up to {_WORDINGS} wordings of one clause that fails "
        "that fault, the best first. If the rubric fails it already, make no edit."
    ),
    "graded": (
        "This time the judge has not been asked. People marked the focus rows down for one kind of "
        f"fault, and gave the anchors the top grade. Add up to {_WORDINGS} wordings of one clause "
        "that says which grade that fault gets, the best first. If the rubric says so already, "
        "make no edit."
    ),
    "pairwise": (
        "This time the judge has not been asked. People decided the focus rows for one kind of "
        f"reason. Add up to {_WORDINGS} wordings of one clause that says which output to prefer "
        "for that reason, the best first. If the rubric says so already, make no edit."
    ),
}
_ASKED_ALONE = (
    "The judge is asked each clause alone, and an output fails if any clause fails it. So each "
    "must name one fault and hold its own exceptions."
)


def focus_tokens(settings: TuneSettings, reflector: Model, taken: int = 0) -> int:
    """The focus set's budget. Anchors get half as much again, and `taken` is for the rest."""
    wanted = settings.focus_tokens or (1500 if reflector.profile.needs_help else 4000)
    room = _prompt_room(reflector)
    return wanted if room is None else max(50, min(wanted, (room - _OVERHEAD - taken) // 2))


def _prompt_room(reflector: Model) -> int | None:
    """The most estimated tokens in a prompt. A model that needs help only gets short ones."""
    context, options = reflector.profile.context_tokens, reflector.parameters()
    if not context or reflector.profile.needs_help:
        return None
    reply = options.get("max_completion_tokens") or options.get("max_tokens") or context // 4
    # JSON takes more tokens than the estimate allows for, so a third is kept spare.
    return (context - reply) * 2 // 3


@dataclass
class Proposer:
    """With no `types` and `with_rationales` off, no rationale reaches the reflector.

    `inputs` are the judge's, where they are not the usual ones for the rows' scale. `rejected`
    are the changes that a person has turned down.
    """

    reflector: Reflector
    train: Sequence[Row]
    settings: TuneSettings
    with_rationales: bool
    seed: int
    types: Sequence[FaultType] = ()
    # The guards' refusals alone. Told also of edits that lost on validation, a simulated
    # reflector did worse: noise had sunk some good ones for ever.
    refused: list[str] = field(default_factory=list[str])
    inputs: Inputs | None = None
    rejected: Sequence[str] = ()

    def for_fault_types(self, draft: Draft, number: int) -> Proposals:
        """Candidate clauses for each fault type. This takes no call to the judge."""
        helped, tokens = self._profile.needs_help, self._tokens(draft)
        best = [row for row in self.train if not self._scale.needs_reason(row.label)]
        anchors = cases_within(best[: self.settings.anchors], tokens // 2, tokens, self.inputs)
        task = _ONE_FAULT[self._scale.kind]

        def inputs(kind: FaultType) -> dict[str, Any]:
            rows = kind.rows[:_TYPICAL]
            if helped:
                rows = [
                    n.row.model_copy(update={"rationale": n.text}) for n in kind.typical(FEW_CASES)
                ]
            focus = cases_within(rows, tokens, tokens, self.inputs)
            return {"focus": focus, "anchors": anchors, "task": task, "too_strict": False}

        proposals: Proposals = []
        replies = self._ask(draft, [inputs(kind) for kind in self.types], "Wording the fault types")
        for kind, edits in zip(self.types, replies, strict=True):
            rows = tuple(row.id for row in kind.rows)
            added = [] if isinstance(edits, Failure) else [e for e in edits if e.op == "add"]
            changes = [as_change(edit, draft.rubric, rows, number) for edit in added[:_WORDINGS]]
            proposals += [[replace(change, rows=rows) for change in changes]] if changes else []
        return proposals

    def focus(self, draft: Draft, judged: Sequence[Judged], number: int, strict: bool) -> Focus:
        """`strict` says that recall is under its floor."""
        rng = Random(f"{self.seed} {number}")
        focus = build_focus(
            judged,
            tokens=self._tokens(draft),
            anchors=self.settings.anchors,
            with_rationales=self.with_rationales,
            rng=rng,
            inputs=self.inputs,
        )
        false_fails = [item for item in focus.mistakes if item.mistake in TOO_STRICT]
        only = len(false_fails) == len(focus.mistakes)
        focus = replace(focus, too_strict=bool(false_fails) and (only or strict))
        if not self._profile.needs_help:
            return focus
        # A small model can take in only a few rows that call for one clause.
        mistakes = [kind for kind in MISTAKES[self._scale.kind] if kind not in TOO_STRICT]
        missed = [item for item in judged if item.mistake in mistakes]
        if not missed or (focus.too_strict and draft.form == "whole"):
            alike = [item for item in false_fails if item.row.label == false_fails[0].row.label]
            return replace(focus, mistakes=tuple(alike[:FEW_CASES]))
        kinds = [{row.id for row in kind.rows} for kind in self.types]
        first = rng.choice([item for item in missed if item.mistake == mistakes[0]] or missed)
        ids = next((ids for ids in reversed(kinds) if first.row.id in ids), None)
        group = [item for item in missed if ids is None or item.row.id in ids]
        if self._scale.kind == "graded":
            group = [item for item in group if item.row.label == first.row.label]
        shown = tuple(rng.sample(group, min(len(group), FEW_CASES)))
        return replace(focus, mistakes=shown, too_strict=False)

    def for_focus(self, draft: Draft, focus: Focus, number: int) -> Proposals | Failure:
        inputs = {
            "focus": focus.cases(focus.mistakes),
            "anchors": focus.cases(focus.anchors),
            "too_strict": focus.too_strict,
            "task": _ASKED_ALONE * (draft.form == "clauses"),
        }
        (edits,) = self._ask(draft, [inputs], f"Round {number}, reflecting")
        if isinstance(edits, Failure):
            return edits
        rows = [item.row.id for item in focus.mistakes]
        changes = [as_change(edit, draft.rubric, rows, number) for edit in edits]
        return [changes] if self._profile.needs_help else [[change] for change in changes]

    @property
    def _scale(self) -> Scale:
        return self.train[0].on_scale

    @property
    def _profile(self) -> Profile:
        return self.reflector.model().profile

    def _tokens(self, draft: Draft) -> int:
        taken = estimate_tokens(self.reflector.instruction + draft.rubric)
        return focus_tokens(self.settings, self.reflector.model(), taken)

    def _fitted(self, inputs: dict[str, Any], room: int | None) -> dict[str, Any] | None:
        """The inputs, less what would overflow: old refusals, then anchors, then focus rows."""
        while room is not None:
            request = self.reflector.request(self._profile, self.reflector.instruction, (), inputs)
            if sum(estimate_tokens(message["content"]) for message in request.messages) <= room:
                break
            if inputs["refused"]:
                inputs = inputs | {"refused": inputs["refused"][1:]}
            elif inputs["anchors"]:
                inputs = inputs | {"anchors": inputs["anchors"][:-1]}
            elif len(inputs["focus"]) > 1:
                inputs = inputs | {"focus": inputs["focus"][:-1]}
            else:
                return None
        return inputs

    def _ask(
        self, draft: Draft, each: Sequence[dict[str, Any]], title: str
    ) -> list[list[Any] | Failure]:
        """The edits for each set of inputs, over all the wordings."""
        model, count = self.reflector.model(), len(wordings(self._profile))
        vetoed = [f"{text}: a person rejected it" for text in self.rejected[-_REMEMBERED:]]
        refused = [*self.refused[-_REMEMBERED:], *vetoed]
        shared: dict[str, Any] = {"rubric": numbered(draft.rubric), "refused": refused}
        if not (scale := self._scale).binary:
            shared["scale"] = "pairwise" if scale.kind == "pairwise" else list(scale.labels)
        asked = [shared | inputs | {"wording": n} for inputs in each for n in range(count)]

        async def ask(inputs: dict[str, Any]) -> dict[str, Any] | Failure:
            fitted = self._fitted(inputs, _prompt_room(model))
            return await self.reflector.ask(model, **fitted) if fitted else Failure(_NO_ROOM)

        replies = run_each(ask, asked, model.endpoint.settings.concurrency, title)
        found: list[list[Any] | Failure] = []
        for at in range(0, len(replies), count):
            some = replies[at : at + count]
            edits = [edit for r in some if not isinstance(r, Failure) for edit in r["edits"]]
            found.append(edits or next((r for r in some if isinstance(r, Failure)), edits))
        return found
