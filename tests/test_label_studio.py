"""Batches sent through Label Studio. The exports have the shapes that its version 1.23 writes."""

import csv
import json
from xml.etree import ElementTree

import pytest
from helpers import configure, stored

KINDS = ("json", "min.json", "csv")


def written(folder, rows):
    folder("review", folder.rows(rows, "in.jsonl"), "--label-studio", folder.root / "ls")
    return [task["data"] for task in json.loads((folder.root / "ls/tasks.json").read_text())]


def export(folder, kind, *tasks):
    """Each task is its data, and its annotations as a rater, a second, a label and a rationale."""
    nested, flat = [], []
    for number, (data, *answers) in enumerate(tasks, 1):
        nested.append({"id": number, "data": data, "annotations": []})
        row = data | {"id": number, "annotator": None, "annotation_id": None, "updated_at": None}
        flat += [row] * (not answers)
        for rater, second, label, why in answers:
            when = {"updated_at": f"2026-01-05T10:00:{second:02}.000001Z"}
            result = [{"from_name": "label", "value": {"choices": [label]}}]
            result += [{"from_name": "rationale", "value": {"text": [why]}}] * bool(why)
            nested[-1]["annotations"].append({"completed_by": rater, "result": result} | when)
            said = {"annotator": rater, "annotation_id": second, "label": label} | when
            flat.insert(0, row | said | ({"rationale": why} if why else {}))
    path = folder.write(f"export.{kind}", json.dumps(nested if kind == "json" else flat))
    if kind == "csv":
        with path.open("w", newline="", encoding="utf-8") as file:
            writer = csv.DictWriter(file, sorted({name for row in flat for name in row}))
            writer.writeheader()
            writer.writerows(flat)
    return path


@pytest.mark.parametrize("kind", KINDS)
def test_a_raters_last_answer_holds_and_a_withdrawn_rationale_becomes_a_note(folder, kind):
    twice, withdrawn, unrated = written(folder, [{"id": n, "output": n} for n in "abc"])
    path = export(
        folder,
        kind,
        (twice, (1, 1, "PASS", ""), (1, 2, "FAIL", "무례하다")),
        (withdrawn, (1, 3, "PASS", "rude")),
        (unrated,),
    )
    added = folder("labels", "add", path, "--json").json
    assert (added["conflicts"], added["skipped"]) == ([], {"it has no label": 1})
    assert {
        row["id"]: (row["label"], row["rationale"], row["ratings"][0].get("note"))
        for row in stored(folder)
    } == {"a": ("FAIL", "무례하다", None), "b": ("PASS", "", "Written before choosing PASS: rude")}


@pytest.mark.parametrize("kind", KINDS)
def test_grades_and_chats_are_readable_there_and_come_back_whole(folder, kind):
    scale = ["<Rude>", 'So "so"', "Kind"]
    configure(folder, f'[criteria.tone]\ninputs = ["passages", "chat"]\nscale = {scale}\n')
    call = {"function": {"name": "book", "arguments": '{"n": 2}'}}
    chat = [
        {"role": "user", "content": "Two\npeople"},
        {"role": "assistant", "content": None, "tool_calls": [call]},
        {"role": "assistant", "content": "Booked."},
    ]
    (data,) = written(folder, [{"passages": ["one", {"stars": 3.0}], "chat": chat}])
    assert data["context"] == "passages:\n    1. one\n    2. stars: 3.0"
    assert data["output"] == (
        'user:\n    Two\n    people\nassistant:\n    calls book\n    {"n": 2}\nassistant: Booked.'
    )
    form = ElementTree.parse(folder.root / "ls/config.xml")
    assert [choice.get("value") for choice in form.iter("Choice")] == scale
    assert form.find("View").get("whenChoiceValue") == "Kind"
    folder("labels", "add", export(folder, kind, (data, (1, 1, scale[1], "curt"))))
    (row,) = stored(folder)
    assert (row["label"], row["rationale"], row["output"]) == (scale[1], "curt", "Booked.")
    assert row["context"]["chat"][:2] == chat[:2]


@pytest.mark.parametrize(("scale", "cause"), [('"pairwise"', "shuffle"), ("[1, 2]", "differ")])
def test_a_batch_that_one_form_cannot_hold_is_refused(folder, scale, cause):
    configure(folder, f"[criteria.other]\nscale = {scale}\n")
    rows = folder.rows([{"output": "x", "output_a": "a", "output_b": "b"}], "in.jsonl")
    assert cause in folder("review", rows, "--label-studio", folder.root / "ls", code=2).err
    assert not (folder.root / "ls").exists()
