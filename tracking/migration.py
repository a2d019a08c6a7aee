"""Moving into `judges/`, once, the approvals that early releases kept in MLflow's registry."""

from collections.abc import Callable
from typing import TYPE_CHECKING

from ..data.files import digest, write_text
from ..data.progress import note
from ..data.project import Project
from .judge_files import JudgeFiles, held_criteria

if TYPE_CHECKING:
    from .store import Store


def migrate(project: Project, store: Callable[[], "Store"]) -> None:
    """A project with any file in `judges/` has had it done, here or in another clone."""
    name = digest([project.server, project.settings.name])[:16]
    done = project.root / ".rart" / "migrated" / name
    begun = done.with_suffix(".begun")

    def due() -> bool:
        return not done.exists() and (begun.exists() or not held_criteria(project))

    if not (project.has_store and due()):
        return
    with project.lock("migration"):
        if not due():
            return
        from .registry import early_approvals

        found = [(JudgeFiles(project, each.criterion), each) for each in early_approvals(store())]
        for files, _ in found:
            files.refuse_foreign()
        # A kill between two criteria must not leave the gate with only one of them.
        write_text(begun, "")
        for files, approvals in found:
            if not files.exist():
                files.write(approvals)
                note(
                    f"The approvals of `{approvals.criterion}` have moved from MLflow to "
                    f"{files.json}. Commit that folder: it alone says what is live."
                )
        begun.replace(done)
