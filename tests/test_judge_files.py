"""The approved judge travels in git, with real git."""

import json
import shutil
import subprocess
import sys
from pathlib import Path

import pytest
import scripted
from helpers import Folder, commit, git, give_store
from scripted import SEED, rule

from rart.cli.main import run
from rart.data.errors import InputError
from rart.data.project import Project
from rart.lifecycle import approval
from rart.lifecycle.serving.approved_gate import ApprovedGate
from rart.lifecycle.workspace import Workspace
from rart.programs import FrozenJudge
from rart.programs.gate_spec import Writer


@pytest.fixture
def clone(project, tmp_path, capsys):
    def make(*flags):
        git(project, "clone", "-q", *flags, ".", str(tmp_path / "clone"))
        return Folder(tmp_path / "clone", project.url, capsys)

    return make


def marked(folder):
    """The rubric that MLflow shows as approved."""
    return folder.store().client.get_prompt_version_by_alias("trial.tone", "approved").template


def approve_text(folder, text):
    folder("rubric", "import", "tone", folder.write("../rubric.md", text))
    folder("rubric", "approve", "tone", "--yes")


def test_a_fresh_clone_has_the_same_judges_and_needs_no_store(project, clone, server, empty_store):
    project("rubric", "approve", "tone", "--yes")
    after = project("tune", "--json").tone["after"]
    first = project("export", "tone", "--format", "python").out
    project("rubric", "approve", "tone", "--yes", "--by", "검토자")
    second = project("export", "tone", "--format", "python").out
    measured = {call.sent for call in server.of("judge")}
    commit(project)

    other = clone("-c", "core.autocrlf=true")
    assert b"\r\n" in (other.root / "judges/tone.json").read_bytes()
    assert other("export", "tone", "--format", "python").out == second
    assert other("export", "tone", "--format", "python", "--version", 1).out == first
    live = approval.approved_judge(Workspace(Project.open(other.root)), "tone")
    assert FrozenJudge.load(other.root / "judges/tone.json").digest == live.judge.digest
    assert (live.confusion["FAIL"]["FAIL"], live.confusion["PASS"]["PASS"]) == (6, 6)
    assert len(live.test_ids) == 12 and all(id_.startswith("test-") for id_ in live.test_ids)
    assert not (other.root / ".rart").exists()

    item = {"id": 1, "context": "scene test-1", "output": "test-1 #price"}
    words = [
        "gate",
        other.rows([item], "in.jsonl"),
        "--out",
        other.root / "o.jsonl",
        "--retries",
        0,
    ]
    code = (
        "import sys; from rart.cli.main import run\n"
        "assert not run(sys.argv[1:]) and not run([*sys.argv[1:3], 'export', 'tone'])\n"
        "assert 'mlflow' not in sys.modules"
    )
    subprocess.run([sys.executable, "-c", code, "-C", other.root, *map(str, words)], check=True)
    assert server.calls[-1].sent in measured
    assert json.loads((other.root / "o.jsonl").read_text())["outcome"] == "dropped"

    other("rubric", "rollback", "tone", "--yes")
    assert other("export", "tone", "--format", "python").out == first
    assert not (other.root / ".rart/mlflow.db").exists()

    git(other, "checkout", "HEAD", "--", "judges")
    give_store(other, empty_store)
    found = other("evaluate", "--json").tone
    assert (found["version"], found["metrics"]) == (2, after)
    tuned = other("tune", "--json").tone
    assert (tuned["version"], tuned["before"]) == (2, after)
    assert not git(other, "status", "--short", "judges")


def test_two_approvals_conflict_readably_and_numbers_stay_apart(project, clone, empty_store):
    project("rubric", "approve", "tone", "--yes")
    commit(project)
    other = clone()
    give_store(other, empty_store)
    theirs = f"{SEED}\n- {rule('dull')}"
    approve_text(other, theirs)
    commit(other)
    ours = project("tune", "--json").tone
    project("rubric", "approve", "tone", "--yes")
    commit(project)
    assert ours["version"] == other("export", "tone").json["version"] == 2

    git(project, "fetch", "-q", str(other.root), "main:theirs")
    git(project, "merge", "theirs", code=1)
    page = (project.root / "judges/tone.md").read_text()
    assert page.startswith(f"{SEED}\n<<<<<<< HEAD\n- {rule('price')}")
    assert page.endswith(f"=======\n- {rule('dull')}\n>>>>>>> theirs\n")
    for words in (["export", "tone"], ["rubric", "approve", "tone", "--yes"], ["evaluate"]):
        assert "two branches each approved" in project(*words, code=2).err
    git(project, "checkout", "theirs", "--", "judges/tone.json")
    assert "tone.md has git's conflict markers" in project("export", "tone", code=2).err
    git(project, "checkout", "theirs", "--", "judges/tone.md")

    assert project("export", "tone", "--version", 2).json["rubric"] == theirs
    done = project("rubric", "list", "--json")
    assert "what was version 2 here is now version 3" in done.err
    rubrics = {each["version"]: each["rubric"] for each in done.tone["versions"]}
    assert rubrics == {1: SEED, 2: theirs, 3: ours["rubric"]}
    assert not done.tone["warnings"] and marked(project) == theirs
    assert [each.tags["version"] for each in project.store().records("tune")] == ["3"]
    project("evaluate", "--version", 2, "--no-reasons")
    assert (
        project("rubric", "show", "tone", "--version", 3, "--json").json["test_metrics"]
        == ours["after"]
    )

    project("rubric", "approve", "tone", "--version", 3, "--yes")
    project("rubric", "rollback", "tone", "--yes")
    approve_text(project, "A fourth.")
    assert project("export", "tone").json["version"] == 4
    project("rubric", "rollback", "tone", "--yes")
    assert marked(project) == theirs


def test_an_approval_is_live_only_on_its_branch_and_git_never_sees_the_state(project):
    project("rubric", "list")
    commit(project)
    git(project, "switch", "-qc", "trial")
    approve_text(project, "On trial.")
    commit(project)
    assert ".rart" not in git(project, "ls-tree", "--name-only", "HEAD")
    git(project, "switch", "-q", "main")
    items = project.rows([{"id": 1, "output": "a"}], "../in.jsonl")
    for words in (["export", "tone"], ["gate", items, "--out", items.with_name("out.jsonl")]):
        assert "no approved version" in project(*words, code=2).err
    assert project("status", "--json").tone["live"] is None
    assert not project.store().client.get_prompt_version("trial.tone", 2).aliases
    git(project, "merge", "trial")
    assert project("status", "--json").tone["live"]["version"] == 2
    assert marked(project) == "On trial."


def test_mlflow_marks_the_live_version_in_a_fresh_clone_and_a_stale_one_moves_nothing(
    project, clone, empty_store, tmp_path, monkeypatch
):
    for text in ("One.", "Two."):
        approve_text(project, text)
    project("rubric", "rollback", "tone")
    commit(project)
    other = clone()
    give_store(other, empty_store)
    other("status")
    assert marked(other) == "One."
    team = shutil.copy(empty_store, tmp_path / "team.db")
    monkeypatch.setenv("MLFLOW_TRACKING_URI", f"sqlite:///{team}")
    approve_text(project, "Three.")
    found = other("rubric", "list", "--json").tone
    assert found["approved"] == 2 and "another clone" in found["warnings"][0]
    assert marked(other) == "Three."


@pytest.mark.parametrize("failing", ["tone.json", "tone.md", "any write"])
def test_a_rollback_that_fails_changes_no_file(project, monkeypatch, failing):
    for text in ("One.", "Two."):
        approve_text(project, text)
    folder = project.root / "judges"
    before = {file.name: file.read_bytes() for file in folder.iterdir()}
    method = "write_bytes" if failing == "any write" else "replace"
    real = getattr(Path, method)

    def refusing(path, given):
        if path.parent == folder and failing in ("any write", path.name, getattr(given, "name", 0)):
            raise OSError(28, "No space left on device")
        return real(path, given)

    monkeypatch.setattr(Path, method, refusing)
    assert "No space left" in project("rubric", "rollback", "tone", code=2).err
    assert {file.name: file.read_bytes() for file in folder.iterdir()} == before


def test_conflict_markers_are_never_approved(project):
    conflicted = f"{SEED}\n<<<<<<< HEAD\n- Ours.\n=======\n- Theirs.\n>>>>>>> other"
    # An earlier release made a candidate of such a guideline.
    with Workspace(Project.open(project.root)) as space:
        stored = space.versions("tone").add(space.judge(conflicted).freeze(), SEED, (), "tuned")
    done = project("rubric", "approve", "tone", "--version", stored.number, "--yes", code=2)
    assert "conflict markers" in done.err
    project.write("guidelines/tone.md", conflicted.replace("\n", "\r\n"))
    assert "tone.md has git's conflict" in project("rubric", "approve", "tone", "--yes", code=2).err
    assert not (project.root / "judges").exists()


def test_any_edit_is_caught_but_a_new_layout_is_none(project):
    approve_text(project, "First.")
    approve_text(project, "둘째\n=======\n\n- Second.")
    space = Workspace(Project.open(project.root))
    data, page = project.root / "judges/tone.json", project.root / "judges/tone.md"
    text, rubric = data.read_text(), page.read_text()
    document = json.loads(text)
    edits = [json.dumps(document | {key: "other"}) for key in document]
    edits += [json.dumps({k: v for k, v in document.items() if k != key}) for key in document]
    edits += [text.replace("First.", "Worst."), json.dumps(document, sort_keys=True)]
    for edited in [*edits, "", "[]", "null", text[:-40], "[" * 100_000]:
        data.write_text(edited)
        with pytest.raises(InputError, match="changed after it was approved"):
            approval.export(space, "tone")
    data.write_text(json.dumps(document | {"judges_format": 2}))
    assert "newer rart" in project("export", "tone", code=2).err
    data.write_text(json.dumps(document, indent=4), encoding="utf-8-sig")
    assert project("export", "tone").json["rubric"] + "\n" == rubric

    page.write_text(rubric + "- Third.\n")
    assert "tone.md was changed" in project("rubric", "rollback", "tone", code=2).err
    assert "Third" in page.read_text()
    data.rename(project.root / "judges/other.json")
    assert "without tone.json" in project("export", "tone", code=2).err
    assert "holds the approvals of `tone`" in project("export", "other", code=2).err


def test_a_running_gate_follows_the_files_and_opens_no_store(gated):
    approve_text(gated, "Second.")
    shutil.rmtree(gated.root / ".rart")
    space = Workspace(Project.open(gated.root))
    source = ApprovedGate(space, space.settings, Writer(), (), ())
    assert source().versions == {"cost": 1, "tone": 2}
    approval.rollback(space, "tone")
    approval.retire(space, "cost", "tester")
    gated.write("guidelines/new.md", "Not approved yet.")
    assert source().versions == {"tone": 1}
    assert "Retired by tester" in (gated.root / "judges/cost.md").read_text()
    with pytest.raises(InputError):
        FrozenJudge.load(gated.root / "judges/cost.json")
    assert "store" not in vars(space)


def test_a_file_of_the_users_is_kept_and_a_damaged_store_stops_no_rollback(project):
    own = project.write("judges/tone.json", project("export", "tone", "--version", 1).out)
    assert "Move it" in project("rubric", "approve", "tone", "--yes", code=2).err
    own.rename(own.with_name("an export.json"))
    project("rubric", "approve", "tone", "--yes")
    approve_text(project, "Second.")
    (project.root / ".rart/mlflow.db").write_text("damaged" * 999)
    assert "not in MLflow" in project("rubric", "rollback", "tone", "--yes").err
    assert project("export", "tone").json["rubric"] == SEED


def test_a_moved_alias_approves_nothing_and_is_reported(project):
    for text in ("One.", "Two."):
        approve_text(project, text)
    project("rubric", "import", "tone", project.write("three.md", "Three."))
    assert project("rubric", "list", "--json").tone["warnings"] == []
    project.store().client.set_prompt_alias("trial.tone", "approved", 4)
    assert "moved by hand, to version 4" in project("rubric", "list").out
    assert project("export", "tone").json["rubric"] == "Two."
    project("rubric", "rollback", "tone", "--yes")
    assert project("export", "tone").json["rubric"] == "One."
    assert not project("rubric", "list", "--json").tone["alias_moved"]


def test_going_back_to_a_model_or_a_guideline_makes_no_version(project):
    project("tune")
    seen = []
    for model, text in [("b", SEED), ("scripted", SEED), ("b", SEED), ("b", "New."), ("b", SEED)]:
        project.settings(name=f"openai/{model}")
        project.write("guidelines/tone.md", text)
        found = project("rubric", "list", "--json").tone
        seen.append((found["newest"], len(found["versions"])))
    assert seen == [(3, 3), (2, 3), (3, 3), (4, 4), (3, 4)]
    project.settings()
    assert project("rubric", "approve", "tone", "--yes", "--json").json["version"] == 2


def test_measuring_the_live_version_updates_its_figures_unless_errors_spoil_them(project, server):
    space = Workspace(Project.open(project.root))
    event = approval.approve(space, "tone", by="tester")
    assert approval.approved_judge(space, "tone").confusion is None
    project("evaluate")
    live = approval.approved_judge(space, "tone")
    assert live.confusion["FAIL"]["PASS"] == 4
    assert approval.approve(space, "tone", 1, "other") == event
    project.rows(scripted.rows(groups=(6, 6, 8)))
    server.judge = lambda call: scripted.Raw("{}")
    run(["-C", str(project.root), "evaluate"])
    assert approval.approved_judge(space, "tone") == live
