"""The weeks side by side, and their report."""

import math
from collections.abc import Iterable, Sequence
from dataclasses import dataclass
from typing import Any

from ..metrics.drift import METRICS, Check
from ..tracking.records import Event
from .page import COLOURS, as_image, new_panel, render_page
from .week import CheckedWeek
from .wording import named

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
# Each has its own place between two weeks, since one often follows another within a week.
_MARKS = {
    "approve": (COLOURS[2], "-", 0.45),
    "rollback": (COLOURS[3], "--", 0.55),
    "retire": (COLOURS[-1], ":", 0.62),
}


@dataclass(frozen=True)
class Alarm:
    """A check that found drift in a `week`."""

    week: str
    criterion: str
    slice: str
    metric: str


@dataclass(frozen=True)
class TimedEvent(Event):
    criterion: str
    after_weeks: int


@dataclass(frozen=True, kw_only=True)
class TrendWeek(CheckedWeek):
    """`finding` is one of `FINDINGS`. `open_drift` is what no check up to this week has cleared."""

    finding: str
    open_drift: Sequence[Alarm]

    def as_json(self) -> dict[str, object]:
        return super().as_json() | {"first_attempt_pass_rate": self.first_attempt_pass_rate}


@dataclass(frozen=True)
class Trend:
    weeks: Sequence[TrendWeek]
    events: Sequence[TimedEvent]

    @property
    def criteria(self) -> list[str]:
        return list(dict.fromkeys(name for week in self.weeks for name in week.criteria))

    @property
    def answer(self) -> str:
        """Whether the judge can still be trusted, as of the last week."""
        last = self.weeks[-1]
        name, alarms = last.week, last.open_drift
        criteria = ", ".join(dict.fromkeys(alarm.criterion for alarm in alarms))
        if last.finding == "judge":
            return f"The judge is slipping: as of {name} it is behind the raters on {criteria}."
        if alarms:
            return (
                f"The judge fell behind the raters on {criteria} in {alarms[0].week}, "
                "and no week since has had enough data to clear that."
            )
        if last.finding == "unknown":
            return f"There are too few ratings in {name} to tell whether the judge keeps up."
        if last.finding == "doubt":
            behind = dict.fromkeys(c.criterion for c in last.checks if c.band or c.paired)
            return (
                f"The judge may be slipping on {', '.join(behind)} in {name}: the {last.rule} "
                "rule, which decides, finds no drift, but the other rule does."
            )
        but = _BESIDES.get(last.finding, "")
        if last.undecided:
            but += f"; {last.undecided} of {len(last.checks)} checks had too little data"
        return f"The judge keeps up with the raters in {name}{but}."

    def as_json(self) -> dict[str, object]:
        return {"answer": self.answer, "criteria": self.criteria, **vars(self)}


def trend_report(trend: Trend) -> str:
    return render_page(
        "trend.html",
        **trend.as_json(),
        outcomes=_outcomes(trend.weeks, trend.events),
        defects=_defects(trend.weeks, trend.events),
        plots={name: _criterion(trend, name) for name in trend.criteria},
        findings=FINDINGS,
        alarms=_alarms,
    )


def _alarms(week: TrendWeek) -> list[str]:
    """A line for each criterion that is behind, and for each week in which that was found."""
    metrics: dict[tuple[str, str], dict[str, set[str]]] = {}
    for alarm in week.open_drift:
        own = metrics.setdefault((alarm.criterion, alarm.week), {})
        own.setdefault(named(alarm.metric), set()).add(alarm.slice)
    return [
        f"{criterion}{f', in {found}' * (found != week.week)}: "
        + ", ".join(name + " on new items" * ("all" not in parts) for name, parts in own.items())
        for (criterion, found), own in metrics.items()
    ]


def _outcomes(weeks: Sequence[TrendWeek], events: Sequence[TimedEvent]) -> str:
    figure, axes = new_panel(height=3.1)
    x, below = range(1, len(weeks) + 1), [0.0] * len(weeks)
    colours = {"served": COLOURS[0], "revised": COLOURS[5], "dropped": COLOURS[4]}
    colours |= {"error": COLOURS[6]} if any("error" in w.outcomes for w in weeks) else {}
    for name, colour in colours.items():
        shares = [w.outcomes.get(name, 0) / (sum(w.outcomes.values()) or 1) for w in weeks]
        axes.bar(x, shares, 0.7, below, color=colour, label=name)
        below = [a + b for a, b in zip(below, shares, strict=True)]
    axes.set(title="what became of the items", ylim=(0, 1))
    axes.yaxis.set_major_formatter("{x:.0%}")
    return _finished(figure, axes, len(weeks), events)


def _defects(weeks: Sequence[TrendWeek], events: Sequence[TimedEvent]) -> str:
    from matplotlib.ticker import PercentFormatter

    figure, axes = new_panel(height=3.1)
    x, rates = range(1, len(weeks) + 1), [week.served_defect_rate for week in weeks]
    axes.plot(x, _series(rates, "value"), "o-", color=COLOURS[1])
    axes.vlines(x, _series(rates, "low"), _series(rates, "high"), color=COLOURS[1], alpha=0.5)
    axes.set(title="bad outputs served", ylim=(0, None))
    axes.yaxis.set_major_formatter(PercentFormatter(1))
    return _finished(figure, axes, len(weeks), events)


def _criterion(trend: Trend, name: str) -> dict[str, str]:
    """A plot for each metric that was checked, and one of the raters' agreement."""
    weeks, events = trend.weeks, [e for e in trend.events if e.criterion == name]
    found = [{(c.slice, c.metric): c for c in w.checks if c.criterion == name} for w in weeks]
    x, plots = range(1, len(weeks) + 1), dict[str, str]()
    for metric in (each for each in METRICS if any(("all", each) in week for week in found)):
        figure, axes = new_panel(height=3.3)
        whole, new = ([week.get((part, metric)) for week in found] for part in ("all", "new"))
        floor, mean = _series(whole, "floor"), _series(whole, "mean")
        heights = [max(2 * (m - f), 0.012) for m, f in zip(mean, floor, strict=True)]
        axes.bar(x, heights, 1, floor, color="0.82", label="raters' band")
        # A figure from a handful of items would look like a recovery, or like a fall.
        sure, new = (_only(part, weeks, True, False) for part in (whole, new))
        axes.plot(x, _series(sure, "judge"), "o-", color=COLOURS[0], markersize=4, label="judge")
        if any(new):
            axes.plot(x, _series(new, "judge"), ".:", color=COLOURS[4], label="new items")
        thin = _only(whole, weeks, None)
        if any(check and check.judge is not None for check in thin):
            axes.plot(x, _series(thin, "judge"), "x", color="0.45", label="too few items")
        for checks in (sure, new):
            if any(flagged := _only(checks, weeks, True)):
                ring = {"color": COLOURS[1], "markersize": 10, "fillstyle": "none"}
                axes.plot(x, _series(flagged, "judge"), "o", label="drift", **ring)
        axes.set(title=metric.replace("_", " "), ylim=(-0.05, 1.05))
        plots[metric] = _finished(figure, axes, len(weeks), events)
    figure, axes = new_panel(height=3.3)
    raters = [(panel := week.criteria.get(name)) and panel.agreement for week in weeks]
    kappas = _series(raters, "fleiss_kappa")
    axes.plot(x, kappas, "o-", color=COLOURS[-1], markersize=4)
    axes.set(title="agreement among raters", ylim=(min([0, *kappas]) - 0.05, 1.05))
    return plots | {"raters": _finished(figure, axes, len(weeks), events)}


def _only(
    checks: Sequence[Check | None], weeks: Sequence[TrendWeek], *drift: bool | None
) -> list[Check | None]:
    """Each week's check if the week's rule found one of these, and otherwise None."""
    return [
        c if c and c.drift(w.rule) in drift else None for c, w in zip(checks, weeks, strict=True)
    ]


def _series(rows: Iterable[object], key: str) -> list[float]:
    return [math.nan if (value := getattr(row, key, None)) is None else value for row in rows]


def _finished(figure: Any, axes: Any, weeks: int, events: Sequence[TimedEvent]) -> str:
    for event in events:
        colour, style, offset = _MARKS[event.action]
        place = event.after_weeks + offset
        axes.axvline(place, color=colour, linestyle=style, label=event.action)
    axes.set(xlabel="week", xlim=(0.3, weeks + 0.7))
    axes.locator_params(axis="x", integer=True, min_n_ticks=1)
    handles, labels = axes.get_legend_handles_labels()
    if legend := dict(zip(labels, handles, strict=True)):
        style = {"ncols": 3, "frameon": False, "columnspacing": 1, "handlelength": 1.4}
        figure.legend(legend.values(), legend.keys(), loc="outside lower center", **style)
    return as_image(figure)
