"""The weeks side by side, each with what most likely happened in it."""

from collections.abc import Callable, Sequence
from statistics import median

from ...data.errors import InputError
from ...metrics.intervals import Estimate, rate
from ...reports.trend import Alarm, TimedEvent, Trend, TrendWeek
from ...reports.week import CheckedWeek
from ..workspace import Workspace

_BASELINE_WEEKS = 4
_PASS_RATE_FALL = 0.05
_AGREEMENT_FALL = 0.08


def trend(space: Workspace) -> Trend:
    store = space.store
    runs = {run.parameters["week"]: run for run in store.records("week") if run.finished}
    if not runs:
        raise InputError("No week has been checked yet. Run `rart monitor drift` on one.")
    weeks = [week for run in runs.values() if (week := store.read(run.id, CheckedWeek))]
    if not weeks:
        raise InputError(
            "The summary of every week is lost. Run `rart monitor drift` on their ratings again."
        )
    weeks.sort(key=lambda week: week.ended)
    events = [
        TimedEvent(
            **vars(event), criterion=name, after_weeks=sum(w.ended <= event.at for w in weeks)
        )
        for name in dict.fromkeys(name for week in weeks for name in week.criteria)
        for event in space.versions(name, update=False).events()
    ]
    return with_findings(weeks, sorted(events, key=lambda event: event.at))


def with_findings(weeks: Sequence[CheckedWeek], events: Sequence[TimedEvent] = ()) -> Trend:
    """Each week with its finding, and the drift that no check up to then has cleared."""
    standing, read = list[Alarm](), list[TrendWeek]()
    for at, week in enumerate(weeks):
        found = finding(week, weeks[max(0, at - _BASELINE_WEEKS) : at])
        latest = {event.criterion: event.action for event in events if event.after_weeks <= at}
        standing = [
            alarm
            for alarm in standing
            if not _checked_again(alarm, week) and latest.get(alarm.criterion) != "retire"
        ]
        if found == "judge":
            drifted = (check for check in week.checks if check.drift(week.rule))
            standing += (Alarm(week.week, c.criterion, c.slice, c.metric) for c in drifted)
        elif standing:
            found = "unresolved"
        read.append(TrendWeek(**vars(week), finding=found, open_drift=standing))
    return Trend(read, events)


def _checked_again(alarm: Alarm, week: CheckedWeek) -> bool:
    decided = {
        check.slice: check.drift(week.rule) is not None
        for check in week.checks
        if (check.criterion, check.metric) == (alarm.criterion, alarm.metric)
    }
    # A week with no new items has no check of them, and the check of all items stands in.
    return decided.get(alarm.slice, decided.get("all", False))


def finding(week: CheckedWeek, earlier: Sequence[CheckedWeek]) -> str:
    """One of `FINDINGS`, against the median of the earlier weeks."""

    def fall(figure: Callable[[CheckedWeek], float | None], now: float | None) -> float:
        before = [value for value in map(figure, earlier) if value is not None]
        return median(before) - now if before and now is not None else 0

    hard = fall(_agreement, _agreement(week)) >= _AGREEMENT_FALL
    paired = any(check.paired for check in week.checks)
    # On a hard week the band cries wolf, since raters vote in the truth that they are scored on.
    if week.drift and (paired or not hard):
        return "judge"
    if week.drift is None:
        return "unknown"
    if paired or (not hard and any(check.band for check in week.checks)):
        return "doubt"
    if fall(lambda each: _passed(each).value, _passed(week).high) >= _PASS_RATE_FALL:
        return "generator" if _versions(week) == _versions(earlier[-1]) else "version"
    return "hard" if hard else "steady"


def _passed(week: CheckedWeek) -> Estimate:
    """Without the errors, since an outage says nothing of the generator's writing."""
    decided = sum(week.outcomes.values()) - week.outcomes.get("error", 0)
    return rate(week.outcomes.get("served", 0) / decided, decided) if decided else Estimate()


def _agreement(week: CheckedWeek) -> float | None:
    shares = (panel.agreement.pairwise for panel in week.criteria.values())
    return min((share for share in shares if share is not None), default=None)


def _versions(week: CheckedWeek) -> dict[str, Sequence[int | str]]:
    return {name: panel.versions for name, panel in week.criteria.items()}
