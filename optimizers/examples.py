"""From the examples that DSPy's optimizers take, or a table of them, to rows."""

from collections.abc import Iterable, Mapping, Sequence
from typing import Any

import dspy
from pydantic import ValidationError
from pydantic_core import to_jsonable_python

from ..data.criteria import Shape
from ..data.errors import InputError, explain
from ..data.files import digest
from ..data.progress import note
from ..data.readers.named_inputs import as_stored
from ..data.rows import Row
from ..data.sampling import require_both_labels
from ..programs.program import Parts, label_on

Labelled = dspy.Example | Row | Mapping[str, Any]


def as_rows(
    examples: Iterable[Labelled],
    name: str,
    taken: set[str],
    shape: Shape | None = None,
    parts: Parts | None = None,
) -> list[Row]:
    """Checked rows. `taken` collects their ids, which two sets may not share.

    `parts` has the program's names for the verdict and the reason, which an example may use too.
    """
    rows: list[Row] = []
    fields = (parts.label, parts.reason) if parts else ("label", "rationale")
    for position, example in enumerate(_records(examples)):
        place = f"{name}[{position}]"
        try:
            record = _shaped(example, shape or Shape(), fields)
            row = Row.model_validate({"id": place, "criterion": name} | record)
        except ValidationError as error:
            raise InputError(f"{place}: {explain(error)}. Correct the example.") from None
        except InputError as error:
            raise InputError(f"{place}: {error}. Correct the example.") from None
        if row.split == "test" and name != "testset":
            raise InputError(f"{place} is a test row, which no optimizer may see. Leave it out.")
        if row.id in taken:
            raise InputError(f"{place}: the id `{row.id}` is used twice. Give each row once.")
        taken.add(row.id)
        rows.append(row)
    require_both_labels(rows, name)
    return rows


def unseen(rows: Sequence[Row], seen: Iterable[Row], name: str, where: str) -> list[Row]:
    """The rows less those whose item is in `seen`, on which any figure would be too good."""
    items = {digest([row.context, row.output]) for row in seen}
    kept = [row for row in rows if digest([row.context, row.output]) not in items]
    if 2 * len(kept) < len(rows):
        raise InputError(
            f"{len(rows) - len(kept)} of the {len(rows)} rows of {name} are also in {where}, so "
            f"figures on them would be too good. Give {name} rows of its own."
        )
    if repeated := len(rows) - len(kept):
        note(f"{repeated} row(s) of {name} are left out, because they are also in {where}.")
        require_both_labels(kept, name)
    return kept


def _records(examples: Any) -> Iterable[dict[str, Any]]:
    if hasattr(examples, "notna"):
        examples = examples.astype(object).where(examples.notna(), None).to_dict("records")
    for example in examples:
        given: Any = example.stored() if isinstance(example, Row) else dict(example.items())
        yield {name: value for name, value in given.items() if value is not None}


def _shaped(record: dict[str, Any], shape: Shape, fields: Sequence[str | None]) -> dict[str, Any]:
    for ours, theirs in zip(("label", "rationale"), fields, strict=True):
        if ours not in record and theirs in record:
            record[ours] = record.pop(theirs)
    if "label" in record:
        record["label"] = label_on(shape.scale, record["label"]) or record["label"]
    for name in record.keys() & shape.inputs.names:
        record[name] = to_jsonable_python(record[name], fallback=_listed)
    return as_stored(record, shape.inputs) | {"rart_shape": shape}


def _listed(value: Any) -> Any:
    """A table's cell may hold one of NumPy's arrays or numbers."""
    return value.tolist() if hasattr(value, "tolist") else str(value)
