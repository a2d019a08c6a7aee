"""What each part of the screened search is worth, in simulation.

python benchmarks/search.py [TASKS]. Each variant changes one part, and is measured by the rank of
its rubric on held-out rows. Task 0 is left to `rart experiment simulation`.
"""

import statistics
import sys
from dataclasses import replace
from random import Random
from types import SimpleNamespace

from rart.data.settings import TuneSettings
from rart.experiments.simulation.project import MODEL
from rart.experiments.simulation.replies import reply
from rart.experiments.simulation.world import GUIDELINE, World, rules_in
from rart.metrics.alignment import alignment
from rart.optimizers.edits import Change, Draft
from rart.optimizers.screened import ScreenedSearch
from rart.optimizers.search import Search
from rart.optimizers.selection import rank
from rart.programs import Reflector
from rart.programs.assess import Judged
from rart.programs.frozen import Verdict
from rart.programs.lm.ledger import Allowance, Ledger
from rart.programs.lm.model import Reply

BUDGETS = (300, 600)
REFLECTOR = Reflector()


class Models:
    """The search's bench and reflector. They ask the world directly, and count distinct calls."""

    def __init__(self, world: World, budget: int) -> None:
        self.world, self.allowance = world, Allowance(budget)

    def labels(self, draft: Draft, rows: list, title: str = "") -> list[Judged]:
        prompts = [f"{draft.rubric}\n{row.output}" for row in rows]
        for prompt in prompts:
            self.allowance.admit(prompt)
        verdicts = (Verdict(*self.world.judge(prompt)) for prompt in prompts)
        return list(map(Judged, rows, verdicts))

    def measure(self, draft: Draft, rows: list, title: str = "") -> list[Judged]:
        return [self.compared(item) for item in self.labels(draft, rows)]

    def compared(self, item: Judged) -> Judged:
        if not item.row.explained or item.verdict.label != "FAIL":
            return Judged(item.row, item.verdict, True)
        self.allowance.admit(prompt := f"{item.row.rationale} {item.verdict.reason}")
        match = "same" if self.world.agree(prompt) else "different"
        return Judged(item.row, item.verdict, True, match)

    def model(self) -> SimpleNamespace:
        return SimpleNamespace(model=MODEL)

    async def ask(self, model: SimpleNamespace, **inputs: object) -> dict:
        request = REFLECTOR.request(MODEL, REFLECTOR.instruction, (), inputs)
        system, user = (message["content"] for message in request.messages)
        self.allowance.admit(user)
        return request.read(Reply(reply(self.world, system, user)))


class AllTraining(ScreenedSearch):
    judge_training = Search.judge_training


class NoEarlyDrop(ScreenedSearch):
    try_changes = Search.try_changes


class Forgetful(ScreenedSearch):
    def judge_training(self, draft):
        self._read.clear()
        return super().judge_training(draft)


class ParetoParents(ScreenedSearch):
    def parent(self):
        def beats(one, other):
            names = ("specificity", "recall", "reasoned_specificity")
            leads = [(one.metrics[name] or 0) - (other.metrics[name] or 0) for name in names]
            return min(leads) >= 0 and max(leads) > 0

        front = [c for c in self.candidates if not any(beats(d, c) for d in self.candidates)]
        return Random(self.number).choice(front)


class NearMisses(ScreenedSearch):
    def focus(self, judged):
        focus = super().focus(judged)
        contexts = {item.row.context for item in focus.mistakes}
        near = tuple(j for j in judged if not j.mistake and j.row.context in contexts)
        return replace(focus, anchors=near)


class ShownFailures(ScreenedSearch):
    def reflect(self, parent, focus):
        self._refused = list(map(str, self.rejections))
        lost = {(each.change.op, each.change.new or each.change.old) for each in self.rejections}
        # The simulated reflector does not read refusals, so it is made to heed them here.
        return [c for c in super().reflect(parent, focus) if (c.op, c.new or c.old) not in lost]


class Pruning(ScreenedSearch):
    def reflect(self, parent, focus):
        judged = self.bench.labels(parent.draft, self.validation)
        caught = " ".join(j.verdict.reason for j in judged if j.row.label == "FAIL")
        added = [change.new for change in parent.draft.changes if change.op == "add"]
        idle = [clause for clause in added if rules_in(clause)[0] not in caught]
        return [*super().reflect(parent, focus), *(Change("remove", old, "") for old in idle)]


VARIANTS = {
    "the search as it is": (ScreenedSearch, {}),
    "the plain search": (Search, {}),
    "all training rows in each round": (AllTraining, {}),
    "no early drop during validation": (NoEarlyDrop, {}),
    "only this round's training rows": (Forgetful, {}),
    "4 anchors": (ScreenedSearch, {"anchors": 4}),
    "only near misses as anchors": (NearMisses, {}),
    "a Pareto front of parents": (ParetoParents, {}),
    "never repeating an edit that lost": (ShownFailures, {}),
    "taking out idle clauses": (Pruning, {}),
}


def held_out_ranks(world: World, seed: int, search: type[Search], changed: dict) -> list[float]:
    """The rank of the rubric that the search would give at each budget."""
    shuffled = Random(seed).sample(world.rows, len(world.rows))
    train, validation, test = (
        [row for row in shuffled if row.split == split] for split in ("train", "validation", "test")
    )
    settings = TuneSettings(max_rounds=100, targets={}, **changed)
    models, chosen = Models(world, max(BUDGETS)), dict.fromkeys(BUDGETS, Draft(GUIDELINE))

    def on_round(ended):
        chosen.update({n: ended.best.draft for n in BUDGETS if models.allowance.spent <= n})

    search(models, models, train, validation, settings, True, seed, Ledger(), on_round).run(
        Draft(GUIDELINE)
    )
    judged = (Models(world, sys.maxsize).measure(draft, test) for draft in chosen.values())
    return [rank(alignment(item.outcome for item in each), settings) for each in judged]


def main(tasks: int) -> None:
    worlds = {seed: World(seed) for seed in range(1, tasks + 1)}
    base = None
    print(f"{'calls':36}", *(f"{budget:<24}" for budget in BUDGETS))
    for name, variant in VARIANTS.items():
        ranks = [held_out_ranks(world, seed, *variant) for seed, world in worlds.items()]
        base, cells = base or ranks, []
        for at in range(len(BUDGETS)):
            changes = [new[at] - old[at] for new, old in zip(ranks, base, strict=True)]
            error = statistics.stdev(changes) / tasks**0.5
            mean = statistics.mean(each[at] for each in ranks)
            cells.append(f"{mean:.3f} ({statistics.mean(changes):+.3f} ± {error:.3f})  ")
        print(f"{name:36}", *cells, flush=True)


if __name__ == "__main__":
    main(int(sys.argv[1]) if len(sys.argv) > 1 else 96)
