"""Label Studio: tasks and a labelling config to import there, and the exports that come back."""

import json
import re
from collections.abc import Iterable, Iterator
from contextlib import suppress
from pathlib import Path
from typing import Any

from ..errors import InputError
from ..files import to_json
from ..reading import Reading, Record

# Label Studio renumbers tasks and shows only text, so the whole item travels under this key.
_ITEM = "rart_item"
_LISTED = re.compile(r'\{"(?:choices|text)": (\[.*\])\}', re.DOTALL)
_BOOKKEEPING = ("annotation_id", "created_at", "updated_at", "lead_time", "agreement")

CONFIG = """\
<View style="white-space: pre-wrap">
  <Header value="Guideline"/>
  <Text name="guideline_shown" value="$guideline_text"/>
  <Header value="Context"/>
  <Text name="context_shown" value="$context"/>
  <Header value="Output"/>
  <Text name="output_shown" value="$output"/>
  <Choices name="label" toName="output_shown" choice="single-radio" required="true">
    <Choice value="PASS" hotkey="p"/>
    <Choice value="FAIL" hotkey="f"/>
  </Choices>
  <View visibleWhen="choice-selected" whenTagName="label" whenChoiceValue="FAIL">
    <TextArea name="rationale" toName="output_shown" required="true" maxSubmissions="1"
              placeholder="Why does it fail?"/>
  </View>
  <TextArea name="note" toName="output_shown" maxSubmissions="1"
            placeholder="Optional: obeys the guideline, but..."/>
</View>
"""


def task(item: Record, guideline: str, version: str) -> Record:
    context = item["context"] if isinstance(item["context"], str) else to_json(item["context"], 1)
    shown = {"guideline_text": guideline, "context": context, "output": item["output"]}
    return {"data": shown | {_ITEM: to_json(item | {"guideline": version})}}


def flattened(
    records: Iterable[tuple[str, Record]], source: Path, reading: Reading
) -> Iterator[tuple[str, Record]]:
    """One record for each annotation of an export. Other records are left as they are."""
    for place, record in records:
        if not ("annotations" in record or "annotation_id" in record or _ITEM in record):
            yield place, record
            continue
        try:
            if isinstance(record.get("data"), dict) and "annotations" in record:
                found = _from_json(record, reading)
            elif "annotation_id" in record and "annotator" in record:
                found = [_from_csv(record)]
            else:
                found = [record]
            whole = [_with_item(each) for each in found]
        except (AttributeError, KeyError, TypeError, ValueError, RecursionError):
            raise InputError(
                f"{source}, {place}: not a task as Label Studio exports it. Export it again."
            ) from None
        yield from ((place, each) for each in whole)


def _from_json(task: Record, reading: Reading) -> list[Record]:
    found: list[Record] = []
    reading.skipped.update([] if task["annotations"] else ["it has no label"])
    for annotation in task["annotations"]:
        if annotation.get("was_cancelled"):
            reading.skipped["its rater skipped it"] += 1
            continue
        record: Record = task["data"] | {"label": None}
        for kind, usual in (("choices", "label"), ("text", "rationale")):
            controls = {
                result["from_name"]: "\n".join(result["value"][kind])
                for result in annotation["result"]
                if isinstance(result["value"].get(kind), list)
            }
            # A config with one control of a kind can call it anything.
            only = len(controls) == 1 and not controls.keys() & {"note", *reading.columns.values()}
            record |= {usual: next(iter(controls.values()))} if only else controls
        by: Any = annotation.get("completed_by")
        rater = (by.get("email") or by.get("id")) if hasattr(by, "get") else by
        found.append(record | {"rater": rater})
    return found


def _from_csv(row: Record) -> Record:
    record = {name: _unlisted(cell) for name, cell in row.items() if name not in _BOOKKEEPING}
    # `id` is Label Studio's own number for the task.
    return {n: v for n, v in record.items() if n != "id" or "item_id" not in record}


def _unlisted(cell: Any) -> Any:
    """Several answers to one control are JSON in the cell."""
    if isinstance(cell, str) and (listed := _LISTED.fullmatch(cell)):
        with suppress(ValueError, TypeError):
            return "\n".join(json.loads(listed[1]))
    return cell


def _with_item(record: Record) -> Record:
    if _ITEM not in record:
        return record
    answer = ("label", "rationale", "note", "rater", "annotator")
    return json.loads(record[_ITEM]) | {name: record[name] for name in answer if name in record}
