"""Label Studio: tasks and a labelling config to import there, and the exports that come back."""

import json
from base64 import b64decode, b64encode
from collections.abc import Mapping, Sequence
from typing import Any
from xml.sax.saxutils import quoteattr

from ..files import to_json
from ..nested import as_list, as_object, structure
from .assessed import Assessed, Form
from .read_options import RATED_HERE, ReadOptions, Record, named, spellings

# Label Studio renumbers tasks and shows only text, so the whole item travels under this key.
_ITEM = RATED_HERE
_BOOKKEEPING = ("annotation_id", "created_at", "updated_at", "lead_time", "agreement")

_CONFIG = """\
<View style="white-space: pre-wrap">
  <Header value="Guideline"/>
  <Text name="guideline_shown" value="$guideline_text"/>
  <Header value="Context"/>
  <Text name="context_shown" value="$context"/>
  <Header value="Output"/>
  <Text name="output_shown" value="$output"/>
  <Choices name="label" toName="output_shown" choice="single-radio" required="true">
    {choices}
  </Choices>
  <View visibleWhen="choice-unselected" whenTagName="label" whenChoiceValue={top}>
    <TextArea name="rationale" toName="output_shown" required="true" maxSubmissions="1"
              editable="true" placeholder="What is wrong with it? Name the fault."/>
  </View>
  <TextArea name="note" toName="output_shown" maxSubmissions="1"
            editable="true" placeholder="Optional: obeys the guideline, but..."/>
</View>
"""


def config(hotkeys: Mapping[str, str], top: str) -> str:
    """A form with these labels, each with its key if it has one. All but `top` need a rationale."""
    choices = (
        f"<Choice value={quoteattr(label)}{f' hotkey={quoteattr(key)}' * bool(key)}/>"
        for label, key in hotkeys.items()
    )
    return _CONFIG.format(choices="\n    ".join(choices), top=quoteattr(top))


def task(item: Record, context: str, output: str, guideline: str, version: str) -> Record:
    """`context` and `output` are what the rater reads. They are not read back."""
    shown = {"guideline_text": guideline, "context": context, "output": output}
    # Raters see every column in the table of tasks, and an item may hold the judge's verdict.
    packed = b64encode(to_json(item | {"guideline": version}).encode()).decode()
    return {"data": shown | {_ITEM: packed}}


def fits(keys: set[str]) -> bool:
    return bool(keys & {"annotations", "annotation_id", _ITEM})


def exported(record: Record, reading: ReadOptions) -> Assessed | Record | None:
    """A task of a JSON export, or an annotation of a CSV or JSON-MIN one."""
    if isinstance(record.get("data"), dict) and "annotations" in record:
        done = [each for each in record["annotations"] if not each.get("was_cancelled")]
        cancelled = ["its rater skipped it"] * (len(record["annotations"]) - len(done))
        item = _item(record["data"]) if _ITEM in record["data"] else record["data"]
        forms = [_form(each) for each in done]
        for form in forms:
            form.texts = _as_last_seen(form.texts, form.choices.get("label"), item, reading)
        return Assessed(item, forms, cancelled)
    if "annotation_id" in record and "annotator" in record:
        row = _with_item(_from_csv(record, reading), reading)
        # JSON-MIN has no key for the label of a task that nobody rated.
        return Assessed(row, []) if record["annotation_id"] is None else row
    return _with_item(record, reading) if _ITEM in record else None


def _form(annotation: Record) -> Form:
    choices: Record = {}
    texts: Record = {}
    for result in annotation["result"]:
        # A relation has no value, and a highlighted span's `text` is no list.
        value: Record = result.get("value", {})
        for kind, answers in (("choices", choices), ("text", texts)):
            if isinstance(value.get(kind), list):
                earlier = [answers[name]] if (name := result["from_name"]) in answers else []
                answers[name] = "\n".join([*earlier, *value[kind]])
        if "rating" in value:
            choices[result["from_name"]] = value["rating"]
    by: Any = annotation.get("completed_by")
    rater = (by.get("email") or by.get("id")) if hasattr(by, "get") else by
    return Form(choices, {"rater": rater} | _when(annotation, rater), texts)


def _when(annotation: Record, rater: Any) -> Record:
    """One person may annotate a task twice, or correct it between exports. The later one holds."""
    when = annotation.get("updated_at")
    return {"rated_at": when} if rater and when and isinstance(when, str) else {}


def _as_last_seen(texts: Record, label: Any, item: Record, reading: ReadOptions) -> Record:
    """Our form hides the rationale at the top label, yet Label Studio saves what was typed there.

    A fault that its rater took back is no rationale, so it is kept as a note.
    """
    top = reading.shape(item.get("criterion")).scale.labels[-1]
    if _ITEM not in item or str(label) != top or not texts.get("rationale"):
        return texts
    notes = [texts.get("note"), f"Written before choosing {top}: {texts['rationale']}"]
    return texts | {"rationale": "", "note": "\n".join(str(note) for note in notes if note)}


def _from_csv(row: Record, reading: ReadOptions) -> Record:
    """The item's own columns are left alone, since an output may well look like a list."""
    wanted = [reading.criterion, "note"]
    for field in ("label", "rationale"):
        wanted += [reading.mapped(field), *spellings(field)]
    answers = {named(name, row) for name in wanted if name}
    record = {n: _joined(v) if n in answers else v for n, v in row.items() if n not in _BOOKKEEPING}
    record |= _when(row, row["annotator"])
    # `id` is Label Studio's own number for the task.
    return {n: v for n, v in record.items() if n != "id" or "item_id" not in record}


def _joined(cell: Any) -> Any:
    """Several answers to one control are JSON: a list of texts, or of objects that hold them."""
    lines: list[Any] = []
    for part in as_list(cell) or [structure(cell)]:
        inner = {} if isinstance(part, str) else as_object(part)
        listed: Sequence[Any] = as_list(inner.get("text") or inner.get("choices"))
        lines += listed or [part]
    return "\n".join(lines) if all(isinstance(line, str) for line in lines) else cell


def _item(data: Record) -> Record:
    packed: str = data[_ITEM]
    return json.loads(packed if packed.startswith("{") else b64decode(packed)) | {RATED_HERE: True}


def _with_item(record: Record, reading: ReadOptions) -> Record:
    if _ITEM not in record:
        return record
    names = ("label", "rationale", "note", "rater", "annotator", "rated_at")
    item, answer = _item(record), {name: record[name] for name in names if name in record}
    if "annotator" in answer:
        answer.setdefault("rater", answer.pop("annotator"))
    return item | _as_last_seen(answer, answer.get("label"), item, reading)
