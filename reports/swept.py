"""The result of a sweep."""

from dataclasses import dataclass

from .sentences import performance
from .tuned import Tuned
from .wording import assigned, plural


@dataclass(frozen=True)
class Swept:
    """`stopped` says why each run that is not in `runs` gave no result."""

    run_id: str
    runs: tuple[Tuned, ...]
    stopped: tuple[str, ...] = ()

    @property
    def leaders(self) -> list[Tuned]:
        """The runs that agree best with people on validation. The test rows choose nothing."""
        known = [(run.on_validation, run) for run in self.runs if run.on_validation is not None]
        best = max((value for value, _ in known), default=0)
        return [run for value, run in known if value >= best - 1e-9]

    @property
    def answer(self) -> str:
        runs = plural(len(self.runs) + len(self.stopped), "run")
        if not self.leaders:
            return f"None of the {runs} got as far as measuring a rubric."
        first, *tied = self.leaders
        did = f"ties with {plural(len(tied), 'other')} for best" if tied else "did best"
        found = f"Of {runs}, {assigned(first.overrides)} {did} on the validation rows"
        if not (after := first.test.after):
            return f"{found}."
        return f"{found}: on the test rows it {performance(after.scale, after.outcomes)}."

    @property
    def unfinished(self) -> list[str]:
        found = (f"{assigned(r.overrides)}: {cause}" for r in self.runs for cause in r.unfinished)
        return [*self.stopped, *found]

    def as_json(self) -> dict[str, object]:
        return {
            "answer": self.answer,
            "run_id": self.run_id,
            "leaders": [run.run_id for run in self.leaders],
            "runs": self.runs,
            "unfinished": self.unfinished,
        }
