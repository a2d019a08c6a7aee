"""What is in the gate is what was approved, whatever becomes of the files around it."""

import io
import json
import shutil
import sys

import pytest
import scripted

from rart.tracking.judge_files import JudgeFiles
from rart.tracking.registry import Registry


@pytest.fixture
def gate(gated):
    def run(*flags, code=0):
        items = gated.rows([{"id": 1, "context": "c", "output": "#rude"}], "in.jsonl")
        words = ["--out", gated.root / "out.jsonl", "--restart", "--retries", 0, "--json"]
        return gated("gate", items, *words, *flags, code=code)

    return run


def as_an_older_project(project):
    """As the releases before `judges/` stored it: the approvals are tags in the registry."""
    client = project.store().client
    for file in (project.root / "judges").glob("*.json"):
        name = Registry(project.store(), file.stem).name
        for place, event in enumerate(json.loads(file.read_text())["history"]):
            client.set_prompt_tag(name, f"rart.event.{place}", json.dumps(event))
        client.delete_prompt_tag(name, "rart.shown")
        for version in client.search_prompt_versions(name):
            client.delete_prompt_version_tag(name, version.version, "rart.place")
    for folder in ("judges", ".rart/migrated"):
        shutil.rmtree(project.root / folder)


def two_approvals(project):
    project("rubric", "approve", "tone", "--yes")
    project("tune")
    project("rubric", "approve", "tone", "--yes")


def test_a_criterion_leaves_the_gate_only_by_a_recorded_act(gate, gated, monkeypatch):
    (gated.root / "guidelines/tone.md").rename(gated.root / "guidelines/tone.md.old")
    done = gate()
    assert (list(done.json["criteria"]), done.json["outcomes"]["dropped"]) == (["cost", "tone"], 1)
    assert "rart rubric retire tone" in done.err
    assert list(gate("--criterion", "tone").json["criteria"]) == ["tone"]
    assert gated("export", "tone").json["version"] == 1

    monkeypatch.setattr(sys, "stdin", io.StringIO("n\n"))
    gated("rubric", "retire", "tone", code=1)
    for _ in range(2):
        assert (
            gated("rubric", "retire", "tone", "--yes", "--by", "검토", "--json").json["by"]
            == "검토"
        )
    assert list(gate().json["criteria"]) == ["cost"]
    assert "retired by 검토" in gate("--criterion", "tone", code=2).err
    listed = gated("rubric", "list", "--json").tone
    assert listed["approved"] is None
    assert [event["action"] for event in listed["history"]] == ["approve", "retire"]

    gated("rubric", "retire", "cost", "--yes")
    assert "Every criterion is retired" in gate(code=2).err
    gated("rubric", "rollback", "tone", "--yes")
    done = gate()
    assert list(done.json["criteria"]) == ["tone"]
    assert "`cost` was retired" in done.err
    gated.write("guidelines/new.md", "Anything.")
    assert "never been approved" in gated("rubric", "retire", "new", "--yes", code=2).err


def test_approvals_of_earlier_releases_move_once_in_any_script_and_in_their_project(gate, gated):
    path = gated.write("guidelines/어조 2.md", "무례하면 실패.")
    gated("rubric", "approve", "어조 2", "--yes")
    gated("rubric", "retire", "cost", "--yes")
    path.unlink()
    files = {file.name: file.read_text() for file in (gated.root / "judges").iterdir()}
    as_an_older_project(gated)
    settings = gated.root / "rart.toml"
    ours = settings.read_text()
    # In the registry's search, `_` stands for any character.
    settings.write_text(ours.replace('"trial"', '"tri_l"'))
    assert "has no approved version" in gate(code=2).err
    settings.write_text(ours)
    done = gate()
    assert set(done.json["criteria"]) == {"tone", "어조 2"} and "moved from MLflow" in done.err
    assert {file.name: file.read_text() for file in (gated.root / "judges").iterdir()} == files
    shutil.rmtree(gated.root / "judges")
    assert "has no approved version" in gate(code=2).err


def test_a_move_that_was_cut_short_is_finished(gate, gated, monkeypatch):
    as_an_older_project(gated)
    write = JudgeFiles.write

    def once(files, approvals):
        if (gated.root / "judges").exists():
            raise KeyboardInterrupt
        write(files, approvals)

    with monkeypatch.context() as patch:
        patch.setattr(JudgeFiles, "write", once)
        gate(code=3)
    assert set(gate().json["criteria"]) == {"cost", "tone"}


def test_decisions_that_a_release_with_judges_copied_to_mlflow_do_not_move(project):
    project("rubric", "approve", "tone", "--yes")
    as_an_older_project(project)
    project("rubric", "import", "tone", project.write("two.md", "Two."))
    event = project("rubric", "approve", "tone", "--yes", "--json").json
    copied = json.dumps({key: event[key] for key in ("action", "version", "by", "at")})
    for key, value in (("rart.event.9", copied), ("rart.criterion", '"tone"')):
        project.store().client.set_prompt_tag("trial.tone", key, value)
    # The branch with that approval is left, and the earlier approval has not moved on this one.
    for folder in ("judges", ".rart/migrated"):
        shutil.rmtree(project.root / folder)
    assert project("export", "tone").json["version"] == 1


@pytest.mark.parametrize("older", [False, True])
def test_two_projects_of_one_name_on_a_server_keep_their_own_approvals(
    folder, empty_store, tmp_path, monkeypatch, older
):
    team = shutil.copy(empty_store, tmp_path / "team.db")
    monkeypatch.setenv("MLFLOW_TRACKING_URI", f"sqlite:///{team}")
    first, second = folder.root, shutil.copytree(folder.root, tmp_path / "second")
    folder("rubric", "approve", "tone", "--yes")
    if older:
        as_an_older_project(folder)
    folder.root = second
    folder.write("guidelines/tone.md", "Another team's.")
    assert "no approved version" in folder("export", "tone", code=2).err
    folder("rubric", "approve", "tone", "--yes")
    folder.root = first
    assert folder("export", "tone").json["rubric"] == scripted.SEED


@pytest.mark.parametrize("loss", ["deleted", "emptied"])
def test_lost_artifacts_stop_no_rollback_approval_or_comparison(project, loss):
    two_approvals(project)
    (whole,) = project("compare", "--json").json["runs"]
    artifacts = project.root / ".rart/artifacts"
    for file in artifacts.rglob("*.*"):
        file.write_bytes(b"")
    if loss == "deleted":
        shutil.rmtree(artifacts)
    assert "rart evaluate tone --version 2" in project("rubric", "rollback", "tone", "--yes").out
    assert project("export", "tone").json["version"] == 1
    project("rubric", "approve", "tone", "--yes")
    (run,) = project("compare", "--json").json["runs"]
    assert (run["version"], run["after"]["score"]["value"]) == (2, whole["after"]["score"]["value"])
    shown = project("compare")
    assert (
        f"{whole['gain']['balanced_accuracy']['value']:+.3f}" in shown.out
        and "is missing" in shown.err
    )
    for number in (1, 2):
        project("evaluate", "--version", number)
    assert project("rubric", "diff", "tone", "--json").json["n"] == 12


def test_a_rollback_needs_no_guideline_and_no_other_version(project):
    for text in ("One.", "Two.", "Three."):
        project.write("guidelines/tone.md", text)
        project("rubric", "approve", "tone", "--yes")
    project.store().client.set_prompt_version_tag("trial.tone", 3, "rart.judge", "{")
    project.write("guidelines/tone.md", "")
    (project.root / "labels.jsonl").write_text("{")
    assert project("rubric", "rollback", "tone", "--yes", "--json").json["version"] == 2
    (project.root / "guidelines/tone.md").unlink()
    project("rubric", "rollback", "tone", "--yes")
    assert project("export", "tone").json["rubric"] == "One."


def test_a_lost_store_is_named_with_the_way_out_and_never_made_afresh(gate, gated):
    as_an_older_project(gated)
    store = gated.root / ".rart/mlflow.db"
    copy = store.read_bytes()
    for state, content in (("empty", b""), ("damaged", b"text" * 999), ("missing", None)):
        store.unlink()
        if content is not None:
            store.write_bytes(content)
        for done in (gate(code=2), gated("rubric", "rollback", "tone", code=2)):
            assert f"mlflow.db is {state}" in done.err and "Restore it from a copy" in done.err
        assert (store.read_bytes() if store.exists() else None) == content
    store.write_bytes(copy)
    assert gate().json["outcomes"]["dropped"] == 1
