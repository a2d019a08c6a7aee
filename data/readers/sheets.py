"""A file with labels for several criteria, and remembering how a team's sheet is laid out."""

from collections import Counter, defaultdict
from collections.abc import Collection, Mapping, Sequence
from dataclasses import replace
from pathlib import Path
from typing import Literal

from pydantic import BaseModel, ValidationError

from ..errors import InputError, explain
from ..files import read_text, write_text
from ..project import Project
from .answers import Answer, answers_in, checked
from .label_words import is_rationale_for, words_of
from .read_options import NO_LABEL, ReadOptions, named, plain, spellings
from .row_files import MAX_ROW_CHARACTERS, Located
from .sources import column_names

SHEETS = "sheets.json"


class Layout(BaseModel):
    """Where a criterion's labels stand, with the options that they were read by."""

    column: str
    map: dict[str, str] = {}
    passes: list[str] = []
    fails: list[str] = []
    skips: list[str] = []
    means: dict[str, str] = {}

    def under(self, reading: ReadOptions, is_said: bool) -> ReadOptions:
        """With `is_said`, the user says anew which values are bad."""
        return replace(
            reading,
            habits={**reading.habits, **self.map},
            passes=reading.passes if is_said else self.passes,
            fails=reading.fails if is_said else self.fails,
            skips=[*self.skips, *reading.skips],
            means={**self.means, **reading.means},
        )


class _Remembered(BaseModel):
    format: Literal[1] = 1
    criteria: dict[str, Layout] = {}


def read_labels(
    project: Project,
    path: Path,
    reading: ReadOptions,
    asked: Mapping[str, str | None],
    source: str | None,
) -> tuple[list[Located[Answer]], dict[str, Layout]]:
    """The answers for the criteria `asked`, each with its column if the user gave one.

    The layouts are those to `remember`, once the answers are stored.
    """
    known = _remembered(project).criteria
    fields = list(Answer.model_fields)
    is_sheet = known or len(asked) > 1 or any(asked.values())
    header = column_names(path, reading, fields, MAX_ROW_CHARACTERS) if is_sheet else []
    plan = _plan(project, path, header, reading, asked, known)
    if not plan:
        found = answers_in(path, reading, next(iter(asked), None), source)
        return checked(_shared_out(found, ()), path, reading), {}
    labels = {c for own in plan.values() if (c := named(own.columns.get("label", ""), header))}
    found: list[Located[Answer]] = []
    wanted: dict[str, ReadOptions] = {}
    skipped, sharing = Counter[str](), set[str]()
    for name, own in plan.items():
        columns, others = dict(own.columns), plan.keys() - {name}
        about = (c for c in header if is_rationale_for(c, name, columns.get("label", name)))
        if "rationale" not in columns and (comment := next(about, None)):
            columns["rationale"] = comment
        elif labels and others:
            sharing.add(name)
        own = replace(own, columns=columns, others=others, skipped=Counter())
        found += answers_in(path, own, name, source)
        if name in asked or not asked:
            wanted[name] = own
            if blank := own.skipped.pop(NO_LABEL, 0):
                skipped[f"{NO_LABEL} for `{name}`" if others else NO_LABEL] = blank
            # Each criterion's reading meets the same rows.
            skipped |= own.skipped
    reading.skipped.update(skipped)
    unasked = plan.keys() - wanted.keys()
    found = [each for each in _shared_out(found, labels) if each.row.criterion not in unasked]
    layouts = {name: _layout(own) for name, own in wanted.items() if _is_its_own(own, header)}
    found = checked(found, path, reading, wanted)
    return [_noted(each) if each.row.criterion in sharing else each for each in found], layouts


def remember(project: Project, layouts: Mapping[str, Layout]) -> bool:
    """Whether anything was new."""
    with project.lock("labels"):
        before = _remembered(project).criteria
        if is_new := any(before.get(name) != layout for name, layout in layouts.items()):
            after = _Remembered(format=1, criteria={**before, **layouts})
            write_text(project.root / SHEETS, after.model_dump_json(indent=2) + "\n")
    return is_new


def _remembered(project: Project) -> _Remembered:
    path = project.root / SHEETS
    try:
        return _Remembered.model_validate_json(read_text(path)) if path.exists() else _Remembered()
    except ValidationError as error:
        raise InputError(
            f"{path}: {explain(error)}. Correct it, or delete it and give --criterion NAME=COLUMN."
        ) from None


def _plan(
    project: Project,
    path: Path,
    header: Sequence[str],
    reading: ReadOptions,
    asked: Mapping[str, str | None],
    known: Mapping[str, Layout],
) -> dict[str, ReadOptions]:
    """How to read each criterion's labels. Empty if the file is read once, as it stands."""
    if "label" in reading.columns and any(asked.values()):
        raise InputError("Give the labels' column in --criterion or in --map label, not in both.")
    # A file whose rows name their criterion, as rart's own ratings do, is no sheet.
    is_long = reading.has("criterion", header)
    usable = () if is_long or "label" in reading.columns else known.items()
    seen = {name: each for name, each in usable if named(each.column, header)}
    plan: dict[str, ReadOptions] = {}
    for name, column in (asked or dict.fromkeys(seen)).items():
        own = reading
        if name in seen and plain(column or "") in ("", plain(seen[name].column)):
            own, column = (
                seen[name].under(reading, _is_said(project, reading, name)),
                seen[name].column,
            )
            reading.tell(f"{path}: reading `{column}` as the label for `{name}`, as before.")
        elif not column and len(asked) > 1 and header and not is_long:
            column = next((c for c in header if words_of(c) == words_of(name)), None)
            if not column:
                raise InputError(
                    f"{path}: which column has the labels for `{name}`? Say so, as in "
                    f"--criterion {name}=COLUMN. The file has: {', '.join(header)}."
                )
        plan[name] = replace(own, columns={**own.columns, "label": column}) if column else own
    columns = Counter(plain(c) for own in plan.values() if (c := own.columns.get("label")))
    if twice := [column for column, count in columns.items() if count > 1]:
        raise InputError(f"`{twice[0]}` is given for two criteria. Give each a column of its own.")
    # The columns that are not asked for still show what else a row's comment is about.
    for name, layout in seen.items() if columns else ():
        if name not in plan and plain(layout.column) not in columns:
            own = layout.under(reading, is_said=False)
            plan[name] = replace(own, columns={**own.columns, "label": layout.column})
    return plan if len(plan) > 1 or (columns and "label" not in reading.columns) else {}


def _is_said(project: Project, reading: ReadOptions, criterion: str) -> bool:
    """Whether this command's --pass or --fail is for the criterion."""
    values, usual = (*reading.passes, *reading.fails), project.settings.labels
    whose = (plain(str(value).rpartition("=")[0]) for value in values)
    return values != (*usual.passes, *usual.fails) and not {"", plain(criterion)}.isdisjoint(whose)


def _shared_out(answers: list[Located[Answer]], labels: Collection[str]) -> list[Located[Answer]]:
    """One comment for several criteria is about those that the row failed.

    No row keeps another criterion's column of `labels`, which a judge could one day be shown.
    """
    failed: dict[tuple[str, str | None, str], set[str]] = defaultdict(set)
    for each in answers:
        if each.row.explained:
            failed[each.place, each.row.rater, each.row.rationale].add(each.row.criterion)
    found: list[Located[Answer]] = []
    for each in answers:
        row, about = (
            each.row,
            failed.get((each.place, each.row.rater, each.row.rationale), set[str]()),
        )
        if others := sorted(about - {row.criterion}):
            own = row.rationale if row.criterion in about else ""
            row = row.model_copy(update={"also_failed": others, "rationale": own})
        if labels:
            row = Answer.model_validate(
                {n: v for n, v in row if n in Answer.model_fields or n not in labels}
            )
        found.append(Located(row, each.place))
    return found


def _noted(answer: Located[Answer]) -> Located[Answer]:
    """Where a row passes, a comment that all criteria share may be about any of them."""
    row = answer.row
    if row.explained or not row.rationale:
        return answer
    return Located(row.model_copy(update={"rationale": "", "note": row.rationale}), answer.place)


def _is_its_own(reading: ReadOptions, header: Collection[str]) -> bool:
    """A column called `label` may be any criterion's in the next file."""
    column = named(reading.columns.get("label", ""), header)
    return column is not None and plain(column) not in spellings("label")


def _layout(reading: ReadOptions) -> Layout:
    mapped = {**reading.habits, **reading.columns}
    return Layout(
        column=mapped.pop("label"),
        map=mapped,
        passes=list(map(str, reading.passes)),
        fails=list(map(str, reading.fails)),
        skips=list(dict.fromkeys(map(str, reading.skips))),
        means=dict(reading.means),
    )
