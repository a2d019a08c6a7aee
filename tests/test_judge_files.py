"""The approved judge travels in git, with real git."""

import json
import shutil
import subprocess
import sys

import pytest
from conftest import Folder
from scripted import SEED, rule

from rart.data.errors import InputError
from rart.data.project import Project
from rart.lifecycle import approval
from rart.lifecycle.approved_gate import ApprovedGate
from rart.lifecycle.workspace import Workspace
from rart.programs import FrozenJudge
from rart.programs.gate_spec import Writer
from rart.programs.intake import Intake


def git(folder, *words, code=0):
    who = "-c", "user.name=tester", "-c", "user.email=tester@example.invalid"
    done = subprocess.run(["git", *who, *words], cwd=folder.root, capture_output=True, text=True)
    assert done.returncode == code, done.stdout + done.stderr
    return done.stdout


def commit(folder):
    if not (folder.root / ".git").exists():
        folder.write(".gitignore", ".rart/\n")
        git(folder, "init", "-qb", "main")
    git(folder, "add", "-A")
    git(folder, "commit", "-qm", "Approve")


@pytest.fixture
def clone(project, tmp_path, capsys):
    def make(*flags):
        git(project, "clone", "-q", *flags, ".", str(tmp_path / "clone"))
        return Folder(tmp_path / "clone", project.url, capsys)

    return make


def give_store(folder, empty_store):
    """As rart would make one, but quickly."""
    (folder.root / ".rart").mkdir(exist_ok=True)
    shutil.copy(empty_store, folder.root / ".rart")


def approve_text(folder, text):
    folder("rubric", "import", "tone", folder.write("../rubric.md", text))
    folder("rubric", "approve", "tone", "--yes")


def test_a_fresh_clone_has_the_same_judges_and_needs_no_store(project, clone, server, empty_store):
    project("rubric", "approve", "tone", "--yes")
    first = project("export", "tone", "--format", "python").out
    after = project("tune", "--json").tone["after"]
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
    assert not done.tone["alias_moved"] and "another clone" in done.tone["warnings"][0]
    assert [run.tags["version"] for run in project.store().records("tune")] == ["3"]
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
    assert (
        project.store().client.get_prompt_version_by_alias("trial.tone", "approved").template
        == theirs
    )
    shutil.rmtree(project.root / "judges")
    assert project("export", "tone").json["rubric"] == theirs, "the registry records the same"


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
    source = ApprovedGate(space, space.settings, Writer(), Intake(), ())
    assert source().versions == {"cost": 1, "tone": 2}
    approval.rollback(space, "tone")
    approval.retire(space, "cost", "tester")
    gated.write("guidelines/new.md", "Not approved yet.")
    assert source().versions == {"tone": 1}
    assert "Retired by tester" in (gated.root / "judges/cost.md").read_text()
    with pytest.raises(InputError):
        FrozenJudge.load(gated.root / "judges/cost.json")
    assert "store" not in vars(space)


def test_an_older_project_moves_all_of_its_approvals_at_the_next_one(gated):
    approve_text(gated, "Second.")
    shutil.rmtree(gated.root / "judges")
    (gated.root / "guidelines/cost.md").unlink()
    own = gated.write("judges/tone.json", gated("export", "tone").out)
    assert gated("export", "tone").json["version"] == 2
    assert "Move it" in gated("rubric", "approve", "tone", "--yes", code=2).err
    own.rename(own.with_name("an export.json"))
    assert "already" in gated("rubric", "approve", "tone", "--yes").out
    (gated.root / ".rart/mlflow.db").write_text("damaged" * 999)
    assert gated("export", "cost").json["version"] == 1
    assert "not in MLflow" in gated("rubric", "rollback", "tone", "--yes").err
    assert gated("export", "tone").json["rubric"] == SEED


@pytest.mark.parametrize("older", [False, True])
def test_a_moved_alias_approves_nothing_and_is_reported(project, older):
    for text in ("One.", "Two."):
        approve_text(project, text)
    project("rubric", "import", "tone", project.write("three.md", "Three."))
    if older:
        shutil.rmtree(project.root / "judges")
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


def test_figures_measured_after_approval_reach_the_files_by_approving_again(project):
    space = Workspace(Project.open(project.root))
    event = approval.approve(space, "tone", by="tester")
    assert "approve tone --version 1" in project("evaluate").err
    assert approval.approved_judge(space, "tone").confusion is None
    assert approval.approve(space, "tone", 1, "other") == event
    assert approval.approved_judge(space, "tone").confusion["FAIL"]["PASS"] == 4


@pytest.mark.parametrize(
    ("before", "after"),
    [
        (None, b".rart/\n"),
        (b"*.pyc", b"*.pyc\n.rart/\n"),
        (b"caf\xe9\r\n", b"caf\xe9\r\n.rart/\r\n"),
        (b"/.rart\n", b"/.rart\n"),
    ],
)
def test_init_has_git_ignore_the_state_folder(tmp_path, before, after):
    if before is not None:
        (tmp_path / ".gitignore").write_bytes(before)
    Project.create(tmp_path)
    assert (tmp_path / ".gitignore").read_bytes() == after
