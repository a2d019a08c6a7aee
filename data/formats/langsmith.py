"""LangSmith's runs with their feedback, and the table of an experiment's `get_test_results`."""

from typing import Any

from ..nested import as_list, as_object, structure, under
from ..read_options import ReadOptions, Record
from .assessed import NOT_A_PERSON, Assessed, Form, unnamed
from .turns import context_of, lone_output

_MACHINES = ("model", "auto_eval")
_MOST_VOTES = 1000
_UNSURE = "LangSmith does not say of all this feedback whether a person gave it. Check that."


def fits(keys: set[str]) -> bool:
    is_table = all(any(k.startswith(part) for k in keys) for part in ("feedback.", "outputs."))
    return is_table or ("inputs" in keys and bool(keys & {"feedback_stats", "run_type"}))


def exported(record: Record, reading: ReadOptions) -> Assessed:
    inputs = structure(record.get("inputs")) or under(record, "input.")
    outputs = structure(record.get("outputs")) or under(record, "outputs.")
    item: Record = {"id": record.get("id") or record.get("run_id"), "context": context_of(inputs)}
    item |= {name: value for name, value in record.items() if reading.has("label", [name])}
    if not outputs:
        return Assessed(item, [], ["the run has no output"])
    item["output"] = lone_output(outputs)
    if listed := as_list(record.get("feedback")):
        people = [each for each in listed if _kind(each.get("feedback_source")) not in _MACHINES]
        return Assessed(
            item, list(map(_form, people)), [NOT_A_PERSON] * (len(listed) - len(people))
        )
    stats = as_object(record.get("feedback_stats"))
    stats |= {name: {"avg": score} for name, score in under(record, "feedback.").items()}
    notes = as_list(as_object(stats.pop("note", None)).get("comments") or record.get("notes"))
    forms: list[Form] = []
    left_out: list[str] = []
    caveat = ""
    for name, given in stats.items():
        kinds = set(map(_kind, as_list(given.get("sources"))))
        if kinds and kinds <= set(_MACHINES):
            left_out.append(NOT_A_PERSON)
        elif votes := _votes(given):
            comments = filter(None, as_list(given.get("comments")))
            forms += unnamed(name, votes, "\n".join(comments) or "\n".join(notes))
            caveat = caveat if kinds == {"app"} else _UNSURE
    return Assessed(item, forms, left_out, caveat)


def _votes(stats: Record) -> list[Any]:
    counts = as_object(stats.get("values"))
    if sum(counts.values()) > _MOST_VOTES:
        raise ValueError("too many votes")
    votes = [value for value, count in counts.items() for _ in range(count)]
    return votes or ([] if stats.get("avg") in (None, "") else [stats["avg"]])


def _kind(source: Any) -> Any:
    return source if isinstance(source, str) else as_object(source).get("type")


def _form(feedback: Record) -> Form:
    value = feedback.get("value") if feedback.get("score") is None else feedback["score"]
    rater = as_object(feedback.get("feedback_source")).get("user_id")
    more = {"rater": rater, "rationale": feedback.get("comment")}
    return Form({feedback["key"]: value}, more | {"rated_at": feedback.get("modified_at")})
