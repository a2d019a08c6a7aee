"""The weeks side by side, each with what most likely happened in it."""

from collections.abc import Callable, Sequence
from statistics import median

from ...data.errors import InputError
from ...data.readers.read_options import Record
from ...metrics.intervals import rate
from ..workspace import Workspace

_BASELINE_WEEKS = 4
_PASS_RATE_FALL = 0.05
_AGREEMENT_FALL = 0.08

FINDINGS = {
    "judge": "The judge is slipping: it has fallen behind the raters.",
    "generator": "The generator is slipping: fewer first attempts pass, "
    "and the judge still agrees with people.",
    "version": "Fewer first attempts pass under a new version of the judge, "
    "which still agrees with people.",
    "hard": "A hard week: the raters agree less among themselves, "
    "and the judge keeps up with them.",
    "doubt": "The judge may be slipping: only one of the two rules finds it behind the raters.",
    "unresolved": "Earlier drift still stands: this week has too little data to clear it.",
    "unknown": "Not enough data to tell.",
    "steady": "Steady.",
}
_BESIDES = {
    "generator": ", but fewer of the generator's first attempts pass",
    "version": ", but its new version passes fewer first attempts",
    "hard": ", but they agree less among themselves than before",
}


def trend(space: Workspace) -> Record:
    store = space.store
    runs = {run.parameters["week"]: run for run in store.records("week") if run.finished}
    if not runs:
        raise InputError("No week has been checked yet. Run `rart monitor drift` on one.")
    weeks = [week for run in runs.values() if (week := store.summary(run.id))]
    if not weeks:
        raise InputError(
            "The summary of every week is lost. Run `rart monitor drift` on their ratings again."
        )
    weeks.sort(key=lambda week: week["ended"])
    criteria = list(dict.fromkeys(name for week in weeks for name in week["criteria"]))
    events = [
        {
            "criterion": name,
            **vars(event),
            "after_weeks": sum(w["ended"] <= event.at for w in weeks),
        }
        for name in criteria
        for event in space.versions(name, update=False).events()
    ]
    events.sort(key=lambda event: event["at"])
    add_findings(weeks, events)
    return {"answer": answer(weeks), "weeks": weeks, "criteria": criteria, "events": events}


def add_findings(weeks: Sequence[Record], events: Sequence[Record] = ()) -> None:
    """Give each week its finding, and the drift that no check up to then has cleared."""
    standing: list[Record] = []
    for at, week in enumerate(weeks):
        results = sum(week["outcomes"].values())
        week["first_attempt_pass_rate"] = (
            week["outcomes"].get("served", 0) / results if results else None
        )
        found = finding(week, weeks[max(0, at - _BASELINE_WEEKS) : at])
        latest = {e["criterion"]: e["action"] for e in events if e["after_weeks"] <= at}
        standing = [
            alarm
            for alarm in standing
            if not _checked_again(alarm, week) and latest.get(alarm["criterion"]) != "retire"
        ]
        if found == "judge":
            standing += [
                {"week": week["week"], **{key: c[key] for key in ("criterion", "slice", "metric")}}
                for c in week["checks"]
                if c[week["rule"]]
            ]
        week["finding"] = "unresolved" if standing and found != "judge" else found
        week["open_drift"] = list(standing)


def _checked_again(alarm: Record, week: Record) -> bool:
    decided = {
        check["slice"]: check[week["rule"]] is not None
        for check in week["checks"]
        if (check["criterion"], check["metric"]) == (alarm["criterion"], alarm["metric"])
    }
    # A week with no new items has no check of them, and the check of all items stands in.
    return decided.get(alarm["slice"], decided.get("all", False))


def answer(weeks: Sequence[Record]) -> str:
    """Whether the judge can still be trusted, as of the last week."""
    last = weeks[-1]
    name, alarms = last["week"], last["open_drift"]
    criteria = ", ".join(dict.fromkeys(alarm["criterion"] for alarm in alarms))
    if last["finding"] == "judge":
        return f"The judge is slipping: as of {name} it is behind the raters on {criteria}."
    if alarms:
        return (
            f"The judge fell behind the raters on {criteria} in {alarms[0]['week']}, "
            "and no week since has had enough data to clear that."
        )
    if last["finding"] == "unknown":
        return f"There are too few ratings in {name} to tell whether the judge keeps up."
    if last["finding"] == "doubt":
        behind = ", ".join(dict.fromkeys(c["criterion"] for c in _flagged(last)))
        return (
            f"The judge may be slipping on {behind} in {name}: the {last['rule']} rule, which "
            "decides, finds no drift, but the other rule does."
        )
    but = _BESIDES.get(last["finding"], "")
    if undecided := sum(check[last["rule"]] is None for check in last["checks"]):
        but += f"; {undecided} of {len(last['checks'])} checks had too little data"
    return f"The judge keeps up with the raters in {name}{but}."


def finding(week: Record, earlier: Sequence[Record]) -> str:
    """One of `FINDINGS`, against the median of the earlier weeks."""

    def fall(figure: Callable[[Record], float | None], now: float | None) -> float:
        before = [value for value in map(figure, earlier) if value is not None]
        return median(before) - now if before and now is not None else 0

    hard = fall(_agreement, _agreement(week)) >= _AGREEMENT_FALL
    # On a hard week the band cries wolf, since raters vote in the truth that they are scored on.
    if week["drift"] and (not hard or any(check["paired"] for check in week["checks"])):
        return "judge"
    if week["drift"] is None:
        return "unknown"
    if any(check["paired"] or not hard for check in _flagged(week)):
        return "doubt"
    if (passed := week["first_attempt_pass_rate"]) is not None:
        at_most = rate(passed, sum(week["outcomes"].values())).high
        if fall(lambda w: w["first_attempt_pass_rate"], at_most) >= _PASS_RATE_FALL:
            return "generator" if _versions(week) == _versions(earlier[-1]) else "version"
    return "hard" if hard else "steady"


def _flagged(week: Record) -> list[Record]:
    return [check for check in week["checks"] if check["band"] or check["paired"]]


def _agreement(week: Record) -> float | None:
    shares = (about["agreement"]["pairwise"] for about in week["criteria"].values())
    return min((share for share in shares if share is not None), default=None)


def _versions(week: Record) -> Record:
    return {name: about["versions"] for name, about in week["criteria"].items()}
