"""Revising a rubric whose clauses are asked alone.

Each clause is paid for once on a sample of training rows. Any subset of clauses is then scored
there for free, and only the chosen subset goes on to validation.
"""

from collections.abc import Sequence
from contextlib import suppress
from dataclasses import dataclass, replace

import numpy as np

from ..data.rows import Row
from ..metrics.separation import Flags, Lead, share_lead
from ..programs.assess import Judged
from ..programs.clauses import standalone
from .cutoff import clause_cutoffs
from .edits import Change, Draft, Refused
from .evidence import has_probabilities, separates_better
from .proposals import Proposals
from .whole import Reviser
from .wordings import alone

# The separation that a clause must reach between its own rows and others. Chance is a half.
_FIRES = 0.55
# In standard errors, on the fitting rows: what is worth a call, in separation and in reasons.
_BETTER, _BETTER_REASONS = 1, 1.4


@dataclass
class Subsets(Reviser):
    min_recall: float = 0

    @property
    def fitting(self) -> Sequence[Row]:
        return self.wordings.fitting

    def prepared(self, draft: Draft) -> Draft:
        return self._levelled(replace(draft, form="clauses"), "Asking each clause")

    def judge_training(self, draft: Draft, title: str) -> list[Judged]:
        return self.evaluator.measure(draft, self.fitting, title)

    def revise(self, parent: Draft, proposals: Proposals, title: str) -> Draft | None:
        """The parent with the edits that help, and without the clauses that then do not."""
        parent = replace(parent, form="clauses")
        allowed = [[c for c in each if self.applied(parent, c)] for each in proposals]
        changes = self._best_wordings([each for each in allowed if each], title)
        drafts = [parent, *(alone(change) for change in changes if change.new)]
        self.evaluator.ask_clauses([(draft, self.fitting) for draft in drafts], title)
        waiting = [change for change in changes if self._fires_on_its_own(change, self.fitting)]
        draft = parent
        while found := self._most_helpful(draft, waiting):
            draft = found[1]
            waiting.remove(found[0])
        for change in waiting:
            self.reject(change, "it added nothing to the other clauses")
        draft = self._pruned(draft, max((c.round for each in proposals for c in each), default=0))
        return self._levelled(draft, title) if draft.rubric != parent.rubric else None

    def _best_wordings(self, proposals: Proposals, title: str) -> list[Change]:
        """The best wording of each edit, if that tells a few of its own rows from PASSes."""
        probe = self.wordings.probe
        worded = [change for each in proposals for change in each if change.new]
        self.evaluator.ask_clauses([(alone(change), probe(change)) for change in worded], title)
        best: list[Change] = []
        for first, *others in self.wordings.best_first(proposals, title):
            for change in others:
                self.reject(change, "another wording did better")
            best += [first] if self._fires_on_its_own(first, probe(first)) else []
        return best

    def _fires_on_its_own(self, change: Change, rows: Sequence[Row]) -> bool:
        """A clause that the model reads backwards is dropped, and never inverted."""
        if fires := self.wordings.firing(change, rows) >= _FIRES:
            return fires
        self.reject(change, "it fired no more on the rows that led to it than on others")
        return False

    def _most_helpful(self, draft: Draft, changes: Sequence[Change]) -> tuple[Change, Draft] | None:
        options: list[tuple[float, Change, Draft]] = []
        for change in changes:
            with suppress(Refused):
                new = self.guards.apply(draft, change)
                labels, reasons = self._leads(draft, new)
                if _helps(labels, reasons):
                    options.append((labels.value, change, new))
        return max(options, key=lambda option: option[0])[1:] if options else None

    def _pruned(self, draft: Draft, number: int) -> Draft:
        """Take out each clause that the judge is better without. A locked one is refused."""
        for clause in standalone(draft.rubric):
            with suppress(Refused):
                fewer = self.guards.apply(draft, Change("remove", clause, "", (), number))
                if standalone(fewer.rubric):
                    labels, reasons = self._leads(draft, fewer)
                    draft = fewer if _helps(labels, reasons) and reasons.value >= 0 else draft
        return draft

    def _leads(self, old: Draft, new: Draft) -> tuple[Lead, Lead]:
        """In separation, and in FAILs that cite a clause which their own rationale led to.

        The second stands in for the meta-judge, which would cost calls for every subset.
        """

        def cited_rightly(draft: Draft, judged: Sequence[Judged]) -> Flags:
            rows = {change.new: change.rows for change in draft.changes}
            found = (
                j.row.id in rows.get(j.verdict.clause or "", ()) for j in judged if j.row.explained
            )
            return np.fromiter(found, dtype=bool)

        before, after = self._judged(old), self._judged(new)
        reasons = share_lead(cited_rightly(old, before), cited_rightly(new, after))
        return separates_better(before, after), reasons if self.evaluator.meta_judge else Lead()

    def _judged(self, draft: Draft) -> list[Judged]:
        return self.evaluator.labels(self._levelled(draft, ""), self.fitting)

    def _levelled(self, draft: Draft, title: str) -> Draft:
        draft = replace(draft, cutoffs={})
        if not has_probabilities(self.evaluator.labels(draft, self.fitting, title)):
            return draft
        answers = self.evaluator.answers(draft, self.fitting)
        return replace(draft, cutoffs=clause_cutoffs(answers, self.min_recall))


def _helps(labels: Lead, reasons: Lead) -> bool:
    """A clause that overlaps the others moves the separation a little either way, by chance."""
    return labels.z >= _BETTER or (reasons.z >= _BETTER_REASONS and labels.z > -_BETTER)
