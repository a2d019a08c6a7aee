"""The simulated world as a project folder."""

from pathlib import Path

from ...data.benchmark import add_labels
from ...data.errors import InputError
from ...data.files import write_text
from ...data.project import Project
from ...data.readers.row_files import Located
from ...lifecycle.workspace import Workspace
from .replies import SimulatedRoute
from .world import CRITERION, GUIDELINE, World

MODEL = "simulated"
_SETTINGS = (
    'format = 1\nname = "simulation"\ntracking.traces = false\n\n'
    f'[model]\nname = "{MODEL}"\n\n[tune]\n'
)


def simulated_workspace(root: Path) -> Workspace:
    """Make the folder if it is new. Its `[tune]` settings are the user's to change."""
    if not (root / "rart.toml").exists():
        Project.create(root)
        write_text(root / "rart.toml", _SETTINGS)
        write_text(root / "guidelines" / f"{CRITERION}.md", GUIDELINE)
    project, world = Project.open(root), World()
    if project.settings.model.name != MODEL:
        raise InputError(f"{root} holds another project. Name a new folder for the simulation.")
    add_labels(project, [Located(row, "the simulation") for row in world.rows])
    return Workspace(project, SimulatedRoute(world))
