"""The report of an ablation."""

from collections.abc import Mapping
from typing import Any

from .page import COLOURS, as_image, new_plot, render_page
from .wording import METRICS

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
    # A cutoff is fitted after the search, and half a budget is the first half of RART's curve.
    names = [name for name in arms if "+" not in name and name not in ("seed", "rart-half")]
    figure, panels = new_plot(columns=len(names) or 1, width=9.5)
    for axes, name in zip(panels, names or ["seed"], strict=True):
        axes.sharey(panels[0])  # Before drawing, or the first panel's limits cut the others off.
        calls, score, low, high = (
            [point[key] or 0 for point in arms[name]["curve_intervals"]]
            for key in ("calls", "value", "low", "high")
        )
        colour = COLOURS[0] if name.startswith("rart") else COLOURS[-1]
        axes.fill_between(calls, low, high, step="post", color=colour, alpha=0.15, linewidth=0)
        axes.step(calls, score, where="post", color=colour)
        axes.axhline(score[0], linestyle=":", color="black", linewidth=1)
        axes.tick_params(labelleft=axes is panels[0])
        axes.set_title(name)
    panels[0].set_ylabel("validation score")
    figure.supxlabel(
        "model calls; bands are 95% intervals, and the dotted line is the seed rubric",
        fontsize="medium",
    )
    return as_image(figure)
