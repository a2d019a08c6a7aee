"""Whether a version, or a file that was exported, is in step with the project."""

from collections.abc import Iterator, Mapping, Sequence
from pathlib import Path

import dspy

from ..data.destinations import EXPORT
from ..data.errors import InputError
from ..data.files import read_text
from ..data.project import Project
from ..models.pool import LOGPROBS, ModelPool
from ..models.routes import LMRoute
from ..programs.frozen import FrozenJudge
from ..tracking.versions import Version
from .importing import read_export
from .workspace import Workspace


def judge_today(project: Project, criterion: str) -> FrozenJudge:
    """The guideline on today's settings, made with no key, weights or file in `.rart/`."""
    with Workspace(project) as space:
        idle = LMRoute(dspy.LM("openai/none"))
        with ModelPool(project.settings.model, project.root, Path(":memory:"), idle) as space.pool:
            return space.judge(project.guideline(criterion), criterion).freeze()


def edit_since(version: Version, today: FrozenJudge, guideline: str) -> str | None:
    """What has changed since a version was made, as the start of a sentence."""
    judge = version.judge
    if version.guideline != guideline:
        return "The guideline has been edited"
    if judge.model != today.model:
        return "The judge's model has been changed"
    if _chosen(judge) != _chosen(today):
        return "The model's parameters have been changed"
    if judge.program and today.program and not judge.program.covers(today.program):
        return "The program has been edited"
    shapes = [(j.shape, j.template.get("prompt"), bool(j.program)) for j in (judge, today)]
    return "The inputs, scale or template have been changed" if shapes[0] != shapes[1] else None


def stale_exports(paths: Sequence[Path], live: Mapping[str, Version]) -> Iterator[str]:
    """A sentence for each file that is not a live judge. A folder must have all of them."""
    for path in paths:
        files = [path]
        if path.is_dir():
            files = [
                file for file in sorted(path.iterdir()) if file.is_file() and EXPORT.is_one(file)
            ]
        found: set[str] = set()
        for file in files:
            name, fault = _checked(file, live)
            found.add(name)
            yield from [fault] if fault else ()
        for name in sorted(live.keys() - found) if path.is_dir() else ():
            yield f"{path} has no export of `{name}`. Add it: rart export --all --out {path}"


def _checked(path: Path, live: Mapping[str, Version]) -> tuple[str, str | None]:
    """The criterion that a file judges, and why it is out of step."""
    try:
        text = read_text(path).replace("\r\n", "\n")
        if text.startswith("[system]"):
            # A text export names no criterion, and has no digest.
            same = [name for name, version in live.items() if version.export("text") == text]
            fault = f"{path} is not the text of any live judge. Export it again."
            return (same[0], None) if same else (path.stem, fault)
        judge, lineage = read_export(path)
    except InputError as error:
        return path.stem, str(error)
    same = [name for name, version in live.items() if version.judge.digest == judge.digest]
    name = lineage.criterion or next(iter(same), path.stem)
    if name in same:
        return name, None
    if name not in live:
        return name, f"{path} is a judge of `{name}`, which has no live version. Remove the file."
    return (
        name,
        f"{path} is not version {live[name].number} of `{name}`, which is live. Export it again.",
    )


def _chosen(judge: FrozenJudge) -> dict[str, object]:
    """A tune asks for probabilities by itself, so they are no change of the user's."""
    return {key: value for key, value in judge.parameters.items() if key not in LOGPROBS}
