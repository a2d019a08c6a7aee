"""Ids, splits and data digests are digests of a row as it is stored, so they may never change."""

import pytest

from rart.data.benchmark import data_digest, load_benchmark
from rart.data.project import Project

ASKED = {"role": "user", "content": "A table for #?"}
SAID = {"role": "assistant", "content": "Booked for #."}
# A criterion's table, its labels, and a row's inputs, in which # stands for the row's number.
SHAPES = {
    "usual": ("", "PASS FAIL", {"context": "몇 시? #", "output": "At #."}),
    "no context": ("", "PASS FAIL", {"context": "", "output": "At #."}),
    "object": ("", "PASS FAIL", {"context": {"z": "#", "a": [1]}, "output": "At #."}),
    "graded": ("scale = [1, 2, 3]", "1 2 3", {"context": "Q#", "output": "At #."}),
    "named": (
        'inputs = ["question", "passages", "answer"]',
        "PASS FAIL",
        {"question": "Q#", "passages": ["P#", "é"], "answer": '{"at":#}'},
    ),
    "as MLflow names them": (
        'inputs = ["inputs", "outputs"]',
        "PASS FAIL",
        {"inputs": {"q": "Q#"}, "outputs": "At #."},
    ),
    "chat": ('inputs = ["messages"]', "PASS FAIL", {"messages": [ASKED, SAID]}),
    "data": ('inputs = ["task", "plan"]', "PASS FAIL", {"task": "T#", "plan": {"z": "#", "a": 1}}),
    "pair": ('scale = "pairwise"', "A B", {"context": "Q#", "output_a": "네 #", "output_b": '"#"'}),
    "named pair": (
        'scale = "pairwise"\ninputs = ["question", "output_b", "output_a"]',
        "A B",
        {"question": "Q#", "output_b": "No #", "output_a": [ASKED, SAID]},
    ),
}
# The first row's id, the splits as added, the splits where none is written, and the data digest.
PINNED = {
    "usual": (
        "b9ba2420da3a",
        "TrTrTrVaTeTeTrTrTeTrVaTe",
        "TrTeTrTrTeTrTrTrTeTrTeTe",
        "fedb28fe96b7e393",
    ),
    "no context": (
        "59e902275c2e",
        "TeTrVaTrTrTeTrVaTrTrTeTe",
        "TeTrVaTrTrTrTeTrTrVaTrTr",
        "d2ee0201b213d839",
    ),
    "object": (
        "11e647fa292c",
        "TrVaTrTeVaTeTeTrTrTrTeTr",
        "TrTrVaTrTrTeTrTrTeTeTeTr",
        "e4e3ea9a1aa481ae",
    ),
    "graded": (
        "ab205fa303a8",
        "TrVaTeVaTrTrTrTeVaTeTrTr",
        "TrTrVaTrTrTeTeTrVaTeTeVa",
        "ecc2d0b80ee5ab17",
    ),
    "named": (
        "446e5993f28d",
        "TrTrTrTrTeTrTrVaTeTeVaTe",
        "TeTeTrTrVaVaTrTrTrTeTrVa",
        "337161de5d1249a2",
    ),
    "as MLflow names them": (
        "a2b781a51c28",
        "TeTrTrTeTrTeVaTrTeVaTrTr",
        "TeTrVaVaTeTrVaVaTrTrTeTr",
        "bed4327068928b7b",
    ),
    "chat": (
        "536ce33eb2a3",
        "TeTrTrTrTrTeVaTrTeTeTrVa",
        "TrVaVaTrTrTeTrTrTrTeTrVa",
        "2d881e50578e5222",
    ),
    "data": (
        "1b6df026719f",
        "TeTrTrTeTrVaTeTrVaTeTrTr",
        "TeTrTrTrTrTrTrTeTrTeTeTr",
        "e10ff614508fb246",
    ),
    "pair": (
        "1f191586813c",
        "TrTrTrTrTeTrVaTeTrVaTeTe",
        "TrTrVaTrTrTeTeTrVaTeTeVa",
        "e5288c74edef25b4",
    ),
    "named pair": (
        "9cdbdc85c271",
        "TeTrVaTrTrTeTrTeTeTrTrVa",
        "TrTrTrTeTeTeTrTeTrVaTeVa",
        "70b83b990298c19f",
    ),
}


def numbered(value, number):
    if isinstance(value, dict):
        return {name: numbered(each, number) for name, each in value.items()}
    if isinstance(value, list):
        return [numbered(each, number) for each in value]
    return value.replace("#", str(number)) if isinstance(value, str) else value


def added(folder, name):
    table, labels, inputs = SHAPES[name]
    folder.settings(tune=f"[criteria.tone]\n{table}")
    given = zip(range(12), labels.split() * 6, strict=False)
    rows = [numbered(inputs, n) | {"label": label, "rationale": f"Why {n}"} for n, label in given]
    folder("labels", "add", folder.rows(rows, "in.jsonl"), "--criterion", "tone")
    return load_benchmark(Project.open(folder.root))


@pytest.mark.parametrize("name", SHAPES)
def test_ids_splits_and_digests_are_those_of_earlier_releases(folder, name):
    rows = added(folder, name)
    folder.rows([row.stored() | {"split": None} for row in rows])
    drawn = load_benchmark(Project.open(folder.root))
    splits = ("".join(row.split[:2].title() for row in each) for each in (rows, drawn))
    assert (rows[0].id, *splits, data_digest(rows)) == PINNED[name]


@pytest.mark.parametrize("name", SHAPES)
def test_a_row_gives_back_its_inputs_as_they_came_and_in_the_judges_order(folder, name):
    given = [list(numbered(SHAPES[name][2], n).items()) for n in range(12)]
    assert [list(row.inputs.items()) for row in added(folder, name)] == given


@pytest.mark.parametrize(("name", "shown"), [("pair", '네 0 / "0"'), ("chat", "Booked for 0.")])
def test_people_are_shown_the_judged_texts_and_not_their_stored_form(folder, name, shown):
    assert added(folder, name)[0].preview == shown
