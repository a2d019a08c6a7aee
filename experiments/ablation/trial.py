"""One optimizer's attempt at one seed's rows."""

from dataclasses import dataclass, field

from ...optimizers.edits import Draft
from ...programs.lm.ledger import Allowance
from ..plan import Plan
from ..workspace import Workspace


@dataclass
class Trial:
    """`path` has each rubric that was the optimizer's choice, and the calls spent by then."""

    space: Workspace
    plan: Plan
    allowance: Allowance
    path: list[tuple[int, Draft]] = field(default_factory=list[tuple[int, Draft]])

    @property
    def draft(self) -> Draft:
        return self.path[-1][1] if self.path else self.plan.start

    def choose(self, draft: Draft) -> None:
        if not self.path or draft != self.draft:
            self.path.append((self.allowance.spent, draft))
