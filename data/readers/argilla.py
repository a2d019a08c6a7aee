"""Argilla's records: nested, as `to_json` writes them, or flat, as `to_datasets` and the Hub do."""

from collections import defaultdict
from collections.abc import Iterator
from typing import Any

from ..nested import as_list, as_object
from .assessed import Assessed, Form
from .read_options import ReadOptions, Record

_RESPONSES = ".responses"
_BOOKKEEPING = ("status", "_server_id", "inserted_at", "updated_at")
_UNSURE = (
    "this export cannot show which answers are drafts or were discarded, so some may be read. "
    "To leave those out, export with `records.to_datasets()`."
)


def fits(keys: set[str]) -> bool:
    return keys >= {"fields", "responses"} or any(k.endswith(f"{_RESPONSES}.users") for k in keys)


def exported(record: Record, reading: ReadOptions) -> Assessed:
    """Suggestions are a model's, and are never read as labels."""
    if "fields" in record:
        item = as_object(record.get("metadata")) | {"id": record.get("id")}
        item |= as_object(record["fields"])
    else:
        item = {
            name: value
            for name, value in record.items()
            if name not in _BOOKKEEPING and _RESPONSES not in name and ".suggestion" not in name
        }
    answers: dict[str, Record] = defaultdict(dict)
    unsent: dict[str, str] = {}
    caveat = ""
    for question, value, user, status in _responses(record):
        caveat = caveat if status else _UNSURE
        if status in ("discarded", "draft"):
            unsent[user] = "its rater discarded it, or left it a draft"
        else:
            answers[user][question] = value
    forms = [Form(choices, {"rater": user}) for user, choices in answers.items()]
    finished = record.get("status") != "pending" if caveat else None
    return Assessed(item, forms, list(unsent.values()), caveat, finished=finished)


def _responses(record: Record) -> Iterator[tuple[str, Any, str, str | None]]:
    for question, given in as_object(record.get("responses")).items():
        for each in as_list(given):
            yield question, each["value"], each["user_id"], each.get("status")
    for name in record:
        if name.endswith(_RESPONSES):
            values, users = as_list(record[name]), as_list(record[f"{name}.users"])
            statuses = as_list(record.get(f"{name}.status")) or [None] * len(values)
            for value, user, status in zip(values, users, statuses, strict=True):
                yield name.removesuffix(_RESPONSES), value, user, status
