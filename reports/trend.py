"""The report over the weeks."""

import math
from collections.abc import Iterable, Mapping, Sequence
from typing import Any

from ..metrics.drift import METRICS
from .page import COLOURS, as_image, new_panel, render_page
from .wording import named

Json = Mapping[str, Any]
# Each has its own place between two weeks, since one often follows another within a week.
_MARKS = {
    "approve": (COLOURS[2], "-", 0.45),
    "rollback": (COLOURS[3], "--", 0.55),
    "retire": (COLOURS[-1], ":", 0.62),
}


def trend_report(trend: Json, findings: Mapping[str, str]) -> str:
    weeks, events = trend["weeks"], trend["events"]
    return render_page(
        "trend.html",
        **trend,
        outcomes=_outcomes(weeks, events),
        defects=_defects(weeks, events),
        plots={name: _criterion(trend, name) for name in trend["criteria"]},
        findings=findings,
        alarms=_alarms,
    )


def _alarms(week: Json) -> list[str]:
    """A line for each criterion that is behind, and for each week in which that was found."""
    metrics: dict[tuple[str, str], dict[str, set[str]]] = {}
    for alarm in week["open_drift"]:
        own = metrics.setdefault((alarm["criterion"], alarm["week"]), {})
        own.setdefault(named(alarm["metric"]), set()).add(alarm["slice"])
    return [
        f"{criterion}{f', in {found}' * (found != week['week'])}: "
        + ", ".join(name + " on new items" * ("all" not in parts) for name, parts in own.items())
        for (criterion, found), own in metrics.items()
    ]


def _outcomes(weeks: Sequence[Json], events: Sequence[Json]) -> str:
    figure, axes = new_panel(height=3.1)
    x, below = range(1, len(weeks) + 1), [0.0] * len(weeks)
    for name, colour in (("served", COLOURS[0]), ("revised", COLOURS[5]), ("dropped", COLOURS[4])):
        shares = [w["outcomes"].get(name, 0) / (sum(w["outcomes"].values()) or 1) for w in weeks]
        axes.bar(x, shares, 0.7, below, color=colour, label=name)
        below = [a + b for a, b in zip(below, shares, strict=True)]
    axes.set(title="what became of the items", ylim=(0, 1))
    axes.yaxis.set_major_formatter("{x:.0%}")
    return _finished(figure, axes, len(weeks), events)


def _defects(weeks: Sequence[Json], events: Sequence[Json]) -> str:
    from matplotlib.ticker import PercentFormatter

    figure, axes = new_panel(height=3.1)
    x, rates = range(1, len(weeks) + 1), [week["served_defect_rate"] for week in weeks]
    axes.plot(x, _series(rates, "value"), "o-", color=COLOURS[1])
    axes.vlines(x, _series(rates, "low"), _series(rates, "high"), color=COLOURS[1], alpha=0.5)
    axes.set(title="bad outputs served", ylim=(0, None))
    axes.yaxis.set_major_formatter(PercentFormatter(1))
    return _finished(figure, axes, len(weeks), events)


def _criterion(trend: Json, name: str) -> dict[str, str]:
    """A plot for each metric that was checked, and one of the raters' agreement."""
    weeks, events = trend["weeks"], [e for e in trend["events"] if e["criterion"] == name]
    found = [
        {(c["slice"], c["metric"]): c for c in w["checks"] if c["criterion"] == name} for w in weeks
    ]
    x, plots = range(1, len(weeks) + 1), dict[str, str]()
    for metric in (each for each in METRICS if any(("all", each) in week for week in found)):
        figure, axes = new_panel(height=3.3)
        whole, new = ([week.get((part, metric), {}) for week in found] for part in ("all", "new"))
        floor, mean = _series(whole, "floor"), _series(whole, "mean")
        heights = [max(2 * (m - f), 0.012) for m, f in zip(mean, floor, strict=True)]
        axes.bar(x, heights, 1, floor, color="0.82", label="raters' band")
        # A figure from a handful of items would look like a recovery, or like a fall.
        sure, new = (_only(part, weeks, True, False) for part in (whole, new))
        axes.plot(x, _series(sure, "judge"), "o-", color=COLOURS[0], markersize=4, label="judge")
        if any(new):
            axes.plot(x, _series(new, "judge"), ".:", color=COLOURS[4], label="new items")
        thin = _only(whole, weeks, None)
        if any(check.get("judge") is not None for check in thin):
            axes.plot(x, _series(thin, "judge"), "x", color="0.45", label="too few items")
        for checks in (sure, new):
            if any(flagged := _only(checks, weeks, True)):
                ring = {"color": COLOURS[1], "markersize": 10, "fillstyle": "none"}
                axes.plot(x, _series(flagged, "judge"), "o", label="drift", **ring)
        axes.set(title=metric.replace("_", " "), ylim=(-0.05, 1.05))
        plots[metric] = _finished(figure, axes, len(weeks), events)
    figure, axes = new_panel(height=3.3)
    raters = [week["criteria"].get(name, {}).get("agreement", {}) for week in weeks]
    kappas = _series(raters, "fleiss_kappa")
    axes.plot(x, kappas, "o-", color=COLOURS[-1], markersize=4)
    axes.set(title="agreement among raters", ylim=(min([0, *kappas]) - 0.05, 1.05))
    return plots | {"raters": _finished(figure, axes, len(weeks), events)}


def _only(checks: Sequence[Json], weeks: Sequence[Json], *drift: bool | None) -> list[Json]:
    """Each week's check if the week's rule found one of these, and otherwise an empty one."""
    return [c if c.get(w["rule"]) in drift else {} for c, w in zip(checks, weeks, strict=True)]


def _series(rows: Iterable[Json], key: str) -> list[float]:
    return [math.nan if row.get(key) is None else row[key] for row in rows]


def _finished(figure: Any, axes: Any, weeks: int, events: Sequence[Json]) -> str:
    for event in events:
        colour, style, offset = _MARKS[event["action"]]
        place = event["after_weeks"] + offset
        axes.axvline(place, color=colour, linestyle=style, label=event["action"])
    axes.set(xlabel="week", xlim=(0.3, weeks + 0.7))
    axes.locator_params(axis="x", integer=True, min_n_ticks=1)
    handles, labels = axes.get_legend_handles_labels()
    if legend := dict(zip(labels, handles, strict=True)):
        style = {"ncols": 3, "frameon": False, "columnspacing": 1, "handlelength": 1.4}
        figure.legend(legend.values(), legend.keys(), loc="outside lower center", **style)
    return as_image(figure)
