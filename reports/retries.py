"""The report of a retries study."""

from collections.abc import Mapping
from itertools import cycle
from typing import Any

from .page import COLOURS, as_image, new_panel, render_page

Json = Mapping[str, Any]


def retries_answer(generators: Mapping[str, Json]) -> str:
    """How many retries to allow, for the generator that gets the most items through."""
    drawn = {name: found for name, found in generators.items() if found["curve"]}
    if not drawn:
        return "No item reached the judge, so there is no pass rate to show."

    def merit(name: str) -> tuple[float, int]:
        return drawn[name]["curve"][-1]["pass_rate"], -drawn[name]["suggested_retries"]

    best = max(drawn, key=merit)
    said = advice(drawn[best])
    if len(generators) == 1:
        return said
    return f"With {best}, the generator that passes the most items, {said[0].lower()}{said[1:]}"


def advice(found: Json) -> str:
    """One generator's curve in a sentence."""
    curve = found["curve"]
    first, chosen, last = curve[0], curve[found["suggested_retries"]], curve[-1]
    start, tried = f"{first['pass_rate']:.0%}", _retries(last["retries"])
    if (errors := found["errors"]) > 0.01 * found["n"]:
        return (
            f"{last['pass_rate']:.0%} of items pass within {tried}, but {errors:,} of "
            f"{found['n']:,} ended in error, so mend that before you choose a number of retries."
        )
    if not found["levelled"]:
        return (
            f"The pass rate has not levelled off after {tried}: it is {last['pass_rate']:.0%}, "
            f"against {start} with none, so try a higher --retries."
        )
    if chosen is first and first["pass_rate"] >= 0.99:
        return f"No retries are needed: {start} of items pass at once."
    if chosen is first:
        return f"Retries do not help: {start} of items pass at once, and {tried} added at most 1%."
    rest = "at most 1% are left" if chosen is last else f"going on to {tried} added at most 1%"
    return (
        f"Allow {_retries(chosen['retries'])}: {chosen['pass_rate']:.0%} of items then pass, "
        f"up from {start}, and {rest}."
    )


def _retries(count: int) -> str:
    return "1 retry" if count == 1 else f"{count} retries"


def retries_report(study: Json) -> str:
    (rate_figure, rate), (price_figure, price) = new_panel(), new_panel()
    generators = study["generators"]
    points = [point for found in generators.values() for point in found["curve"]]
    priced = all(point["cost_per_served"] for point in points if point["served"])
    spending = "cost_per_served" if priced else "calls_per_served"
    for found, colour in zip(generators.values(), cycle(COLOURS), strict=False):
        x, y, low, high, spent = (
            [point[key] for point in found["curve"]]
            for key in ("retries", "pass_rate", "low", "high", spending)
        )
        rate.plot(x, y, ".-", color=colour)
        rate.fill_between(x, low, high, color=colour, alpha=0.12, linewidth=0)
        price.plot(x, spent, ".-", color=colour)
    rate.set(ylabel="items that pass", ylim=(0, 1.02))
    rate.yaxis.set_major_formatter("{x:.0%}")
    price.set(ylabel=f"{'dollars' if priced else 'calls'} for each served item", ylim=(0, None))
    for axes in (rate, price):
        axes.set_xlabel("retries allowed")
        axes.locator_params(axis="x", integer=True)
    # Names go in the page's own legend, where any script has a font.
    return render_page(
        "retries.html",
        study=study,
        advice=advice,
        rate=as_image(rate_figure),
        price=as_image(price_figure),
        colours=COLOURS,
    )
