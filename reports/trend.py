"""The report over the weeks."""

import math
from collections.abc import Iterable, Mapping, Sequence
from typing import Any

from ..metrics.drift import METRICS
from .page import COLOURS, as_image, new_plot, render_page

Json = Mapping[str, Any]
# Each has its own place between two weeks, since one often follows another within a week.
_MARKS = {
    "approve": (COLOURS[2], "-", 0.45),
    "rollback": (COLOURS[3], "--", 0.55),
    "retire": (COLOURS[-1], ":", 0.62),
}


def trend_report(trend: Json, findings: Mapping[str, str]) -> str:
    plots = {name: _criterion(trend, name) for name in trend["criteria"]}
    return render_page("trend.html", **trend, gate=_gate(trend), plots=plots, findings=findings)


def _gate(trend: Json) -> str:
    weeks = trend["weeks"]
    figure, (outcomes, defects) = new_plot(columns=2, width=9.5, height=2.9)
    x, below = range(1, len(weeks) + 1), [0.0] * len(weeks)
    for name, colour in (("served", COLOURS[0]), ("revised", COLOURS[5]), ("dropped", COLOURS[4])):
        shares = [w["outcomes"].get(name, 0) / (sum(w["outcomes"].values()) or 1) for w in weeks]
        outcomes.bar(x, shares, 0.7, below, color=colour, label=name)
        below = [a + b for a, b in zip(below, shares, strict=True)]
    value, low, high = (
        _series((w["served_defect_rate"] for w in weeks), key) for key in ("value", "low", "high")
    )
    defects.plot(x, value, "o-", color=COLOURS[1])
    defects.vlines(x, low, high, color=COLOURS[1], alpha=0.5)
    outcomes.set(title="share of results", ylim=(0, 1))
    defects.set(title="served outputs that people would fail", ylim=(0, None))
    return _finished(figure, [outcomes, defects], len(weeks), trend["events"])


def _criterion(trend: Json, name: str) -> str:
    weeks = trend["weeks"]
    found = [
        {(c["slice"], c["metric"]): c for c in w["checks"] if c["criterion"] == name} for w in weeks
    ]
    metrics = [metric for metric in METRICS if any(("all", metric) in week for week in found)]
    figure, panels = new_plot(columns=len(metrics) + 1, width=9.5, height=2.9)
    x = range(1, len(weeks) + 1)
    for axes, metric in zip(panels, metrics, strict=False):
        whole, new = ([week.get((part, metric), {}) for week in found] for part in ("all", "new"))
        floor, mean = _series(whole, "floor"), _series(whole, "mean")
        heights = [max(2 * (m - f), 0.012) for m, f in zip(mean, floor, strict=True)]
        axes.bar(x, heights, 1, floor, color="0.82", label="raters' band")
        axes.plot(x, _series(whole, "judge"), "o-", color=COLOURS[0], markersize=4, label="judge")
        axes.plot(x, _series(new, "judge"), ".:", color=COLOURS[4], label="judge, new items")
        for checks in (whole, new):
            flagged: list[Json] = [
                c if c.get(w["rule"]) else {} for c, w in zip(checks, weeks, strict=True)
            ]
            ring = {"color": COLOURS[1], "markersize": 10, "fillstyle": "none", "label": "drift"}
            axes.plot(x, _series(flagged, "judge"), "o", **ring)
        axes.set(title=metric, ylim=(-0.05, 1.05))
    raters = [week["criteria"].get(name, {}).get("agreement", {}) for week in weeks]
    panels[-1].plot(x, _series(raters, "fleiss_kappa"), "o-", color=COLOURS[-1], markersize=4)
    panels[-1].set(title="raters' kappa", ylim=(-0.05, 1.05))
    return _finished(
        figure, panels, len(weeks), [e for e in trend["events"] if e["criterion"] == name]
    )


def _series(rows: Iterable[Json], key: str) -> list[float]:
    return [math.nan if row.get(key) is None else row[key] for row in rows]


def _finished(figure: Any, panels: Sequence[Any], weeks: int, events: Sequence[Json]) -> str:
    legend: dict[str, Any] = {}
    for axes in panels:
        for event in events:
            colour, style, offset = _MARKS[event["action"]]
            place = event["after_weeks"] + offset
            axes.axvline(place, color=colour, linestyle=style, label=event["action"])
        axes.set(xlabel="week", xlim=(0.3, weeks + 0.7))
        axes.locator_params(axis="x", integer=True, min_n_ticks=1)
        handles, labels = axes.get_legend_handles_labels()
        legend |= dict(zip(labels, handles, strict=True))
    figure.legend(
        legend.values(), legend.keys(), loc="outside lower center", ncols=6, frameon=False
    )
    return as_image(figure)
