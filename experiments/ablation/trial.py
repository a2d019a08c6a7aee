"""One optimizer's attempt at one seed's rows."""

from dataclasses import dataclass, field

from ...lifecycle.tuning.plan import Plan
from ...lifecycle.workspace import Workspace
from ...models.ledger import Ledger
from ...optimizers.edits import Draft
from ...programs.frozen import FrozenJudge
from ...programs.judge import Judge, ProgramJudge


@dataclass
class Trial:
    """`path` has each rubric that was the optimizer's choice, and the calls spent by then."""

    space: Workspace
    plan: Plan
    allowance: Ledger
    path: list[tuple[int, Draft]] = field(default_factory=list[tuple[int, Draft]])

    def judge(self, rubric: str) -> Judge | ProgramJudge:
        """The criterion's own judge: on its inputs, scale and prompt."""
        return self.space.judge(rubric, self.plan.criterion)

    def frozen(self, draft: Draft) -> FrozenJudge:
        return self.space.frozen(draft, self.plan.criterion)

    @property
    def draft(self) -> Draft:
        return self.path[-1][1] if self.path else self.plan.start

    def choose(self, draft: Draft) -> None:
        if not self.path or draft != self.draft:
            self.path.append((self.allowance.spent, draft))
