"""The loop of Reasoning-Aligned Rubric Tuning."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass, field
from random import Random

from ..data.errors import Stopped
from ..data.profiles import Profile
from ..data.rows import Row
from ..data.settings import TuneSettings
from ..metrics.alignment import alignment
from ..programs.assess import Judged
from ..programs.lm.endpoint import Failure
from ..programs.lm.ledger import BudgetSpent, Ledger
from ..programs.lm.loop import run
from ..programs.reflector import Reflector, shown_to_small
from .bench import Bench
from .clauses import numbered
from .edits import Change, Draft, Refused, as_change
from .focus import Focus, build_focus
from .guards import Guards
from .record import Candidate, Rejection, Round, StopCause, Tuning
from .selection import Metrics, beats_chance, meets_targets, rank

_REMEMBERED = 10


def focus_tokens(settings: TuneSettings, reflector: Profile) -> int:
    """The focus set's budget, for a reflector with this profile."""
    return settings.focus_tokens or (1500 if reflector.needs_help else 4000)


@dataclass
class Search:
    """The plain loop: each round takes all usable edits, and the next round starts from there."""

    bench: Bench
    reflector: Reflector
    train: Sequence[Row]
    validation: Sequence[Row]
    settings: TuneSettings
    with_rationales: bool
    seed: int
    ledger: Ledger
    on_round: Callable[[Round], None]
    rounds: list[Round] = field(default_factory=list[Round])

    def __post_init__(self) -> None:
        self.guards = Guards(self.train, self.settings)
        self.candidates: list[Candidate] = []
        self.rejections: list[Rejection] = []
        # The reflector hears of the guards' refusals alone. Told also of edits that lost on
        # validation, a simulated one did worse: noise had sunk some good ones for ever.
        self._refused: list[str] = []

    def run(self, seed: Draft) -> Tuning:
        try:
            with self.ledger.open():
                stopped = self._loop(seed)
        except BudgetSpent:
            stopped = "budget"
        return Tuning(self.best.draft if self.rounds else seed, tuple(self.rounds), stopped)

    def _loop(self, seed: Draft) -> StopCause:
        self._end_round(self.validate(seed))
        while not meets_targets(self.best.metrics, self.settings):
            if self.number > self.settings.max_rounds:
                return "rounds"
            parent = self.parent()
            focus = self.focus(self.judge_training(parent.draft))
            if not focus.mistakes:
                return "no_mistakes"
            changes = self.reflect(parent, focus)
            failed = isinstance(changes, Failure)
            candidate = None if failed else self.try_changes(parent, changes)
            self._end_round(candidate, parent.draft, focus, changes.cause if failed else None)
        return "targets"

    @property
    def number(self) -> int:
        """The round under way."""
        return len(self.rounds)

    @property
    def best(self) -> Candidate:
        """The highest rank, the least changed of equals, and never one at chance but the seed."""
        seed, *others = self.candidates
        usable = [seed, *(candidate for candidate in others if beats_chance(candidate.metrics))]
        return max(usable, key=lambda c: (c.rank, c is seed, -len(c.draft.changes)))

    def parent(self) -> Candidate:
        return self.candidates[-1]

    def judge_training(self, draft: Draft) -> list[Judged]:
        return self.bench.measure(draft, self.train, f"Round {self.number}, training")

    def focus(self, judged: Sequence[Judged]) -> Focus:
        return build_focus(
            judged,
            tokens=focus_tokens(self.settings, self.reflector.model().profile),
            anchors=self.settings.anchors,
            with_rationales=self.with_rationales,
            rng=Random(f"{self.seed} {self.number}"),
        )

    def reflect(self, parent: Candidate, focus: Focus) -> list[Change] | Failure:
        model, cases = self.reflector.model(), focus.cases(focus.mistakes)
        false_fails = sum(item.mistake == "false_fail" for item in focus.mistakes)
        below_floor = (parent.metrics["recall"] or 0) < self.settings.min_recall
        too_strict = false_fails == len(cases) or (false_fails > 0 and below_floor)
        asked = self.reflector.ask(
            model,
            rubric=numbered(parent.draft.rubric),
            focus=cases,
            anchors=focus.cases(focus.anchors),
            too_strict=too_strict,
            refused=self._refused[-_REMEMBERED:],
        )
        if isinstance(reply := run(asked), Failure):
            return reply
        shown = shown_to_small(cases, too_strict) if model.profile.needs_help else cases
        rows = [case["row"] for case in shown]
        return [as_change(edit, parent.draft.rubric, rows, self.number) for edit in reply["edits"]]

    def try_changes(self, parent: Candidate, changes: Sequence[Change]) -> Candidate | None:
        draft, allowed = self.revise(parent.draft, changes)
        return self.validate(draft) if allowed else None

    def revise(self, draft: Draft, changes: Sequence[Change]) -> tuple[Draft, list[Change]]:
        """The draft after each change that the guards allow, and those changes."""
        allowed: list[Change] = []
        for change in changes:
            try:
                draft = self.guards.apply(draft, change)
                allowed.append(change)
            except Refused as cause:
                self.rejections.append(Rejection(change, str(cause)))
                self._refused.append(str(self.rejections[-1]))
        return draft, allowed

    def validate(self, draft: Draft) -> Candidate:
        judged = self.bench.measure(draft, self.validation, f"Round {self.number}, validation")
        if not self.rounds and all(item.verdict.label == "ERROR" for item in judged):
            raise Stopped(
                f"The judge gave no usable verdict on any validation row "
                f"({judged[0].verdict.reason}). Check its model's settings, and run this again."
            )
        metrics, errors = self.metrics(judged), sum(item.mistake == "error" for item in judged)
        return Candidate(draft, metrics, rank(metrics, self.settings), errors, self.number)

    def metrics(self, judged: Sequence[Judged]) -> Metrics:
        outcomes = (item.outcome for item in judged)
        return alignment(outcomes, self.settings.weights, errors_as_misses=True)

    def _end_round(
        self,
        candidate: Candidate | None,
        parent: Draft | None = None,
        focus: Focus | None = None,
        failure: str | None = None,
    ) -> None:
        self.candidates += [candidate] if candidate else []
        shown = focus.mistakes if focus else ()
        rejections = tuple(r for r in self.rejections if r.change.round == self.number)
        calls = self.ledger.asked
        self.rounds.append(
            Round(self.number, calls, self.best, candidate, parent, shown, rejections, failure)
        )
        self.on_round(self.rounds[-1])
