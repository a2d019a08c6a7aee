"""What `rart tune` prints."""

from collections.abc import Mapping
from pathlib import Path
from typing import TYPE_CHECKING, Any

from .shared import command

if TYPE_CHECKING:
    from ..reports.swept import Swept


def show_estimate(criterion: str, guess: Mapping[str, Any]) -> None:
    from ..reports.wording import assigned
    from .output import say, show_usage

    name = f"{criterion} {assigned(guess['overrides'])}".strip()
    folds = f" (with {n} more searches for cross-validation)" if (n := guess.get("folds")) else ""
    say(f"{name}: about this much{folds}, with no cache")
    show_usage(guess["usage"])
    show_serving(guess["serving"], "To serve a tuned rubric of the usual length")


def show_swept(criterion: str, swept: "Swept", root: Path) -> None:
    from ..metrics.measures import measures
    from ..reports.wording import assigned, finding, interval, term
    from .output import say, table, warn

    say(f"\n{criterion}: {swept.answer}\n", "bold")
    if not swept.runs:
        return
    name = measures(swept.runs[0].judge.shape.scale).headline
    say(f"The figures are {name.replace('_', ' ')} ({term(name)}).")
    table(
        [
            *("run", "with", "validation", "unseen rows", "against untuned"),
            *("cost for 1,000", "time for one"),
        ],
        (
            [
                run.run_id[:8],
                assigned(run.overrides),
                None if run.on_validation is None else f"{run.on_validation:.3f}",
                figures["after"] and interval(figures["after"][name]),
                figures["gain"] and finding(figures["gain"][name]),
                run.expense and run.expense.price,
                run.expense and run.expense.latency,
            ]
            for run, figures in ((run, run.figures) for run in swept.runs)
        ),
    )
    for run in swept.runs:
        for warning in run.warnings:
            warn(f"{assigned(run.overrides)}: {warning}")
    say("A lead may be chance. To test the differences, and plot quality against cost:")
    say(f"  {command('compare', *(run.run_id[:8] for run in swept.runs), root=root)}")
    say("A sweep makes no version. To make a run's judge a candidate:")
    for run in swept.runs:
        importing = command("rubric", "import", criterion, run.export, root=root)
        say(f"{assigned(run.overrides)}\n  {importing}\n  Report: {run.report}")


def show_serving(costs: Mapping[str, Any], title: str) -> None:
    from ..reports.wording import serving
    from .output import say

    say("\n  ".join([f"{title}:", *(serving(form, cost) for form, cost in costs.items())]) + "\n")


def show_tuned(criterion: str, result: Mapping[str, Any], root: Path) -> None:
    """`result` is a summary, which for a week's retune may be one that was stored earlier."""
    from ..reports.status import next_step, searched, status
    from .output import say, show_diff, show_usage, table, warn

    say(f"\n{criterion}: {result.get('answer', '')}\n", "bold")
    crossed = result.get("cross_validation")
    if result["gain"]:
        _show_figures(result)
    for line in crossed["notes"] if crossed else ():
        say(f"{line}\n")
    if result["diff"]:
        show_diff(result["diff"])
    else:
        causes = {each["change"]: f": {each['cause']}" for each in result.get("dropped", ())}
        tried = [f"  Tried: {edit}{causes.get(edit, '')}" for edit in result["left_out"]]
        say("\n".join(["The rubric's text stays as it is.", *tried, ""]))
    if result["clauses"]:
        table(
            ["clause cited", "FAILs caught", "for people's reason", "good rows failed"],
            (
                [each["clause"][:57] + "…" * (len(each["clause"]) > 57), *list(each.values())[1:]]
                for each in result["clauses"]
            ),
        )
    if result["form"] == "clauses":
        show_serving(result["serving"], "To serve this rubric")
    say(searched(result))
    show_usage(result["usage"])
    for warning in result["warnings"]:
        warn(warning)
    say(f"Report:  {result['report']}\nRun:     {result['run_id']}\n{status(result)}")
    if words := next_step(criterion, result):
        say(f"  {command(*words, root=root)}")


def _show_figures(result: Mapping[str, Any]) -> None:
    from ..data.scales import BINARY, Scale
    from ..reports.status import measured_on
    from ..reports.wording import LABEL_METRICS, PARTS, change, interval, listed
    from .output import say, show_before_after, show_confusion, show_terms, table

    scale = Scale(**result["scale"]) if "scale" in result else BINARY
    if not result.get("changed", True):
        after = result["after"]
        say(f"On {measured_on(result)}:")
        table(["", "value [95%]"], ([name, interval(after[name])] for name in listed(after)))
    else:
        show_before_after(result, measured_on(result))
    show_terms(listed(result["after"]), scale)
    if scale.kind == "graded":
        show_confusion(result["confusion"])
    if result["baseline_gain"] and result["diff"]:
        gain = change(result["baseline_gain"]["balanced_accuracy"])
        say(f"Against the starting rubric with a cutoff of its own: balanced accuracy {gain}\n")
    for part, own in dict[str, Any](result["parts"] or {}).items():
        say(f"{PARTS[part]}, {own['n']} rows: score {change(own['gain']['score'])}")
    if result["cutoff_gain"]:
        parts = result["rubric_gain"], result["cutoff_gain"]
        table(
            ["", "from the rubric", f"from the cutoff, {result['cutoff']}"],
            ([name, *(change(part[name]) for part in parts)] for name in LABEL_METRICS),
        )
