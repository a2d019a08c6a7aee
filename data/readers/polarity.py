"""Whether a yes in a label column is the good answer. Where the file gives cause to doubt, ask."""

import re
from collections import defaultdict
from collections.abc import Callable, Sequence
from shlex import quote

from ..errors import InputError
from ..rows import Row
from ..scales import FAIL, PASS
from .label_words import OPPOSITE, Written, names_a_fault
from .read_options import ReadOptions, plain, spellings

_SURE = re.compile("pass(ed|es)?")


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
