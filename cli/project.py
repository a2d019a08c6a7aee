"""`rart init`, `demo`, `status` and `ui`: the commands on a project as a whole."""

from dataclasses import replace
from pathlib import Path
from typing import TYPE_CHECKING

import click

from ..data.errors import InputError
from ..data.progress import note
from .options import FOLDER, command, folder, json_option, workspace
from .output import print_json, say, warn
from .tune import report_unfinished, show_tuned

if TYPE_CHECKING:
    from ..lifecycle.status import CriterionStatus
    from ..tracking.records import Version

DEMO_CRITERION = "house_rules"


@click.command()
@click.argument("directory", metavar="[DIR]", required=False, type=FOLDER)
@click.option(
    "--example",
    is_flag=True,
    help="Fill it with an example: three guidelines, model-labelled rows, and items to gate.",
)
@click.option("--tutorial", is_flag=True, help="Fill it with the tutorial's smaller example.")
def init(directory: Path | None, example: bool, tutorial: bool) -> None:
    """Start a project folder, with a rart.toml to edit.

    DIR is the working folder by default. No file that is already there is overwritten.
    """
    from ..data.project import SHORT_TUNE, TUNE, Project

    if example and tutorial:
        raise InputError("--example and --tutorial fill the folder differently. Give one of them.")
    filling, tune = ("support", SHORT_TUNE) if tutorial else (example, TUNE)
    root = Project.create(folder() / (directory or ""), example=filling, tune=tune).root
    say(f"Started a project in {root.resolve()}. Next:")
    if not filling:
        say(f"  write a guideline: {root / 'guidelines'}/<criterion>.md")
        say(f"  add labels:        {command('labels', 'add', 'FILE', root=root)}")
    say(f"  choose models:     {root / 'rart.toml'}")
    say(f"  see the cost:      {command('tune', '--dry-run', root=root)}")
    say(f"  see what is next:  {command('status', root=root)}")


@click.command()
@click.argument("directory", metavar="[DIR]", default="rart-demo", type=FOLDER)
@json_option
def demo(directory: Path, as_json: bool) -> int:
    """Tune an example judge on your own CPU, with no API key.

    The judge learns a shop's rules for support replies from bundled, model-labelled rows. The first
    run downloads the embedded model (6.2 GB). It works in DIR, rart-demo by default, and goes on
    where it stopped if you run it again.
    """
    from ..data.files import write_text
    from ..data.project import SHORT_TUNE, Project
    from ..lifecycle.tuning.plan import plan_tune
    from ..lifecycle.tuning.tune import tune

    root = folder() / directory
    if not (root / "rart.toml").exists():
        Project.create(root, example="support", tune=SHORT_TUNE)
    space = workspace(Project.open(root))
    (criterion,) = space.project.criteria([DEMO_CRITERION])
    note(f"Tuning `{criterion}` in {root}. The example's labels were written by a model.")
    plan = plan_tune(space, criterion, "rart", 0, space.settings.tune, cross_validate=False)
    result = tune(space, plan)
    export = root / f"{criterion}_judge.py"
    write_text(export, space.versions(criterion).get(result.version or 0).export("python"))
    if as_json:
        print_json({"criteria": {criterion: replace(result, export=str(export))}})
    else:
        show_tuned(result, root, [f"Export:  {export}", f"Browse:  {command('ui', root=root)}"])
    return report_unfinished({criterion: result.unfinished})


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
    _show_status(as_json)
    return 0


def _check(exports: tuple[Path, ...], as_json: bool) -> int:
    from ..lifecycle.status import out_of_step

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


def _show_status(as_json: bool) -> None:
    from ..lifecycle.status import project_status

    space = workspace()
    found, model = project_status(space), space.settings.model.for_role("judge").name
    if as_json:
        print_json({"criteria": found.criteria, "model": model, "warnings": found.warnings})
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
    from ..reports.wording import interval, plural

    name = version.judge.shape.scale.headline
    if not (test := version.test) or name not in test.metrics:
        return "no test figures"
    figure = interval(test.metrics[name])
    return f"{name.replace('_', ' ')} {figure} on {plural(test.n, 'test row')}"


@click.command()
@click.option("--port", type=click.IntRange(1, 65535), default=5000, help="The default is 5000.")
def ui(port: int) -> None:
    """Browse the project's runs in MLflow's UI, on this machine only."""
    import socket
    import sys

    from ..tracking.ui import serve_ui

    store = workspace().store
    if store.uri.startswith("http"):
        scheme, _, place = store.uri.rstrip("/").partition("://")
        address = f"{scheme}://{place.rpartition('@')[2]}"
        return say(f"This project's runs are at {address}/{store.run_list()}")
    try:
        listener = socket.create_server(("127.0.0.1", port))
    except OSError:
        raise InputError(f"Port {port} cannot be used. Choose another with --port.") from None
    with listener:
        say(f"Open http://127.0.0.1:{port}/{store.run_list()}\nCtrl-C stops the server.")
        sys.stdout.flush()
        return serve_ui(store, listener)
