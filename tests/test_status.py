"""`rart status` and `rart --help`, which tell a newcomer what to run."""

import re
import shutil

import scripted

from rart.cli.main import rart


def stage(folder):
    found = folder("status", "--json").tone
    return found["stage"], " ".join(found["next"])


def test_a_project_with_nothing_is_told_how_to_begin(folder):
    (folder.root / "guidelines/tone.md").unlink()
    assert "no criterion yet" in folder("status").out
    assert folder("status", "--json").json["criteria"] == {}


def test_the_first_steps_need_no_store_and_no_model(folder, server):
    assert stage(folder) == ("needs_labels", "labels add FILE --criterion tone")
    folder.rows(scripted.rows(groups=(1, 0, 6)))
    assert "too few labels" in folder("status").out
    rows = scripted.rows()
    del rows[1]["rationale"]
    folder.rows(rows)
    assert stage(folder) == ("needs_tuning", "tune tone")
    out = folder("status").out
    assert "18 FAIL, 18 PASS; 1 with the rationale missing" in out
    assert f"rart -C '{folder.root}' tune tone" in out
    (folder.root / "guidelines/tone.md").unlink()
    assert stage(folder) == ("needs_guideline", "labels draft tone")
    assert not (folder.root / ".rart").exists() and not server.calls


def test_each_next_command_leads_to_the_next_stage(project, server):
    def follow(expected, *more):
        calls = len(server.calls)
        found, words = stage(project)
        assert (found, len(server.calls)) == (expected, calls)
        project(*words.split(), *more)

    follow("needs_tuning")
    follow("needs_approval", "--yes", "--by", "민수")
    assert stage(project) == ("live", "gate ITEMS --out results.jsonl --criterion tone")
    assert re.search(
        r"version 2, approved by 민수 on .*accuracy 1.000 .* on 12 test rows", project("status").out
    )

    project.write("guidelines/tone.md", scripted.SEED + "\n- Be fair.")
    follow("edited")
    follow("needs_measuring")
    follow("needs_approval", "--yes")
    assert project("status", "--json").tone["live"]["version"] == 3

    project.write("guidelines/tone.md", scripted.SEED)
    project("rubric", "rollback", "tone")
    assert stage(project)[0] == "live" and "version 2, restored by" in project("status").out

    project.write(".rart/mlflow.db", b"damaged" * 100)
    found = project("status", "--json")
    assert found.tone["stage"] == "live" and "damaged" in found.json["warnings"][0]

    shutil.rmtree(project.root / ".rart")
    project.root.joinpath("labels.jsonl").unlink()
    clone = project("status", "--json").tone
    assert (clone["stage"], clone["live"]["test_rows"]) == ("live", 12)
    assert not (project.root / ".rart").exists()

    project.settings(name="openai/another")
    assert "model has been changed" in project("status").out
    project("rubric", "retire", "tone", "--yes")
    assert stage(project) == ("retired", "")


def test_a_tune_that_changes_nothing_is_not_asked_for_again(project, server):
    server.reflector = lambda call: {"edits": []}
    project.settings(tune="max_rounds = 1")
    project("tune")
    assert stage(project) == ("needs_approval", "rubric approve tone --version 1")
    project("rubric", "approve", "tone", "--yes")
    assert stage(project)[0] == "live"


def test_help_lists_each_command_once_under_its_job_with_the_main_path_first(folder):
    out = folder("--help").out
    listed = re.findall(r"(?m)^  ([a-z][a-z-]+)  ", out)
    assert sorted(listed) == sorted(rart.commands)
    assert listed[:5] == ["demo", "init", "status", "labels", "tune"]
    assert "Start here:" in out and "..." not in out.partition("Start here:")[2]


def test_grades_are_counted_by_name_and_a_pairwise_judge_is_not_sent_to_the_gate(project):
    scales = '[criteria.tone]\nscale = "pairwise"\n[criteria."정확성"]\nscale = ["틀림", "맞음"]'
    project.settings(tune=scales)
    project.write("guidelines/정확성.md", "사실과 맞아야 한다.")
    project.rows([{"criterion": "정확성", "id": "1", "output": "글", "label": "틀림"}])
    project("rubric", "approve", "tone", "--yes")
    assert stage(project) == ("live", "export tone")
    out = project("status").out
    assert "1 틀림, 0 맞음; 1 with the rationale missing" in out and "no test figures" in out
