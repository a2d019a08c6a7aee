"""A user's label file: each row is a label, or one rater's answer."""

import re
from collections import defaultdict
from collections.abc import Callable, Iterable, Mapping, Sequence
from dataclasses import dataclass, field, replace
from pathlib import Path
from shlex import quote
from typing import Any

from pydantic import Field

from ..errors import InputError
from ..files import digest
from ..nested import as_list, structure
from ..rows import MODEL, Label, OptionalName, Rating, Row
from ..scales import BINARY, FAIL, PASS, Scale
from .label_words import OPPOSITE, Written, folded, names_a_fault
from .rating_history import CORRECTED, WITHDRAWN, History
from .read_options import BY_MODEL, NO_LABEL, WRITTEN, ReadOptions, Record, plain, spellings
from .row_files import Located, read_rows
from .turns import awaits_reply

# What a rating has besides its label and rationale. `guideline` is the digest of the one shown.
OF_A_RATING = ("note", "guideline", "rated_at", "shown_first")
_SURE = re.compile("pass(ed|es)?")


class Answer(Row):
    rater: OptionalName = None
    rart_written: Written | None = Field(default=None, exclude=True)
    rart_withdrawn: bool = Field(default=False, exclude=True)
    rart_reopened: bool = Field(default=False, exclude=True)


@dataclass
class Gathered:
    """All that was said of one row. With `voted`, its label is for its ratings to decide.

    It is `reopened` if it had a settlement that no longer holds.
    """

    row: Row
    place: str
    voted: bool
    ratings: dict[str, Rating] = field(default_factory=dict[str, Rating])
    reopened: bool = False

    def decided(self) -> Row | None:
        """The row with its ratings, and their majority if it needs one. None if they tie."""
        ratings = sorted(self.ratings.values(), key=lambda rating: rating.rater)
        votes = (rating.label for rating in ratings)
        label = majority(votes, self.row.on_scale) if self.voted else self.row.label
        if label is None or not ratings:
            return self.row if label else None
        own = "" if self.voted else self.row.rationale
        reasons = (r.rationale for r in ratings if r.label == label and r.rationale.strip())
        fields = {"label": label, "rationale": own or next(reasons, ""), "ratings": ratings}
        return self.row.model_copy(update=fields)


def majority(labels: Iterable[Label], scale: Scale = BINARY) -> Label | None:
    """The middle vote, which is the majority's wherever there is one. None if two are as near."""
    votes = sorted(labels, key=scale.rank)
    middle = {votes[(len(votes) - 1) // 2], votes[len(votes) // 2]} if votes else set[Label]()
    return middle.pop() if len(middle) == 1 else None


def content_id(record: Record) -> str:
    """The id of a row that has none."""
    return digest([record.get("context") or "", record.get("output")])[:12]


def read_answers(
    path: Path, reading: ReadOptions, criterion: str | None = None, source: str | None = None
) -> list[Located[Answer]]:
    """`criterion` and `source` are for rows that name none."""
    return checked(answers_in(path, reading, criterion, source), path, reading)


def answers_in(
    path: Path, reading: ReadOptions, criterion: str | None, source: str | None
) -> list[Located[Answer]]:
    """Row by row. What only the whole file can show is left to `checked`."""

    def prepare(record: Record, place: str) -> Record | None:
        named = record.get("criterion") or criterion
        shape = reading.shape(named)
        ratings: Any = structure(record.get("ratings")) or None
        if isinstance(ratings, list) and all(hasattr(each, "get") for each in as_list(ratings)):
            record.setdefault(WRITTEN, Written("label", folded(as_list(ratings)[0].get("label"))))
            given = [
                each | {"label": reading.of(named).label(each.get("label"), place, shape.scale)}
                for each in as_list(ratings)
            ]
            ratings = [rating for rating in given if rating["label"]] or None
            if given and not ratings:
                record.setdefault("label", None)
            if ratings and not record.get("label"):
                record |= {"label": ratings[0]["label"], "voted": True}
        if record.get("label", "absent") is None:
            return reading.skip(NO_LABEL)
        if record.get("source") == MODEL and not (reading.model_labels or source == MODEL):
            return reading.skip(BY_MODEL)
        if "output" not in record and awaits_reply(record.get("context")):
            return reading.skip("its chat does not end with the assistant's reply")
        if not named and "label" in record:
            raise InputError(f"{place}: the row names no criterion. Give one with --criterion.")
        identity = content_id(record) if record.get("id") in (None, "") else record["id"]
        filled: Record = {"id": identity, "criterion": named or "?", "ratings": ratings}
        origin = source if source == MODEL else record.get("source") or source
        return record | filled | {"source": origin, "rart_shape": shape}

    return read_rows(path, Answer, replace(reading, criterion=criterion), prepare)


def checked(
    answers: list[Located[Answer]],
    path: Path,
    reading: ReadOptions,
    by_criterion: Mapping[str, ReadOptions] | None = None,
) -> list[Located[Answer]]:
    """Refuse a file with no answer, one id for two texts, or labels that may be upside down."""
    if not (answers := _still_holding(answers, reading)):
        causes = "".join(f" {n} skipped: {why}." for why, n in reading.skipped.items())
        raise InputError(f"{path} holds no rows to use.{causes} Check that it is the right file.")
    seen: dict[tuple[str, str], Located[Answer]] = {}
    # Ratings go on after an item is edited, and `gather` reports that.
    for each in (each for each in answers if not getattr(each.row, "rated_at", None)):
        first = seen.setdefault(each.row.key, each)
        if (first.row.context, first.row.output) != (each.row.context, each.row.output):
            raise InputError(
                f"{each.place}: the id `{each.row.id}` has another text in {first.place}. Give "
                "--map id=COLUMN, or remove the ids, and rart makes them from the texts."
            )
    written = [(each.row, each.row.rart_written) for each in answers if each.row.rart_written]
    refuse_doubtful(
        written, lambda name: (by_criterion or {}).get(name, reading).of(name), str(path)
    )
    return answers


def _still_holding(answers: list[Located[Answer]], reading: ReadOptions) -> list[Located[Answer]]:
    """Of the raters' page's lines, the last word on each item's newest text. All others stay."""
    lines = {at: dict(each.row) for at, each in enumerate(answers) if _is_from_page(each.row)}
    items = {at: digest([answers[at].row.key, content_id(line)]) for at, line in lines.items()}
    history, newest = History[int](), dict[tuple[str, str], str]()
    for at in sorted(lines, key=lambda at: str(lines[at]["rated_at"])):
        history.take(items[at], lines[at], at)
        if lines[at].get(CORRECTED) or not lines[at][WITHDRAWN]:
            newest[answers[at].row.key] = items[at]
    holding = {*history.given.values(), *history.settled.values()}
    rated = {items[at] for at in holding}
    kept: list[Located[Answer]] = []
    for at, each in enumerate(answers):
        if at not in lines:
            kept.append(each)
        elif at in holding and newest[each.row.key] != items[at]:
            again = "rated again" if newest[each.row.key] in rated else "is yet to be rated again"
            reading.skip(f"its item was corrected afterwards, and {again}")
        elif at in holding:
            marked = {"rart_reopened": items[at] in history.reopened}
            kept.append(replace(each, row=each.row.model_copy(update=marked)))
    return kept


def _is_from_page(row: Answer) -> bool:
    return bool(row.rater or row.settled_by) and {"guideline", "rated_at"} <= dict(row).keys()


def gather(answers: Sequence[Located[Row]], conflicts: list[str]) -> list[Gathered]:
    """Bring each row's answers together. What contradicts an earlier answer goes to `conflicts`."""
    found: dict[tuple[str, str], Gathered] = {}
    for each in answers:
        fields = {name: value for name, value in each.row if name not in (WRITTEN, WITHDRAWN)}
        reopened = fields.pop("rart_reopened", False)
        rater, ratings = fields.pop("rater", None), list(each.row.ratings or ())
        voted = bool((fields.pop("voted", False) and not each.row.settled_by) or rater)
        if rater:
            more = {name: value for name in OF_A_RATING if (value := fields.pop(name, None))}
            ratings.append(
                Rating(rater=rater, label=fields["label"], rationale=fields["rationale"], **more)
            )
        row = Row.model_validate(fields)
        first = found.setdefault(row.key, Gathered(row, each.place, voted))
        if first.row.by_model != row.by_model:
            # A model has no vote beside a person.
            if row.by_model:
                continue
            first = found[row.key] = Gathered(row, each.place, voted)
        if first.row is not row:
            if (
                row.settled_by
                and first.row.settled_by
                and not differing(first.row, row, labels=False)
            ):
                first.row = max(row, first.row, key=lambda each: str(getattr(each, "rated_at", "")))
                continue
            if name := differing(first.row, row, labels=not (voted or first.voted)):
                conflicts.append(f"{each.place}: `{row.id}` has another {name} in {first.place}")
                continue
            if not voted and (first.voted or not first.row.rationale):
                first.row, first.voted = row, False
            first.row = with_failures_of(row, first.row)
        first.reopened |= reopened
        conflicts += (f"{each.place}: {clash}" for clash in add_ratings(first, ratings))
    return list(found.values())


def with_failures_of(other: Row, row: Row) -> Row:
    """Any rater's comment may become the rationale, so the row lists all that they failed."""
    names = sorted({*(row.also_failed or ()), *(other.also_failed or ())})
    return row.model_copy(update={"also_failed": names}) if names else row


def add_ratings(gathered: Gathered, ratings: Iterable[Rating]) -> list[str]:
    """Of one rater's two answers the later holds, if their `rated_at` tells which that is."""
    clashes: list[str] = []
    for new in ratings:
        old = gathered.ratings.setdefault(new.rater, new)
        before, now = (str(getattr(rating, "rated_at", "")) for rating in (old, new))
        if before and now > before:
            gathered.ratings[new.rater] = new
        elif old.label != new.label and not (now and now < before):
            first, second = sorted((old.label, new.label), key=gathered.row.on_scale.offered.index)
            clashes.append(f"`{new.rater}` gave `{gathered.row.id}` both {first} and {second}")
    return clashes


def differing(old: Row, new: Row, *, labels: bool) -> str | None:
    """The first field in which `new` contradicts `old`. Leaving one blank contradicts nothing."""
    for name in ("context", "output", *["label"] * labels):
        if getattr(old, name) != getattr(new, name):
            return name
    for name in (*["rationale"] * labels, "split"):
        if getattr(old, name) and getattr(new, name) not in (getattr(old, name), None, ""):
            return name
    return None


def refuse_doubtful(
    answers: Sequence[tuple[Row, Written]], reading_of: Callable[[str], ReadOptions], source: str
) -> None:
    """PASS and FAIL speak for themselves, and so do values that the user has explained."""
    columns: dict[tuple[str, str], list[Row]] = defaultdict(list)
    words: dict[tuple[str, str], str] = {}
    for row, (column, word) in answers:
        is_open = row.on_scale.binary and word in OPPOSITE and not _SURE.fullmatch(plain(column))
        if is_open and not reading_of(row.criterion).says(word):
            columns[row.criterion, column].append(row)
            words[row.criterion, column] = word if row.label == PASS else OPPOSITE[word]
    # Names come first: one column that is upside down casts doubt on a comment that all share.
    doubts = [
        (key, f"`{name}` sounds like a fault")
        for key in columns
        if names_a_fault(name := key[0] if plain(key[1]) in spellings("label") else key[1])
    ] + [
        (key, f"The rationales are on the rows that have `{words[key]}`")
        for key, rows in columns.items()
        if _explains_its_passes([row for row in rows if not row.also_failed])
    ]
    for (criterion, column), doubt in doubts:
        yes = words[criterion, column]
        own = f"{criterion}=" * any(row.criterion != criterion for row, _ in answers)
        raise InputError(
            f"{source}: in `{column}`, is `{yes}` or `{OPPOSITE[yes]}` the bad value? {doubt}. "
            f"Give --fail {quote(own + yes)} or --fail {quote(own + OPPOSITE[yes])}."
        )


def _explains_its_passes(rows: Sequence[Row]) -> bool:
    """People say why an output is bad far more often than why it is good."""

    def explained(label: str, if_none: float) -> float:
        own = [bool(row.rationale.strip()) for row in rows if row.label == label]
        return sum(own) / len(own) if own else if_none

    # With no FAIL to compare with, it takes rationales on most of the rows.
    return explained(PASS, 0) > 2 * explained(FAIL, 0.25)
