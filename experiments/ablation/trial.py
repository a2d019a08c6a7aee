"""One optimizer's attempt at one seed's rows."""

from dataclasses import dataclass, field

from ...programs.lm.ledger import Allowance
from ..plan import Plan
from ..workspace import Workspace


@dataclass
class Trial:
    """`path` has each rubric that was the optimizer's choice, and the calls spent by then."""

    space: Workspace
    plan: Plan
    allowance: Allowance
    path: list[tuple[int, str]] = field(default_factory=list[tuple[int, str]])

    @property
    def rubric(self) -> str:
        return self.path[-1][1] if self.path else self.plan.start.rubric

    def choose(self, rubric: str) -> None:
        if not self.path or rubric != self.rubric:
            self.path.append((self.allowance.spent, rubric))
