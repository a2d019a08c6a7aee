"""From the examples that DSPy's optimizers take to rows."""

from collections.abc import Iterable, Mapping
from typing import Any

import dspy
from pydantic import ValidationError

from ..data.errors import InputError, explain
from ..data.rows import Row
from ..data.sampling import require_both_labels

Labelled = dspy.Example | Row | Mapping[str, Any]


def as_rows(examples: Iterable[Labelled], name: str, taken: set[str]) -> list[Row]:
    """Checked rows. `taken` collects their ids, which two sets may not share."""
    rows: list[Row] = []
    for position, example in enumerate(examples):
        place = f"{name}[{position}]"
        source: Any = example
        fields = example.stored() if isinstance(example, Row) else dict(source.items())
        try:
            row = Row.model_validate({"id": place, "criterion": name} | fields)
        except ValidationError as error:
            raise InputError(f"{place}: {explain(error)}. Correct the example.") from None
        if row.split == "test":
            raise InputError(f"{place} is a test row, which no optimizer may see. Leave it out.")
        if row.id in taken:
            raise InputError(f"{place}: the id `{row.id}` is used twice. Give each row once.")
        taken.add(row.id)
        rows.append(row)
    require_both_labels(rows, name)
    return rows
