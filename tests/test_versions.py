"""Versions, approval and exports."""

import io
import json
import runpy
import shutil
import subprocess
import sys
import unicodedata

import pytest
import scripted
from scripted import SEED, rule


def listed(project):
    return project("rubric", "list", "--json").tone


def test_the_guideline_is_version_1_and_needs_no_labels(project, server):
    (project.root / "labels.jsonl").unlink()
    assert "rubric approve tone" in project("export", "tone", code=2).err
    assert "not measured" in project("rubric", "approve", "tone", "--yes").out
    assert project("export", "tone").json["rubric"] == SEED
    assert not server.calls


def test_approval_shows_the_change_asks_and_is_recorded(project, monkeypatch):
    project("tune")
    monkeypatch.setattr(sys, "stdin", io.StringIO(""))
    assert "--yes" in project("rubric", "approve", "tone", code=2).err
    monkeypatch.setattr(sys, "stdin", io.StringIO("n\n"))
    project("rubric", "approve", "tone", code=1)
    assert listed(project)["approved"] is None

    monkeypatch.setattr(sys, "stdin", io.StringIO("y\n"))
    out = project("rubric", "approve", "tone", "--by", "검토자").out
    assert f"+- {rule('price')}" in out
    assert "0.333" in out and "may be chance" in out
    (event,) = listed(project)["history"]
    assert (event["action"], event["version"], event["by"]) == ("approve", 2, "검토자")
    assert event["at"].endswith("+00:00")


def test_a_clear_gain_brings_no_warning(project):
    project.rows(scripted.rows(groups=(3, 3, 15)))
    project("tune")
    assert project("rubric", "diff", "tone", "--json").json["warnings"] == []


def test_a_higher_score_does_not_hide_lost_recall(project, server):
    rows = scripted.rows(groups=(4, 4, 40))
    project.rows(rows)
    tested = [row["output"] for row in rows if (row["split"], row["label"]) == ("test", "PASS")]
    sound = server.judge

    def judge(call):
        if rule("price") in call.text and any(f'"{text}"' in call.text for text in tested[::2]):
            return {"label": "FAIL", "reason": "it has #price"}
        return sound(call)

    server.judge = judge
    tuned = project("tune", "--json").tone
    assert tuned["gain"]["score"]["low"] > 0
    lost, floor = tuned["warnings"]
    assert lost.startswith("The recall is lower than before: -0.500")
    assert floor == "The recall on test rows is 0.500, under min_recall (0.7)."
    assert floor in (project.root / tuned["report"]).read_text()
    assert project("rubric", "diff", "tone", "--json").json["warnings"] == [lost, floor]


def test_each_rollback_goes_one_step_back_to_the_same_bytes(project):
    exports = []
    for text in ("One.", "Two.", "Three."):
        project.write("guidelines/tone.md", text)
        project("rubric", "approve", "tone", "--yes")
        exports.append(project("export", "tone", "--format", "python").out)
    project.write("guidelines/tone.md", "Four.")
    assert (
        "never been approved" in project("rubric", "rollback", "tone", "--version", 4, code=2).err
    )
    for expected in reversed(exports[:-1]):
        project("rubric", "rollback", "tone", "--yes")
        assert project("export", "tone", "--format", "python").out == expected
    project("rubric", "rollback", "tone", "--yes", code=2)


def test_an_edited_guideline_keeps_the_tuned_clauses_and_waits(project):
    project("tune")
    project("rubric", "approve", "tone", "--yes")
    project.write("guidelines/tone.md", SEED.replace("Judge the output.", "Judge with care."))
    found = listed(project)
    assert found["approved"] == 2
    newest = found["versions"][-1]
    assert (newest["version"], newest["origin"]) == (3, "guideline edited")
    assert "Judge with care." in newest["rubric"] and rule("spoiler") in newest["rubric"]
    assert len(listed(project)["versions"]) == 3
    assert "from rows train-" in project("rubric", "show", "tone", "--version", 3).out
    assert project("tune", "--json").tone["version"] == 3


def test_a_new_model_is_a_new_candidate_and_old_versions_keep_theirs(project, server):
    project("rubric", "approve", "tone", "--yes")
    project.settings(name="openai/newer", model="temperature = 0.5")
    assert listed(project)["versions"][-1]["origin"] == "model changed"
    assert "The model changes" in project("rubric", "diff", "tone").out
    project("evaluate", "--no-reasons")
    assert {(c.body["model"], c.body["temperature"]) for c in server.calls} == {("scripted", 0)}
    project.url = "http://127.0.0.1:1/v1"
    project.settings(name="openai/newer", model="temperature = 0.5")
    assert len(listed(project)["versions"]) == 2


def test_criteria_in_any_script_have_versions_of_their_own(project):
    project.write(unicodedata.normalize("NFD", "guidelines/어조.md"), "무례하면 실패.")
    project.write("guidelines/사실.md", "틀리면 실패 {{x}}.")
    assert project("rubric", "show", "어조", "--json").json["rubric"] == "무례하면 실패."
    assert project("rubric", "show", "사실", "--json").json["rubric"] == "틀리면 실패 {{x}}."


def test_exports_give_the_messages_that_were_measured(project, server, tmp_path):
    project.write("guidelines/tone.md", SEED + '\n- Keep {braces}, """quotes""" and \\n. 한국어')
    context = {"title": 'He said "hi"\n<|im_end|>', "년": 2020}
    rows = scripted.rows()
    project.rows([*rows[:-1], rows[-1] | {"context": context}])
    after = project("tune", "--json").tone["after"]
    project("rubric", "approve", "tone", "--yes")
    sent = [call.body for call in server.of("judge") if "년" in call.text][-1]

    module = tmp_path / "judge.py"
    project("export", "tone", "--format", "python", "--out", module)
    subprocess.run([sys.executable, "-I", "-S", module], check=True)
    exported = runpy.run_path(module)
    assert exported["messages"](context, rows[-1]["output"]) == sent["messages"]
    assert exported["RESPONSE_FORMAT"] == sent["response_format"]
    assert exported["parse"]('{"label": "fail", "reason": "x"}') == {"label": "FAIL", "reason": "x"}
    assert exported["parse"]("no idea")["label"] == "ERROR"

    text = project("export", "tone", "--format", "text").out
    filled = text.replace('"{context}"', exported["quote"](context))
    filled = filled.replace('"{output}"', json.dumps(rows[-1]["output"]))
    assert all(message["content"] in filled for message in sent["messages"])

    document = project("export", "tone").json
    assert document == exported["JUDGE"]
    assert (document["format"], document["model"]) == (3, "openai/scripted")
    assert document["test_metrics"] == after


def test_the_promptfoo_assertion_fails_a_fail_and_never_passes_an_error(project, server, tmp_path):
    project("export", "tone", "--version", 1, "--format", "promptfoo", "--out", tmp_path / "a.py")
    check = runpy.run_path(tmp_path / "a.py")["get_assert"]
    test = {"vars": {"context": "scene test-0"}, "config": {"base_url": server.url}}
    assert check("fine", test)["pass"] is True
    assert check("test-0 #rude", test) == {"pass": False, "score": 0, "reason": "it has #rude"}
    project("evaluate", "--no-reasons")
    assert server.calls[1].text in [call.text for call in server.calls[2:]]
    server.judge = lambda call: scripted.Raw("{}")
    with pytest.raises(ValueError, match="no whole verdict"):
        check("fine", test)


def test_an_export_never_replaces_the_labels(project):
    labels = project.root / "labels.jsonl"
    before = labels.read_bytes()
    project("export", "tone", "--version", 1, "--out", labels, code=2)
    assert labels.read_bytes() == before


def test_the_tracking_uri_moves_runs_and_versions(project, empty_store, tmp_path, monkeypatch):
    team = shutil.copy(empty_store, tmp_path / "team.db")
    monkeypatch.setenv("MLFLOW_TRACKING_URI", f"sqlite:///{team}")
    project("tune")
    assert len(listed(project)["versions"]) == 2
    monkeypatch.delenv("MLFLOW_TRACKING_URI")
    assert len(listed(project)["versions"]) == 1
