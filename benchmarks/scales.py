"""Simulated graded and pairwise judges: how often intervals hold the truth.

python benchmarks/scales.py [TRIALS]. It prints the worst and the mean over a grid of cases.
"""

import sys
from itertools import product
from pathlib import Path
from statistics import mean

sys.path.insert(0, str(Path(__file__).parent.parent / "tests"))

from graded_samples import Design, Rater, coverage

from rart.data.scales import PAIRWISE, Scale

SCALES = {
    "3 grades": Scale.of([1, 2, 3], 3),
    "5 grades": Scale.of([1, 2, 3, 4, 5], 4),
    "pairs": PAIRWISE,
}
SIZES = [(20, 1), (120, 1), (20, 4)]
JUDGES = [Rater(0.5), Rater(0.9)]
CHANGES = [(Rater(0.5), Rater(0.8)), (Rater(0.9), Rater(0.9))]


def report(title: str, cases: list[dict[str, tuple[float, float]]]) -> None:
    print(f"\n{title}: {len(cases)} cases")
    for name in cases[0]:
        covered, widths = zip(*(case[name] for case in cases), strict=True)
        print(
            f"  {name:18} worst {min(covered):.3f}  mean {mean(covered):.3f}"
            f"  width {mean(widths):.2f}",
            flush=True,
        )


if __name__ == "__main__":
    trials = int(sys.argv[1]) if len(sys.argv) > 1 else 200
    for title, scale in SCALES.items():
        designs = [Design(scale, *size) for size in SIZES]
        report(title, [coverage(*case, trials) for case in product(designs, JUDGES)])
        cases = [coverage(d, old, trials // 2, new) for d, (old, new) in product(designs, CHANGES)]
        report(f"{title}, after less before", cases)
