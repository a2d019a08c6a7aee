"""How often the intervals of `rart measure` hold the true pass rate, and how wide they are.

python benchmarks/measure.py [TRIALS [FOLDER]]
It simulates judges with known errors. FOLDER has labels.jsonl and verdicts.jsonl, whose rows name
their `judge`, to measure real judges instead. If the `judgy` package is installed, it runs too.
"""

import json
import sys
from collections import defaultdict
from contextlib import suppress
from dataclasses import replace
from importlib.util import find_spec
from itertools import product
from pathlib import Path

import numpy as np

from rart.data.scales import BINARY
from rart.metrics import Outcome, estimates
from rart.metrics.alignment import confusion
from rart.metrics.correction import (
    ErrorRates,
    Vote,
    assisted_rate,
    corrected_change,
    corrected_rate,
    pass_rate,
    raw_change,
)

RATES, LABELS, OUTPUTS = (0.5, 0.7, 0.9, 0.98), (30, 100, 300), 300
# Specificity, recall, and the share of good test rows. None is the app's own pass rate.
JUDGES = ((0.9, 0.95, 0.67), (0.9, 0.95, None), (0.7, 0.8, 0.67))
LABEL = {True: "PASS", False: "FAIL"}
RESAMPLES_FOR_JUDGY = 300


class Tally:
    """A method that refuses gives no interval, and is counted apart."""

    def __init__(self):
        self.found = defaultdict(list)

    def add(self, method, estimate, truth):
        low, high = estimate if isinstance(estimate, tuple) else (estimate.low, estimate.high)
        held = None if low is None else (low - 1e-9 <= truth <= high + 1e-9, high - low)
        self.found[method].append(held)

    def show(self, *case):
        cells = []
        for method, trials in self.found.items():
            given = [each for each in trials if each]
            covered, width = np.mean(given, axis=0) if given else (np.nan, np.nan)
            cells.append(f"{method} {covered:.3f} {width:.2f} {len(given) / len(trials):.0%}")
        print(*case, *cells, sep=" | ", flush=True)


def error_rates(votes):
    """As `rart evaluate` measures them."""
    rows = [Outcome(v.id, v.cluster, LABEL[v.people], LABEL[v.judge]) for v in votes]
    return ErrorRates.of(confusion(rows), BINARY, estimates(rows))


def rates(tally, test, outputs, truth):
    raw = pass_rate(outputs)
    tally.add("raw", raw, truth)
    tally.add("corrected", corrected_rate(raw, error_rates(test)), truth)
    if find_spec("judgy"):
        from judgy import estimate_success_rate

        span, given = (None, None), ([v.people for v in test], [v.judge for v in test])
        with suppress(ValueError, RuntimeError):
            span = estimate_success_rate(*given, [v.judge for v in outputs], RESAMPLES_FOR_JUDGY)
        tally.add("judgy", span[-2:], truth)


def unlabelled(votes):
    return [replace(vote, people=None) for vote in votes]


def judged(dice, good, judge):
    passed = dice.random(len(good)) < np.where(good, judge[1], 1 - judge[0])
    pairs = enumerate(zip(passed.tolist(), good.tolist(), strict=True))
    return [Vote(str(at), str(at), *pair) for at, pair in pairs]


def simulated(trials):
    """The worse app spoils a tenth of the good outputs."""
    print("specificity, recall, good test rows | true rate | labels")
    for judge, truth, labels in product(JUDGES, RATES, LABELS):
        dice, tally = np.random.default_rng([labels, int(100 * truth)]), Tally()
        for trial in range(trials):
            test = judged(dice, dice.random(labels) < (judge[2] or truth), judge)
            good = dice.random(OUTPUTS) < truth
            outputs = judged(dice, good, judge)
            rates(tally, test, outputs, truth)
            if judge[2]:
                some = outputs[:labels] + unlabelled(outputs[labels:])
                tally.add("assisted", assisted_rate(some), truth)
            # The paired test is the slow part.
            if judge[2] and trial % 4 == 0:
                worse = judged(dice, good & (dice.random(OUTPUTS) > 0.1), judge)
                change = corrected_change(raw_change(outputs, worse), error_rates(test))
                tally.add("change", change, -0.1 * truth)
        tally.show(judge, truth, labels)


def recorded(trials, folder):
    """Whole groups are drawn with replacement, so the truth is the pass rate of all the rows."""
    rows, verdicts = (
        [json.loads(line) for line in (folder / name).read_text("utf-8").splitlines()]
        for name in ("labels.jsonl", "verdicts.jsonl")
    )
    labelled = {row["id"]: row for row in rows}
    judges = defaultdict(lambda: defaultdict(list))
    for verdict in verdicts:
        row = labelled[verdict["id"]]
        pair = verdict["label"] == "PASS", row["label"] == "PASS"
        judges[verdict["judge"]][row.get("group", row["id"])].append(pair)
    print("judge | true rate | labels")
    for (name, by_group), labels in product(sorted(judges.items()), LABELS):
        groups, dice, tally = list(by_group.values()), np.random.default_rng(labels), Tally()
        truth = np.mean([people for group in groups for _, people in group])
        for _ in range(trials):
            test, outputs = drawn(dice, groups, labels), drawn(dice, groups, OUTPUTS)
            rates(tally, test, outputs, truth)
            some = outputs[:labels] + unlabelled(outputs[labels:])
            tally.add("assisted", assisted_rate(some), truth)
        tally.show(name, f"{truth:.3f}", labels)


def drawn(dice, groups, count):
    votes = []
    while len(votes) < count:
        cluster = str(len(votes))
        group = groups[dice.integers(len(groups))]
        votes += [Vote(f"{cluster} {at}", cluster, *pair) for at, pair in enumerate(group)]
    return votes[:count]


if __name__ == "__main__":
    # judgy draws from NumPy's global generator.
    np.random.seed(0)
    count = int(sys.argv[1]) if sys.argv[1:] else 400
    print("Each method: coverage, mean width, and the share of trials in which it gave an interval")
    recorded(count, Path(sys.argv[2])) if sys.argv[2:] else simulated(count)
