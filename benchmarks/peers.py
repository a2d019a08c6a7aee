"""The arms of quality.py. Each learns from a plan's rows, and gives a function that judges rows."""

import json
import subprocess
import sys
from dataclasses import dataclass, field, replace
from functools import partial
from pathlib import Path
from random import Random

from sklearn.feature_extraction.text import TfidfVectorizer
from sklearn.linear_model import LogisticRegression
from sklearn.pipeline import make_pipeline

from rart.data.folds import Families
from rart.experiments.methods import METHODS
from rart.integrations.gepa import assessed_trace
from rart.lifecycle.tuning.tune import search, with_rart
from rart.lifecycle.workspace import Workspace
from rart.models.loop import run
from rart.models.replies import Failure
from rart.optimizers.edits import Draft
from rart.optimizers.record import Plan
from rart.programs.assess import Judged, for_rows, judge_rows
from rart.programs.runtime import quote
from rart.programs.verdict import Verdict

FEW = 40


@dataclass
class Attempt:
    """`calls` is GEPA's budget, and `draft` the arm's rubric."""

    space: Workspace
    plan: Plan
    draft: Draft
    calls: int
    memalign: str | None = None
    rounds: list[str] = field(default_factory=list)

    def asked(self, rows):
        judge = self.space.frozen(self.draft, self.plan.criterion)
        model = self.space.pool.frozen(judge.model, judge.parameters)
        return judge_rows(judge, model, rows, "Test rows")

    def asked_with(self, examples_for, rows):
        """Each row is judged with its own examples in the prompt."""
        model, judges = self.space.pool.model("judge"), {}
        for row in rows:
            judge = self.space.judge(self.draft.rubric, self.plan.criterion)
            judge.predict.demos = [example.stored() for example in examples_for(row)]
            judges[row.id] = judge.freeze()

        async def judged(row):
            return Judged(row, await judges[row.id].verdict(model, row.inputs))

        return for_rows(judged, model, rows, "Test rows")


def searched(attempt, optimizer=with_rart, **changes):
    tuning = search(attempt.space, replace(attempt.plan, **changes), None, None, optimizer)
    if tuning.failure:
        raise SystemExit(tuning.failure)
    attempt.draft = tuning.best
    for each in tuning.rounds:
        rank = f", objective {each.candidate.rank:.3f}" if each.candidate else ""
        attempt.rounds.append(f"Round {each.number}: {each.outcome}{rank}")
    return attempt.asked


def draft_alone(attempt):
    return searched(attempt, settings=attempt.plan.settings.model_copy(update={"max_rounds": 1}))


def from_few(attempt):
    """A tune on a random draw from training and validation, divided as a project's would be."""
    plan = attempt.plan
    rows = sorted({r.id: r for r in [*plan.train, *plan.validation]}.values(), key=lambda r: r.id)
    train, validation = Families(rows).for_search(Random(plan.seed).sample(rows, FEW), plan.seed)
    return searched(attempt, train=train, validation=validation)


def with_gepa(attempt):
    """All of its budget goes to GEPA: none to a meta-judge, and no cutoff is fitted for it."""
    settings = attempt.plan.settings.model_copy(update={"calibrate": False})
    optimizer = partial(METHODS["gepa"], reasons=False)
    return searched(attempt, optimizer, settings=settings, budget=attempt.calls)


def with_tf_idf(attempt):
    def texts(rows):
        return [f"{row.context} {row.output}" for row in rows]

    rows = [*attempt.plan.train, *attempt.plan.validation]
    model = make_pipeline(
        TfidfVectorizer(ngram_range=(1, 2), sublinear_tf=True), LogisticRegression(C=10)
    ).fit(texts(rows), [row.label for row in rows])
    return lambda test: [
        Judged(row, Verdict(str(label), ""))
        for row, label in zip(test, model.predict(texts(test)), strict=True)
    ]


def with_memalign(attempt):
    """Its guidelines join the rubric, and the rows that it retrieves are each item's examples."""
    if not attempt.memalign:
        raise SystemExit("This arm needs --memalign PYTHON. See memalign.py.")
    plan, reflector = attempt.plan, attempt.space.pool.model("reflector")
    # It chooses nothing on validation, so it learns from those rows too.
    train = [*plan.train, *plan.validation]
    job = {
        "guideline": plan.start.rubric,
        "has_context": any(row.context for row in train),
        "traces": [assessed_trace(row).to_dict() for row in train],
        "items": [{"inputs": quote(row.context), "outputs": row.output} for row in plan.test],
    }
    words, pipe = [attempt.memalign, Path(__file__).with_name("memalign.py")], subprocess.PIPE
    with subprocess.Popen(words, stdin=pipe, stdout=pipe, text=True) as process:
        print(json.dumps(job), file=process.stdin, flush=True)
        while "messages" in (said := json.loads(process.stdout.readline())):
            print(json.dumps(distilled(reflector, **said)), file=process.stdin, flush=True)
    attempt.draft = replace(plan.start, rubric="\n- ".join([job["guideline"], *said["guidelines"]]))
    nearest = dict(zip((row.id for row in plan.test), said["nearest"], strict=True))
    return partial(attempt.asked_with, lambda row: [train[at] for at in nearest[row.id]])


def distilled(reflector, messages, schema):
    """The reply to one of MemAlign's requests. As in MemAlign, one that fails adds nothing."""
    reply = run(reflector.ask(messages, schema, lambda reply: reply.text))
    if isinstance(reply, Failure):
        print(f"A batch gave no guidelines: {reply.cause}", file=sys.stderr)
        return "{}"
    return reply


ARMS = {
    "guideline": lambda attempt: attempt.asked,
    "rart": searched,
    "few": from_few,
    "draft": draft_alone,
    "vanilla": partial(searched, method="vanilla"),
    "gepa": with_gepa,
    "examples": lambda attempt: partial(attempt.asked_with, lambda _: attempt.plan.train),
    "tf-idf": with_tf_idf,
    "memalign": with_memalign,
}
