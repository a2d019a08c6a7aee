"""Benchmarks in which many outputs answer the same few questions."""

import scripted

from rart.data.benchmark import load_benchmark
from rart.data.project import Project


def exam(folder, splits):
    rows = [
        {
            "id": f"answer-{at}",
            "criterion": "tone",
            "context": f"Question {at % 2}",
            "output": f"Answer number {at // 2}",
            "label": "PASS" if at % 4 < 2 else "FAIL",
        }
        | ({"split": splits[at // 2 % 3]} if splits else {})
        for at in range(60)
    ]
    return folder.rows(rows, "exam.jsonl")


def allow(folder):
    with (folder.root / "rart.toml").open("a") as settings:
        settings.write("\n[labels]\nfew_contexts = true\n")


def test_given_splits_may_share_a_context_only_if_the_settings_say_so(folder):
    path = exam(folder, ["train", "validation", "test"])
    assert "few_contexts = true" in folder("labels", "add", path, code=2).err
    allow(folder)
    folder("labels", "add", path)
    assert len(load_benchmark(Project.open(folder.root))) == 60
    assert "among_few" not in (folder.root / "labels.jsonl").read_text()
    assert folder("labels", "add", path, "--json").json["unchanged"] == 60


def test_each_question_reaches_every_split_and_each_output_only_one(folder):
    allow(folder)
    folder("labels", "add", exam(folder, None))
    rows = load_benchmark(Project.open(folder.root))
    assert len({(row.context, row.split) for row in rows}) == 6
    assert len({(row.output, row.split) for row in rows}) == 30


def test_a_tune_says_when_its_test_rows_come_from_few_groups(project):
    assert "share only" not in project("tune", "--dry-run").err
    project.rows([row | {"group": row["split"]} for row in scripted.rows()])
    assert "The 12 test rows share only 1 group" in project("tune", "--dry-run").err
