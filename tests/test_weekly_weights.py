"""A weekly sample favours what the judge failed, and no figure is flattered by that."""

import shutil
from dataclasses import replace

import pytest
from helpers import read

from rart.lifecycle import evaluation


@pytest.fixture
def sampled(project):
    """An app that is 80% good, a judge that catches half of the rest, and one week's labels."""
    project("rubric", "approve", "tone", "--yes")
    project.rows([])
    marks = ["#rude", "#price"] + ["#kind"] * 8
    items = [{"id": n, "context": f"scene {n}", "output": marks[n % 10]} for n in range(600)]
    results, sample = project.root / "results.jsonl", project.root / "week.jsonl"
    project("gate", project.rows(items, "app.jsonl"), "--out", results, "--retries", 0)
    project("monitor", "sample", results, "--out", sample, "--size", 240)
    ratings = [
        row | {"rater": rater, "label": "PASS" if row["output"] == "#kind" else "FAIL"}
        for row in read(sample)
        for rater in "abc"
    ]
    project("monitor", "drift", project.rows(ratings, "week.ratings.jsonl"), code=1)
    project.rows([row | {"split": "test"} for row in read(project.root / "labels.jsonl")])
    project.rows([item | {"context": f"new {item['id']}"} for item in items[:100]], "new.jsonl")
    return project


def measured(project):
    found = project("evaluate", "--json").tone
    project("rubric", "approve", "tone", "--version", 1, "--yes")
    return found["metrics"]["specificity"]["value"]


def checked(project):
    return project("measure", project.root / "new.jsonl", "--fail-under", 0.85, "--json", code=1)


def test_the_judge_and_the_app_get_their_true_rates(sampled):
    assert measured(sampled) == pytest.approx(0.5, abs=0.1)
    shutil.rmtree(sampled.root / ".rart")
    assert checked(sampled).tone["corrected"]["value"] == pytest.approx(0.8, abs=0.04)


def test_figures_that_were_stored_unweighted_are_worked_out_again_or_dropped(sampled, monkeypatch):
    rows, record = read(sampled.root / "labels.jsonl"), evaluation.test_record
    sampled.rows([row | {"chance": None} for row in rows])
    monkeypatch.setattr(evaluation, "test_record", lambda *a: replace(record(*a), weighted=False))
    assert measured(sampled) > 0.75
    sampled.rows(rows)
    assert checked(sampled).tone["corrected"]["value"] == pytest.approx(0.8, abs=0.04)

    shutil.rmtree(sampled.root / ".rart")
    refused = checked(sampled)
    assert refused.tone["corrected"]["value"] is None
    assert "rart evaluate tone --version 1" in refused.err
