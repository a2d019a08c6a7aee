"""Which rows a drafted guideline was written from. It is kept beside the guideline, for git."""

from collections.abc import Iterable
from pathlib import Path
from typing import Literal

from pydantic import BaseModel, ValidationError

from .errors import InputError, explain
from .files import read_text, to_json, write_text
from .project import Project


class _Drafted(BaseModel):
    format: Literal[1] = 1
    rows: list[str]


def drafted_from(project: Project, criterion: str) -> frozenset[str]:
    """The ids of the rows that `labels draft` has read, on which a guideline looks too good."""
    path = drafted_file(project, criterion)
    try:
        return frozenset(
            _Drafted.model_validate_json(read_text(path)).rows if path.exists() else ()
        )
    except ValidationError as error:
        raise InputError(
            f"{path}: {explain(error)}. Restore it, or remove it if the guideline owes nothing "
            "to `rart labels draft`."
        ) from None


def record_drafted(project: Project, criterion: str, ids: Iterable[str]) -> None:
    record = _Drafted(rows=sorted({*drafted_from(project, criterion), *ids}))
    write_text(drafted_file(project, criterion), to_json(record.model_dump(), indent=1) + "\n")


def drafted_file(project: Project, criterion: str) -> Path:
    return project.root / "guidelines" / f"{criterion}.drafted.json"
