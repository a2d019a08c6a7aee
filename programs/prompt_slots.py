"""Refusing a `{{slot}}` that nothing fills, and an input that no slot shows."""

from collections.abc import Callable, Collection, Sequence
from functools import cache

from ..data.criteria import refuse_single_braces, single_slots, slots
from ..data.errors import InputError, suggest
from ..data.inputs import Inputs
from ..data.progress import note


def check_slots(text: str, names: Sequence[str], what: str) -> None:
    """On the usual inputs it only warns: such guidelines may speak of an output's own slots."""
    for slot in (slot for slot in slots(text) if slot not in names):
        if not Inputs(tuple(names)).usual:
            raise InputError(
                f"{what} has the slot {{{{{slot}}}}}, which nothing fills.{suggest(slot, names)} "
                f"Take it out{', or use one of ' * bool(names)}{', '.join(names)}."
            )
        _warn_once(slot)


@cache
def _warn_once(slot: str) -> None:
    note(
        f"Warning: nothing fills {{{{{slot}}}}} in the rubric, so the judge reads it as it is "
        "written. If it stands for a field of each row, list the `inputs` under [criteria.NAME]."
    )


def check_guideline(
    text: str, names: Sequence[str], what: str, fields: Callable[[], Collection[str]]
) -> None:
    """It may speak of an output's own braces, but not name an input or the rows' `fields`."""
    if not {*single_slots(text), *(slot for slot in slots(text) if slot not in names)}:
        return
    known = {*names, *fields()}
    refuse_single_braces(text, what, known if Inputs(tuple(names)).usual else None)
    for slot in (slot for slot in slots(text) if slot in known and slot not in names):
        raise InputError(
            f"{what} has the slot {{{{{slot}}}}}, which nothing fills, though the labels have "
            "such a field. List it in `inputs` under [criteria.NAME], or take the braces out."
        )


def check_template(template: str, names: Sequence[str], what: str) -> None:
    refuse_single_braces(template, what)
    check_slots(template, ["rubric", *names], what)
    if absent := [name for name in ("rubric", *names) if name not in slots(template)]:
        raise InputError(
            f"{what} has no {{{{{absent[0]}}}}}, so the judge would not see it. Add that slot."
        )
