"""How well the search decides, in simulation.

python benchmarks/search.py [TASKS [PART ...]], where a part is gain, whole, auto, cutoff or drop.
The real search runs on models that answer in this process. Task 0 is left to
`rart experiment simulation`.
"""

import json
import math
import statistics
import sys
from functools import cache, partial
from random import Random

import dspy

from rart.data.sampling import shuffled
from rart.data.settings import TuneSettings
from rart.experiments.simulation.replies import reply
from rart.experiments.simulation.world import FAULTS, GUIDELINE, World, rubric, rule, rules_in
from rart.metrics.alignment import alignment
from rart.models.ledger import Ledger
from rart.models.model import Model, Reply
from rart.optimizers import RART
from rart.optimizers.cutoff import with_cutoffs
from rart.optimizers.edits import Change, Draft
from rart.optimizers.evaluator import Evaluator
from rart.optimizers.evidence import separates_better
from rart.optimizers.guards import Guards
from rart.optimizers.selection import rank
from rart.optimizers.whole import Screened
from rart.programs import Judge, MetaJudge

SETTINGS = TuneSettings()
COMPLETE = rubric(FAULTS)
EVIDENCE = {"labels": False, "noisy probabilities": True}
task = cache(World)


class Direct(Model):
    """The world's models, with no request and no cache. `deaf` makes the judge ignore its rubric.

    With `noisy`, the judge's log odds are 2 either way, plus `lean`, plus noise for each row and
    more for each row and rubric. Its label follows them.
    """

    def __init__(self, number, *, noisy=False, deaf=False, lean=0, budget=sys.maxsize):
        vars(self).update(vars(Model.of(dspy.LM("openai/simulated", api_base="unused"), "judge")))
        self.number, self.noisy, self.deaf, self.lean = number, noisy, deaf, lean
        self.allowance = Ledger(limit=budget)

    async def ask(self, messages, schema, parse, options=None):
        system, user = (message["content"] for message in messages)
        self.allowance.admit(user)
        if '"label"' not in system:
            return parse(Reply(reply(task(self.number), system, user)))
        case, rules = user.partition("Output: ")[2].partition("\n")[0], rules_in(user)
        label, reason = task(self.number).judge(f"{GUIDELINE} {case}" if self.deaf else user)
        odds = 2 if label == "FAIL" else -2
        if self.noisy or self.deaf:
            odds += self.lean + noise(self.number, case) + noise(self.number, case, rules)
        label = "FAIL" if odds > 0 or user.endswith("Why?") else "PASS"
        top = [
            {"token": word, "logprob": -math.log1p(math.exp(sign * odds))}
            for word, sign in (("FAIL", -1), ("PASS", 1))
        ]
        steps = [{"token": '{"label": "'}, {"token": label, "top_logprobs": top}]
        text = json.dumps({"label": label, "reason": reason})
        return parse(Reply(text, steps if self.noisy else None))


@cache
def noise(*keys):
    return Random(repr(keys)).gauss(0, 0.8)


def rows(number, split):
    return shuffled([row for row in task(number).rows if row.split == split], number)


def on(model, module):
    module.set_lm(model)
    return module


def evaluator(model, meta_judge=None):
    return Evaluator(on(model, Judge(GUIDELINE)), meta_judge, probabilities=model.noisy)


def tune(model, guideline, **settings):
    train, validation = rows(model.number, "train"), rows(model.number, "validation")
    optimizer = RART(seed=model.number, calibrate=model.noisy, **settings)
    return optimizer.compile(on(model, Judge(guideline)), trainset=train, valset=validation).tuning


def share(name, found):
    print(f"{name:72}{sum(found):4} of {len(found):<5}{statistics.mean(found):.0%}", flush=True)


def gain(tasks):
    """Held-out score and rank, when only the budget ends the search."""
    found = {(budget, name): [] for budget in (300, 600) for name in ("score", "rank")}
    for number in tasks:
        model, chosen = Direct(number, budget=600), dict.fromkeys((300, 600), Draft(GUIDELINE))

        def note(ended, model=model, chosen=chosen):
            chosen.update({n: ended.best.draft for n in chosen if model.allowance.spent <= n})

        tune(model, GUIDELINE, on_round=note, max_rounds=100, targets={})
        free = Direct(number)
        held_out = evaluator(free, on(free, MetaJudge()))
        for budget, draft in chosen.items():
            metrics = alignment(j.outcome for j in held_out.measure(draft, rows(number, "test")))
            found[budget, "score"].append(metrics["score"])
            found[budget, "rank"].append(rank(metrics, SETTINGS))
    for (budget, name), values in found.items():
        error = statistics.stdev(values) / len(values) ** 0.5
        print(f"held-out {name} at {budget} calls: {statistics.mean(values):.3f} ± {error:.3f}")


def harm(tasks, form, **settings):
    """No edit can help a guideline that names every fault, nor a judge that ignores its rubric."""
    for evidence, noisy in EVIDENCE.items():
        for case, start in (("a complete guideline", COMPLETE), ("a deaf judge", GUIDELINE)):
            models = (Direct(number, noisy=noisy, deaf=start == GUIDELINE) for number in tasks)
            ends = [tune(model, start, form=form, **settings).best for model in models]
            share(f"guideline kept: {form}, {evidence}, {case}", [e.rubric == start for e in ends])
            if form == "auto":
                share("  still asked whole", [end.form == "whole" for end in ends])


def cutoff(tasks):
    for name, lean in (("needs none", 0), ("leans to FAIL", 2), ("leans to PASS", -2)):
        benches = {n: evaluator(Direct(n, noisy=True, lean=lean)) for n in tasks}
        fitted = (
            with_cutoffs(each, Draft(COMPLETE), rows(n, "validation"), SETTINGS.min_recall, "")[0]
            for n, each in benches.items()
        )
        share(f"cutoff adopted: a judge that {name}", [bool(draft.cutoffs) for draft in fitted])


def drop(tasks):
    """A good edit names a fault that the guideline lacks, and gains on the training rows."""
    parent = Draft(GUIDELINE)
    edits = [Change("add", "", rule(fault)) for fault in FAULTS if fault not in GUIDELINE]
    for evidence, noisy in EVIDENCE.items():
        lost = []
        for number in tasks:
            asked, train = evaluator(Direct(number, noisy=noisy)), rows(number, "train")
            validation = rows(number, "validation")
            screen = Screened(asked, Guards([], SETTINGS), [], validation, lambda *_: None)
            for edit in Random(number).sample(edits, 2):
                sides = (asked.labels(draft, train) for draft in (parent, parent.apply(edit)))
                if separates_better(*sides).value > 0:
                    lost.append(screen.revise(parent, [[edit]], "") is None)
        share(f"good edits lost to the early drop: {evidence}", lost)


PARTS = {
    "gain": gain,
    "whole": partial(harm, form="whole"),
    "auto": partial(harm, form="auto", patience=2),
    "cutoff": cutoff,
    "drop": drop,
}

if __name__ == "__main__":
    for name in sys.argv[2:] or PARTS:
        PARTS[name](range(1, 1 + int(sys.argv[1] if sys.argv[1:] else 40)))
