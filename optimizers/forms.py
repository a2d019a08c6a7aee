"""How edits become a rubric that can be measured, in each form that a judge can be asked in."""

from collections.abc import Sequence
from contextlib import suppress
from dataclasses import dataclass, replace
from functools import cached_property
from typing import ClassVar

import numpy as np

from ..data.progress import note
from ..data.rows import Row
from ..data.sampling import balanced
from ..data.scales import ERROR, FAIL, PASS
from ..data.settings import TuneSettings
from ..metrics.alignment import alignment
from ..programs.clauses import standalone
from ..programs.frozen import WHOLE
from ..programs.judge import Judge, ProgramJudge
from .cutoffs import clause_cutoffs, failed, has_probabilities, scores, separation, whole_cutoff
from .edits import Change, Draft, Refused
from .evaluator import Evaluator, objective, shortfall
from .guards import Guards
from .record import Rejection

# Each list holds wordings of one edit, of which at most one is taken.
Proposals = Sequence[Sequence[Change]]

FITTING_ROWS = 96
_OWN_ROWS, _PASS_ROWS = 6, 12
# In separation: what a clause must reach between its own rows and others, where chance is a half,
# and what it must add to the rubric's to be worth a call for every item.
_FIRES, _WORTH = 0.55, 0.005


@dataclass
class Whole:
    """The judge reads the rubric in one prompt, so a round takes all the edits that are allowed."""

    evaluator: Evaluator
    guards: Guards
    train: Sequence[Row]
    validation: Sequence[Row]
    settings: TuneSettings

    # What the reflector must know of the form.
    advice: ClassVar[str] = ""

    def combine(self, parent: Draft, proposals: Proposals, left: list[Rejection]) -> Draft:
        """The parent with the first allowed wording of each edit. `left` gets those refused."""
        draft, latest = replace(parent, form="whole"), dict[str, str]()
        for wordings in proposals:
            for given in wordings:
                # Clauses that are added at one place keep their order.
                after = latest.get(given.old, given.old) if given.op == "add" else given.old
                if revised := self._applied(draft, replace(given, old=after), left):
                    draft = revised
                    latest |= {given.old: given.new} if given.old and given.new else {}
                    break
        return draft

    def fitted(self, draft: Draft) -> Draft:
        """The draft at its best cutoffs, if this judge is to have any and does better with them."""
        student, plain = self.evaluator.student, replace(draft, cutoffs={})
        wanted = self.settings.calibrates(student.model().profile)
        if not (wanted and isinstance(student, Judge) and student.scale.binary):
            return plain
        own = self.evaluator.labels(plain, self.validation, "Fitting cutoffs")
        if all(item.verdict.label == ERROR for item in own):
            return plain
        if not has_probabilities(own):
            note("No cutoff: the judge's endpoint does not give the probability of each label.")
            self.settings = self.settings.model_copy(update={"calibrate": False})
            return plain
        if draft.form == "clauses":
            rows = {row.id: row for row in (*self.fitting, *self.validation)}
            return self._levelled(plain, list(rows.values()))
        cut = replace(draft, cutoffs={WHOLE: whole_cutoff(own, self.settings.min_recall)})
        return max(plain, cut, key=self._on_labels)

    @cached_property
    def fitting(self) -> list[Row]:
        """The training rows on which a clause that is asked alone is tried."""
        return balanced(self.train, FITTING_ROWS)

    def _on_labels(self, draft: Draft) -> tuple[float, float]:
        judged = self.evaluator.labels(draft, self.validation)
        metrics = alignment((item.outcome for item in judged), errors_as_misses=True)
        return -shortfall(metrics, self.settings), objective(judged)

    def _levelled(self, draft: Draft, rows: Sequence[Row]) -> Draft:
        draft = replace(draft, cutoffs={})
        if not has_probabilities(self.evaluator.labels(draft, rows, "Asking each clause")):
            return draft
        answers = self.evaluator.answers(draft, rows)
        return replace(draft, cutoffs=clause_cutoffs(answers, self.settings.min_recall))

    def _applied(self, draft: Draft, change: Change, left: list[Rejection]) -> Draft | None:
        try:
            return self.guards.apply(draft, change)
        except Refused as cause:
            left.append(Rejection(change, str(cause)))
            return None


class Clauses(Whole):
    """Each clause is asked alone, and is paid for once on each of some training rows.

    Any set of clauses is then scored there for free, and only the chosen set goes on to validation.
    """

    advice = (
        "The judge is asked each clause alone, and an output fails if any clause fails it. So add "
        "only clauses that name a fault, each with its own exceptions."
    )

    def combine(self, parent: Draft, proposals: Proposals, left: list[Rejection]) -> Draft:
        """The parent with the edits that help, and without the clauses that then do not."""
        draft, title = replace(parent, form="clauses"), "Trying each clause"
        allowed = [[c for c in each if self._applied(draft, c, left)] for each in proposals]
        probed = [c for each in allowed for c in each if self._own(c)]
        self.evaluator.ask_clauses([(_alone(c), self._probe(c)) for c in probed], title)
        waiting: list[Change] = []
        for wordings in filter(None, allowed):
            first, *others = sorted(wordings, key=self._telling, reverse=True)
            left += [Rejection(change, "another wording did better") for change in others]
            # A clause that the model reads backwards is dropped, and never inverted.
            if self._telling(first)[0] < _FIRES:
                left.append(Rejection(first, "it fired no more on its own rows than on others"))
            else:
                waiting.append(first)
        asked = [draft, *(_alone(change) for change in waiting if change.new)]
        self.evaluator.ask_clauses([(each, self.fitting) for each in asked], title)
        number = max((change.round for change in waiting), default=0)
        while found := self._most_helpful(draft, waiting):
            waiting.remove(found[0])
            draft = found[1]
        while number and (found := self._most_helpful(draft, _removals(draft, number))):
            draft = found[1]
        left += [Rejection(change, "it added nothing to the other clauses") for change in waiting]
        return draft

    def _most_helpful(self, draft: Draft, changes: Sequence[Change]) -> tuple[Change, Draft] | None:
        options: list[tuple[float, Change, Draft]] = []
        for change in changes:
            with suppress(Refused):
                new = self.guards.apply(draft, change)
                options += [(self._separation(new), change, new)] if standalone(new.rubric) else []
        best = max(options, key=lambda option: option[0], default=None)
        return best[1:] if best and best[0] > self._separation(draft) + _WORTH else None

    def _separation(self, draft: Draft) -> float:
        """By probabilities where it has them, so that a rubric gains nothing by being stricter."""
        judged = self.evaluator.labels(self._levelled(draft, self.fitting), self.fitting)
        return separation(failed(judged), scores(judged))

    def _own(self, change: Change) -> list[Row]:
        """A few of the FAILs that led to a new clause, from the fitting rows as far as can be."""
        ids, paid = set(change.rows if change.new else ()), {row.id for row in self.fitting}
        own = [row for row in self.train if row.id in ids and row.label == FAIL]
        return sorted(own, key=lambda row: row.id not in paid)[:_OWN_ROWS]

    def _probe(self, change: Change) -> list[Row]:
        return [*self._own(change), *[r for r in self.fitting if r.label == PASS][:_PASS_ROWS]]

    def _telling(self, change: Change) -> tuple[float, float]:
        """How it separates its own rows from PASSes and, since that often ties, the median gap."""
        if not self._own(change):
            return 1, 0
        judged = self.evaluator.labels(_alone(change), self._probe(change))
        own, found = failed(judged), scores(judged)
        return separation(own, found), float(np.median(found[own]) - np.median(found[~own]))


def form_for(student: Judge | ProgramJudge, start: Draft, settings: TuneSettings) -> type[Whole]:
    """A small model follows one rule better than a list. Only PASS or FAIL can be asked so."""
    helped = start.form == "clauses" or student.model().profile.needs_help
    wanted = helped if settings.form == "auto" else settings.form == "clauses"
    able = isinstance(student, Judge) and student.scale.binary and not student.predict.demos
    return Clauses if wanted and able else Whole


def _alone(change: Change) -> Draft:
    return Draft(change.new, form="clauses")


def _removals(draft: Draft, number: int) -> list[Change]:
    return [Change("remove", text, "", (), number) for text in standalone(draft.rubric)]
