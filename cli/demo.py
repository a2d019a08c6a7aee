"""`rart demo`."""

from pathlib import Path

import click

from .shared import FOLDER, command, folder, json_option, workspace
from .tune import report_unfinished
from .tune_output import show_tuned

CRITERION = "house_rules"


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
    from ..data.progress import note
    from ..data.project import Project
    from ..data.starter import SHORT_TUNE
    from ..lifecycle.tuning.plan import plan_tune
    from ..lifecycle.tuning.tune import tune
    from .output import print_json, say

    root = folder() / directory
    if not (root / "rart.toml").exists():
        Project.create(root, example="support", tune=SHORT_TUNE)
    space = workspace(Project.open(root))
    (criterion,) = space.project.criteria([CRITERION])
    note(f"Tuning `{criterion}` in {root}. The example's labels were written by a model.")
    plan = plan_tune(space, criterion, "rart", 0, space.settings.tune, cross_validate=False)
    result = tune(space, plan)
    export = root / f"{criterion}_judge.py"
    write_text(export, space.versions(criterion).get(result["version"]).export("python"))
    if as_json:
        print_json({"criteria": {criterion: result | {"export": str(export)}}})
    else:
        show_tuned(criterion, result, root)
        say(f"Export:  {export}\nBrowse:  {command('ui', root=root)}")
    return report_unfinished({criterion: result})
