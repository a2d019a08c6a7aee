"""What a tune gains from 20, 50 and 100 labels, picked or drawn at random, in simulation.

python benchmarks/learning.py [TASKS [PART ...]], where a part is curve, harm or honest.
The real picking and the real search run on the models of benchmarks/search.py, with the settings
that `rart init` writes. Labels are those that a search learns from; figures are from other rows.
"""

import statistics
import sys
import tomllib
from random import Random

from search import COMPLETE, EVIDENCE, Direct, evaluator, on, rows, share

from rart.data.folds import Families
from rart.data.project import TUNE
from rart.data.settings import TuneSettings
from rart.data.splits import stratified
from rart.experiments.simulation.world import GUIDELINE
from rart.lifecycle.labelling.picking import informative
from rart.lifecycle.tuning.plan import can_learn
from rart.metrics.alignment import alignment
from rart.metrics.intervals import paired
from rart.optimizers import RART
from rart.optimizers.edits import Draft
from rart.programs import Judge

SIZES = (20, 50, 100)
SETTINGS = TuneSettings(**tomllib.loads(TUNE))


def tuned(model, labelled, guideline=GUIDELINE):
    if not can_learn(labelled):
        return Draft(guideline)
    train, validation = Families(labelled).for_search(labelled, model.number)
    optimizer = RART(seed=model.number, **SETTINGS.for_search() | {"calibrate": model.noisy})
    student = on(model, Judge(guideline))
    return optimizer.compile(student, trainset=train, valset=validation, overlap=True).tuning.best


def outcomes(model, draft, some):
    return [item.outcome for item in evaluator(model).labels(draft, some)]


def held_out(model, draft):
    return alignment(outcomes(model, draft, rows(model.number, "test")))["balanced_accuracy"]


def unlabelled(number):
    """A task's training and validation rows, in a random order."""
    every = [*rows(number, "train"), *rows(number, "validation")]
    return Random(number).sample(every, len(every))


def mean(values, sign="+"):
    error = statistics.stdev(values) / len(values) ** 0.5
    return f"{statistics.mean(values):{sign}.3f} ± {error:.3f}"


def curve(tasks):
    """Picking goes in batches, each with the judge that the labels so far gave."""
    for evidence, noisy in EVIDENCE.items():
        gains = {(arm, size): [] for arm in ("random", "picked") for size in SIZES}
        full = []
        for number in tasks:
            model, pool, picked, draft = Direct(number, noisy=noisy), unlabelled(number), [], None
            start = held_out(model, Draft(GUIDELINE))
            for size in SIZES:
                gains["random", size].append(held_out(model, tuned(model, pool[:size])) - start)
                rest, count = [row for row in pool if row not in picked], size - len(picked)
                judged = evaluator(model).labels(draft, rest[: 5 * count]) if draft else ()
                cutoff = draft.cutoffs.get("", 0.5) if draft else 0.5
                chosen = informative(rest, picked, count, number, judged, cutoff)
                picked += [row for row in rest if row.id in chosen]
                draft = tuned(model, picked)
                gains["picked", size].append(held_out(model, draft) - start)
            full.append(held_out(model, tuned(model, pool)) - start)
        print(f"Gain in held-out balanced accuracy, ± its standard error: {evidence}")
        print("labels | random | picked | picked less random")
        for size in SIZES:
            random, chosen = gains["random", size], gains["picked", size]
            lead = [b - a for a, b in zip(random, chosen, strict=True)]
            print(size, mean(random), mean(chosen), mean(lead), sep=" | ")
        print(f"all {len(pool)} | {mean(full)}", flush=True)


def harm(tasks):
    """No edit can help a guideline that names every fault, nor a judge that ignores its rubric."""
    for size in SIZES[:2]:
        for case, start in (("a complete guideline", COMPLETE), ("a deaf judge", GUIDELINE)):
            models = [Direct(number, noisy=True, deaf=start == GUIDELINE) for number in tasks]
            ends = [(m, tuned(m, unlabelled(m.number)[:size], start)) for m in models]
            share(f"guideline kept: {size} labels, {case}", [e.rubric == start for _, e in ends])
            changes = [held_out(m, end) - held_out(m, Draft(start)) for m, end in ends]
            print(f"  change in held-out balanced accuracy: {mean(changes)}")


def honest(tasks):
    """Cross-validation on 50 labels, against the candidate's gain on 300 other rows."""
    errors, covered = [], []
    for number in tasks:
        model, start = Direct(number, noisy=True), Draft(GUIDELINE)
        drawn = unlabelled(number)[:50]
        labelled = stratified([row.model_copy(update={"split": None}) for row in drawn])
        test = [row for row in labelled if row.split == "test"]
        learnable = [row for row in labelled if row.split != "test"]
        candidate = tuned(model, learnable)
        after = outcomes(model, candidate, test)
        for fold in Families(labelled).folds(learnable, learnable, SETTINGS.folds, number):
            after += outcomes(model, tuned(model, fold.train), fold.scored)
        gain = paired(outcomes(model, start, labelled), after)["balanced_accuracy"]
        true = held_out(model, candidate) - held_out(model, start)
        errors.append(gain.value - true)
        covered.append(gain.low <= true <= gain.high)
    print(f"cross-validated gain less the candidate's own: {mean(errors)}")
    share("its 95% interval holds the candidate's own gain", covered)


PARTS = {"curve": curve, "harm": harm, "honest": honest}

if __name__ == "__main__":
    for name in sys.argv[2:] or PARTS:
        PARTS[name](range(1, 1 + int(sys.argv[1] if sys.argv[1:] else 10)))
