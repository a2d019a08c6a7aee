"""A label means what its giver meant, and only a person's measures."""

import pytest
import scripted
from helpers import stored

from rart.data.benchmark import load_benchmark
from rart.data.project import Project
from rart.data.readers.read_options import BY_MODEL, ReadOptions
from rart.lifecycle.labelling.batch import Batch
from rart.lifecycle.labelling.ratings import Ratings


def add(folder, text, *flags, criterion="tone", code=0):
    file = folder.write("a.csv", text)
    return folder("labels", "add", file, "--criterion", criterion, *flags, code=code)


def labels(folder):
    return [row["label"] for row in stored(folder)]


@pytest.mark.parametrize(
    ("column", "criterion"),
    [
        ("hallucinated", "hallucinated"),
        ("isToxic", "tone"),
        ("Not grounded?", "tone"),
        ("label", "unsafe"),
    ],
)
def test_a_column_named_for_a_fault_is_asked_about(folder, column, criterion):
    text, flags = f"output,{column}\na,no\nb,yes\nc,TRUE\nd,n\n", ["--map", f"label={column}"]
    assert "the bad value?" in add(folder, text, *flags, criterion=criterion, code=2).err
    done = add(folder, text, *flags, "--fail", "yes", criterion=criterion)
    assert labels(folder) == ["PASS", "FAIL", "FAIL", "PASS"]
    assert f"is FAIL, from `yes` in `{column}`" in done.out


@pytest.mark.parametrize(
    ("column", "criterion"),
    [("spoiler_free", "tone"), ("No errors", "tone"), ("passed", "toxicity"), ("ok", "toxicity")],
)
def test_a_column_named_for_a_virtue_is_not(folder, column, criterion):
    add(folder, f"output,{column}\na,no\nb,yes\n", "--map", f"label={column}", criterion=criterion)
    assert labels(folder) == ["FAIL", "PASS"]


@pytest.mark.parametrize(
    ("answer", "read"), [("true", ["FAIL", "PASS"]), ("false", ["PASS", "FAIL"])]
)
def test_rationales_on_the_true_rows_are_asked_about(folder, answer, read):
    text = "output,label,comment\na,true,It shouts.\nb,false,\n"
    assert "--fail true or --fail false" in add(folder, text, code=2).err
    add(folder, text, "--fail", answer)
    assert labels(folder) == read


@pytest.mark.parametrize("column", ["Expert comment", "Reviewer's notes", "What went wrong?"])
def test_a_raters_column_is_the_rationale(folder, column):
    done = add(folder, f"output,label,{column},finish_reason\na,pass,,stop\nb,fail,Curt.,stop\n")
    assert [row["rationale"] for row in stored(folder)] == ["", "Curt."]
    assert 'will not see: "Curt."' in done.out and "--map context" not in done.err


@pytest.mark.parametrize(("column", "cell"), [("메모", ""), ("Kim's remarks", "Fine.")])
def test_no_column_that_gives_the_answer_away_is_offered_as_context(folder, column, cell):
    text = f"output,label,{column},gpt,plan\na,pass,{cell},PASS,pro\nb,fail,Curt.,FAIL,pro\n"
    done = add(folder, text, "--json")
    assert done.json["unseen"] == ["plan"] and f"rationale={column[:2]}" in done.err
    add(folder, text, "--map", f"rationale={column}")
    assert stored(folder)[1]["rationale"] == "Curt."


def test_one_id_for_two_texts_is_refused(folder):
    error = add(folder, "id,output,label\nx,a,pass\nx,b,pass\n", code=2).err
    assert "line 3" in error and "line 2" in error and "--map id" in error


def test_a_chat_with_no_last_reply_is_counted_and_stops_nothing(folder):
    turns = [{"role": role, "content": role} for role in ("user", "assistant", "user")]
    rows = [{"messages": turns[:size], "label": "pass"} for size in (3, 2)]
    file = folder.rows(rows, "a.jsonl")
    done = folder("labels", "add", file, "--criterion", "tone", "--json").json
    assert done["skipped"] == {"its chat does not end with the assistant's reply": 1}
    assert [row["output"] for row in stored(folder)] == ["assistant"]


MANY = "id,output,label,source\n" + "".join(f"{n},o{n},fail,model\n" for n in range(20))


def test_a_models_labels_come_in_only_if_asked_for_and_then_only_train(folder):
    assert f"20 skipped: {BY_MODEL}" in add(folder, MANY, code=2).err
    add(folder, MANY, "--model-labels")
    assert [row.split for row in load_benchmark(Project.open(folder.root))] == ["train"] * 10
    found = folder("labels", "stats", "--json").tone
    assert (found["n"], found["model_labels"]) == (0, {"n": 20, "train": 10})


def test_stored_labels_from_promptfoos_assertions_measure_nothing(project):
    rows = scripted.rows()
    tested = [row for row in rows if row["split"] == "test"]
    tested[0]["source"] = "promptfoo assertions"
    project.rows(rows)
    assert project("evaluate", "--json").tone["n"] == len(tested) - 1


def test_a_persons_label_replaces_a_models_and_never_the_reverse(folder):
    add(folder, MANY.replace(",model", ",production"), "--source", "model")
    before = stored(folder)
    project = Project.open(folder.root)
    batch = Batch.read(project, project.labels, ReadOptions(), [])
    with Ratings.open(out := folder.root / "mine.jsonl") as ratings:
        for item in batch.items.values():
            ratings.add("kim", item, {"label": "PASS"})
    folder("labels", "add", out)
    add(folder, MANY, "--model-labels", "--relabel")
    assert [(row.split, row.label, row.source) for row in load_benchmark(project)] == [
        (row["split"], "PASS", None) for row in before
    ]
