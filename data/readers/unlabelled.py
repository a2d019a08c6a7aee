"""A file of items that nobody has labelled yet, read as a criterion's judge would see them."""

from collections.abc import Iterator
from dataclasses import replace
from pathlib import Path

from pydantic import BaseModel, ConfigDict

from ..criteria import Shape
from ..errors import InputError
from ..project import Project
from ..rows import AnyContext, Name, Text, normal_name
from .answers import content_id
from .read_options import ReadOptions, Record
from .row_files import Located, iter_rows


class Unlabelled(BaseModel):
    """`context` and `output` are as a `Row` holds them. Other fields are kept."""

    model_config = ConfigDict(frozen=True, extra="allow")

    id: Name
    criterion: Name
    context: AnyContext = ""
    output: Text


class NoItems(InputError):
    """The file is sound, and has nothing for the criterion."""


def project_shapes(project: Project) -> dict[str, Shape]:
    """For `ReadOptions.shapes`."""
    return {name: project.shape(name) for name in project.settings.criteria}


def read_unlabelled(
    project: Project, path: Path, criterion: str, reading: ReadOptions | None = None
) -> Iterator[Located[Unlabelled]]:
    """The file's items, a row at a time. One with no id gets the id that `labels add` would give.

    Rows that name another criterion are left out, and counted in `reading.skipped`.
    """
    criterion = normal_name(criterion)
    reading = reading or ReadOptions()
    reading = replace(
        reading,
        criterion=criterion,
        habits={**project.settings.labels.map, **reading.habits},
        shapes=project_shapes(project),
    )

    def prepare(record: Record, _: str) -> Record:
        identity = content_id(record) if record.get("id") in (None, "") else record["id"]
        return record | {"id": identity, "criterion": criterion}

    empty = True
    for found in iter_rows(path, Unlabelled, reading, prepare):
        empty = False
        yield found
    if empty:
        raise NoItems(f"{path} has no items for `{criterion}`. Check that it is the right file.")
