"""One tuning run: search, register the candidate, measure it on the test split, and report."""

import time
from contextlib import suppress
from dataclasses import asdict, replace
from functools import partial
from typing import Any

from ..data.benchmark import data_digest
from ..data.progress import note
from ..data.rows import Row
from ..lifecycle.workspace import Workspace
from ..metrics.intervals import paired
from ..models.ledger import BudgetSpent, Ledger
from ..optimizers.record import Round, Tuning
from ..optimizers.teleprompter import RART
from ..programs.export import as_text
from ..programs.frozen import FrozenJudge
from ..reports.cautions import cautions
from ..reports.diff import rubric_diff
from ..reports.results import HEADLINE, Result, as_json, described, usage, usage_metrics
from ..reports.tuning import tuning_report
from ..tracking.store import Run
from ..tracking.versions import Version, Versions
from .evaluation import measure, test_record
from .meta_check import last_check
from .plan import Plan
from .serving import clause_figures, serving


def tune(space: Workspace, plan: Plan, max_calls: int | None = None) -> dict[str, Any]:
    """Run a plan. The result is also the run's `summary.json`."""
    versions, began = space.versions(plan.criterion), time.monotonic()
    parameters = run_parameters(space, plan) | {"max_calls": max_calls}
    name = f"{plan.criterion} {plan.method} seed {plan.seed}"
    with space.store.run("tune", name, parameters) as run, Ledger(max_calls).open() as ledger:
        run.text("meta_judge.txt", as_text(space.meta_judge().messages()))
        # Calls are held back for the test split, but the search gets at least half.
        for_search = None if max_calls is None else max(max_calls // 2, max_calls - plan.test_calls)
        tuning = search(space, plan, run, for_search)
        frozen = partial(space.frozen, criterion=plan.criterion)
        start, tuned = frozen(plan.start), frozen(tuning.best)
        version = _register(space, versions, plan, tuning, tuned, run)
        sides = {"before": start}
        if tuning.rounds and (untuned := tuning.rounds[0].best.draft).cutoffs:
            sides["baseline"] = frozen(untuned)
        if tuned.cutoff:
            sides["uncut"] = frozen(replace(tuning.best, cutoffs={}))
        sides["after"] = tuned
        tested: dict[str, Result] = {}
        with suppress(BudgetSpent):
            for side, judge in sides.items():
                same = next((result for s, result in tested.items() if sides[s] == judge), None)
                tested[side] = same or measure(space, judge, plan.test, f"Test split, {side}")
                _log_test(run, versions, side, tested[side], judge)
        after = tested.get("after")
        costs = serving(space, tuning.best, plan.train)
        summary: dict[str, Any] = {
            "run_id": run.id,
            "version": version.number,
            "rubric": tuned.rubric,
            "diff": rubric_diff(start.rubric, tuned.rubric, "before", "after"),
            "cutoff": tuned.cutoff and tuned.cutoff.value,
            "form": tuned.form,
            "clauses": [asdict(c) for c in clause_figures(tuned, after.judged)] if after else [],
            "serving": {form: asdict(cost) for form, cost in costs.items()},
            "changes": [asdict(change) for change in tuning.best.changes],
            "left_out": _left_out(tuning),
            "rounds": max(0, len(tuning.rounds) - 1),
            "stopped": tuning.stopped,
            **_test_summary(plan, tested),
            "parts": _parts(plan, tested),
            "meta_check": last_check(space, space.meta_judge(for_test=True)),
            **usage(ledger),
            "unfinished": _unfinished(tuning, tested),
            "seconds": round(time.monotonic() - began, 1),
        }
        compared = tuned != start and summary["gain"]
        summary["warnings"] = cautions(summary, plan.settings.min_recall) if compared else []
        summary["warnings"] += tuning.warnings
        gain: dict[str, Any] = summary["gain"]["score"] if summary["gain"] else {}
        totals = {"test_gain_score": gain.get("value"), "test_gain_p": gain.get("p")}
        totals |= {"used_seconds": summary["seconds"], "used_characters": len(tuned.rubric)}
        run.metrics(totals | usage_metrics(ledger))
        run.tag("version", version.number)
        run.tag("stopped", tuning.stopped)
        run.text("rubric.md", tuned.rubric)
        page = tuning_report(plan, tuning, summary, parameters, after)
        return summary | {"report": space.store.publish(run, summary, page)}


def search(space: Workspace, plan: Plan, run: Run, max_calls: int | None) -> Tuning:
    """The optimizer's part, with each round logged as it ends. It never sees `plan.test`."""
    optimizer = RART(
        space.meta_judge(),
        space.reflector(),
        method=plan.method,
        seed=plan.seed,
        max_calls=max_calls,
        on_round=partial(_log_round, run),
        **plan.settings.for_search(),
    )
    tuned = optimizer.compile(
        plan.start.of(space.judge(plan.start.rubric, plan.criterion)),
        trainset=plan.train,
        valset=plan.validation,
        changes=plan.start.changes,
    )
    return vars(tuned)["tuning"]


def run_parameters(space: Workspace, plan: Plan) -> dict[str, object]:
    settings = plan.settings.model_dump(exclude={"train_rows", "validation_rows", "test_rows"})
    splits: dict[str, list[Row]] = {
        "train": plan.train,
        "validation": plan.validation,
        "test": plan.test,
    }
    models = {role: space.pool.model(role) for role in ("judge", "meta_judge", "reflector")}
    return {
        "criterion": plan.criterion,
        "method": plan.method,
        "seed": plan.seed,
        **{role: model.model for role, model in models.items()},
        **{f"{role}_parameters": model.parameters() for role, model in models.items()},
        "test_meta_judge": space.meta_judge(for_test=True).model().model,
        "data_digest": data_digest(space.rows(plan.criterion)),
        "test_digest": data_digest(plan.test),
        **{f"{split}_rows": len(rows) for split, rows in splits.items()},
        **settings,
    }


def _register(
    space: Workspace, versions: Versions, plan: Plan, tuning: Tuning, judge: FrozenJudge, run: Run
) -> Version:
    with space.project.lock("versions"):
        same = [v for v in versions.all() if (v.judge, v.guideline) == (judge, plan.guideline)]
        if same:
            return same[-1]
        origin = f"tuned ({plan.method})"
        return versions.add(judge, plan.guideline, tuning.best.changes, origin, run_id=run.id)


def _log_round(run: Run, ended: Round) -> None:
    folder, candidate = f"rounds/{ended.number:02}", ended.candidate
    values: dict[str, float | None] = {
        "val_best_rank": ended.best.rank,
        "val_calls": ended.calls,
    }
    if candidate:
        values |= {f"val_{name}": candidate.metrics[name] for name in HEADLINE}
        values |= {"val_rank": candidate.rank, "val_errors": candidate.errors}
    run.metrics(values, ended.number)
    if draft := candidate.draft if candidate else ended.parent:
        run.text(f"{folder}/rubric.md", draft.rubric)
    if draft and ended.parent:
        run.text(
            f"{folder}/diff.txt", rubric_diff(ended.parent.rubric, draft.rubric, "before", "after")
        )
        run.json(f"{folder}/focus.json", [described(item) for item in ended.focus])
        run.json(f"{folder}/rejected.json", [asdict(each) for each in ended.rejections])
    note(f"Round {ended.number}: {ended.outcome}")


def _log_test(run: Run, versions: Versions, side: str, result: Result, judge: FrozenJudge) -> None:
    artifact = f"test/{side}.json"
    run.metrics(result.headline(f"test_{side}"))
    run.json(artifact, result.stored())
    for version in versions.all():
        if version.judge == judge:
            versions.record_test(version, test_record(result, run.id, artifact))


def _parts(plan: Plan, tested: dict[str, Result]) -> dict[str, Any] | None:
    """The figures on the new week's test rows and on the older ones, where forgetting shows."""
    if not plan.new_week or "after" not in tested:
        return None
    found: dict[str, Any] = {}
    for name, wanted in (("new_week", True), ("older", False)):
        if rows := [row for row in plan.test if (row.id in plan.new_week) == wanted]:
            ids, weights = {row.id for row in rows}, plan.settings.weights
            sides = {
                side: Result.of([j for j in result.judged if j.row.id in ids], weights)
                for side, result in tested.items()
            }
            found[name] = _test_summary(replace(plan, test=rows), sides)
    return found


def _test_summary(plan: Plan, tested: dict[str, Result]) -> dict[str, Any]:
    def gain(first: str, second: str) -> dict[str, Any] | None:
        if first not in tested or second not in tested:
            return None
        sides = tested[first].outcomes, tested[second].outcomes
        return as_json(paired(*sides, plan.settings.weights))

    before, after = tested.get("before"), tested.get("after")
    return {
        "n": len(plan.test),
        "errors": {side: result.errors for side, result in tested.items()},
        "before": before and as_json(before.metrics),
        "after": after and as_json(after.metrics),
        "gain": gain("before", "after"),
        "baseline": as_json(tested["baseline"].metrics) if "baseline" in tested else None,
        "baseline_gain": gain("baseline", "after"),
        "rubric_gain": gain("before", "uncut"),
        "cutoff_gain": gain("uncut", "after"),
    }


def _left_out(tuning: Tuning) -> list[str]:
    """The edits that were proposed and are not in the result."""
    proposed = [each.change for ended in tuning.rounds for each in ended.rejections]
    proposed += [
        c for each in tuning.rounds if each.candidate for c in each.candidate.draft.changes
    ]
    kept = set(map(str, tuning.best.changes))
    return [text for text in dict.fromkeys(map(str, proposed)) if text not in kept]


def _unfinished(tuning: Tuning, tested: dict[str, Result]) -> list[str]:
    """What running the command again could mend."""
    causes: list[str] = []
    if tuning.stopped == "budget" or "after" not in tested:
        part = "the search" if "after" in tested else "the test split's figures"
        causes.append(f"--max-calls cut {part} short. Run this again to go on, or raise it.")
    if failed := [
        item for result in tested.values() for item in result.judged if item.mistake == "error"
    ]:
        causes.append(
            f"{len({item.row.id for item in failed})} test row(s) are in ERROR and left out of the "
            f"figures, such as `{failed[0].row.id}`: {failed[0].remark or failed[0].verdict.reason}"
        )
    failures = [each.failure for each in tuning.rounds[1:]]
    if failures and all(failures):
        causes.append(f"The reflector gave no usable reply in any round: {failures[-1]}")
    return causes
