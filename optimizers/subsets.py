"""Revising a rubric whose clauses are asked alone.

Each clause is paid for once on a sample of training rows. Any subset of clauses is then scored
there for free, and only the chosen subset goes on to validation.
"""

from collections.abc import Sequence
from contextlib import suppress
from dataclasses import dataclass, replace
from functools import cached_property

import numpy as np

from ..data.rows import Row
from ..data.sampling import balanced
from ..metrics.separation import separation
from ..programs.assess import Judged
from ..programs.clauses import standalone
from .cutoff import chance, with_cutoffs
from .edits import Change, Draft, Refused
from .evidence import gain, has_probabilities, scores, separates_better
from .proposals import Proposals
from .whole import Reviser

FITTING_ROWS = 96
_OWN_ROWS, _PASS_ROWS = 6, 12
# The separation that a clause must reach between its own rows and others. Chance is a half.
_FIRES = 0.55
# In standard errors, on the fitting rows.
_WORTH_A_CALL = 1


@dataclass
class Subsets(Reviser):
    min_recall: float = 0

    @cached_property
    def fitting(self) -> Sequence[Row]:  # pyright: ignore[reportIncompatibleMethodOverride]
        return balanced(self.train, FITTING_ROWS)

    def prepared(self, draft: Draft) -> Draft:
        return self._levelled(replace(draft, form="clauses"), "Asking each clause")

    def judge_training(self, draft: Draft, title: str) -> list[Judged]:
        return self.bench.measure(draft, self.fitting, title)

    def revise(self, parent: Draft, proposals: Proposals, title: str) -> Draft | None:
        """The parent with the edits that help, and without the clauses that then do not."""
        parent = replace(parent, form="clauses")
        allowed = [[c for c in each if self.applied(parent, c)] for each in proposals]
        changes = self._best_wordings([each for each in allowed if each], title)
        drafts = [parent, *(_alone(change) for change in changes if change.new)]
        self.bench.ask_clauses([(draft, self.fitting) for draft in drafts], title)
        waiting = [change for change in changes if self._fires_on_its_own(change, self.fitting)]
        draft = parent
        while found := self._most_helpful(draft, waiting, title):
            draft = found[1]
            waiting.remove(found[0])
        for change in waiting:
            self.reject(change, "it added nothing to the other clauses")
        draft = self._pruned(draft, max((c.round for each in proposals for c in each), default=0))
        return self._levelled(draft, title) if draft.rubric != parent.rubric else None

    def _best_wordings(self, proposals: Proposals, title: str) -> list[Change]:
        """Of each edit's wordings, the one that best tells a few of its own rows from PASSes."""
        passes = [row for row in self.fitting if row.label == "PASS"][:_PASS_ROWS]
        paid = {row.id for row in self.fitting}

        def probe(change: Change) -> list[Row]:
            ids = set(change.rows)
            own = [row for row in self.train if row.id in ids and row.label == "FAIL"]
            return [*sorted(own, key=lambda row: row.id not in paid)[:_OWN_ROWS], *passes]

        worded = [change for each in proposals for change in each if change.new]
        self.bench.ask_clauses([(_alone(change), probe(change)) for change in worded], title)
        best: list[Change] = []
        for each in proposals:
            first, *others = sorted(each, key=lambda c: -self._firing(c, probe(c)))
            for change in others:
                self.reject(change, "another wording did better")
            best += [first] if self._fires_on_its_own(first, probe(first)) else []
        return best

    def _firing(self, change: Change, rows: Sequence[Row]) -> float:
        ids = set(change.rows)
        own = np.array([row.id in ids and row.label == "FAIL" for row in rows], dtype=bool)
        if not change.new or not own.any():
            return 1
        judged = self.bench.labels(_alone(change), rows)
        return separation(own, scores(judged, by_probability=has_probabilities(judged)))

    def _fires_on_its_own(self, change: Change, rows: Sequence[Row]) -> bool:
        """A clause that the model reads backwards is dropped, and never inverted."""
        if fires := self._firing(change, rows) >= _FIRES:
            return fires
        self.reject(change, "it fired no more on the rows that led to it than on others")
        return False

    def _most_helpful(
        self, draft: Draft, changes: Sequence[Change], title: str
    ) -> tuple[Change, Draft] | None:
        old, options = self._judged(draft), list[tuple[float, float, Change, Draft]]()
        for change in changes:
            with suppress(Refused):
                new = self.guards.apply(draft, change)
                lead = separates_better(old, self._judged(new))
                options.append((lead.value, lead.z, change, new))
        options.sort(key=lambda option: -option[0])
        for _, z, change, new in options:
            if z >= _WORTH_A_CALL:
                return change, new
        for value, _, change, new in options:
            if value >= 0 and self._reasoned_gain(draft, new, title) >= _WORTH_A_CALL:
                return change, new
        return None

    def _pruned(self, draft: Draft, number: int) -> Draft:
        """Take out each clause that the judge is better without. A locked one is refused."""
        for clause in standalone(draft.rubric):
            with suppress(Refused):
                fewer = draft.apply(Change("remove", clause, "", (), number))
                if (
                    standalone(fewer.rubric)
                    and self._reasoned_gain(draft, fewer, "") >= _WORTH_A_CALL
                ):
                    draft = fewer
        return draft

    def _reasoned_gain(self, old: Draft, new: Draft, title: str) -> float:
        lead = separates_better(self._judged(old), self._judged(new))
        if lead.value < 0 or lead.z >= _WORTH_A_CALL or not self.bench.meta_judge:
            return lead.z
        cut = (
            with_cutoffs(self.bench, self._levelled(d, title), self.fitting, self.min_recall, title)
            for d in (old, new)
        )
        return gain(*(self.bench.with_reasons(draft, judged, title) for draft, judged in cut))

    def _judged(self, draft: Draft) -> list[Judged]:
        return self.bench.labels(self._levelled(draft, ""), self.fitting)

    def _levelled(self, draft: Draft, title: str) -> Draft:
        """Models lean differently on each clause, so each is cut just over its usual PASS."""
        draft, cutoffs = replace(draft, cutoffs={}), dict[str, float]()
        if not has_probabilities(self.bench.labels(draft, self.fitting, title)):
            return draft
        passes = [row for row in self.fitting if row.label == "PASS"]
        for clause, answers in self.bench.answers(draft, passes).items():
            odds = scores([a for a in answers if a.verdict.label != "ERROR"], by_probability=True)
            cutoffs[clause] = chance(float(odds.mean() + odds.std())) if len(odds) else 0.5
        return replace(draft, cutoffs=cutoffs)


def _alone(change: Change) -> Draft:
    return Draft(change.new, form="clauses")
