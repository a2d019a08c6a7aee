"""`rart demo`."""

from pathlib import Path

import click

from .shared import FOLDER, command, folder, json_option, workspace
from .tune import report_unfinished, show_tuned

# Of the three criteria, the one whose validation rows the embedded model ranks best.
CRITERION = "spoiler_free"
_TUNE = """\
calibrate = true    # the embedded model passes nearly everything until it has a cutoff
# The demo's small budget, for two slow cores. Remove these lines to tune on every row.
max_rounds = 1
train_rows = 6
validation_rows = 20
test_rows = 16
"""


@click.command()
@click.argument("directory", metavar="[DIR]", default="rart-demo", type=FOLDER)
@json_option
def demo(directory: Path, as_json: bool) -> int:
    """Tune one criterion of the bundled example on the embedded model.

    It works in DIR, rart-demo by default, and goes on from there if it is run again.
    """
    from ..data.files import write_text
    from ..data.progress import note
    from ..data.project import Project
    from ..experiments.plan import plan_tune
    from ..experiments.tuning import tune
    from .output import print_json, say

    root = folder() / directory
    started = (root / "rart.toml").exists()
    space = workspace(
        Project.open(root) if started else Project.create(root, example=True, tune=_TUNE)
    )
    note(f"Tuning `{CRITERION}` in {root}. The example's labels were written by a model.")
    result = tune(space, plan_tune(space, CRITERION, "rart", 0, space.settings.tune))
    export = root / f"{CRITERION}_judge.py"
    write_text(export, space.versions(CRITERION).get(result["version"]).export("python"))
    if as_json:
        print_json({"criteria": {CRITERION: result | {"export": str(export)}}})
    else:
        show_tuned(CRITERION, result, root)
        say(f"Export:  {export}\nBrowse:  {command('ui', root=root)}")
    return report_unfinished({CRITERION: result})
