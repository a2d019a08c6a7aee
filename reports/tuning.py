"""The report of one tuning run."""

import shlex
from collections import Counter, defaultdict
from collections.abc import Mapping
from dataclasses import dataclass
from datetime import UTC, datetime

from ..data.criteria import Shape
from ..data.rows import Row
from ..data.scales import Scale
from ..optimizers.edits import Change
from ..optimizers.record import Plan, Tuning
from ..programs.assess import Judged
from .page import COLOURS, as_image, new_panel, render_page
from .results import Result
from .tuned import Tuned, dropped
from .wording import LABEL_METRICS, PARTS

MAX_LISTED_ERRORS = 100
# Lists of up to this many start unfolded.
_FEW = 12
_OTHER = "Rows that fit no fault type"
_UNEXPLAINED = "Rows with no rationale"
_FAULTLESS = "Outputs in which people found no fault"


def tuning_report(
    plan: Plan,
    result: Tuned,
    parameters: Mapping[str, object],
    types: Mapping[str, Change],
    shape: Shape,
    start_version: int | None = None,
) -> str:
    """`types` has the test rows' fault types. `MAX_LISTED_ERRORS` rows are listed for each."""
    tuning, before, after = result.tuning, result.test.before, result.test.after
    words = result.standing.next_step(plan.criterion)
    return render_page(
        "tuning.html",
        plan=plan,
        tuning=tuning,
        run=result,
        test=result.test,
        after=after,
        crossed=result.cross_validation,
        parameters=parameters,
        scale=shape.scale,
        next_step=words and shlex.join(["rart", *words]),
        changes=tuning.best.since(plan.start),
        written=f"{datetime.now(UTC):%Y-%m-%d %H:%M} UTC",
        sources={row.id: row for row in plan.train},
        dropped=dropped(tuning),
        groups=fault_groups(after, before, types) if after else [],
        start_version=start_version,
        kinds=Counter(item.mistake for item in after.mistakes) if after else {},
        plots=_plots(tuning, shape.scale, plan.settings.min_recall),
        names=shape.scale.shown,
        label_names=LABEL_METRICS,
        mistakes=shape.scale.all_mistakes,
        part_names=PARTS,
        most=MAX_LISTED_ERRORS,
        few=_FEW,
    )


def _plots(tuning: Tuning, scale: Scale, min_recall: float) -> list[tuple[str, str]]:
    """Each image with its caption. One measured rubric makes no curve."""
    measured = [each.candidate for each in tuning.rounds if each.candidate]
    if len(measured) < 2:
        return []
    headline = scale.headline
    names = list(dict.fromkeys((headline, *scale.label_metrics, scale.reasoned)))[:3]
    by_round, axes = new_panel()
    for name, colour, marker in zip(names, COLOURS, "os^", strict=False):
        if points := [(c.round, c.metrics[name]) for c in measured if c.metrics[name] is not None]:
            x, y = zip(*points, strict=True)
            axes.plot(x, y, marker=marker, color=colour, label=name.replace("_", " "))
    if "recall" in names:
        axes.axhline(min_recall, color=COLOURS[2], linestyle=":", label="least recall allowed")
    axes.axvline(tuning.rounds[-1].best.round, color="0.88", linewidth=12, zorder=0)
    lowest = min(0, *(c.metrics[headline] or 0 for c in measured))
    axes.set(xlabel="round", xlim=(-0.3, len(tuning.rounds) - 0.7), ylim=(lowest - 0.04, 1.04))
    axes.locator_params(axis="x", integer=True)
    by_round.legend(loc="outside upper center", ncols=2, frameon=False, fontsize="small")

    by_calls, axes = new_panel()
    calls = [each.calls for each in tuning.rounds]
    best = [each.best.metrics[headline] or 0 for each in tuning.rounds]
    axes.step(calls, best, "o-", where="post", color=COLOURS[0])
    # Fitted to the values alone, the axis would draw the slightest gain as a leap.
    span = min(best) - 0.05, max(best) + 0.05
    axes.set(xlabel="model calls", ylabel=headline.replace("_", " "), xlim=0, ylim=span)
    return [
        (as_image(by_round), "Each round's rubric on validation. The grey bar marks the one kept."),
        (as_image(by_calls), "The best rubric so far on validation, against the calls made."),
    ]


@dataclass(frozen=True)
class Group:
    """`size` counts the right rows too."""

    name: str
    size: int
    wrong_before: int | None
    wrong: tuple[Judged, ...]


def fault_groups(after: Result, before: Result | None, types: Mapping[str, Change]) -> list[Group]:
    """The groups with the most wrong rows come first. `types` has each row's fault type, by id."""
    rows = [item.row for item in after.judged]
    typed = {row: change.fault or change.new for row, change in types.items()}
    members: dict[str, set[str]] = defaultdict(set)
    for row in rows:
        members[typed.get(row.id) or _untyped(row)].add(row.id)
    mistakes, earlier = after.mistakes, before and {item.row.id for item in before.mistakes}
    groups = [
        Group(
            name,
            len(ids),
            None if earlier is None else len(ids & earlier),
            tuple(item for item in mistakes if item.row.id in ids),
        )
        for name, ids in members.items()
    ]
    return sorted(groups, key=lambda group: (-len(group.wrong), -group.size))


def _untyped(row: Row) -> str:
    if not row.on_scale.needs_reason(row.label):
        return _FAULTLESS
    return _OTHER if row.explained else _UNEXPLAINED
