"""A tune on people's labels, against the guideline with a cutoff of its own.

python benchmarks/quality.py DATA PROJECT [--test-rows N] [--method vanilla] [--labels N]

DATA is a folder with labels.jsonl and seed_rubric.md. PROJECT is made as `rart init` makes it, so
it has the embedded model in every role; run this again to go on after an interruption.
"""

import argparse
import json
from collections import Counter
from dataclasses import replace
from pathlib import Path
from random import Random

from rart.cli.main import run
from rart.data.folds import Families
from rart.data.project import Project
from rart.data.sampling import balanced
from rart.experiments.evaluation import measure
from rart.experiments.plan import plan_tune
from rart.experiments.tuning import tune
from rart.lifecycle.workspace import Workspace
from rart.metrics.intervals import paired
from rart.optimizers.cutoff import with_cutoffs
from rart.optimizers.evaluator import Evaluator
from rart.reports.wording import METRICS, change, interval


def started(data: Path, root: Path, inputs: list[str] | None) -> Project:
    if not (root / "rart.toml").exists():
        Project.create(root)
        with (data / "labels.jsonl").open(encoding="utf-8") as lines:
            criterion = json.loads(next(lines))["criterion"]
        (root / f"guidelines/{criterion}.md").write_bytes((data / "seed_rubric.md").read_bytes())
        if inputs:
            with (root / "rart.toml").open("a", encoding="utf-8") as settings:
                settings.write(f"\n[criteria.{criterion}]\ninputs = {json.dumps(inputs)}\n")
        if code := run(["-C", str(root), "labels", "add", str((data / "labels.jsonl").resolve())]):
            raise SystemExit(code)
    return Project.open(root)


def from_few(space, plan, count, seed):
    """One search, as on few labels, on a random draw from training and validation alone."""
    rows = sorted([*plan.train, *plan.validation], key=lambda row: row.id)
    if not 0 < count <= len(rows):
        raise SystemExit(f"--labels: training and validation have {len(rows)} rows.")
    drawn = Random(seed).sample(rows, count)
    print(f"{count} labels drawn: {dict(Counter(row.label for row in drawn))}", flush=True)
    train, validation = Families(space.benchmark).for_search(drawn, plan.seed)
    return replace(plan, train=train, validation=validation, cross_validated=True)


def cited_rightly(plan, changes, judged) -> str:
    """A clause is of the `error_type` that most of the training rows behind it have."""

    def kinds(row):
        return (getattr(row, "error_type", None) or "").split("+")

    of_clause = {}
    for edit in changes:
        behind = Counter(kind for row in plan.train if row.id in edit.rows for kind in kinds(row))
        of_clause[edit.new] = max(behind, key=behind.get, default=None)
    caught = [item for item in judged if item.row.label == item.verdict.label == "FAIL"]
    right = sum(of_clause.get(item.verdict.clause) in kinds(item.row) for item in caught)
    return f"{right} of {len(caught)} FAILs caught cite a clause of the row's own error_type"


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("data", type=Path)
    parser.add_argument("project", type=Path)
    parser.add_argument("--test-rows", type=int, help="This many, half of them FAILs.")
    parser.add_argument("--method", choices=["rart", "vanilla"], default="rart")
    parser.add_argument("--form", choices=["whole", "clauses"], help="In place of `auto`.")
    parser.add_argument("--labels", type=int, help="Learn from this many rows, drawn at random.")
    parser.add_argument("--draw", type=int, default=0, help="The random seed of that draw.")
    parser.add_argument("--inputs", nargs="+", help="The columns that the judge reads.")
    asked = parser.parse_args()
    with Workspace(started(asked.data, asked.project, asked.inputs)) as space:
        (criterion,) = space.project.criteria()
        settings = space.settings.tune.model_copy(update={"form": asked.form} if asked.form else {})
        plan = plan_tune(space, criterion, asked.method, 0, settings, cross_validate=False)
        if asked.labels is not None:
            plan = from_few(space, plan, asked.labels, asked.draw)
        if asked.test_rows:
            plan = replace(plan, test=balanced(plan.test, asked.test_rows))
        summary = tune(space, plan)
        version = space.versions(criterion).get(summary["version"])
        evaluator = Evaluator(space.judge(plan.start.rubric, criterion), None, probabilities=True)
        floor = plan.settings.min_recall
        cut, _ = with_cutoffs(
            evaluator, plan.start, plan.validation, floor, "Baseline", always=True
        )
        baseline, tuned = (
            measure(space, judge, plan.test, "Test rows")
            for judge in (space.frozen(cut, criterion), version.judge)
        )
    gain = paired(baseline.outcomes, tuned.outcomes)
    print(version.judge.rubric, end="\n\n")
    print(f"{len(plan.test)} test rows | guideline | with its cutoff | tuned | gain over that")
    for name in METRICS:
        sides = summary["before"][name], vars(baseline.metrics[name]), vars(tuned.metrics[name])
        print(name, *map(interval, sides), change(vars(gain[name])), sep=" | ")
    if version.judge.checks:
        print(cited_rightly(plan, version.changes, tuned.judged))
    shown = ("form", "rounds", "stopped", "clauses", "serving", "usage", "warnings", "report")
    print(json.dumps({key: summary[key] for key in shown}, indent=1, ensure_ascii=False))


if __name__ == "__main__":
    main()
