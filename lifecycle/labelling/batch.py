"""A batch of items under review."""

from collections import Counter
from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass, field, replace
from pathlib import Path

from pydantic import BaseModel, ConfigDict

from ...data.criteria import Shape
from ...data.errors import InputError, suggest
from ...data.files import digest
from ...data.nested import as_list, as_object
from ...data.progress import note
from ...data.project import Project
from ...data.readers.answers import content_id
from ...data.readers.rating_history import CORRECTED, WITHDRAWN
from ...data.readers.read_options import ReadOptions, Record
from ...data.readers.row_files import Located, read_rows
from ...data.readers.unused_columns import hidden_from_raters
from ...data.rows import ADDED_ON, MACHINES, AnyContext, OptionalName, Text, normal_name
from .ratings import REASONS, Ratings, key_of, texts_of

# What a file may hold of earlier answers. A rating must not pass them on as its own.
_ANSWERS = (
    *("label", "rationale", "ratings", "rater", "note", "agree", "guideline", "rated_at"),
    *("settled_by", "shown_first", "voted", "rart_shape", "also_failed", WITHDRAWN, ADDED_ON),
    CORRECTED,
)
_PAIR_QUESTION = (
    "A person and the judge both failed this output. Do the two reasons name the same fault?\n\n"
    "They do if they mean the same fault in any words, even if one of them adds more. They do not "
    "if the judge names only another fault, or is too vague to show which it means."
)
_NO_GUIDELINE = (
    "There is no guideline yet. Go by your own judgement, and say what is wrong in your own "
    "words. The first guideline will be written from those rationales."
)


class _Glance(BaseModel):
    model_config = ConfigDict(extra="allow")

    criterion: OptionalName = None


class _ToRate(BaseModel):
    model_config = ConfigDict(extra="allow")

    id: OptionalName = None
    criterion: OptionalName = None
    context: AnyContext = ""
    output: Text


@dataclass(frozen=True)
class Batch:
    """`items` are by key. With `pairs`, raters compare two reasons and give no label.

    `unguided` are the criteria that had no guideline when the batch was read. `tied` has, by key,
    the earlier ratings of items that came with ratings that differ and with no label.
    `cautions` say what of the file the raters will not see.
    """

    project: Project
    items: dict[str, Record]
    pairs: bool
    unguided: frozenset[str] = frozenset()
    tied: dict[str, list[Record]] = field(default_factory=dict[str, list[Record]])
    cautions: tuple[str, ...] = ()

    @classmethod
    def read(
        cls,
        project: Project,
        path: Path,
        reading: ReadOptions,
        criteria: Sequence[str],
        *,
        mapped: bool = True,
        copies: bool = False,
    ) -> "Batch":
        """A row that names no criterion is rated on each of `criteria`, or of the project's.

        With `mapped`, the file is read by `[labels] map`, so raters see what the judge will.
        With `copies`, rows that have no id and repeat a text get ids of their own.
        """
        habits = {**project.settings.labels.map, **reading.habits} if mapped else {}
        reading = replace(reading, habits=habits, shapes=project.shapes)
        asked = list(dict.fromkeys(map(normal_name, criteria)))
        rows = _rows(path, reading, asked, usual := asked or _known(project))
        pairs = bool(rows) and all(name in dict(rows[0].row) for name in REASONS)
        named = {found.row.criterion for found in rows}
        for name in () if pairs else asked:
            # A new criterion needs no guideline, but a slip of the keys should not make one.
            if name not in (*_known(project), *named) and suggest(name, _known(project)):
                project.criteria([name])
        if None in named and not (usual or pairs):
            raise InputError(f"{path} names no criterion, nor does the project. Give --criterion.")
        items: dict[str, Record] = {}
        texts: dict[tuple[str, str | None], str] = {}
        places: dict[str, str] = {}
        repeats: dict[str, str] = {}
        for item, place in _reasons(rows) if pairs else _items(rows, asked, usual, copies):
            key = key_of(item)
            if texts.setdefault((item["id"], item["criterion"]), key) != key:
                raise InputError(
                    f"{place}: an earlier row has the id `{item['id']}` and another text. "
                    "Give each an id of its own."
                )
            if places.setdefault(key, place) != place:
                repeats[place] = places[key]
            items[key] = item
        if not items:
            raise InputError(f"{path} holds nothing to rate. Check the file and --criterion.")
        tied = {key: ratings for key, ratings in _tied(rows) if key in items}
        hidden = () if pairs else hidden_from_raters(list(items.values()), reading)
        batch = cls(project, items, pairs, tied=tied, cautions=(*hidden, *_merged(repeats)))
        return replace(batch, unguided=frozenset(batch.criteria - project.guidelines().keys()))

    @property
    def criteria(self) -> list[str]:
        return [] if self.pairs else sorted({item["criterion"] for item in self.items.values()})

    def shape(self, criterion: str | None) -> Shape:
        return Shape() if self.pairs or not criterion else self.project.shape(criterion)

    def guideline(self, criterion: str | None) -> tuple[str, str]:
        """Today's text, read afresh so that an edit reaches the raters, and its digest."""
        if criterion in self.unguided and criterion not in self.project.guidelines():
            return _NO_GUIDELINE, ""
        text = _PAIR_QUESTION if self.pairs or not criterion else self.project.guideline(criterion)
        return text.replace("<!-- locked -->", ""), digest(text)[:12]

    def shown(self, key: str) -> Record:
        """All that a rater sees of an item: no label, verdict or origin."""
        return texts_of(self.items[key], self.pairs)

    def inputs(self, item: Record) -> Record:
        """The same by the names of the judge's inputs."""
        if self.pairs:
            return texts_of(item)
        return self.shape(item["criterion"]).inputs.join(item["context"], item["output"], item)

    def swapped(self, rater: str, key: str) -> bool:
        """Whether this rater sees output B first. It stays so when the server starts again."""
        item = self.items.get(key)
        paired = item is not None and self.shape(item["criterion"]).scale.paired
        return paired and int(digest([rater, key]), 16) % 2 == 1


def followed(
    path: Path, batch: Batch, read: Callable[[], Batch], ratings: Ratings
) -> Callable[[], Batch]:
    """Gives the batch as its file has it now, so that a corrected text reaches the raters."""

    def state() -> tuple[int, int] | None:
        return (path.stat().st_size, path.stat().st_mtime_ns) if path.is_file() else None

    def mark() -> None:
        ratings.mark_corrected(() if batch.pairs else batch.items.values())

    seen = state()
    mark()

    def current() -> Batch:
        nonlocal batch, seen
        if (now := state()) and now != seen:
            seen = now
            try:
                before, batch = batch, read()
                mark()
            except InputError as error:
                note(f"{error} Until then, raters see the items as they were.")
            else:
                if new := len(batch.items.keys() - before.items.keys()):
                    note(
                        f"{path} has {new} new or corrected item(s). Every rater is asked for them."
                    )
        return batch

    return current


def _merged(repeats: dict[str, str]) -> Iterator[str]:
    if repeats:
        place, first = next(iter(repeats.items()))
        yield (
            f"{len(repeats)} row(s) show raters the same as an earlier row, and are merged with "
            f"it, such as {place} with {first.rpartition(', ')[2]}. To rate them apart, give each "
            "an id of its own."
        )


def _known(project: Project) -> list[str]:
    return list(dict.fromkeys([*project.guidelines(), *project.settings.criteria]))


def _rows(
    path: Path, reading: ReadOptions, asked: Sequence[str], usual: Sequence[str]
) -> list[Located[_ToRate]]:
    """In the file's order. Where criteria name their inputs, it is read once for each of them."""
    if not reading.input_names:
        return read_rows(path, _ToRate, reading)
    columns = {n: c for n, c in reading.columns.items() if n == "criterion"}
    glance = read_rows(path, _Glance, replace(reading, columns=columns))
    if glance and all(name in dict(glance[0].row) for name in REASONS):
        return read_rows(path, _ToRate, replace(reading, shapes={}))
    names = [name for g in glance for name in ([g.row.criterion] if g.row.criterion else usual)]
    rows: list[Located[_ToRate]] = []
    for name in dict.fromkeys(name for name in names if name in asked or not asked):
        others = {*reading.input_names} - {*reading.shape(name).inputs.names, "context", "output"}
        columns = {n: c for n, c in reading.columns.items() if n not in others}
        rows += (
            Located(found.row.model_copy(update={"criterion": name}), found.place)
            for found in read_rows(path, _ToRate, replace(reading, criterion=name, columns=columns))
            if found.row.criterion or name in usual
        )
    order = {found.place: at for at, found in enumerate(glance)}
    return sorted(rows, key=lambda found: order.get(found.place, 0))


def _items(
    rows: Sequence[Located[_ToRate]], asked: Sequence[str], usual: Sequence[str], copies: bool
) -> Iterator[tuple[Record, str]]:
    seen = Counter[tuple[str, str | None]]()
    for found in rows:
        row = _unanswered(found)
        if not row["id"]:
            seen[text := (content_id(row), row["criterion"])] += 1
            row["id"] = text[0] + f"-{seen[text]}" * (copies and seen[text] > 1)
        for name in [row["criterion"]] if row["criterion"] else usual:
            if name in asked or not asked:
                yield row | {"criterion": name}, found.place


def _tied(rows: Sequence[Located[_ToRate]]) -> Iterator[tuple[str, list[Record]]]:
    for row in (dict(found.row) for found in rows):
        ratings = list(map(as_object, as_list(row.get("ratings"))))
        if not row.get("label") and len({str(each.get("label")) for each in ratings}) > 1:
            yield key_of(row), ratings


def _reasons(rows: Sequence[Located[_ToRate]]) -> Iterator[tuple[Record, str]]:
    for found in rows:
        row = _unanswered(found)
        if not all(row.get(name) for name in REASONS):
            raise InputError(f"{found.place}: a pair needs both {' and '.join(REASONS)}. Add them.")
        yield row | {"id": row["id"] or content_id(row) + digest(texts_of(row))[:4]}, found.place


def _unanswered(found: Located[_ToRate]) -> Record:
    row = {name: value for name, value in found.row if name not in _ANSWERS}
    # That a model gave the earlier label says nothing of the person's.
    return row | {"source": None} if row.get("source") in MACHINES else row
