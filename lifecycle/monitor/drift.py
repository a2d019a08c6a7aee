"""The weekly check: ratings beside verdicts, drift, a larger benchmark, and perhaps a retune."""

import re
from collections import Counter, defaultdict
from collections.abc import Callable, Sequence
from dataclasses import dataclass, replace
from datetime import UTC, datetime
from functools import partial
from pathlib import Path
from typing import Annotated, Any

from pydantic import BaseModel, BeforeValidator, Field

from ...data.benchmark import Merge, add_labels, data_digest
from ...data.errors import InputError
from ...data.files import digest
from ...data.readers.answers import Gathered, gather, majority, read_answers
from ...data.readers.read_options import ReadOptions
from ...data.readers.row_files import Located, read_verdicts
from ...data.results import holds_results, read_results
from ...data.rows import Label, RecordedVerdict
from ...data.scales import ERROR, FAIL
from ...data.settings import DriftRule
from ...data.validation import validating
from ...metrics.drift import MIN_RATERS, Rated, drift_checks
from ...metrics.intervals import Estimate, Stratum, stratified_rate
from ...metrics.panels import agreement
from ...models.ledger import Ledger
from ...models.replies import Failure
from ...programs.meta_judge import MetaJudge
from ...reports.results import usage
from ...reports.tuned import Tuned
from ...reports.week import CheckedWeek, Panel, Retune
from ...tracking.records import live_number
from ...tracking.store import Run
from ..tuning.plan import plan_tune
from ..tuning.tune import tune
from ..workspace import Workspace
from .sample import as_labelled, sampled_id

Key = tuple[str, str]


class Drawn(BaseModel):
    """What `monitor sample` says of a row. Ratings from elsewhere may say none of it."""

    outcome: str | None = None
    new: bool = False
    chance: float | None = Field(default=None, gt=0, le=1)
    week: Annotated[str | None, BeforeValidator(str)] = None
    week_ended: str | None = None
    week_errors: int = Field(default=0, ge=0)
    version: int | str | None = None


@dataclass(frozen=True)
class Week:
    """`panels` are the rows with enough raters. `left_out` counts rows by cause."""

    name: str
    ended: str | None
    rated: list[Gathered]
    panels: list[Gathered]
    verdicts: dict[Key, RecordedVerdict]
    drawn: dict[Key, Drawn]
    left_out: Counter[str]
    conflicts: list[str]

    @classmethod
    def read(
        cls, ratings: Sequence[Path], verdicts: Path, reading: ReadOptions, criterion: str | None
    ) -> "Week":
        conflicts: list[str] = []
        answers = [
            found
            for path in ratings
            for found in read_answers(path, reading, criterion, "production")
        ]
        rated = [replace(each, voted=True) for each in gather(answers, conflicts) if each.ratings]
        if not rated:
            raise InputError(
                f"{ratings[0]} names no `rater`. Add that column, or --map rater=COLUMN."
            )
        for name in dict.fromkeys(each.row.criterion for each in rated):
            if why := reading.shape(name).scale.why_no_sides(name):
                raise InputError(f"Drift is checked on passes and fails. {why}")
        given = _verdicts(verdicts, reading, {each.row.id for each in rated})
        if not any(each.row.key in given for each in rated):
            raise InputError(
                f"No verdict in {verdicts} has the id and criterion of a rated row, such as "
                f"`{rated[0].row.id}`. Give --verdicts the file that was written with this sample."
            )
        fields = {each.row.key: dict(each.row) for each in rated}
        drawn = {
            key: _drawn(fields.get(key, {}) | dict(given.get(key, {})), f"{verdicts}, `{key[0]}`")
            for key in [*given, *fields]
        }
        panels = [each for each in rated if len(each.ratings) >= MIN_RATERS]
        left_out = reading.skipped + Counter(
            {"it has under three raters": len(rated) - len(panels)}
        )
        for each in panels:
            if each.row.key not in given or given[each.row.key].label == ERROR:
                left_out["the judge gave it no verdict"] += 1
            elif not majority(_sides(each).values()):
                left_out["its raters tie, so it counts in the paired rule alone"] += 1
        about = next(drawn[each.row.key] for each in rated if each.row.key in given)
        name = about.week or f"{ratings[0].stem} {digest(sorted(fields))[:6]}"
        return cls(name, about.week_ended, rated, panels, given, drawn, left_out, conflicts)

    def scored(
        self, fitted: Callable[[str], MetaJudge | None] | None
    ) -> tuple[dict[str, list[Rated]], list[str]]:
        """Each criterion's items for the drift rules, and why any reasons could not be compared."""
        judged = [
            (each, verdict)
            for each in self.panels
            if (verdict := self.verdicts.get(each.row.key)) and verdict.label != ERROR
        ]
        failures: list[str] = []
        reasons: dict[Key, dict[str, tuple[bool, bool | None]]] = {}
        reasoned = {each.row.criterion for each, verdict in judged if verdict.reason.strip()}
        explained = {e.row.criterion for e, _ in judged for r in e.ratings.values() if r.rationale}
        for name in sorted(reasoned & explained):
            if fitted and (meta_judge := fitted(name)):
                own = [pair for pair in judged if pair[0].row.criterion == name]
                said = meta_judge.model().each(
                    partial(_compared, meta_judge, failures), own, "Reasons"
                )
                reasons |= zip((each.row.key for each, _ in own), said, strict=True)
        found: dict[str, list[Rated]] = {each.row.criterion: [] for each in self.rated}
        for each, verdict in judged:
            drawn, agreed = self.drawn[each.row.key], reasons.get(each.row.key, {})
            label = each.row.on_scale.side(verdict.label)
            found[each.row.criterion].append(
                Rated(_sides(each), label, drawn.new, 1 / (drawn.chance or 1), agreed)
            )
        return found, failures

    def outcomes(self) -> dict[str, int]:
        """How many results the sample stands for, and how many ended in error and are not in it."""
        counts = defaultdict[str, float](float)
        for drawn in self._items().values():
            counts[str(drawn.outcome)] += 1 / (drawn.chance or 1)
        if errors := max((drawn.week_errors for drawn in self._items().values()), default=0):
            counts["error"] = errors
        return {outcome: round(count) for outcome, count in counts.items()}

    def served_defects(self) -> Estimate:
        """The share of all served and revised outputs that people fail on some criterion."""
        votes = {e.row.key: majority(_sides(e).values()) for e in self.rated}
        labels: dict[str, set[str | None]] = defaultdict(set)
        for key in self.verdicts:
            labels[key[0]].add(votes.get(key))
        strata: dict[object, Stratum] = defaultdict(lambda: Stratum(0, 0, 0))
        for identity, drawn in self._items().items():
            if drawn.outcome in ("served", "revised"):
                # Counting a half-rated item once it has a FAIL would raise the rate.
                whole, so_far = None not in labels[identity], strata[drawn.outcome, drawn.new]
                strata[drawn.outcome, drawn.new] = Stratum(
                    so_far.population + 1 / (drawn.chance or 1),
                    so_far.rated + whole,
                    so_far.failed + (whole and FAIL in labels[identity]),
                )
        return stratified_rate(list(strata.values()))

    def _items(self) -> dict[str, Drawn]:
        return {
            key[0]: drawn for key, drawn in self.drawn.items() if drawn.chance and drawn.outcome
        }


def _sides(item: Gathered) -> dict[str, Label]:
    """Each rater's PASS or FAIL."""
    return {name: item.row.on_scale.side(rating.label) for name, rating in item.ratings.items()}


async def _compared(
    meta_judge: MetaJudge, failures: list[str], judged: tuple[Gathered, RecordedVerdict]
) -> dict[str, tuple[bool, bool | None]]:
    """Each rater's rationale, and the judge's reason, against the next rater's rationale."""
    item, verdict = judged
    sides = _sides(item)
    said = verdict.reason.strip() * (item.row.on_scale.side(verdict.label) == FAIL)
    raters = sorted(sides) if majority(sides.values()) == FAIL else []
    failing = (item.ratings[name] for name in raters if sides[name] == FAIL)
    giving = [rating for rating in failing if rating.rationale.strip()]

    async def agrees(reference: str, reason: str) -> bool | None:
        row = item.row.model_copy(update={"rationale": reference})
        found = await meta_judge.compare(meta_judge.model(), row, reason)
        return failures.append(found.cause) if isinstance(found, Failure) else found["agree"]

    found: dict[str, tuple[bool, bool | None]] = {}
    for rating, other in zip(giving, giving[1:] + giving[:1], strict=True):
        if (
            other is not rating
            and (own := await agrees(other.rationale, rating.rationale)) is not None
        ):
            found[rating.rater] = own, await agrees(other.rationale, said) if said else None
    return found


def _verdicts(path: Path, reading: ReadOptions, rated: set[str]) -> dict[Key, RecordedVerdict]:
    if not holds_results(path):
        words = ReadOptions(
            passes=reading.passes, fails=reading.fails, shapes=reading.shapes, means=reading.means
        )
        return read_verdicts(path, words)
    return {
        (identity, criterion): RecordedVerdict(
            id=identity,
            criterion=criterion,
            label=as_labelled(result, criterion, reading.shape(criterion)),
            **found.model_dump(include={"reason", "version"}),
        )
        for result in read_results(path)
        if result.attempts
        for identity in rated & {result.id, sampled_id(result)}
        for criterion, found in result.attempts[-1].verdicts.items()
    }


def _drawn(fields: dict[str, Any], place: str) -> Drawn:
    with validating(place, "Correct it there or in the ratings."):
        return Drawn(**{name: value for name, value in fields.items() if value not in ("", None)})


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
        criteria, failures = week.scored(space.fitted_meta_judge if reasons else None)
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
            each.row.model_copy(
                update={
                    "ratings": [*each.ratings.values()],
                    "voted": True,
                    "rart_reopened": each.reopened,
                }
            ),
            each.place,
        )
        for each in week.rated
        if len(each.ratings) >= MIN_RATERS or each.row.settled_by or each.reopened
    ]
    merge = add_labels(space.project, rows, settle=True)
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
