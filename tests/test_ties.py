"""Raters' ties are kept, counted and settled."""

import json

from fastapi.testclient import TestClient
from helpers import answers, stored
from hypothesis import given, settings
from hypothesis import strategies as st

VOTES = ["x a PASS", "x b PASS", "y a PASS", "y b FAIL"]


def ties(folder):
    path = folder.root / "ties.jsonl"
    return [json.loads(line) for line in path.read_bytes().splitlines()] if path.exists() else []


def test_a_tie_counts_against_the_raters_agreement(folder):
    for _ in range(2):
        answers(folder, *VOTES)
    found = folder("labels", "stats", "--json").tone
    assert (found["n"], found["ties"], found["agreement"]["pairwise"]) == (1, 1, 0.5)
    assert "agree on 1 of 2" in folder("labels", "stats").out


def test_one_more_rating_settles_a_tie(folder):
    answers(folder, *VOTES)
    assert answers(folder, "y c FAIL")["added"] == 1
    row = stored(folder)[1]
    assert (row["label"], row["rationale"], len(row["ratings"])) == ("FAIL", "b", 3)
    assert not ties(folder)


def test_the_owner_settles_a_tie_on_the_page(folder, monkeypatch):
    def settle(app, listener):
        listener.close()
        (link,) = [word for word in folder._capsys.readouterr().out.split() if "http:" in word]
        page = TestClient(app)
        (listed,) = page.get(f"{link}batch").json()["items"]
        item = page.get(url := f"{link}items/{listed['key']}").json()
        assert [(r["rater"], r["label"]) for r in item["ratings"]] == [("a", "PASS"), ("b", "FAIL")]
        said = {"label": "FAIL", "rationale": "Curt.", "guideline": ""}
        assert page.post(url, json=said).is_success

    monkeypatch.setattr("rart.web.guards.run_server", settle)
    answers(folder, *VOTES)
    folder("review", folder.root / "ties.jsonl", "--port", 0)
    folder("labels", "add", folder.root / "ties.ratings.jsonl")
    row = stored(folder)[1]
    assert (row["label"], row["rationale"], len(row["ratings"])) == ("FAIL", "Curt.", 2)
    again = answers(folder, *VOTES)
    assert (again["unchanged"], again["conflicts"], ties(folder)) == (2, [], [])
    assert folder("labels", "stats", "--json").tone["agreement"]["pairwise"] == 0.5


@settings(max_examples=15)
@given(st.lists(st.tuples(*[st.sampled_from(["PASS", "FAIL"])] * 2), min_size=1, max_size=4))
def test_two_raters_files_give_the_same_one_at_a_time_as_together(folder, panels):
    def outcome(*files):
        for name in ("labels.jsonl", "ties.jsonl"):
            folder.write(name, "")
        for votes in files:
            answers(folder, *votes)
        return {row["id"]: row["label"] for row in stored(folder)}, [t["id"] for t in ties(folder)]

    a, b = ([f"{n} {'ab'[at]} {p[at]}" for n, p in enumerate(panels)] for at in (0, 1))
    agreed = {str(n): p[0] for n, p in enumerate(panels) if p[0] == p[1]}
    tied = [str(n) for n, p in enumerate(panels) if p[0] != p[1]]
    assert outcome(a + b) == outcome(a, b) == outcome(b, a) == (agreed, tied)


def test_a_row_keeps_its_split_through_a_tie(folder):
    answers(folder, *(f"{n} a PASS" for n in range(10)))
    before = {row["id"]: row["split"] for row in stored(folder)}
    answers(folder, *(f"{n} b FAIL" for n in range(10)))
    answers(folder, *(f"{n} c {'PASS' if n % 2 else 'FAIL'}" for n in range(10)))
    assert {row["id"]: row["split"] for row in stored(folder)} == before


def test_the_import_says_which_answers_are_to_a_text_that_was_corrected(folder, monkeypatch):
    def batch(text):
        return folder.rows([{"id": "1", "output": text}, {"id": "2", "output": "x"}], "in.jsonl")

    def rate_and_correct(app, listener):
        listener.close()
        (link,) = [word for word in folder._capsys.readouterr().out.split() if "http:" in word]
        page = TestClient(app)
        for item in page.get(f"{link}batch").json()["items"]:
            said = {"label": "PASS", "rationale": "", "guideline": ""}
            assert page.post(f"{link}items/{item['key']}", json=said).is_success
        batch("corrected")

    monkeypatch.setattr("rart.web.guards.run_server", rate_and_correct)
    folder("review", batch("first"), "--port", 0)
    add = "labels", "add", folder.root / "in.ratings.jsonl"
    assert "corrected afterwards, and is yet to be rated again" in folder(*add).out
    assert [row["id"] for row in stored(folder)] == ["2"]
    monkeypatch.setattr("rart.web.guards.run_server", lambda app, listener: listener.close())
    folder("review", batch("first"), "--port", 0)
    assert not folder(*add, "--json").json["skipped"]
    assert [row["output"] for row in stored(folder)] == ["x", "first"]
