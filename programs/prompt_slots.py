"""Refusing a `{{slot}}` that nothing fills, and an input that no slot shows."""

from collections.abc import Sequence

from ..data.criteria import slots
from ..data.errors import InputError, suggest


def check_slots(text: str, names: Sequence[str], what: str) -> None:
    for slot in slots(text):
        if slot not in names:
            raise InputError(
                f"{what} has the slot {{{{{slot}}}}}, which nothing fills.{suggest(slot, names)} "
                f"Take it out{', or use one of ' * bool(names)}{', '.join(names)}."
            )


def check_template(template: str, names: Sequence[str], what: str) -> None:
    check_slots(template, ["rubric", *names], what)
    if absent := [name for name in ("rubric", *names) if name not in slots(template)]:
        raise InputError(
            f"{what} has no {{{{{absent[0]}}}}}, so the judge would not see it. Add that slot."
        )
