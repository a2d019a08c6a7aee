"""A tuned judge as a piece of HTML, which is what Jupyter shows."""

from ..data.settings import Weights
from ..metrics.alignment import DEFAULT_WEIGHTS
from ..optimizers.record import Tuning
from .before_after import BeforeAfter
from .page import render_page
from .results import Result
from .wording import rubric_diff

_FLATTERING = "These rows chose the rubric, so they flatter it. Measure it on other rows too."


def fragment(
    old_rubric: str,
    new_rubric: str,
    figures: BeforeAfter | None = None,
    rows: str = "test",
    *,
    answer: str = "",
    notes: tuple[str, ...] = (),
) -> str:
    """The opening sentence, the diff and the figures. `rows` names the split of the figures."""
    diff = rubric_diff(old_rubric, new_rubric, "before", "after")
    if figures and not answer:
        same_verdicts = figures.before and figures.before == figures.after
        answer = figures.answer(changed=bool(diff) or not same_verdicts, rows=rows)
    return render_page(
        "fragment.html",
        answer=answer,
        diff=diff,
        rubric=new_rubric,
        test=figures,
        rows=rows,
        notes=notes,
    )


def tuning_fragment(tuning: Tuning, weights: Weights = DEFAULT_WEIGHTS) -> str:
    """`fragment` for a search alone, which has measured nothing but its validation rows."""
    if not tuning.rounds:
        cut_short = "The budget of calls ran out before the starting rubric was measured."
        return fragment(tuning.best.rubric, tuning.best.rubric, answer=cut_short)
    first, last = tuning.rounds[0].best, tuning.rounds[-1].best
    sides = {"before": Result.of(first.judged, weights), "after": Result.of(last.judged, weights)}
    notes = (*tuning.warnings, *([] if last is first else [_FLATTERING]))
    return fragment(
        first.draft.rubric, tuning.best.rubric, BeforeAfter.of(sides), "validation", notes=notes
    )
