"""A batch of items under review, and the file of ratings that grows beside it."""

from collections.abc import Generator, Sequence
from contextlib import contextmanager
from dataclasses import dataclass
from datetime import UTC, datetime
from pathlib import Path
from typing import BinaryIO

from pydantic import BaseModel, ConfigDict

from ..data.answers import content_id
from ..data.appending import append_whole
from ..data.destinations import RATINGS, check_destination
from ..data.errors import InputError
from ..data.files import digest, held, to_json
from ..data.project import Project
from ..data.read_options import ReadOptions, Record
from ..data.results import MAX_RESULT_CHARACTERS
from ..data.row_files import iter_rows, read_rows
from ..data.rows import AnyContext, Name, OptionalName, Text

# What a file may hold of earlier answers. A rating must not pass them on as its own.
_ANSWERS = ("label", "rationale", "ratings", "rater", "note", "agree", "guideline", "rated_at")
_PAIR = ("human_reason", "judge_reason")
_PAIR_QUESTION = (
    "A person and the judge both failed this output. Do the two reasons name the same fault?\n\n"
    "They do if they mean the same fault in any words, even if one of them adds more. They do not "
    "if the judge names only another fault, or is too vague to show which it means."
)


class _ToRate(BaseModel):
    model_config = ConfigDict(extra="allow")

    id: OptionalName = None
    criterion: OptionalName = None
    context: AnyContext = ""
    output: Text


class _Rated(_ToRate):
    rater: Name
    rated_at: str


@dataclass(frozen=True)
class Batch:
    """`items` are by key. With `pairs`, raters compare two reasons and give no label."""

    project: Project
    items: dict[str, Record]
    pairs: bool

    @classmethod
    def read(
        cls, project: Project, path: Path, reading: ReadOptions, criteria: Sequence[str]
    ) -> "Batch":
        """A row that names no criterion is rated on each of `criteria`, or of the project's."""
        rows = read_rows(path, _ToRate, reading)
        pairs = bool(rows) and all(name in dict(rows[0].row) for name in _PAIR)
        wanted = [] if pairs else project.criteria(criteria)
        items: dict[str, Record] = {}
        texts: dict[tuple[str, str | None], str] = {}
        for found in rows:
            row = {name: value for name, value in found.row if name not in _ANSWERS}
            row["id"] = row["id"] or content_id(row) + digest(_shown(row))[:4] * pairs
            if pairs and not all(row.get(name) for name in _PAIR):
                raise InputError(
                    f"{found.place}: a pair needs both {' and '.join(_PAIR)}. Add them."
                )
            if (named := row["criterion"]) and not pairs and named not in wanted:
                # Unless the user chose other criteria, this one has no guideline to show.
                project.criteria(criteria or [named])
                continue
            for criterion in [named] if named or pairs else wanted:
                key = key_of(item := row | {"criterion": criterion})
                if texts.setdefault((row["id"], criterion), key) != key:
                    raise InputError(
                        f"{found.place}: an earlier row has the id `{row['id']}` and another text. "
                        "Give each an id of its own."
                    )
                items[key] = item
        if not items:
            raise InputError(f"{path} holds nothing to rate. Check the file and --criterion.")
        return cls(project, items, pairs)

    @property
    def criteria(self) -> list[str]:
        return [] if self.pairs else sorted({item["criterion"] for item in self.items.values()})

    def guideline(self, criterion: str | None) -> tuple[str, str]:
        """Today's text, read afresh so that an edit reaches the raters, and its digest."""
        text = _PAIR_QUESTION if self.pairs or not criterion else self.project.guideline(criterion)
        return text.replace("<!-- locked -->", ""), digest(text)[:12]

    def shown(self, key: str) -> Record:
        """All that a rater sees of an item: no label, verdict or origin."""
        return _shown(self.items[key], self.pairs)


class Ratings:
    """An answer is appended, and flushed to the disk, before `add` returns. The last one holds."""

    def __init__(self, file: BinaryIO) -> None:
        self._file = file
        self.given: dict[tuple[str, str], Record] = {}

    @classmethod
    @contextmanager
    def open(cls, path: Path) -> Generator["Ratings"]:
        check_destination(path, RATINGS)
        with held(path), path.open("ab+", buffering=0) as file:
            ratings = cls(file)
            try:
                for found in iter_rows(path, _Rated, longest=MAX_RESULT_CHARACTERS):
                    ratings.given[found.row.rater, key_of(dict(found.row))] = dict(found.row)
            except InputError as error:
                raise InputError(f"{error} If these are no ratings, name another --out.") from None
            yield ratings

    def add(self, rater: str, item: Record, answer: Record) -> None:
        row = (
            item
            | answer
            | {"rater": rater, "rated_at": datetime.now(UTC).isoformat(timespec="microseconds")}
        )
        append_whole(self._file, f"{to_json(row)}\n".encode(), sync=True)
        self.given[rater, key_of(row)] = row


def key_of(item: Record) -> str:
    """An answer counts only for the very text that its rater saw."""
    return digest([item["id"], item.get("criterion"), _shown(item)])[:16]


def _shown(item: Record, pairs: bool = True) -> Record:
    return {name: item.get(name) for name in ("context", "output", *_PAIR * pairs)}
