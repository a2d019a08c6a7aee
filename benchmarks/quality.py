"""A default tune on people's labels, beside other ways to improve a judge.

python benchmarks/quality.py ROWS GUIDELINE PROJECT [--settings FILE] [--arms rart vanilla …]

ROWS has one criterion's labels, each with its `split`. FILE is a rart.toml, whose [model] may be
any endpoint; without it, the embedded model plays every role. Each arm's result is kept in
PROJECT/arms, and the table shows all that are there. Run it again to go on after an interruption.
"""

import argparse
import json
from dataclasses import replace
from pathlib import Path

from peers import ARMS, Attempt

from rart.cli.main import run
from rart.data.files import to_json
from rart.data.project import Project
from rart.data.settings import load_settings
from rart.lifecycle.tuning.plan import plan_tune
from rart.lifecycle.workspace import Workspace
from rart.metrics import Estimate
from rart.metrics.intervals import paired
from rart.models.ledger import Ledger
from rart.programs.assess import compare_reasons
from rart.reports.results import Result
from rart.reports.wording import change, interval
from rart.tracking.records import StoredResult


def opened(rows: Path, guideline: Path, root: Path, settings: Path | None) -> Project:
    if not (root / "rart.toml").exists():
        Project.create(root)
        if settings:
            (root / "rart.toml").write_bytes(settings.read_bytes())
        with rows.open(encoding="utf-8") as lines:
            criterion = json.loads(next(lines))["criterion"]
        (root / f"guidelines/{criterion}.md").write_bytes(guideline.read_bytes())
        if code := run(["-C", str(root), "labels", "add", str(rows.resolve())]):
            raise SystemExit(code)
    return Project(root, load_settings(settings or root / "rart.toml"))


def tokens(ledger: Ledger) -> int:
    return sum(
        used.input_tokens
        + used.output_tokens
        + used.cached_input_tokens
        + used.cached_output_tokens
        for used in ledger.roles.values()
    )


def attempted(attempt: Attempt, arm: str, *, test: bool) -> dict:
    """Cached calls count as paid ones do."""
    space, plan = attempt.space, attempt.plan
    with Ledger().open() as tuning:
        judge = ARMS[arm](attempt)
    found = {
        "rubric": attempt.draft.rubric,
        "rounds": attempt.rounds,
        "calls": {role: used.calls + used.cached for role, used in tuning.roles.items()},
        "tokens_to_tune": tokens(tuning),
    }
    if test:
        with Ledger().open() as serving:
            judged = judge(plan.test)
        if any(item.verdict.reason for item in judged):
            meta_judge = space.fitted_meta_judge(plan.criterion, for_test=True)
            judged = compare_reasons(meta_judge, judged, "Test rows")
        found |= Result.of(judged).stored() | {"tokens_to_serve": tokens(serving) // len(judged)}
    return found


def show(folder: Path, scale) -> None:
    arms = {path.stem: json.loads(path.read_text()) for path in sorted(folder.glob("*.json"))}
    tested = {n: arm for n, arm in arms.items() if "outcomes" in arm}
    names = scale.headline, scale.reasoned
    print("arm", *names, "rart's lead in each", "calls", "tokens to tune", "to serve", sep=" | ")
    for name, arm in tested.items():
        leads = ""
        if "rart" in tested:
            old, new = (StoredResult(**each).outcomes for each in (arm, tested["rart"]))
            gain = paired(old, new, scale=scale)
            leads = "; ".join(change(gain[metric]) for metric in names)
        figures = (interval(Estimate(**arm["metrics"][metric])) for metric in names)
        costs = arm["calls"], arm["tokens_to_tune"], arm["tokens_to_serve"]
        print(name, *figures, leads, *costs, sep=" | ")


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    for name in ("rows", "guideline", "project"):
        parser.add_argument(name, type=Path)
    parser.add_argument("--settings", type=Path)
    parser.add_argument("--arms", nargs="*", choices=list(ARMS), default=["guideline", "rart"])
    parser.add_argument("--calls", type=int, default=450, help="GEPA's budget, over all roles.")
    parser.add_argument("--memalign", help="The Python of the environment in memalign.py.")
    parser.add_argument("--no-test", action="store_true", help="Leave the test rows unseen.")
    asked = parser.parse_args()
    with Workspace(opened(asked.rows, asked.guideline, asked.project, asked.settings)) as space:
        (criterion,) = space.project.criteria()
        plan = replace(plan_tune(space, criterion, "rart", 0, space.settings.tune), folds=())
        (folder := asked.project / "arms").mkdir(exist_ok=True)
        for arm in asked.arms:
            attempt = Attempt(space, plan, plan.start, asked.calls, memalign=asked.memalign)
            found = attempted(attempt, arm, test=not asked.no_test)
            (folder / f"{arm}.json").write_text(to_json(found, indent=1))
            print(arm, *found["rounds"], found["rubric"], sep="\n", end="\n\n", flush=True)
        show(folder, plan.train[0].on_scale)


if __name__ == "__main__":
    main()
