"""RART beside other ways to improve a judge, on the same model, rows and tokens.

python benchmarks/peers.py DATA PROJECT [ARM ...] [--test-rows N] [--minutes N] [--memalign PYTHON]

DATA and PROJECT are as for quality.py, whose calls are not paid for again. RART always runs first,
and the tokens that it takes are the budget of each other arm. Every judge gets a fitted cutoff.
"""

import argparse
import json
import math
import subprocess
import sys
import time
from dataclasses import replace
from functools import partial
from pathlib import Path
from random import Random

from quality import cited_rightly, started

from rart.data.sampling import balanced
from rart.experiments.ablation.peers import assessed_trace, gepa
from rart.experiments.ablation.trial import Trial
from rart.experiments.plan import plan_tune
from rart.experiments.tuning import search
from rart.lifecycle.workspace import Workspace
from rart.metrics.intervals import paired
from rart.models.ledger import BudgetSpent, Ledger
from rart.models.loop import run
from rart.models.replies import Failure
from rart.optimizers.cutoff import with_cutoffs
from rart.optimizers.edits import Draft
from rart.optimizers.evaluator import Evaluator
from rart.programs import Judge
from rart.programs.frozen import FrozenJudge
from rart.programs.runtime import quote
from rart.reports.results import Result
from rart.reports.wording import change, interval

EXAMPLES = 16
# GEPA needs a cap on calls too. This one is never reached.
CALLS = 1_000_000


class Tokens(Ledger):
    """Caps the tokens of distinct requests, so that a warm cache gives no arm more.

    After `minutes` it admits only what the cache holds. Another run goes on from there.
    """

    def __init__(self, cache, budget=sys.maxsize, minutes=math.inf):
        super().__init__(limit=CALLS)
        self.end = time.monotonic() + 60 * minutes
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
            late = time.monotonic() > self.end and not self.cache.get(key)
            if late or self.tokens >= self.budget:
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


def with_memalign(trial, python):
    """Its guidelines join the rubric, and the rows that it retrieves are each item's examples."""
    plan, reflector = trial.plan, trial.space.pool.model("reflector")
    # Shuffled, so that a run which is cut short has read a fair sample.
    train, items = (
        Random(plan.seed).sample(plan.train, len(plan.train)),
        plan.validation + plan.test,
    )
    job = {
        "guideline": plan.start.rubric,
        "has_context": any(row.context for row in train),
        "traces": [assessed_trace(row).to_dict() for row in train],
        "items": [{"inputs": quote(row.context), "outputs": row.output} for row in items],
    }
    words, pipe = [python, Path(__file__).with_name("memalign.py")], subprocess.PIPE
    with subprocess.Popen(words, stdin=pipe, stdout=pipe, text=True) as process:
        print(json.dumps(job), file=process.stdin, flush=True)
        while "messages" in (said := json.loads(process.stdout.readline())):
            print(json.dumps(distilled(reflector, **said)), file=process.stdin, flush=True)
    trial.choose(Draft("\n- ".join([plan.start.rubric, *said["guidelines"]])))
    examples = {
        (quote(row.context), row.output): [train[at].stored() for at in nearest]
        for row, nearest in zip(items, said["nearest"], strict=True)
    }
    judge = trial.judge(trial.draft.rubric)
    return Recalling(judge, lambda context, output: examples[quote(context), output])


def distilled(reflector, messages, schema):
    """The reply to one of MemAlign's requests. As in MemAlign, one that fails adds nothing."""
    try:
        reply = run(reflector.ask(messages, schema, lambda r: r.text, {"max_tokens": 1024}))
    except BudgetSpent:
        return "{}"
    if isinstance(reply, Failure):
        print(f"A batch gave no guidelines: {reply.cause}", file=sys.stderr)
        return "{}"
    return reply


class Recalling(Judge):
    """Shows each item its own examples. `examples_for` gives them, from a context and an output."""

    def __init__(self, judge, examples_for):
        super().__init__()
        self.predict, self.examples_for = judge.predict, examples_for

    def freeze(self):
        class Frozen(FrozenJudge):
            async def verdict(_, model, context, output, **options):
                judge = self.copied()
                judge.predict.demos = self.examples_for(context, output)
                return await Judge.freeze(judge).verdict(model, context, output, **options)

        return Frozen(**dict(super().freeze()))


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
    parser.add_argument("--minutes", type=float, default=math.inf, help="For each peer's tune.")
    parser.add_argument("--memalign", help="Adds the arm `memalign`, run by this Python.")
    asked = parser.parse_args()
    arms = dict(ARMS)
    if asked.memalign:
        arms["memalign"] = partial(with_memalign, python=asked.memalign)
    if unknown := set(asked.arms) - set(arms):
        parser.error(f"{unknown.pop()} is no arm. Choose from {', '.join(arms)}.")
    with Workspace(started(asked.data, asked.project, None)) as space:
        (criterion,) = space.project.criteria()
        plan = plan_tune(space, criterion, "rart", 0, space.settings.tune, cross_validate=False)
        plan = replace(plan, test=balanced(plan.test, asked.test_rows))
        cache, budget, ours = space.pool.cache, sys.maxsize, None
        print("arm | balanced accuracy | recall | RART's lead | tokens to tune | for an item")
        for arm in dict.fromkeys(["rart", *(asked.arms or arms)]):
            trial = Trial(space, plan, Tokens(cache, budget, asked.minutes if ours else math.inf))
            with trial.allowance.open():
                judge = arms[arm](trial)
            result, serving = tested(trial, judge, cache)
            if ours is None:
                ours, budget = result, trial.allowance.tokens
            lead = paired(result.outcomes, ours.outcomes)["balanced_accuracy"]
            figures = (interval(vars(result.metrics[m])) for m in ("balanced_accuracy", "recall"))
            print(arm, *figures, change(vars(lead)), trial.allowance.tokens, serving, sep=" | ")
            if trial.draft.form == "clauses":
                print(cited_rightly(plan, trial.draft.changes, result.judged))
            print(f"\n{trial.draft.form}: {trial.draft.rubric}\n", flush=True)


if __name__ == "__main__":
    main()
