import json
import os
import shutil
from dataclasses import dataclass

import pytest
import scripted
from hypothesis import HealthCheck, settings

import rart.data  # noqa: F401  Switches off the libraries' calls home before they load.
from rart.cli.main import run
from rart.data.models import Models
from rart.data.project import Project
from rart.models.pool import ModelPool

settings.register_profile(
    "quick",
    derandomize=True,
    max_examples=60,
    deadline=None,
    suppress_health_check=list(HealthCheck),
)
settings.load_profile("quick")
os.environ.pop("MLFLOW_TRACKING_URI", None)


@pytest.fixture
def server():
    started = scripted.Server()
    yield started
    started.close()


@pytest.fixture
def pool(server, tmp_path):
    """Makes pools of models on the scripted server, all with one cache."""
    made = []

    def make(**keys):
        models = Models(**{"name": "openai/scripted", "base_url": server.url, **keys})
        made.append(ModelPool(models, tmp_path, tmp_path / "calls.sqlite"))
        return made[-1]

    yield make
    for each in made:
        each.__exit__()


@pytest.fixture(scope="session")
def empty_store(tmp_path_factory):
    """MLflow takes seconds to make its tables, so projects start from a copy."""
    from rart.tracking.store import Store

    project = Project.create(tmp_path_factory.mktemp("template"))
    Store(project)
    return project.state / "mlflow.db"


@pytest.fixture(scope="module")
def chromium():
    """A real browser, which can reach only loopback."""
    from playwright.sync_api import sync_playwright

    if not (path := shutil.which("chromium")):
        (pytest.fail if os.environ.get("RART_NEEDS_BROWSER") else pytest.skip)("no chromium")
    with sync_playwright() as playwright:
        flags = ["--disable-quic", "--host-resolver-rules=MAP * ~NOTFOUND, EXCLUDE 127.0.0.1"]
        yield playwright.chromium.launch(executable_path=path, args=flags)


@pytest.fixture
def mlflow(empty_store, tmp_path_factory, monkeypatch):
    """MLflow as a user's own code calls it. What that keeps in globals is put back afterwards."""
    import mlflow

    home = tmp_path_factory.mktemp("mlflow")
    monkeypatch.setenv("MLFLOW_SQLALCHEMYSTORE_POOLCLASS", "NullPool")
    monkeypatch.setenv("MLFLOW_TRACKING_URI", f"sqlite:///{shutil.copy(empty_store, home)}")
    monkeypatch.setenv("MLFLOW_EXPERIMENT_ID", mlflow.create_experiment("own", home.as_uri()))
    mlflow.tracing.reset()
    yield mlflow
    mlflow.tracing.reset()


@dataclass
class Done:
    code: int
    out: str
    err: str

    @property
    def json(self):
        return json.loads(self.out)

    @property
    def tone(self):
        return self.json["criteria"]["tone"]


class Folder:
    """A project with the criterion `tone`. Calling it runs a command there."""

    def __init__(self, root, url, capsys):
        self.root, self.url, self._capsys = root, url, capsys

    def __call__(self, *words, code=0):
        self._capsys.readouterr()
        done = Done(run(["-C", str(self.root), *map(str, words)]), *self._capsys.readouterr())
        assert done.code == code, done.out + done.err
        return done

    def write(self, name, text):
        path = self.root / name
        path.parent.mkdir(parents=True, exist_ok=True)
        path.write_bytes(text if isinstance(text, bytes) else text.encode())
        return path

    def rows(self, rows, name="labels.jsonl"):
        return self.write(name, "".join(json.dumps(row) + "\n" for row in rows))

    def settings(self, model="", tune="", name="openai/scripted"):
        self.write(
            "rart.toml",
            f'name = "trial"\ntracking.traces = false\n'
            f'[model]\nname = "{name}"\nbase_url = "{self.url}"\n{model}\n'
            f"[tune]\n{tune}\n",
        )

    def store(self):
        from rart.tracking.store import Store

        return Store(Project.open(self.root))


@pytest.fixture
def folder(tmp_path, server, capsys):
    made = Folder(tmp_path / "내 project #1", server.url, capsys)
    made.settings()
    made.write("guidelines/tone.md", scripted.SEED)
    return made


@pytest.fixture
def project(folder, empty_store):
    """`folder`, with labels and a store."""
    folder.rows(scripted.rows())
    (folder.root / ".rart").mkdir()
    shutil.copy(empty_store, folder.root / ".rart")
    return folder


@pytest.fixture
def gated(project):
    """`project`, with version 1 of `tone` and of `cost` approved."""
    project.write("guidelines/cost.md", f"Judge the cost.\n\n- {scripted.rule('price')}")
    for criterion in ("tone", "cost"):
        project("rubric", "approve", criterion, "--yes", "--by", "tester")
    return project
