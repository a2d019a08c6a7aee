"""What the first release (commit 34d3161) stored still works. Never make the archive again.

That commit made `first_release.tar.xz` on the scripted server, in a folder that is gone:

- `project/`, where `tone` was approved, tuned and approved again;
- `judge.json` and `judge.py`, exports of version 2;
- `results.jsonl` from the gate on `items.jsonl`, and the judge's `requests.json` for those;
- `program.json`, a tuned `Judge` saved by DSPy.
"""

import json
import runpy
import tarfile
from pathlib import Path

import dspy
import pytest
from helpers import Folder, read
from scripted import rule

from rart.programs import FrozenJudge, Gate, Judge


@pytest.fixture
def old(tmp_path):
    with tarfile.open(Path(__file__).with_name("first_release.tar.xz")) as archive:
        archive.extractall(tmp_path, filter="data")
    return tmp_path


@pytest.fixture
def project(old, server, capsys):
    made = Folder(old / "project", server.url, capsys)
    made.settings()
    return made


def test_its_project_gates_and_exports_as_it_did(old, project, server):
    listed = project("rubric", "list", "--json").tone
    assert (listed["approved"], len(listed["versions"])) == (2, 2)
    results, items = old / "results.jsonl", old / "items.jsonl"
    before = read(results)
    assert project("gate", items, "--out", results, "--json").json["resumed"] == 2
    assert read(results) == before and not server.calls

    (project.root / ".rart/calls.sqlite").unlink()
    project("gate", items, "--out", old / "again.jsonl")
    assert [row | {"time": 0} for row in read(old / "again.jsonl")] == [
        row | {"time": 0} for row in before
    ]
    then = json.loads((old / "requests.json").read_text())
    assert asked(call.body for call in server.of("judge")) == asked(then)
    project("export", "tone", "--out", old / "new.json")
    assert FrozenJudge.load(old / "new.json") == FrozenJudge.load(old / "judge.json")


def asked(bodies):
    """The token limit is left out: it is sent under the name that the server heeds."""
    keys = ("model", "messages", "response_format", "temperature")
    return sorted(json.dumps([body[key] for key in keys]) for body in bodies)


def test_its_project_is_compared_rolled_back_and_tuned_again(project):
    assert "5272c284" in project("compare").out
    assert project("evaluate", "--json").tone["metrics"]["score"]["value"] == 1
    project("rubric", "rollback", "tone", "--yes", "--by", "tester")
    listed = project("rubric", "list", "--json").tone
    assert listed["approved"] == 1
    assert [event["version"] for event in listed["history"]] == [1, 2, 1]
    assert rule("price") in project("tune", "--json").tone["rubric"]


def test_its_exports_and_its_saved_program_still_judge(old, server):
    lm = dspy.LM(
        "openai/scripted", api_base=server.url, api_key="k", model_type="chat", cache=False
    )
    assert Gate([old / "judge.json"], lm=lm)(output="so #price").output == "so"

    module, frozen = runpy.run_path(old / "judge.py"), FrozenJudge.load(old / "judge.json")
    assert module["messages"]("장면", "a") == frozen.messages("장면", "a")

    (judge := Judge()).load(old / "program.json")
    judge.set_lm(lm)
    assert judge(context="", output="#price").label == "FAIL"
    assert judge(context="", output="#kind").label == "PASS"
