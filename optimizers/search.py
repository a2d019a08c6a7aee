"""The loop of Reasoning-Aligned Rubric Tuning."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass, field, replace

from ..data.progress import note
from ..data.rows import Row
from ..data.sampling import balanced
from ..data.settings import TuneSettings
from ..models.endpoint import Failure
from ..models.ledger import BudgetSpent, Ledger
from ..programs.frozen import Form
from .edits import Change, Draft, Refused
from .evaluator import Evaluator
from .faults import fault_types
from .focus import Focus
from .guards import Guards
from .meta_fit import fit_meta_judge
from .proposals import Proposals, Proposer
from .record import Candidate, Rejection, Round, StopCause, Tuning
from .selection import meets_targets, shortfall
from .standings import Standings
from .subsets import Subsets
from .whole import Reviser, Screened


@dataclass
class Search:
    """One tune. With no meta-judge in the evaluator and no rationales, it is vanilla."""

    evaluator: Evaluator
    proposer: Proposer
    train: Sequence[Row]
    validation: Sequence[Row]
    settings: TuneSettings
    ledger: Ledger
    on_round: Callable[[Round], None]
    rounds: list[Round] = field(default_factory=list[Round])

    def __post_init__(self) -> None:
        self.guards = Guards(self.train, self.settings, self.proposer.rejected)
        # From the far end, which the choice of clauses reaches last.
        chosen_on = {row.id for row in self.validation}
        others = [row for row in self.train if row.id not in chosen_on]
        spare = balanced(others, len(self.validation), from_end=True)
        self.standings = Standings(self.evaluator, self.validation, spare, self.settings)
        self._rejections: list[Rejection] = []
        self._warnings: list[str] = []
        self._wordings: Proposals | None = None

    def run(self, start: Draft) -> Tuning:
        try:
            with self.ledger.open():
                stopped = self._each_form(start)
        except BudgetSpent:
            stopped = "budget"
        best = self.rounds[-1].best.draft if self.rounds else start
        return Tuning(best, tuple(self.rounds), stopped, tuple(self._warnings))

    def _loop(self, parent: Draft, reviser: Reviser) -> StopCause:
        """Fault types first, and then rounds on the focus set."""
        standings, settings, first, stalled = self.standings, self.settings, self.number, 0
        while not meets_targets(standings.best.metrics, settings):
            if self.number - first >= settings.max_rounds:
                return "rounds"
            if stalled == settings.patience:
                return "stalled"
            title, focus = f"Round {self.number}", Focus()
            proposals = self._for_fault_types(parent) if self.number == first else []
            if not proposals:
                judged = reviser.judge_training(parent, f"{title}, training")
                focus = self.proposer.focus(parent, judged, self.number, self._too_strict)
                if focus.mistakes:
                    proposals = self.proposer.for_focus(parent, focus, self.number)
                elif standings.leader:
                    return "meta_judge" if self._warnings else "no_mistakes"
            candidate = self._try(parent, proposals, reviser)
            failure = proposals.cause if isinstance(proposals, Failure) else None
            self._end_round(candidate, parent, focus, failure)
            leads = self.rounds[-1].leads
            stalled = 0 if leads else stalled + 1
            if candidate and (leads or settings.search == "plain"):
                parent = candidate.draft
        return "targets"

    @property
    def number(self) -> int:
        """The round under way."""
        return len(self.rounds)

    def _each_form(self, start: Draft) -> StopCause:
        """`auto` asks clauses alone only if the whole rubric falls short of the targets."""
        wanted = self.settings.form
        if not (self.standings.scale.binary and getattr(self.evaluator, "asks_alone", True)):
            if wanted == "clauses":
                note("This judge cannot ask each clause alone, so its rubric is tuned whole.")
            wanted = "whole"
        form: Form = start.form if wanted == "auto" else wanted
        reviser = self._reviser(form)
        self._read_rationales()
        opened = self.standings.open(reviser.prepared(start), reviser.fitting)
        self._end_round(opened)
        stopped = self._loop(opened.draft, reviser)
        if (
            wanted == "auto"
            and form == "whole"
            and stopped != "targets"
            and self.settings.max_rounds
        ):
            self.standings.hold()
            reviser = self._reviser("clauses")
            return self._loop(reviser.prepared(start), reviser)
        return stopped

    def _reviser(self, form: Form) -> Reviser:
        parts = self.evaluator, self.guards, self.train, self.validation, self._reject
        if form == "clauses":
            return Subsets(*parts, self.settings.min_recall)
        return Reviser(*parts) if self.settings.search == "plain" else Screened(*parts)

    def _read_rationales(self) -> None:
        if not self.evaluator.meta_judge:
            return
        self.proposer.types = fault_types(self.train)
        fit = fit_meta_judge(self.evaluator.meta_judge, self.proposer.types)
        self.evaluator.meta_judge = None if fit.fault else fit.meta_judge
        if fit.fault:
            self._warnings.append(
                f"The meta-judge {fit.fault}. So the search went by labels alone, and the reason "
                "metrics mean nothing. Choose another model for [model.meta_judge]."
            )

    def _for_fault_types(self, parent: Draft) -> Proposals:
        """They are worded once, for both forms."""
        if self._wordings is None:
            self._wordings = self.proposer.for_fault_types(parent, self.number)
        return [[replace(change, round=self.number) for change in each] for each in self._wordings]

    def _try(
        self, parent: Draft, proposals: Proposals | Failure, reviser: Reviser
    ) -> Candidate | None:
        title = f"Round {self.number}, trying edits"
        draft = None if isinstance(proposals, Failure) else reviser.revise(parent, proposals, title)
        # The first round of a new form is measured even unedited: the form itself may be the gain.
        if not (draft := draft or (None if self.standings.leader else parent)):
            return None
        candidate, cause = self.standings.enter(draft, reviser.fitting, self.number)
        for change in draft.since(parent) if cause else ():
            self._reject(change, cause)
        return candidate

    @property
    def _too_strict(self) -> bool:
        leader = self.standings.leader or self.standings.best
        return shortfall(leader.metrics, self.settings) > 0

    def _reject(self, change: Change, cause: str | Refused) -> None:
        self._rejections.append(Rejection(change, str(cause)))
        if isinstance(cause, Refused):
            self.proposer.refused.append(str(self._rejections[-1]))

    def _end_round(
        self,
        candidate: Candidate | None,
        parent: Draft | None = None,
        focus: Focus | None = None,
        failure: str | None = None,
    ) -> None:
        best, shown = self.standings.best, focus.mistakes if focus else ()
        rejections, self._rejections = tuple(self._rejections), []
        form = (parent or best.draft).form
        self.rounds.append(
            Round(
                self.number,
                self.ledger.asked,
                best,
                candidate,
                parent,
                shown,
                rejections,
                failure,
                form,
                candidate is not None and candidate is self.standings.leader,
            )
        )
        self.on_round(self.rounds[-1])
