"""What leaves the project for an MLflow store that is not its own."""

import json
import shutil
from pathlib import Path

import pytest
import scripted

from rart.data.project import Project
from rart.lifecycle.workspace import Workspace


@pytest.fixture
def team(folder, empty_store, tmp_path):
    """A store in a folder of its own, where the project's experiment keeps its artifacts too."""
    from mlflow import MlflowClient

    (home := tmp_path / "team").mkdir()
    uri = f"sqlite:///{shutil.copy(empty_store, home)}"
    MlflowClient(uri, uri).create_experiment("rart/trial", (home / "files").as_uri())
    secret = [
        {key: f"{row[key]} SECRET" for key in ("context", "output", "rationale") if row.get(key)}
        for row in scripted.rows()
    ]
    folder.rows([row | more for row, more in zip(scripted.rows(), secret, strict=True)])
    settings = folder.root / "rart.toml"
    settings.write_text(settings.read_text().replace("traces = false", "traces = true"))
    return uri, lambda: {f.name for f in home.rglob("*.*") if b"SECRET" in f.read_bytes()}


def test_an_ambient_server_gets_figures_and_no_rows_text(folder, team, tmp_path, monkeypatch):
    uri, leaks = team
    monkeypatch.setenv("MLFLOW_TRACKING_URI", uri)
    second = shutil.copytree(folder.root, tmp_path / "second")
    folder("evaluate")
    tuned = folder("tune", "--json").tone
    assert "SECRET" in Path(tuned["report"]).read_text()
    with Workspace(Project.open(folder.root)) as space:
        versions = space.versions("tone")
        demo = {"item": {"context": "", "output": "SECRET"}, "reply": {"label": "PASS"}}
        judge = versions.get(1).judge.model_copy(update={"demos": [demo]})
        number = versions.put(judge, scripted.SEED, (), "imported").number
    assert folder("export", "tone", "--version", number).json["demos"] == [demo]

    folder.root = second
    (run,) = folder("compare", "--json").json["runs"]
    assert run["after"] == tuned["after"]
    assert folder("rubric", "approve", "tone", "--yes", "--json").json["n"] == 12
    assert len(json.loads((second / "judges/tone.json").read_text())["test_ids"]) == 12
    assert leaks() == set()


def test_the_server_in_the_settings_gets_the_text_and_an_ambient_one_nothing(
    folder, team, tmp_path, monkeypatch
):
    uri, leaks = team
    monkeypatch.setenv("MLFLOW_TRACKING_URI", f"sqlite:///{tmp_path / 'ambient.db'}")
    settings = folder.root / "rart.toml"
    settings.write_text(f"tracking.uri = {json.dumps(uri)}\n{settings.read_text()}")
    folder("evaluate")
    assert {"mlflow.db", "result.json"} <= leaks()
    assert not (tmp_path / "ambient.db").exists()


@pytest.mark.skipif(not Path("/proc/self/fd").is_dir(), reason="it reads the open files there")
def test_a_new_store_is_closed_before_it_is_renamed_as_windows_requires(folder, monkeypatch):
    renamed, real = [], Path.replace

    def replace(path, target):
        assert path not in [each.resolve() for each in Path("/proc/self/fd").iterdir()]
        renamed.append(target.name)
        return real(path, target)

    monkeypatch.setattr(Path, "replace", replace)
    folder("rubric", "list")
    assert "mlflow.db" in renamed
