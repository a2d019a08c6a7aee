"""The report of an ablation."""

from collections.abc import Mapping, Sequence
from typing import Any

from ..data.scales import BINARY, Scale
from ..metrics.intervals import Difference, Estimate
from .page import COLOURS, as_image, new_panel, render_page
from .wording import change, direction, plural

Json = Mapping[str, Any]

CUT = " + cutoff"
ARMS = {
    "seed": "the rubric as written, untuned",
    "rart": "learns from people's labels and rationales",
    "rart-half": "rart, with half the calls",
    "rart-plain": "rart, with the plain search",
    "vanilla": "rart's loop, on labels alone",
    "gepa": "DSPy's GEPA, on labels alone",
    "gepa-rationales": "DSPy's GEPA, with rationales",
    "mlflow": "MLflow's aligner",
}


def arm_name(arm: str) -> str:
    """The arm `seed` is shown as the guideline, so that it is not taken for a random seed."""
    return arm.replace("seed", "guideline")


def as_difference(gain: Json) -> Difference:
    return Difference(gain["value"], gain["low"], gain["high"], gain["p"])


def gain_text(gain: Json) -> str:
    sign = gain["sign_p"]
    return change(as_difference(gain)) + ("" if sign is None else f", sign test p={sign:.3f}")


def criterion_answer(found: Json) -> str:
    """Who won, by how much, and whether that is sure."""
    lead, arms = found["lead"], found["arms"]
    if lead is None:
        return "There is no winner: fewer than two arms have a score."
    winner, second, gain = lead["winner"], lead["runner_up"], lead["gain"]
    score = f"{arms[winner]['metrics']['score']['value']:.2f}"
    if _untuned(winner):
        return f"No optimizer beat the guideline, which scores {score}."
    over = lead["over_guideline"]
    base = f"{_margin(over)} above the guideline, {_sureness(over)}"
    if abs(gain["value"]) < 1e-9:
        return f"{winner} and {second} tie at a score of {score}: {base}."
    verb = "won" if is_sure(lead) else "leads"
    if _untuned(second):
        return f"{winner} {verb} with a score of {score}: {base}{_seeds(lead)}."
    return (
        f"{winner} {verb} with a score of {score}: {_margin(over)} above the guideline, and "
        f"{_margin(gain)} above {second}, {_sureness(gain)}{_seeds(lead)}."
    )


def study_answer(criteria: Mapping[str, Json]) -> str:
    if len(criteria) == 1:
        return criterion_answer(*criteria.values())
    leads = [found["lead"] for found in criteria.values() if found["lead"]]
    ahead = [
        lead for lead in leads if lead["gain"]["value"] > 1e-9 and not _untuned(lead["winner"])
    ]
    if not ahead:
        return f"No optimizer is ahead of all other arms on any of the {len(criteria)} criteria."
    winners = [lead["winner"] for lead in ahead]
    top = max(winners, key=winners.count)
    sure = sum(is_sure(lead) for lead in ahead if lead["winner"] == top)
    return (
        f"{top} scores highest on {winners.count(top)} of {len(criteria)} criteria, "
        f"and its lead is sure on {sure or 'none'} of them."
    )


def is_sure(lead: Json) -> bool:
    """The lead must be more than the choice of rows explains, and hold over the random seeds."""
    return direction(as_difference(lead["gain"])) > 0 and _holds_over_seeds(lead)


def _holds_over_seeds(lead: Json) -> bool:
    sign = lead["gain"]["sign_p"]
    return lead["seeds_ahead"] == lead["seeds"] or (sign is not None and sign < 0.05)


def _untuned(arm: str) -> bool:
    return arm.removesuffix(CUT) == "seed"


def _margin(gain: Json) -> str:
    return f"{gain['value']:.{2 if gain['value'] >= 0.005 else 3}f}"


def _sureness(gain: Json) -> str:
    return (
        "which is more than chance" if direction(as_difference(gain)) > 0 else "which may be chance"
    )


def _seeds(lead: Json) -> str:
    if direction(as_difference(lead["gain"])) <= 0 or _holds_over_seeds(lead):
        return ""
    seeds = plural(lead["seeds"], "random seed")
    return f", but it is ahead at only {lead['seeds_ahead']} of {seeds}"


def ablation_report(study: Json, scales: Mapping[str, Scale] | None = None) -> str:
    criteria: Mapping[str, Json] = study["criteria"]
    gains = {
        name: {metric: _gains(found["arms"], metric) for metric in found["shown"]}
        for name, found in criteria.items()
    }
    curves = {
        name: {arm: as_image(figure) for arm, figure in _curves(found["arms"]).items()}
        for name, found in criteria.items()
    }
    return render_page(
        "ablation.html",
        study=study,
        scales=scales or dict.fromkeys(criteria, BINARY),
        gains=gains,
        curves=curves,
        about=ARMS,
        arm_name=arm_name,
        cut=CUT,
        estimate=Estimate,
        difference=as_difference,
        gain_text=gain_text,
    )


def _colour(arm: str) -> str:
    return COLOURS[0] if arm.startswith("rart") else COLOURS[-1]


def _gains(arms: Json, metric: str) -> str:
    names = [name for name in arms if name != "seed"]
    figure, axes = new_panel(height=1.1 + 0.28 * len(names))
    for place, name in enumerate(names):
        if (gain := arms[name]["gain"][metric])["value"] is not None:
            axes.plot([gain["low"], gain["high"]], [place, place], color=_colour(name))
            axes.plot(gain["value"], place, "o", color=_colour(name))
    axes.axvline(0, color="black", linewidth=0.8)
    axes.set_yticks(range(len(names)), [arm_name(name) for name in names])
    axes.set(xlabel=f"gain in {metric.replace('_', ' ')}", ylim=(max(len(names), 1) - 0.4, -0.6))
    return as_image(figure)


def _curves(arms: Json) -> dict[str, Any]:
    """A figure for each arm, all on one scale."""
    # A cutoff is fitted after the search, and half a budget is the first half of RART's curve.
    names = [name for name in arms if CUT not in name and name not in ("seed", "rart-half")]

    def series(name: str, key: str) -> Sequence[float]:
        return [point[key] or 0 for point in arms[name]["curve_intervals"]]

    ends = [value for name in names for key in ("low", "high") for value in series(name, key)]
    figures: dict[str, Any] = {}
    for name in names:
        calls, score, low, high = (series(name, key) for key in ("calls", "value", "low", "high"))
        figures[name], axes = new_panel(height=2.5)
        axes.fill_between(calls, low, high, step="post", color=_colour(name), alpha=0.15, lw=0)
        axes.step(calls, score, where="post", color=_colour(name))
        axes.axhline(score[0], linestyle=":", color="black", linewidth=1)
        axes.set(title=name, xlabel="model calls", ylabel="validation score")
        axes.set_ylim(min(ends) - 0.02, max(ends) + 0.02)
    return figures
