"""What MLflow's UI shows, and a team's MLflow server."""

import json
import os
import shutil
import signal
import socket
import subprocess
import sys
import time
import urllib.request
from concurrent.futures import ThreadPoolExecutor
from contextlib import contextmanager, suppress

import scripted

DIRECT = urllib.request.build_opener(urllib.request.ProxyHandler({}))


@contextmanager
def listening(words, log):
    """Run a server on a free port of loopback, and stop it as Ctrl-C does."""
    with socket.create_server(("127.0.0.1", 0)) as probe:
        port = probe.getsockname()[1]
    url = f"http://127.0.0.1:{port}"
    with log.open("w") as out:
        command = [sys.executable, *map(str, words), f"--port={port}"]
        process = subprocess.Popen(
            command, stdout=out, stderr=out, cwd=log.parent, start_new_session=True
        )
    try:
        for _ in range(1200):
            assert process.poll() is None, log.read_text()
            with suppress(OSError), DIRECT.open(f"{url}/health", timeout=120):
                break
            time.sleep(0.1)
        yield url
    finally:
        with suppress(ProcessLookupError):
            os.killpg(process.pid, signal.SIGINT)
        process.wait(60)


def test_a_team_tunes_in_one_folder_and_approves_in_another(
    folder, empty_store, tmp_path, monkeypatch
):
    database = shutil.copy(empty_store, tmp_path / "team.db")
    words = ["-m", "mlflow", "server", "--host=127.0.0.1", "--workers=1"]
    words += [f"--backend-store-uri=sqlite:///{database}"]
    monkeypatch.setenv("MLFLOW_SERVER_ENABLE_JOB_EXECUTION", "false")
    folder.rows(scripted.rows())
    settings = folder.root / "rart.toml"
    settings.write_text(settings.read_text().replace("traces = false", "traces = true"))
    with listening(words, tmp_path / "server.log") as url:
        settings.write_text(f'tracking.uri = "{url}"\n{settings.read_text()}')
        second = shutil.copytree(folder.root, tmp_path / "second")
        tuned = folder("tune", "--json").tone
        folder.root = second
        (run,) = folder("compare", "--json").json["runs"]
        assert (run["run_id"], run["after"]) == (tuned["run_id"], tuned["after"])
        folder("rubric", "approve", "tone", "--yes")
        assert folder("export", "tone").json["rubric"] == tuned["rubric"]
        assert f"{url}/#/experiments/" in folder("ui").out
        assert not (second / ".rart/mlflow.db").exists()

        store = folder.store()
        (record,) = store.records("tune")
        assert "catches 6 of 6" in record.tags["mlflow.note.content"]
        assert record.metrics["headline_balanced_accuracy"] == 1
        view = store.client.get_experiment(store.experiment).tags["mlflow.sharedViewState.rart"]
        assert "headline_balanced_accuracy" in view and "val_best_balanced_accuracy" in view
        traces = store.client.search_traces(locations=[store.experiment], run_id=record.id)
    assert len(traces) == 12
    (trace,) = [each for each in traces if each.info.tags["row"] == "test-1-f"]
    assert len({each.info.request_preview for each in traces}) == 12
    assert trace.info.tags["version"] == "2" and record.id[:8] in trace.info.tags["run"]
    said = {each.name: each for each in trace.info.assessments}
    assert said["tone"].rationale == "RATIONALE of test-1: it has #price"
    assert (said["tone_judge"].value, said["tone_judge"].rationale) == ("FAIL", "it has #price")
    assert trace.data.spans[0].outputs == "test-1 #price"


def test_the_setting_turns_traces_off_and_a_description_stays_text(project):
    project("evaluate")
    store = project.store()
    assert not store.client.search_traces(locations=[store.experiment])
    with store.run("note", "note", {}) as run:
        run.describe("![x](http://127.0.0.1/x) <b>말투")
    stored = store.records("note")[0].tags["mlflow.note.content"]
    assert stored == r"\!\[x\](http\://127.0.0.1/x) \<b\>말투"


def test_the_ui_opens_on_the_runs_alone_and_stops_with_no_traceback(project, tmp_path, chromium):
    project("evaluate")
    experiment = project.store().experiment
    search = json.dumps({"experiment_ids": [experiment]}).encode()
    # A search imports MLflow's login app, while the assistant's settings look for it.
    asked = [("2.0/mlflow/runs/search", search), ("3.0/mlflow/assistant/config", None)] * 20
    start = "import sys; from rart.cli.main import run; sys.exit(run(sys.argv[1:]))"
    with listening(["-c", start, "-C", project.root, "ui"], log := tmp_path / "ui.log") as url:

        def status(request):
            path, body = request
            headers = {"Content-Type": "application/json"}
            with DIRECT.open(urllib.request.Request(f"{url}/ajax-api/{path}", body, headers)) as r:
                return r.status

        with ThreadPoolExecutor(8) as threads:
            assert set(threads.map(status, asked)) == {200}
        with chromium.new_page() as page:
            page.goto(f"{url}/{project.store().run_list()}", timeout=120_000)
            page.get_by_text("tone v1 on test").wait_for(timeout=120_000)
            shown = page.inner_text("body")
        assert "Ask questions about" not in shown and "error" not in shown.lower()
    opening, *rest = log.read_text().splitlines()
    assert opening.startswith(f"Open {url}/#/experiments/{experiment}/runs")
    assert rest == ["Ctrl-C stops the server."]


def test_mlflow_is_given_a_round_figure_as_it_is_printed(project, server):
    """In floats, the mean of 17/20 and 19/20 is 0.8999999999999999."""
    wrong = ("test-0 #rude", "test-3 #rude", "test-6 #rude", "test-1 #kind")

    def judge(call):
        output = call.field("Output")
        failed = ("#kind" not in output) != (output in wrong)
        return {"label": "FAIL" if failed else "PASS", "reason": output}

    server.judge = judge
    project.rows(scripted.rows(groups=(6, 6, 20)))
    project("evaluate")
    (record,) = project.store().records("evaluate")
    assert record.metrics["headline_balanced_accuracy"] == 0.9
