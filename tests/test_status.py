"""`rart status` and `rart --help`, which tell a newcomer what to run."""

import re
import shutil
import subprocess
import sys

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


def test_new_test_rows_are_counted_until_the_live_judge_is_measured_on_them(project):
    project("evaluate")
    project("rubric", "approve", "tone", "--yes")
    assert project("status", "--json").tone["unmeasured"] == 0
    project.rows(scripted.rows(groups=(6, 6, 8)))
    found = project("status", "--json").tone
    assert (found["unmeasured"], found["stage"]) == (4, "live")
    assert "has not been measured on 4 of the test rows" in found["summary"]
    project(*found["next"])
    shutil.rmtree(project.root / ".rart")
    found = project("status", "--json").tone
    assert (found["unmeasured"], found["live"]["test_rows"]) == (0, 16)


def test_a_candidate_that_a_tune_found_worse_is_advised_against(project):
    project("rubric", "approve", "tone", "--yes")
    project("rubric", "import", "tone", project.write("two.md", "Pass everything."))
    project("evaluate", "--version", 2)
    assert stage(project)[0] == "needs_approval"
    with project.store().run("tune", "tone", {"criterion": "tone"}) as run:
        run.tag("version", 2)
        run.tag("worse", "true")
    assert stage(project) == ("live", "labels add FILE --criterion tone")
    for words in (["status"], ["rubric", "approve", "tone", "--yes"]):
        assert "Version 2 did worse" in project(*words).out


def test_the_check_fails_on_each_thing_that_is_out_of_step(gated, server):
    def problem(*exports):
        (found,) = gated("status", "--check", *exports, "--json", code=1).json["problems"]
        return found

    folders = [gated.root / form for form in ("json", "python", "text", "promptfoo")]
    for folder in folders:
        gated("export", "--all", "--format", folder.name, "--out", folder)
    assert sorted(file.name for file in folders[1].iterdir()) == ["cost.py", "tone.py"]
    assert (folders[0] / "tone.json").read_text() == gated("export", "tone").out
    for file in (file for folder in folders for file in folder.iterdir()):
        file.write_bytes(file.read_bytes().replace(b"\n", b"\r\n"))
    assert "are in step" in gated("status", "--check", *folders).out

    gated.settings(model="temperature = 0.5")
    assert "parameters have been changed" in gated("status", "--check", code=1).out
    gated.settings(tune='[criteria.tone]\ninputs = ["answer"]')
    assert "inputs, scale or template" in problem()
    gated.settings()
    new = gated.write("guidelines/new.md", "Anything.")
    assert "`new` has no approved version" in problem()
    new.unlink()
    cost = folders[1] / "cost.py"
    cost.write_text(cost.read_text().replace("Judge the cost.", "Judge it."))
    assert "changed after it was exported" in problem(cost)
    cost.unlink()
    assert "has no export of `cost`" in problem(folders[1])

    gated.write("guidelines/tone.md", "Another.")
    assert "guideline has been edited since version 1 of `tone`" in problem()
    gated("rubric", "approve", "tone", "--yes")
    assert "is not version 2 of `tone`" in problem(folders[0])
    assert "not the text of any live judge" in problem(folders[2] / "tone.txt")
    (gated.root / "guidelines/cost.md").unlink()
    assert "`cost` is live, and has no guideline" in problem()
    gated("rubric", "retire", "cost", "--yes")
    gated("export", "--all", "--out", folders[0])
    assert "`cost`, which has no live version" in problem(folders[0])
    shutil.rmtree(gated.root / ".rart")
    gated("status", "--check", folders[0] / "tone.json")
    assert not server.calls and not (gated.root / ".rart").exists()


def test_exporting_all_writes_nothing_if_one_file_is_in_the_way(gated):
    own = gated.write("out/tone.py", "print('mine')")
    gated("export", "--all", "--format", "python", "--out", own.parent, code=2)
    assert list(own.parent.iterdir()) == [own] and own.read_text() == "print('mine')"
    assert "--out DIR" in gated("export", "--all", code=2).err


def test_status_reads_the_local_store_without_loading_mlflow(project):
    project("tune")
    project("rubric", "approve", "tone", "--version", 1, "--yes")
    code = "import sys; from rart.cli.main import run; run(['status']); print(*sys.modules)"
    done = subprocess.run(
        [sys.executable, "-c", code], cwd=project.root, capture_output=True, text=True
    )
    assert project("status").out.splitlines()[:3] == done.stdout.splitlines()[:3]
    assert "on 12 test rows" in done.stdout
    assert not {"mlflow", "scipy", "matplotlib"} & set(done.stdout.split())


def test_the_local_store_lists_what_mlflows_client_lists(project):
    for seed in range(3):
        project("tune", "--seed", seed)
    store, through_client = project.store(), project.store()
    through_client.server = store.uri
    store.delete(store.records("tune")[1].id)
    store.client.delete_prompt_version("trial.tone", "1")
    assert store.records("tune") == through_client.records("tune")
    assert len(store.records("tune")) == 2
    (ours,), (theirs,) = (each.prompt_versions("trial.tone") for each in (store, through_client))
    assert ours[:2] == theirs[:2] and ours.tags.items() >= theirs.tags.items()
    assert store.prompt_versions("none") == through_client.prompt_versions("none") == []
