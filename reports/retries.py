"""The report of a retries study."""

from collections.abc import Mapping
from itertools import cycle
from typing import Any

from .page import COLOURS, as_image, new_plot, render_page


def retries_report(study: Mapping[str, Any]) -> str:
    figure, (rate, price) = new_plot(columns=2, width=9.5)
    points = [point for found in study["generators"].values() for point in found["curve"]]
    priced = all(point["cost_per_served"] for point in points if point["served"])
    spending = "cost_per_served" if priced else "calls_per_served"
    for found, colour in zip(study["generators"].values(), cycle(COLOURS), strict=False):
        x, y, low, high, spent = (
            [point[key] for point in found["curve"]]
            for key in ("retries", "pass_rate", "low", "high", spending)
        )
        rate.plot(x, y, ".-", color=colour)
        rate.fill_between(x, low, high, color=colour, alpha=0.12, linewidth=0)
        price.plot(x, spent, ".-", color=colour)
    rate.set(ylabel="cumulative pass rate", ylim=(0, 1.02))
    price.set(ylabel=f"{'dollars' if priced else 'calls'} for each served item", ylim=(0, None))
    for axes in (rate, price):
        axes.set_xlabel("retries")
        axes.locator_params(axis="x", integer=True)
    # Names go in the page's own legend, where any script has a font.
    return render_page("retries.html", study=study, plot=as_image(figure), colours=COLOURS)
