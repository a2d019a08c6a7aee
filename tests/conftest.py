import http.client
import json
import os
import re
import shutil
import subprocess

import psutil
import pytest
import scripted
from helpers import RART, Folder
from hypothesis import HealthCheck, settings

from rart.data.models import Models
from rart.data.project import Project
from rart.models import endpoint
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


@pytest.fixture(autouse=True)
def no_backoff(monkeypatch):
    monkeypatch.setattr(endpoint, "_backoff", lambda state: 0)


@pytest.fixture
def serve(gated):
    started = []

    def start(*flags, token=""):
        words = [*RART, "-C", gated.root, "serve", "--port", "0", *flags]
        env = os.environ | {"RART_TOKEN": token}
        started.append(subprocess.Popen(words, env=env, stderr=subprocess.PIPE, text=True))
        port = int(re.search(r"127.0.0.1:(\d+)", started[-1].stderr.readline())[1])

        def ask(path, body=None, **headers):
            connection = http.client.HTTPConnection("127.0.0.1", port, timeout=60)
            headers = {"Content-Type": "application/json"} | headers
            data = json.dumps(body) if isinstance(body, dict) else body
            connection.request("GET" if body is None else "POST", path, data, headers)
            with connection.getresponse() as response:
                answer = response.status, json.load(response)
            connection.close()
            return answer

        ask.process = psutil.Process(started[-1].pid)
        return ask

    yield start
    for process in started:
        process.terminate()
        assert "Traceback" not in process.communicate()[1]
