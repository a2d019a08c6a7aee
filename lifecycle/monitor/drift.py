"""The weekly check: measure drift, grow the benchmark, and perhaps leave a candidate."""

import re
from collections.abc import Mapping
from dataclasses import asdict, replace
from datetime import UTC, datetime
from typing import Any

from ...data.benchmark import add_labels, data_digest
from ...data.errors import InputError
from ...data.files import digest
from ...data.readers.read_options import Record
from ...data.readers.row_files import Located
from ...data.settings import DriftRule
from ...metrics.drift import drift_checks
from ...metrics.panels import agreement
from ...models.ledger import Ledger
from ...reports.results import usage
from ...tracking.records import live_number
from ...tracking.store import Run
from ..tuning.plan import plan_tune
from ..tuning.tune import tune
from ..workspace import Workspace
from .week import Week


def check_week(
    space: Workspace,
    week: Week,
    rule: DriftRule,
    *,
    reasons: bool,
    add: bool,
    retune: bool,
) -> Record:
    """`drift` is None if `rule` could decide no check. A week's run replaces its earlier one."""
    with Ledger().open() as ledger:
        criteria, failures = week.scored(space.meta_judge() if reasons else None)
    checks = [asdict(check) for check in drift_checks(criteria)]
    decided = [check[rule] for check in checks if check[rule] is not None]
    with space.project.lock("weeks"):
        earlier = [r for r in space.store.records("week") if r.parameters.get("week") == week.name]
        done = [run for run in earlier if run.finished]
        before: Record = space.store.summary(done[-1].id) if done else {}
        with space.store.run("week", week.name, {"week": week.name, "rule": rule}) as run:
            summary: Record = {
                "run_id": run.id,
                "week": week.name,
                "ended": week.ended or before.get("ended") or datetime.now(UTC).isoformat(),
                "rule": rule,
                "drift": any(decided) if decided else None,
                "checks": checks,
                "criteria": {name: _about(week, name) for name in criteria},
                "outcomes": week.outcomes(),
                "served_defect_rate": asdict(week.served_defects()),
                "left_out": dict(week.left_out),
                "conflicts": week.conflicts,
                "reason_errors": failures,
                "labels": _add(space, week) if add else None,
                "retuned": before.get("retuned", {}),
                **usage(ledger),
            }
            for name in dict.fromkeys(c["criterion"] for c in checks if c[rule]):
                if retune:
                    last = summary["retuned"].get(name)
                    summary["retuned"][name] = _retune(space, week, name, last)
            _log(run, summary)
        for old in earlier:
            space.store.delete(old.id)
    return summary


def week_answer(summary: Mapping[str, Any]) -> str:
    checks, rule = summary["checks"], summary["rule"]
    if behind := dict.fromkeys(check["criterion"] for check in checks if check[rule]):
        return f"Drift, by the {rule} rule: the judge is behind the raters on {', '.join(behind)}."
    if undecided := sum(check[rule] is None for check in checks):
        others = "; the others found nothing" * (undecided < len(checks))
        return f"Not enough data for {undecided} of {len(checks)} checks{others}."
    return f"No drift, by the {rule} rule: the judge keeps up with the raters."


def _about(week: Week, criterion: str) -> Record:
    panels = [each.ratings.values() for each in week.rated if each.row.criterion == criterion]
    versions = {d.version for key, d in week.drawn.items() if key[1] == criterion and d.version}
    return {
        "agreement": agreement([rating.label for rating in panel] for panel in panels),
        "versions": sorted(versions, key=str),
    }


def _add(space: Workspace, week: Week) -> Record:
    rows = [
        Located(
            each.row.model_copy(update={"ratings": list(each.ratings.values()), "voted": True}),
            each.place,
        )
        for each in week.panels
    ]
    merge = add_labels(space.project, rows)
    space.reload()
    return vars(merge)


def _log(run: Run, summary: Record) -> None:
    values: dict[str, Any] = {"drift": summary["drift"]}
    values["served_defect_rate"] = summary["served_defect_rate"]["value"]
    for check in summary["checks"]:
        # MLflow takes letters of any script in a metric's name, but few other characters.
        name = "/".join(re.sub(r"\W", "_", check[key]) for key in ("criterion", "slice", "metric"))
        values |= {name: check["judge"], f"{name}_floor": check["floor"]}
    run.metrics({name: None if value is None else float(value) for name, value in values.items()})
    run.describe(week_answer(summary))
    run.json("summary.json", {"format": 1, **summary})


def _retune(space: Workspace, week: Week, criterion: str, earlier: Record | None) -> Record:
    """`earlier` is this week's last retune, which stands if nothing has changed since."""
    try:
        plan = plan_tune(space, criterion, "rart", 0, space.settings.tune)
    except InputError as error:
        return {"unfinished": [f"It cannot be retuned. {error}"]}
    basis = digest([data_digest(space.rows(criterion)), plan.guideline, plan.settings.model_dump()])
    if earlier and earlier.get("basis") == basis and not earlier["unfinished"]:
        return earlier | {"live": live_number(space.versions(criterion, update=False).events())}
    ours = frozenset(each.row.id for each in week.panels)
    return tune(space, replace(plan, new_week=ours)) | {"basis": basis}
