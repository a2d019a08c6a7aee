"""The drift rules' alarms, the defect rate's coverage, and the cost of sampling and importing.

python benchmarks/monitor.py PANEL.jsonl, where each row has `ratings` and a `second_panel`.
"""

import csv
import json
import os
import subprocess
import sys
import tempfile
import time
from contextlib import chdir
from dataclasses import replace
from pathlib import Path
from random import Random

import numpy as np

from rart.data.files import write_lines
from rart.data.items import Attempt, Finding, Result
from rart.metrics.drift import Rated, drift_checks
from rart.metrics.intervals import Stratum, stratified_rate

WEEKS, ROWS = 500, 300


def judged(rows: list[dict], dice: Random, flipped: float, new: float = 0) -> list[Rated]:
    """A random rater of the second panel plays the judge."""
    found = []
    for row in rows:
        label = dice.choice(row["second_panel"])["label"]
        labels = {rating["rater"]: rating["label"] for rating in row["ratings"]}
        found.append(
            Rated(labels, "PASS" if dice.random() < flipped else label, dice.random() < new)
        )
    return found


def stratified(rows: list[dict], dice: Random, flipped: float, weighted: bool) -> list[Rated]:
    """Half of the sample is drawn from what the judge passed, which is under a third of all."""
    everything, found = judged(rows, dice, flipped), []
    for label in ("PASS", "FAIL"):
        stratum = [item for item in everything if item.judge == label]
        weight = len(stratum) if weighted else 1
        found += [replace(item, weight=weight) for item in dice.sample(stratum, ROWS // 2)]
    return found


def alarms(rows: list[dict]) -> None:
    def plain(criteria: int, new: float = 0):
        # Only the first criterion ever drifts.
        return lambda dice, flipped: {
            str(n): judged(dice.sample(rows, ROWS), dice, flipped * (n == 0), new)
            for n in range(criteria)
        }

    designs = {
        "1 criterion": plain(1),
        "1 criterion, with a slice": plain(1, 0.4),
        "3 criteria, with a slice": plain(3, 0.4),
        "stratified, with weights": lambda dice, flipped: {
            "0": stratified(rows, dice, flipped, True)
        },
        "stratified, no weights": lambda dice, flipped: {
            "0": stratified(rows, dice, flipped, False)
        },
    }
    for name, design in designs.items():
        for flipped in (0, 0.1):
            dice = Random(0)
            weeks = [drift_checks(design(dice, flipped)) for _ in range(WEEKS)]
            band = sum(any(check.band for check in week) for week in weeks) / WEEKS
            paired = sum(any(check.paired for check in week) for week in weeks) / WEEKS
            alone = sum(any(check.p < 0.025 for check in week) for week in weeks) / WEEKS
            print(
                f"{name}, {flipped:.0%} flipped: band {band:.1%}, paired {paired:.1%}, "
                f"paired with no correction {alone:.1%}"
            )


def coverage() -> None:
    """Served and revised items, old and new, drawn as by default. The rate differs among them."""
    sizes, drawn = np.array([72_000, 8_000, 13_500, 1_500]), np.array([112, 38, 56, 19])
    dice = np.random.default_rng(0)
    for name, shape in {"even": [1, 1, 1, 1], "uneven": [1, 3, 2, 5]}.items():
        for truth in (0.01, 0.02, 0.05, 0.1, 0.2):
            rates = truth * np.array(shape) / np.average(shape, weights=sizes)
            found = [
                stratified_rate(list(map(Stratum, sizes, drawn, dice.binomial(drawn, rates))))
                for _ in range(2000)
            ]
            covered = np.mean([each.low <= truth <= each.high for each in found])
            width = np.mean([each.high - each.low for each in found])
            print(f"{name}, rate {truth:.0%}: covered {covered:.1%}, width {width:.3f}")


def timed(words: str) -> None:
    began = time.monotonic()
    command = [Path(sys.executable).with_name("rart"), *words.split()]
    _, status, used = os.wait4(subprocess.Popen(command, stdout=subprocess.DEVNULL).pid, 0)
    print(
        f"rart {words}: {time.monotonic() - began:.1f} s, "
        f"{used.ru_maxrss / 1024:.0f} MB, status {status}"
    )


def costs() -> None:
    context, output = (
        "a western about a train robbery, with dry humour. " * 6,
        "Both follow a heist. " * 5,
    )
    for count in (10_000, 100_000):
        subprocess.run(
            [Path(sys.executable).with_name("rart"), "init", f"p{count}"], capture_output=True
        )
        with Path(f"{count}.csv").open("w", newline="") as file:
            csv.writer(file).writerow(["id", "context", "output", "label", "rationale"])
            csv.writer(file).writerows(
                [n, f"{n // 3} {context}", output, "fail", "이유"] for n in range(count)
            )
        timed(f"-C p{count} labels add {count}.csv --criterion c")
    verdicts = dict.fromkeys("abc", Finding(label="PASS", reason="It is fine.", version=1))
    attempts = [Attempt(output=output, verdicts=verdicts)]
    row = Result(
        id="0",
        outcome="served",
        output=output,
        context=context,
        attempts=attempts,
        time="2026-01-05T00:00:00+00:00",
    ).model_dump()
    outcomes = ["served"] * 8 + ["revised", "dropped"]
    write_lines(
        Path("results.jsonl"),
        (
            row | {"id": str(n), "outcome": outcomes[n % 10], "new": n % 7 == 0}
            for n in range(1_000_000)
        ),
    )
    timed("-C p10000 monitor sample results.jsonl --new-field new")


if __name__ == "__main__":
    panel = Path(sys.argv[1]).resolve()
    with tempfile.TemporaryDirectory() as folder, chdir(folder):
        costs()
    alarms([json.loads(line) for line in panel.read_bytes().splitlines()])
    coverage()
