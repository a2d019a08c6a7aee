"""Samples of a simulated graded or pairwise judge, whose true metrics are known."""

from dataclasses import dataclass
from functools import cache
from random import Random

from rart.data.scales import Scale
from rart.metrics import Outcome
from rart.metrics.alignment import alignment
from rart.metrics.intervals import estimates, paired

POPULATION = 30_000


@dataclass(frozen=True)
class Rater:
    """A judge that is right this often. A wrong grade is mostly one off, and at times any."""

    right: float

    def outcome(self, scale, name, cluster, human, luck, dice):
        top = len(scale.labels) - 1
        near = [at for at in (human - 1, human + 1) if 0 <= at <= top]
        wrong = dice.choice(near if dice.random() < 0.8 else range(top + 1))
        labels = scale.labels[human], scale.labels[human if luck < self.right else wrong]
        explained = scale.needs_reason(labels[0])
        match = "same" if luck < 0.8 * self.right else "different"
        match = match if explained and labels[0] == labels[1] else None
        flipped = dice.random() > self.right
        return Outcome(name, cluster, *labels, explained, match, flipped, dice.choice("AB"))


@dataclass(frozen=True)
class Design:
    """Higher grades are commoner. The rows of a cluster mostly share their label and their luck."""

    scale: Scale
    clusters: int
    size: int = 1

    def draw(self, judges, dice):
        """One list of outcomes for each judge. About half the time, two have the same luck."""
        ranks = range(len(self.scale.labels))

        def fresh():
            luck = dice.random()
            lucks = [luck if dice.random() < 0.7 else dice.random() for _ in judges]
            return dice.choices(ranks, [1 + at for at in ranks])[0], lucks

        sides = [[] for _ in judges]
        for cluster in range(self.clusters):
            shared = fresh()
            for n in range(self.size):
                human, lucks = shared if dice.random() < 0.8 else fresh()
                for side, judge, luck in zip(sides, judges, lucks, strict=True):
                    name = f"{cluster}.{n}"
                    side.append(judge.outcome(self.scale, name, str(cluster), human, luck, dice))
        return sides


@cache
def truth(scale, judge):
    return alignment(Design(scale, POPULATION).draw([judge], Random(1))[0], scale=scale)


def coverage(design, judge, trials, after=None):
    """For each metric, the share of intervals that hold the truth, and their mean width."""
    figures, true, dice = paired if after else estimates, truth(design.scale, judge), Random(0)
    if after:
        true = {name: value - true[name] for name, value in truth(design.scale, after).items()}
    seen = {name: [] for name in design.scale.metrics}
    for _ in range(trials):
        sides = design.draw([judge, after] if after else [judge], dice)
        for name, e in figures(*sides, scale=design.scale).items():
            if e.value is not None:
                seen[name].append((e.low <= true[name] <= e.high, e.high - e.low))
    return {n: tuple(sum(c) / len(c) for c in zip(*rows, strict=True)) for n, rows in seen.items()}
