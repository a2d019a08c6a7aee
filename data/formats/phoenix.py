"""Phoenix's table of spans, joined with the table of their annotations."""

from collections.abc import Iterable

from ..nested import structure, under
from ..read_options import ReadOptions, Record
from .assessed import NOT_A_PERSON, Assessed, Form
from .turns import context_of, lone_output


def fits(keys: set[str]) -> bool:
    return "attributes.output.value" in keys


def exported(record: Record, reading: ReadOptions) -> Assessed:
    def value(side: str) -> object:
        cell = record.get(f"attributes.{side}.value")
        is_text = record.get(f"attributes.{side}.mime_type") == "text/plain"
        return cell if is_text else structure(cell)

    span = record.get("context.span_id") or record.get("span_id")
    item: Record = {"id": span, "context": context_of(value("input"))}
    item |= {name: cell for name, cell in record.items() if reading.has("label", [name])}
    if value("output") in (None, ""):
        return Assessed(item, [], ["the span has no output"])
    item["output"] = lone_output(value("output"))
    name = record.get("annotation_name")
    return annotated(item, [(name, record | under(record, "result."))] if name else [], reading)


def annotated(
    item: Record, annotations: Iterable[tuple[str, Record]], reading: ReadOptions
) -> Assessed:
    """An annotation has a label, a score or both. The score speaks for a label we do not know."""
    forms: list[Form] = []
    left_out: list[str] = []
    for name, given in annotations:
        if given.get("annotator_kind") in ("LLM", "CODE"):
            left_out.append(NOT_A_PERSON)
            continue
        label, score = given.get("label"), given.get("score")
        is_known = reading.understands(label) or reading.is_graded(label, reading.criterion or name)
        value = label if score in (None, "") or is_known else score
        more = {"rater": given.get("user_id"), "rationale": given.get("explanation")}
        forms.append(Form({name: value}, more | {"rated_at": given.get("updated_at")}))
    return Assessed(item, forms, left_out)
