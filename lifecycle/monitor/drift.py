"""The weekly check: measure drift, grow the benchmark, and perhaps leave a candidate."""

import re
from dataclasses import replace
from datetime import UTC, datetime

from ...data.benchmark import Merge, add_labels, data_digest
from ...data.errors import InputError
from ...data.files import digest
from ...data.readers.row_files import Located
from ...data.settings import DriftRule
from ...metrics.drift import drift_checks
from ...metrics.panels import agreement
from ...models.ledger import Ledger
from ...reports.results import usage
from ...reports.tuned import Tuned
from ...reports.week import CheckedWeek, Panel, Retune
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
) -> tuple[CheckedWeek, list[Tuned]]:
    """The week, and the tunes that it started. A week's run replaces its earlier one."""
    with Ledger().open() as ledger:
        criteria, failures = week.scored(space.meta_judge() if reasons else None)
    with space.project.lock("weeks"):
        earlier = [r for r in space.store.records("week") if r.parameters.get("week") == week.name]
        done = [run for run in earlier if run.finished]
        before = space.store.read(done[-1].id, CheckedWeek) if done else None
        with space.store.run("week", week.name, {"week": week.name, "rule": rule}) as run:
            retuned, tunes = dict[str, Retune](before.retuned if before else {}), list[Tuned]()
            found = CheckedWeek(
                run_id=run.id,
                week=week.name,
                ended=week.ended or (before.ended if before else datetime.now(UTC).isoformat()),
                rule=rule,
                checks=drift_checks(criteria),
                criteria={name: _panel(week, name) for name in criteria},
                outcomes=week.outcomes(),
                served_defect_rate=week.served_defects(),
                left_out=dict(week.left_out),
                conflicts=week.conflicts,
                reason_errors=failures,
                labels=_add(space, week) if add else None,
                usage=usage(ledger),
            )
            for name in found.behind if retune else ():
                retuned[name], tuned = _retune(space, week, name, retuned.get(name))
                tunes += [tuned] if tuned else []
            _log(run, found := replace(found, retuned=retuned))
        for old in earlier:
            space.store.delete(old.id)
    return found, tunes


def _panel(week: Week, criterion: str) -> Panel:
    panels = [each.ratings.values() for each in week.rated if each.row.criterion == criterion]
    versions = {d.version for key, d in week.drawn.items() if key[1] == criterion and d.version}
    labels = ([rating.label for rating in panel] for panel in panels)
    return Panel(agreement(labels), sorted(versions, key=str))


def _add(space: Workspace, week: Week) -> Merge:
    rows = [
        Located(
            each.row.model_copy(update={"ratings": list(each.ratings.values()), "voted": True}),
            each.place,
        )
        for each in week.panels
    ]
    merge = add_labels(space.project, rows)
    space.reload()
    return merge


def _log(run: Run, found: CheckedWeek) -> None:
    values = {
        "drift": None if found.drift is None else float(found.drift),
        "served_defect_rate": found.served_defect_rate.value,
    }
    for check in found.checks:
        # MLflow takes letters of any script in a metric's name, but few other characters.
        name = "/".join(re.sub(r"\W", "_", x) for x in (check.criterion, check.slice, check.metric))
        values |= {name: check.judge, f"{name}_floor": check.floor}
    run.metrics(values)
    run.describe(found.answer)
    run.summary(found.as_json())


def _retune(
    space: Workspace, week: Week, criterion: str, earlier: Retune | None
) -> tuple[Retune, Tuned | None]:
    """`earlier` is this week's last retune, which stands if nothing has changed since."""
    try:
        plan = plan_tune(space, criterion, "rart", 0, space.settings.tune)
    except InputError as error:
        return Retune(unfinished=[f"It cannot be retuned. {error}"]), None
    basis = digest([data_digest(space.rows(criterion)), plan.guideline, plan.settings.model_dump()])
    if earlier and earlier.basis == basis and not earlier.unfinished:
        live = live_number(space.versions(criterion, update=False).events())
        return earlier.model_copy(update={"live": live}), None
    ours = frozenset(each.row.id for each in week.panels)
    tuned = tune(space, replace(plan, new_week=ours))
    return Retune.model_validate(tuned.as_json() | {"basis": basis}), tuned
