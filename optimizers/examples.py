"""The simplest way to use labels: write some of the training rows into the rubric.

As clauses of the rubric they fit any judge, and show in the diff that a person approves.
"""

import re
from collections.abc import Sequence
from contextlib import suppress
from dataclasses import replace
from functools import partial
from itertools import zip_longest

from ..data.rows import Row
from ..data.sampling import dealt
from ..programs.runtime import quote
from .edits import Change, Draft, Refused
from .record import Plan, Tuning
from .search import Contest

# What would end a tag of the user's template, or be taken for a slot.
_MARKUP = re.compile(r"<(?=/)|\{(?=\{?\s*\w+\s*\})")
_OPENING = "Example: people gave"


def quoted_rows(rubric: str) -> tuple[str, ...]:
    """A warning if the rubric holds examples, which outlast a review and later tunes."""
    warning = "The rubric quotes training rows, so whoever gets the judge can read them."
    return (warning,) * (_OPENING in rubric)


def with_examples(contest: Contest) -> Tuning:
    """Each round has twice the examples of the one before, and the last has all that fit."""
    plan = contest.plan
    if not (rows := _that_fit(plan)):
        cause = "No training row fits in the rubric. Raise `max_rubric_characters`."
        return contest.ended("failed", cause)
    for size in sorted({len(rows) >> halved for halved in range(plan.settings.max_rounds)} - {0}):
        _enter(contest, rows[:size])
    found = contest.ended("rounds")
    return replace(found, warnings=quoted_rows(found.best.rubric))


def _that_fit(plan: Plan) -> list[Row]:
    """The labels take turns, and a row with a rationale goes before one without."""
    drawn = sorted(dealt(plan.train, 1, plan.seed)[0], key=lambda row: not row.explained)
    sides = ([row for row in drawn if row.label == label] for label in drawn[0].on_scale.labels)
    room, found = plan.settings.max_rubric_characters - len(plan.start.rubric), list[Row]()
    for row in (row for turn in zip_longest(*sides) for row in turn if row):
        if (length := len(f"\n\n99. {_clause(row)}")) <= room:
            room -= length
            found.append(row)
    return found


def _enter(contest: Contest, rows: Sequence[Row]) -> None:
    written = partial(_written, contest.plan.start, len(contest.rounds))
    draft, shown = written(rows), {row.id for row in rows}

    def fair(row: Row) -> Draft:
        """With few labels, a validation row may be an example too."""
        return written([each for each in rows if each.id != row.id]) if row.id in shown else draft

    contest.enter(draft, fair)


def _written(start: Draft, number: int, rows: Sequence[Row]) -> Draft:
    draft = Draft(start.rubric, start.changes)
    for row in rows:
        with suppress(Refused):
            draft = draft.apply(Change("add", "", _clause(row), (row.id,), number))
    return draft


def _clause(row: Row) -> str:
    because = f", because {quote(row.rationale)}" * bool(row.rationale)
    text = f"{_OPENING} {quote(row.inputs)} the label {quote(row.label)}{because}."
    return " ".join(_MARKUP.sub(lambda found: f"\\u{ord(found[0]):04x}", text).split())
