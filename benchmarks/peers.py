"""RART beside other ways to improve a judge, on the same model, rows and tokens.

python benchmarks/peers.py DATA PROJECT [ARM ...] [--test-rows N]

DATA and PROJECT are as for quality.py, whose calls are not paid for again. RART always runs first,
and the tokens that it takes are the budget of each other arm. Every judge gets a fitted cutoff.
"""

import argparse
import json
import sys
from dataclasses import replace
from pathlib import Path

from quality import started

from rart.data.sampling import balanced
from rart.experiments.ablation.peers import gepa
from rart.experiments.ablation.trial import Trial
from rart.experiments.plan import plan_tune
from rart.experiments.tuning import search
from rart.lifecycle.workspace import Workspace
from rart.metrics.intervals import paired
from rart.models.ledger import BudgetSpent, Ledger
from rart.optimizers.cutoff import with_cutoffs
from rart.optimizers.evaluator import Evaluator
from rart.reports.results import Result
from rart.reports.wording import change, interval

EXAMPLES = 16
# GEPA needs a cap on calls too. This one is never reached.
CALLS = 1_000_000


class Tokens(Ledger):
    """Caps the tokens of distinct requests, so that a warm cache gives no arm more."""

    def __init__(self, cache, budget=sys.maxsize):
        super().__init__(limit=CALLS)
        self.cache, self.budget, self.counted, self.waiting = cache, budget, 0, set()

    @property
    def tokens(self):
        for key in list(self.waiting):
            if reply := self.cache.get(key):
                self.counted += sum(json.loads(reply)["tokens"])
                self.waiting.discard(key)
        return self.counted

    def admit(self, key):
        if key not in self._requests:
            if self.tokens >= self.budget:
                self.exhausted = True
                raise BudgetSpent(self.spent)
            self.waiting.add(key)
        super().admit(key)


def searched(trial, method):
    trial.choose(search(trial.space, replace(trial.plan, method=method), None, None).best)
    return trial.judge(trial.draft.rubric)


def with_examples(trial):
    judge = trial.judge(trial.draft.rubric)
    judge.predict.demos = [row.stored() for row in balanced(trial.plan.train, EXAMPLES)]
    return judge


def with_gepa(trial):
    gepa(trial, rationales=True)
    return trial.judge(trial.draft.rubric)


ARMS = {
    "rart": lambda trial: searched(trial, "rart"),
    "guideline": lambda trial: trial.judge(trial.draft.rubric),
    "examples": with_examples,
    "vanilla": lambda trial: searched(trial, "vanilla"),
    "gepa": with_gepa,
}


def tested(trial, judge, cache):
    """The arm's test result, and the tokens that it takes for an item."""
    space, plan, draft = trial.space, trial.plan, trial.draft
    if not draft.cutoffs:
        evaluator, floor = Evaluator(judge, None, probabilities=True), plan.settings.min_recall
        draft, _ = with_cutoffs(evaluator, draft, plan.validation, floor, "Cutoff", always=True)
    # Only verdicts are compared, so no reason is written.
    with Tokens(cache).open() as serving:
        judged = Evaluator(draft.of(judge), None).labels(draft, plan.test, "Test rows")
    result = Result.of(judged, space.settings.tune.weights)
    return result, serving.tokens // len(plan.test)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("data", type=Path)
    parser.add_argument("project", type=Path)
    parser.add_argument("arms", nargs="*", help=f"Some of {', '.join(ARMS)}. The default is all.")
    parser.add_argument("--test-rows", type=int, default=120, help="Half of them are FAILs.")
    asked = parser.parse_args()
    if unknown := set(asked.arms) - set(ARMS):
        parser.error(f"{unknown.pop()} is no arm")
    with Workspace(started(asked.data, asked.project, None)) as space:
        (criterion,) = space.project.criteria()
        plan = plan_tune(space, criterion, "rart", 0, space.settings.tune, cross_validate=False)
        plan = replace(plan, test=balanced(plan.test, asked.test_rows))
        cache, budget, ours = space.pool.cache, sys.maxsize, None
        print("arm | balanced accuracy | recall | RART's lead | tokens to tune | for an item")
        for arm in dict.fromkeys(["rart", *(asked.arms or ARMS)]):
            trial = Trial(space, plan, Tokens(cache, budget))
            with trial.allowance.open():
                judge = ARMS[arm](trial)
            result, serving = tested(trial, judge, cache)
            if ours is None:
                ours, budget = result, trial.allowance.tokens
            lead = paired(result.outcomes, ours.outcomes)["balanced_accuracy"]
            figures = (interval(vars(result.metrics[m])) for m in ("balanced_accuracy", "recall"))
            print(arm, *figures, change(vars(lead)), trial.allowance.tokens, serving, sep=" | ")
            print(f"\n{trial.draft.form}: {trial.draft.rubric}\n", flush=True)


if __name__ == "__main__":
    main()
