"""Labelled rows drawn from a judge whose true metrics are known, to measure coverage."""

from collections import Counter
from dataclasses import dataclass
from random import Random

import numpy as np

from rart.data.scales import BINARY
from rart.metrics import Outcome, estimates, paired
from rart.metrics.alignment import DEFAULT_WEIGHTS, Case, Totals


@dataclass(frozen=True)
class Truth:
    specificity: float
    recall: float
    reason_agreement: float

    def metrics(self, fails, passes):
        caught, passed, totals = fails * self.specificity, passes * self.recall, Totals(BINARY)
        counts = {
            ("FAIL", "FAIL", True, "same"): caught * self.reason_agreement,
            ("FAIL", "FAIL", True, "different"): caught * (1 - self.reason_agreement),
            ("FAIL", "PASS", True, None): fails - caught,
            ("PASS", "PASS", False, None): passed,
            ("PASS", "FAIL", False, None): passes - passed,
        }
        sums = sum(n * np.array(totals.terms(Case(*c, False, None))) for c, n in counts.items())
        return {name: float(v) for name, v in totals.metrics(sums, DEFAULT_WEIGHTS).items()}

    def outcome(self, name, cluster, human, luck):
        if human == "PASS":
            return Outcome(name, cluster, human, "PASS" if luck < self.recall else "FAIL")
        match = "same" if luck < self.specificity * self.reason_agreement else "different"
        judge = "FAIL" if luck < self.specificity else "PASS"
        return Outcome(name, cluster, human, judge, True, match)


@dataclass(frozen=True)
class Design:
    """Clusters hold `size` rows. Each row takes its cluster's luck with the chance `alike`.

    With `mixed`, a cluster holds both labels; without, all its rows have one.
    """

    fails: int
    passes: int
    size: int = 1
    alike: float = 0
    mixed: bool = False

    def draw(self, dice):
        shared = {}
        for human, count in (("FAIL", self.fails), ("PASS", self.passes)):
            for n in range(count):
                cluster = f"{'' if self.mixed else human} {n // self.size}"
                luck = shared.setdefault(cluster, dice.random())
                yield (
                    f"{human} {n}",
                    cluster,
                    human,
                    (luck if dice.random() < self.alike else dice.random()),
                )


def coverage(design, truth, trials, after=None):
    """Each metric's coverage and mean width; with `after`, those of the change to that judge."""
    dice = Random(f"{design} {truth} {after}")
    true = truth.metrics(design.fails, design.passes)
    if after:
        true = {n: v - true[n] for n, v in after.metrics(design.fails, design.passes).items()}
    defined, covered, width = Counter(), Counter(), Counter()
    for _ in range(trials):
        rows = list(design.draw(dice))
        before = [truth.outcome(*row) for row in rows]
        if after:
            # One row in five is judged afresh, so that changes go both ways.
            again = zip(rows, design.draw(dice), strict=True)
            rows = [fresh if dice.random() < 0.2 else row for row, fresh in again]
            found = paired(before, [after.outcome(*row) for row in rows])
        else:
            found = estimates(before)
        for name, estimate in found.items():
            if estimate.value is not None:
                defined[name] += 1
                covered[name] += estimate.low - 1e-9 <= true[name] <= estimate.high + 1e-9
                width[name] += estimate.high - estimate.low
    return {name: (covered[name] / n, width[name] / n) for name, n in defined.items()}
