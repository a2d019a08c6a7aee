"""How often each metric's 95% interval holds the truth, over a grid of judges and samples.

python benchmarks/intervals.py [TRIALS]. It prints the worst and the mean coverage of each.
"""

import sys
from itertools import product
from pathlib import Path
from statistics import mean

sys.path.insert(0, str(Path(__file__).parent.parent / "tests"))

from samples import Design, Truth, coverage

INDEPENDENT = [Design(10, 190), Design(10, 10), Design(20, 180), Design(100, 100)]
CLUSTERED = [
    Design(10, 90, size=2, alike=1),
    Design(10, 10, alike=1, mixed=True),
    Design(20, 80, size=4, alike=0.7),
    Design(60, 60, size=3, alike=0.7, mixed=True),
]
JUDGES = [
    Truth(specificity, *rest)
    for specificity, rest in product((0.5, 0.8, 0.95), ((0.7, 0.6), (0.98, 0.9)))
]
CHANGES = [
    (Truth(0.5, 0.9, 0.6), Truth(0.8, 0.8, 0.8)),
    (Truth(0.85, 0.9, 0.8), Truth(0.95, 0.9, 0.9)),
    (Truth(0.8, 0.95, 0.8), Truth(0.8, 0.95, 0.8)),
]


def report(title: str, cases: list[dict[str, tuple[float, float]]], trials: int) -> None:
    print(f"\n{title}: {len(cases)} cases of {trials} trials")
    for name in cases[0]:
        covered, widths = zip(*(case[name] for case in cases), strict=True)
        print(
            f"  {name:22} worst {min(covered):.3f}  mean {mean(covered):.3f}"
            f"  width {mean(widths):.2f}",
            flush=True,
        )


if __name__ == "__main__":
    trials = int(sys.argv[1]) if len(sys.argv) > 1 else 2000
    for title, designs in (("independent rows", INDEPENDENT), ("clustered rows", CLUSTERED)):
        report(title, [coverage(*case, trials) for case in product(designs, JUDGES)], trials)
    few = trials // 4
    for title, designs in (("independent rows", INDEPENDENT), ("clustered rows", CLUSTERED)):
        cases = [coverage(d, old, few, new) for d, (old, new) in product(designs, CHANGES)]
        report(f"after less before, {title}", cases, few)
