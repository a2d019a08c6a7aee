"""The report of an ablation."""

from collections.abc import Mapping
from typing import Any

from ..wording import METRICS
from .page import COLOURS, as_image, new_plot, render_page

_SHOWN = METRICS[:4]


def ablation_report(study: Mapping[str, Any]) -> str:
    plots = {
        criterion: (_gains(found["arms"]), _curves(found["arms"]))
        for criterion, found in study["criteria"].items()
    }
    return render_page("ablation.html", study=study, plots=plots, metrics=_SHOWN)


def _gains(arms: Mapping[str, Any]) -> str:
    names = [name for name in arms if name != "seed"]
    figure, panels = new_plot(columns=len(_SHOWN), width=9.5, height=1 + 0.3 * len(names))
    for axes, metric in zip(panels, _SHOWN, strict=True):
        for place, name in enumerate(names):
            if (gain := arms[name]["gain"][metric])["value"] is not None:
                colour = COLOURS[0] if name.startswith("rart") else COLOURS[-1]
                axes.plot([gain["low"], gain["high"]], [place, place], color=colour)
                axes.plot(gain["value"], place, "o", color=colour)
        axes.axvline(0, color="black", linewidth=0.8)
        axes.set_yticks(range(len(names)), names if axes is panels[0] else [""] * len(names))
        axes.set(title=metric, ylim=(len(names) - 0.4, -0.6))
    figure.supxlabel("gain over the seed rubric, with 95% intervals", fontsize="medium")
    return as_image(figure)


def _curves(arms: Mapping[str, Any]) -> str:
    figure, (axes,) = new_plot()
    # A cutoff is fitted after the search, and half a budget is the first half of RART's curve.
    names = [name for name in arms if "+" not in name and name not in ("seed", "rart-half")]
    for name, colour in zip(names, COLOURS, strict=False):
        axes.step(*zip(*arms[name]["curve"], strict=True), where="post", color=colour, label=name)
    axes.plot(*zip(*arms["seed"]["curve"], strict=True), ":", color="black", label="seed")
    axes.set(xlabel="model calls", ylabel="validation score, mean of seeds")
    figure.legend(loc="outside right upper", frameon=False)
    return as_image(figure)
