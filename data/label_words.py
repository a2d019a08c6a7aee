"""The words that files use for labels, and the scale that unknown ones suggest."""

import re
from collections.abc import Collection, Iterable

from .errors import InputError
from .files import to_json
from .rows import normal_name
from .scales import FAIL, MAX_GRADES, PASS

PASS_OR_FAIL = {
    **dict.fromkeys(("pass", "passed", "yes", "y", "true"), PASS),
    **dict.fromkeys(("fail", "failed", "no", "n", "false"), FAIL),
}
A_OR_B = {
    **dict.fromkeys(("left", "first"), "A"),
    **dict.fromkeys(("right", "second"), "B"),
    **{
        f"{word}{gap}{side.lower()}": side
        for word in ("output", "model", "response", "answer")
        for gap in "_ "
        for side in "AB"
    },
}
TIES = ("tie", "tied", "tie (bothbad)", "draw", "equal", "same", "both", "neither")
# Where a file has no column with a usual name for a label.
COLUMNS = {
    "binary": (),
    "graded": ("grade", "score"),
    "pairwise": ("winner", "preferred", "choice"),
}


class UnknownLabel(InputError):
    """A label that is no PASS or FAIL, of a criterion that has no other scale."""


def folded(value: object) -> str:
    return normal_name(str(value)).casefold().removesuffix(".0")


def scale_to_write(labels: Iterable[object], criterion: str | None, skips: Collection[str]) -> str:
    """The table for rart.toml, if these labels look like grades or choices. Otherwise nothing."""
    seen: dict[str, str] = {}
    for label in labels:
        if label is not None and (word := folded(label)) not in ("", "error", *skips):
            seen.setdefault(word, str(label).strip()[:60])
        if len(seen) > MAX_GRADES:
            return ""
    name = criterion or "NAME"
    table = f"[criteria.{name if re.fullmatch(r'[A-Za-z0-9_-]+', name) else to_json(name)}]"
    choices = seen.keys() - set(TIES)
    if choices and choices <= {"a", "b", *A_OR_B}:
        return (
            "\nIf each label says which of two outputs is better, add this to rart.toml:\n\n"
            f'{table}\nscale = "pairwise"'
        )
    if len(seen) < 2 or (len(seen) == 2 and seen.keys() <= {"0", "1"}):
        return ""
    grades: list[str] | list[int] = list(seen.values())
    order = "put them in order, worst first"
    if all(re.fullmatch(r"-?[0-9]+(\.[0-9]+)?", word) for word in seen):
        words, order = sorted(seen, key=float), "worst first"
        grades = words if "." in "".join(words) else list(map(int, words))
    return (
        "\nIf the labels are grades, add this to rart.toml:\n\n"
        f"{table}\nscale = {to_json(grades)}  # {order}"
    )
