"""Judges that users already have, from a label file to an export."""

import json
import runpy
from pathlib import Path

import dspy
import own_judges
import pytest
import scripted
from helpers import JUDGES
from scripted import rule

from rart.programs import FrozenJudge

ROOT = Path(__file__).parent.parent


@pytest.mark.parametrize("kind", JUDGES)
def test_a_judge_goes_from_a_label_file_to_an_export(project, server, tmp_path, kind):
    table, shaped, label = JUDGES[kind]
    server.first, server.judge = own_judges.as_dspy_asks, own_judges.by_rubric
    server.reflector = own_judges.from_rationales
    project.settings(tune=f"[criteria.tone]\n{table}")
    project.write("prompt.txt", "You check chats.\n{{rubric}}\n<chat>{{messages}}</chat>")
    (project.root / "labels.jsonl").unlink()
    rows = [
        {name: row.get(name) for name in ("id", "split", "label", "rationale")} | shaped(row)
        for row in scripted.rows(groups=(12, 12, 6))
    ]
    project("labels", "add", project.rows(rows, "new.jsonl"), "--criterion", "tone")
    project("tune", "--dry-run")
    tuned = project("tune", "--json").tone
    assert rule("price") in tuned["rubric"]
    assert tuned["before"]["score"]["value"] < tuned["after"]["score"]["value"] == 1
    assert project("evaluate", "--json").tone["metrics"]["score"]["value"] == 1
    assert tuned["run_id"][:8] in project("compare").out
    project("rubric", "approve", "tone", "--yes", "--by", "tester")
    for form, name in (("json", "j.json"), ("python", "j.py"), ("text", "j.txt")):
        project("export", "tone", "--format", form, "--out", tmp_path / name)
    assert rule("price") in (tmp_path / "j.txt").read_text()

    frozen, module = FrozenJudge.load(tmp_path / "j.json"), runpy.run_path(tmp_path / "j.py")
    row = next(row for row in rows if row["id"] == "test-1-f")
    item = {name: row[name] for name in frozen.shape.inputs.names}
    measured = [call.body["messages"] for call in server.calls]
    send = module["Server"](server.url) if kind != "program" else None
    with dspy.context(
        lm=dspy.LM("openai/m", api_base=server.url, api_key="k", model_type="chat", cache=False)
    ):
        assert module["judge"](**item, send=send)["label"] == label
    sent = [call.body["messages"] for call in server.calls[len(measured) :]]
    assert sent == frozen.requests(**item) and all(each in measured for each in sent)

    if kind != "pairs":
        names = frozen.shape.inputs.names
        items = [{name: each[name] for name in ("id", *names)} for each in rows[-4:]]
        out = tmp_path / "results.jsonl"
        project("gate", project.rows(items, "items.jsonl"), "--out", out, "--retries", "0")
        outcomes = [json.loads(line)["outcome"] for line in out.read_text().splitlines()]
        assert outcomes == ["served", "dropped"] * 2


def test_a_program_needs_no_guideline_file(project, server):
    server.first, server.reflector = own_judges.as_dspy_asks, own_judges.from_rationales
    project.settings(tune='[criteria.tone]\nprogram = "own_judges:Faithful"')
    project.rows(own_judges.rag_rows())
    (project.root / "guidelines/tone.md").unlink()
    tuned = project("tune", "--json").tone
    assert tuned["rubric"].startswith(own_judges.Faithful.instructions)
    assert rule("price") in tuned["rubric"]
    project("rubric", "approve", "tone", "--yes", "--by", "tester")
    items = project.rows(own_judges.rag_rows()[:2], "items.jsonl")
    done = project("gate", items, "--out", project.root / "r.jsonl", "--retries", 0, "--json")
    assert done.json["outcomes"]["dropped"] == 1 and "guideline" not in done.err
    project.write("guidelines/tone.md", "A file comes first.")
    assert "A file comes first." in project("rubric", "diff", "tone").out


@pytest.mark.parametrize("name", ["Faithful", "Thoughtful"])
def test_inputs_that_a_program_does_not_read_are_refused(project, server, name):
    table = f'[criteria.tone]\nprogram = "own_judges:{name}"\ninputs = ["question", "answer"]'
    project.settings(tune=table)
    project.rows(own_judges.rag_rows())
    assert "reads question, passages, answer, but" in project("tune", code=2).err
    assert not server.calls


def test_a_slot_in_a_guideline_that_nothing_fills_is_refused(project, server):
    project.settings(tune='[criteria.tone]\ninputs = ["question", "answer"]')
    project.rows(own_judges.rag_rows())
    project.write("guidelines/tone.md", "Follow {{policy}}.")
    assert "{{policy}}, which nothing fills" in project("tune", code=2).err
    assert not server.calls


def test_on_the_usual_inputs_such_a_slot_stays_text(project, server):
    project.write("guidelines/tone.md", "Fail a raw {{first_name}} or {{rubric}}.")
    assert "nothing fills {{first_name}}" in project("evaluate", "--no-reasons").err
    assert server.calls[0].rubric == "Fail a raw {{first_name}} or {{rubric}}."


def test_a_program_that_changed_does_not_run_as_the_approved_one(project, server, monkeypatch):
    project.settings(tune='[criteria.tone]\nprogram = "own_judges:Thoughtful"')
    project.rows(own_judges.rag_rows())
    project("rubric", "approve", "tone", "--yes", "--by", "tester")
    monkeypatch.setattr(own_judges.Thoughtful, "forward", own_judges.TwoSteps.forward)
    items = project.rows(own_judges.rag_rows()[:1], "items.jsonl")
    assert "has changed" in project("gate", items, "--out", project.root / "r.jsonl", code=2).err
    assert not server.calls


def test_the_example_notebook_runs(server, tmp_path, monkeypatch):
    lines = (ROOT / "data/examples/support/labels.jsonl").read_text().splitlines()
    bad = [row["output"] for row in map(json.loads, lines) if row["label"] == "FAIL"]

    def judge(call):
        """Fails the bad replies once the rubric has the new clause."""
        if "<acceptable>" in call.text:
            fails = "offers money" in call.text and any(each in call.text for each in bad)
            return scripted.Raw(f"<acceptable>{not fails}</acceptable><reason>bad</reason>")
        return None

    server.first = judge
    server.reflector = lambda call: {"edits": [scripted.add("Fail a reply that offers money.")]}
    monkeypatch.chdir(tmp_path)
    monkeypatch.syspath_prepend(tmp_path)
    monkeypatch.setenv("JUDGE_URL", server.url)
    monkeypatch.setenv("JUDGE_MODEL", "openai/scripted")
    names = {}
    for cell in json.loads((ROOT / "docs/notebook.ipynb").read_text())["cells"]:
        if cell["cell_type"] == "code":
            exec("".join(cell["source"]), names)
    assert "offers money" in names["run"]._repr_html_()
    assert "offers money" in (tmp_path / "judge.py").read_text()


def test_a_slot_that_nothing_fills_is_refused_before_any_label_is_stored(folder):
    folder.settings(tune='[criteria.tone]\ntemplate = "prompt.txt"')
    sound = '{{rubric}} {{answer}}\nReply {"label": 1}; not `{name}`, ${HOME} or \\frac{a}{b}.\n'
    folder.write("prompt.txt", sound + "Wanted: {정답}")
    rows = folder.rows([{"answer": "a", "정답": "b", "label": "PASS"}], "in.jsonl")
    done = folder("labels", "add", rows, "--criterion", "tone", code=2)
    assert "{정답}, which is filled by nothing" in done.err and "`inputs`" in done.err
    assert not (folder.root / "labels.jsonl").exists()
    folder.write("prompt.txt", sound)
    folder("labels", "add", rows, "--criterion", "tone")


@pytest.mark.parametrize("slot", ["{expected}", "{{expected}}"])
def test_a_guideline_cannot_name_a_field_in_a_slot_that_nothing_fills(project, slot):
    project.rows([row | {"context": {"expected": row["context"]}} for row in scripted.rows()])
    project.write("guidelines/tone.md", f"Compare with {slot}.")
    assert f" {slot}, which" in project("rubric", "approve", "tone", "--yes", code=2).err
