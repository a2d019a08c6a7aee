"""Cases that a model writes close to a guideline's line, for people to rate."""

from collections.abc import Sequence
from dataclasses import dataclass
from itertools import chain, zip_longest
from random import Random

from ...data.criteria import Shape
from ...data.inputs import Inputs
from ...data.readers.answers import content_id
from ...data.readers.read_options import Record
from ...data.rows import Context, Label, Row
from ...data.sampling import shuffled
from ...data.scales import FAIL, PASS
from ...models.model import Model
from ...models.replies import Failure
from ...programs.generator import Generator

_MINIMAL = (
    "The context holds an `output` that people gave a {label}. Write it again with the smallest "
    "change that makes it a {other} under the guideline. Keep its language, length and style."
)
_FRESH = {
    PASS: "Write an output for the context that only just passes the guideline: a hasty reader "
    "might fail it. Use the context's language.",
    FAIL: "Write an output for the context that only just fails the guideline, by one small "
    "fault that a hasty reader might miss. Use the context's language.",
}
_SETTING = (
    "Invent a short, realistic input for the task that the guideline is about: what a writer would "
    "be given, and not the text to judge. Let the number in the context lead you to a new subject."
)


@dataclass(frozen=True)
class _Order:
    """A minimal pair if it has `minimal`, or else a case on each side. `row` lends its context."""

    number: int
    row: Row | None
    minimal: bool


def boundary_cases(
    model: Model,
    criterion: str,
    guideline: str,
    rows: Sequence[Row],
    count: int,
    seed: int,
    shape: Shape,
) -> tuple[list[Record], list[str]]:
    """Up to `count` cases with no label, and the cause for each that was left out.

    Only training rows are shown to the model. With none, it invents the contexts too, unless the
    judge has named inputs. For grades, the line is the one that `pass_from` draws.
    """
    inputs, scale = shape.inputs, shape.scale
    guideline += scale.prompts.line
    train = shuffled([row for row in rows if row.split == "train"], seed)
    sides = ([row for row in train if scale.side(row.label) == label] for label in (PASS, FAIL))
    mixed = [row for row in chain.from_iterable(zip_longest(*sides)) if row]
    orders: list[_Order] = []
    left = count
    while left > 0 and (inputs.usual or len(orders) < len(mixed)):
        row = mixed[len(orders)] if len(orders) < len(mixed) else None
        minimal = bool(row) and len(orders) % 3 < 2
        orders.append(_Order(seed * count + len(orders), row, minimal))
        left -= 1 if minimal else 2

    async def write(task: str, context: Context) -> str | Failure:
        writer = Generator(f"Guideline:\n{guideline}\n\n{task}")
        writer.predict.lm = model
        return await writer.write(context, [])

    async def fill(order: _Order) -> list[Record | Failure]:
        row, written = order.row, dict[Label, str | Failure]()
        context = (
            row.context if row and (row.context or order.minimal or not inputs.usual) else None
        )
        if context is None:
            context = await write(_SETTING, f"number {order.number}")
        if isinstance(context, Failure):
            return [context]
        if row and order.minimal:
            label, other = (PASS, FAIL) if scale.passes(row.label) else (FAIL, PASS)
            shown = row.packed | {"rationale": row.rationale}
            written[other] = await write(_MINIMAL.format(label=label, other=other), shown)
        else:
            written = {label: await write(task, context) for label, task in _FRESH.items()}
        about: Record = {"criterion": criterion, "context": context, "source": "boundary"}
        if row and context == row.context:
            # A variant of a training row must never be tested on.
            about |= {"split": "train", "group": row.group, "made_from": row.id}
        return [
            text if isinstance(text, Failure) else about | {"output": text, "intended": label}
            for label, text in written.items()
        ]

    made = model.each(fill, orders, f"Writing for {criterion}", "context")
    seen = {content_id(row.packed) for row in rows}
    cases: list[Record] = []
    left_out = ["there is no other training row to take its inputs from"] * left
    for case in list(chain.from_iterable(made))[:count]:
        if isinstance(case, Failure):
            left_out.append(case.cause)
        elif (identity := content_id(case)) in seen or not case["output"].strip():
            left_out.append("it is empty, or repeats a row")
        elif _lost_its_form(case, inputs):
            left_out.append("it is not JSON, as the labelled outputs are")
        else:
            seen.add(identity)
            cases.append({"id": f"boundary-{identity}"} | case)
    # In the order written, a rater could tell each case's side.
    Random(seed).shuffle(cases)
    return cases, left_out


def why_no_cases(criterion: str, shape: Shape, rows: Sequence[Row]) -> str | None:
    """Why no case can be written for a criterion, with the next step."""
    if why := shape.scale.why_no_sides(criterion):
        return f"Boundary cases lie between a pass and a fail. {why}"
    if not shape.inputs.usual and not any(row.split == "train" for row in rows):
        return (
            f"Cases for `{criterion}` take their inputs from its training rows, and it has none. "
            "Add some with `rart labels add`."
        )
    return None


def _lost_its_form(case: Record, inputs: Inputs) -> bool:
    name = inputs.judged[0]
    is_data = not inputs.usual and case["context"].get(name, "") is None
    return is_data and isinstance(inputs.join(case["context"], case["output"])[name], str)
