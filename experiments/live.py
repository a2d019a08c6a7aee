"""The gate that a project's approved versions make."""

from collections.abc import Sequence

from ..data.errors import InputError
from ..data.settings import Settings
from ..programs.recipe import Recipe, Writer
from .versions import Version, Versions
from .workspace import Workspace


def approved_versions(space: Workspace, criteria: Sequence[str]) -> dict[str, Version]:
    """Those of the criteria that have one."""
    found = {name: Versions(space.store, name).approved() for name in criteria}
    return {name: version for name, version in found.items() if version}


def approved_recipe(
    space: Workspace, settings: Settings, writer: Writer, criteria: Sequence[str]
) -> Recipe:
    """Refuses unless each criterion has an approved version."""
    versions = approved_versions(space, criteria)
    for name in criteria:
        if name not in versions:
            others = ", or choose others with --criterion" if versions else ""
            raise InputError(
                f"`{name}` has no approved version, and the gate uses no other. "
                f"Run `rart rubric approve {name}`{others}."
            )
    return Recipe(
        root=space.project.root,
        cache=space.project.cache,
        models=settings.model,
        settings=settings.gate,
        judges={name: version.judge for name, version in versions.items()},
        versions={name: version.number for name, version in versions.items()},
        writer=writer,
    )
