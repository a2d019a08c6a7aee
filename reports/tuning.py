"""The report of one tuning run."""

from collections.abc import Mapping
from typing import Any

from ..optimizers.plan import Plan
from ..optimizers.record import Tuning
from .page import COLOURS, as_image, new_plot, render_page
from .results import Result
from .wording import METRICS, MISTAKES, PARTS, STOPPED, serving

MAX_LISTED_ERRORS = 500


def tuning_report(
    plan: Plan,
    tuning: Tuning,
    summary: Mapping[str, Any],
    parameters: Mapping[str, object],
    after: Result | None,
) -> str:
    return render_page(
        "tuning.html",
        plan=plan,
        tuning=tuning,
        run=summary,
        parameters=parameters,
        curves=_curves(tuning, plan.settings.min_recall) if tuning.rounds else None,
        sources={row.id: row for row in plan.train},
        test=after and after.summary(),
        most=MAX_LISTED_ERRORS,
        metrics=METRICS,
        mistakes=MISTAKES,
        parts=PARTS,
        stopped=STOPPED,
        serving=serving,
    )


def _curves(tuning: Tuning, min_recall: float) -> str:
    figure, (by_round, by_calls) = new_plot(columns=2)
    measured = [each.candidate for each in tuning.rounds if each.candidate]
    for name, colour in zip(METRICS[:4], COLOURS, strict=False):
        if points := [(c.round, c.metrics[name]) for c in measured if c.metrics[name] is not None]:
            by_round.plot(*zip(*points, strict=True), "o-", color=colour, label=name, clip_on=False)
    by_round.axhline(min_recall, color=COLOURS[2], linestyle=":", label="min_recall")
    by_round.axvline(
        tuning.rounds[-1].best.round, color="0.85", linewidth=9, zorder=0, label="chosen"
    )
    by_round.set(xlabel="round", ylabel="on validation", ylim=(0, 1.02))
    by_round.set_xlim(-0.3, max(1, len(tuning.rounds) - 1) + 0.3)
    by_round.xaxis.get_major_locator().set_params(integer=True)
    calls, ranks = zip(*((each.calls, each.best.rank) for each in tuning.rounds), strict=True)
    by_calls.step(calls, ranks, "o-", where="post", color=COLOURS[-1], clip_on=False)
    # Fitted to the ranks alone, the axis would draw the slightest gain as a leap.
    span = min(ranks) - 0.05, max(ranks) + 0.05
    by_calls.set(xlabel="model calls", ylabel="best rank so far", xlim=0, ylim=span)
    figure.legend(loc="outside upper center", ncols=6, frameon=False, fontsize="small")
    return as_image(figure)
