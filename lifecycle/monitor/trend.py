"""The weeks side by side, each with what most likely happened in it."""

from collections.abc import Callable, Sequence
from statistics import median

from ...data.errors import InputError
from ...data.read_options import Record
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
    "unknown": "Not enough data to tell.",
    "steady": "Steady.",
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
    for at, week in enumerate(weeks):
        results = sum(week["outcomes"].values())
        week["first_attempt_pass_rate"] = (
            week["outcomes"].get("served", 0) / results if results else None
        )
        week["finding"] = finding(week, weeks[max(0, at - _BASELINE_WEEKS) : at])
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
    return {"weeks": weeks, "criteria": criteria, "events": sorted(events, key=lambda e: e["at"])}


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
    if (passed := week["first_attempt_pass_rate"]) is not None:
        at_most = rate(passed, sum(week["outcomes"].values())).high
        if fall(lambda w: w["first_attempt_pass_rate"], at_most) >= _PASS_RATE_FALL:
            return "generator" if _versions(week) == _versions(earlier[-1]) else "version"
    return "hard" if hard else "steady"


def _agreement(week: Record) -> float | None:
    shares = (about["agreement"]["pairwise"] for about in week["criteria"].values())
    return min((share for share in shares if share is not None), default=None)


def _versions(week: Record) -> Record:
    return {name: about["versions"] for name, about in week["criteria"].items()}
