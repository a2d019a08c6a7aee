"""`rart status`."""

from pathlib import Path
from typing import TYPE_CHECKING

import click

from .shared import command, json_option, workspace

if TYPE_CHECKING:
    from ..lifecycle.status import CriterionStatus
    from ..tracking.versions import Version


@click.command()
@click.argument(
    "exports", metavar="[EXPORT]...", nargs=-1, type=click.Path(exists=True, path_type=Path)
)
@click.option(
    "--check",
    is_flag=True,
    help="Exit 1 unless the guidelines, the settings, the live judges and each EXPORT are in "
    "step. An EXPORT is an exported file, or a folder that must have every live judge.",
)
@json_option
def status(exports: tuple[Path, ...], check: bool, as_json: bool) -> int:
    """Show where each criterion stands, and the command to run next.

    It calls no model and makes no version. In a fresh clone it reads judges/ alone.
    """
    if check:
        return _check(exports, as_json)
    if exports:
        raise click.UsageError("Exports are given with --check.")
    _show(as_json)
    return 0


def _check(exports: tuple[Path, ...], as_json: bool) -> int:
    from ..lifecycle.status import out_of_step
    from .output import print_json, say

    problems = out_of_step(workspace(), exports)
    if as_json:
        print_json({"in_step": not problems, "problems": problems})
    elif problems:
        say("The project is out of step.", "bold")
        for problem in problems:
            say(f"  {problem}")
    else:
        parts = (
            "settings, the live judges and the exports"
            if exports
            else "settings and the live judges"
        )
        say(f"The guidelines, the {parts} are in step.")
    return int(bool(problems))


def _show(as_json: bool) -> None:
    from ..lifecycle.status import project_status
    from .output import print_json, say, warn

    space = workspace()
    found, model = project_status(space), space.settings.model.for_role("judge").name
    if as_json:
        criteria = {name: each.as_json() for name, each in found.criteria.items()}
        print_json({"criteria": criteria, "model": model, "warnings": found.warnings})
        return
    for name, each in found.criteria.items():
        say(f"{name}: {each.summary}", "bold")
        for title, text in _facts(each).items():
            say(f"  {title + ':':11}{text}")
        say()
    if not found.criteria:
        say("This project has no criterion yet.", "bold")
        say(f"Write what to judge in {space.project.root / 'guidelines'}/NAME.md, or add labels:")
        say(f"  {command('labels', 'add', 'FILE', '--criterion', 'NAME')}\n")
    say(f"The judge's model in rart.toml is {model}.")
    for warning in found.warnings:
        warn(warning)


def _facts(criterion: "CriterionStatus") -> dict[str, str]:
    facts: dict[str, str] = {}
    if any(criterion.labels.values()):
        facts["Labels"] = ", ".join(f"{n:,} {label}" for label, n in criterion.labels.items())
        if criterion.without_rationale:
            facts["Labels"] += f"; {criterion.without_rationale:,} with the rationale missing"
    if decision := criterion.decision:
        who = f"by {decision.by} on {decision.at[:10]}"
        if criterion.live:
            act = "restored" if decision.action == "rollback" else "approved"
            facts["Live"] = f"version {decision.version}, {act} {who}; {_measured(criterion.live)}"
        else:
            facts["Retired"] = who
    if candidate := criterion.candidate:
        facts["Candidate"] = f"version {candidate.number}; {_measured(candidate)}"
    if criterion.next:
        facts["Next"] = command(*criterion.next)
    return facts


def _measured(version: "Version") -> str:
    from ..metrics.measures import measures
    from ..reports.wording import interval, plural

    name = measures(version.judge.shape.scale).headline
    if not (test := version.test) or name not in test["metrics"]:
        return "no test figures"
    figure = interval(test["metrics"][name])
    return f"{name.replace('_', ' ')} {figure} on {plural(test['n'], 'test row')}"
