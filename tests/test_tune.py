"""`rart tune`, and what it leaves in MLflow."""

import json
import shutil
import subprocess
import sys
import threading
from pathlib import Path

import pytest
import scripted
from scripted import Raw, add, rule

from rart.data.project import Project
from rart.data.settings import Settings
from rart.optimizers import RART


def artifacts(store, run_id, folder=None):
    listed = store.client.list_artifacts(run_id, folder)
    return {p for a in listed for p in (artifacts(store, run_id, a.path) if a.is_dir else [a.path])}


def test_a_run_holds_its_settings_rounds_and_figures(project, server):
    result = project("tune", "--json").tone
    assert result["version"] == 2
    assert result["before"]["specificity"]["value"] == pytest.approx(1 / 3)
    assert result["after"]["score"]["value"] == 1
    assert result["calls"] == {role: len(server.of(role)) for role in result["calls"]}

    store = project.store()
    run = store.client.get_run(result["run_id"])
    assert run.info.status == "FINISHED"
    assert run.data.params["judge"] == "openai/scripted"
    assert run.data.params["min_recall"] == "0.7"
    assert run.data.metrics["test_after_score"] == 1
    by_round = store.client.get_metric_history(result["run_id"], "val_specificity")
    assert [(m.step, round(m.value, 2)) for m in by_round] == [(0, 0.33), (1, 1)]
    assert artifacts(store, result["run_id"]) >= {
        *(f"rounds/01/{name}" for name in ("rubric.md", "diff.txt", "focus.json")),
        *("test/before.json", "test/after.json", "report.html", "meta_judge.txt"),
    }
    assert project("rubric", "list", "--json").tone["approved"] is None


def test_no_test_or_validation_row_reaches_a_reflector(project, server):
    project.rows(scripted.rows(groups=(6, 15, 6)))
    project("tune")
    project("tune", "--method", "vanilla")
    assert len(server.of("reflector")) >= 2
    assert not any("test-" in c.text or "validation-" in c.text for c in server.of("reflector"))


def test_vanilla_still_reports_reason_metrics_on_the_test_split(project, server):
    result = project("tune", "--method", "vanilla", "--json").tone
    assert result["after"]["reason_agreement"]["value"] == 1
    last_edit = server.calls.index(server.of("reflector")[-1])
    assert all(call.role != "meta_judge" for call in server.calls[:last_edit])


def test_a_second_run_is_free_and_adds_no_version(project, server):
    first = project("tune", "--json").tone
    again = project("tune", "--json").tone
    assert (again["version"], again["rubric"]) == (first["version"], first["rubric"])
    assert sum(again["calls"].values()) == 0


def test_a_killed_tune_repeats_no_finished_call(project, server, tmp_path):
    project.settings(model="concurrency = 1")
    clean = shutil.copytree(project.root, tmp_path / "clean")
    reached, killed = threading.Event(), threading.Event()

    def stall(call):
        if (
            server.of("reflector")
            and len(server.calls) > server.calls.index(server.of("reflector")[0]) + 4
        ):
            reached.set()
            killed.wait(60)

    server.first = stall
    command = [sys.executable, "-c", "from rart.cli.main import main; main()"]
    process = subprocess.Popen([*command, "-C", project.root, "tune"], cwd=tmp_path)
    assert reached.wait(240)
    process.kill()
    process.wait()
    killed.set()
    finished = {call.text for call in server.calls[:-1]}
    server.calls.clear()

    resumed = project("tune", "--json").tone
    repeated = finished & {call.text for call in server.calls}
    assert finished and server.calls and not repeated
    assert [run.info.status for run in project.store().runs("tune")] == ["KILLED", "FINISHED"]
    project.root = clean
    assert project("tune", "--json").tone["rubric"] == resumed["rubric"] != scripted.SEED


def test_max_calls_is_never_passed_and_reruns_get_to_the_end(project, server):
    first = project("tune", "--max-calls", 30, "--json", code=3)
    assert len(server.calls) <= 30
    assert "--max-calls" in first.err
    assert project("tune", "--json").tone["after"]["score"]["value"] == 1
    assert len({call.text for call in server.calls}) == len(server.calls)


def test_a_dry_run_calls_nothing_and_bounds_the_real_one(project, server):
    project.settings(model="price = { input = 1, output = 2 }", tune="max_rounds = 2")
    guess = project("tune", "--dry-run", "--json").tone
    assert not server.calls
    assert not project.store().runs("tune")
    judge = guess["usage"]["judge"]
    assert judge["cost"] == pytest.approx(
        (judge["input_tokens"] + 2 * judge["output_tokens"]) / 1e6
    )
    real = project("tune", "--json").tone
    assert all(0 < real["calls"][role] <= calls for role, calls in guess["calls"].items())
    assert real["usage"]["reflector"]["cost"] == pytest.approx(
        real["calls"]["reflector"] * 120 / 1e6
    )


def test_labels_of_one_class_are_refused_before_any_call(project, server):
    project.rows([r for r in scripted.rows() if r["split"] == "test" or r["label"] == "PASS"])
    assert "has 12 PASS and 0 FAIL" in project("tune", code=2).err
    assert not server.calls


def test_a_context_in_two_splits_is_refused(project):
    rows = scripted.rows()
    project.rows([*rows[:-1], rows[-1] | {"context": rows[0]["context"]}])
    assert "several splits" in project("tune", code=2).err


def test_a_wrong_key_is_named_and_stored_nowhere(project, server, monkeypatch):
    monkeypatch.setenv("TRIAL_CREDENTIAL", "sk-very-private")
    project.settings(model='api_key_env = "TRIAL_CREDENTIAL"')
    server.first = lambda call: Raw(f"Incorrect key {call.headers['authorization']}", status=401)
    done = project("tune", code=3)
    assert "Check the key" in done.err
    assert "sk-very-private" not in done.err
    server.first = lambda call: None
    project("tune")
    files = [path for path in project.root.rglob("*") if path.is_file()]
    assert not any(b"sk-very-private" in path.read_bytes() for path in files)


def test_rows_in_error_are_counted_and_asked_again(project, server):
    server.first = lambda call: "test-1 " in call.text and call.role == "judge" and Raw("Hmm.")
    done = project("tune", "--json", code=3)
    assert done.tone["errors"] == {"before": 2, "after": 2}
    assert "not one JSON object" in done.err
    server.first = lambda call: None
    assert project("tune", "--json").tone["calls"]["judge"] == 4


def test_a_reflector_that_never_works_is_reported(project, server):
    project.settings(tune="max_rounds = 2")
    server.reflector = lambda call: {"edits": "none"}
    done = project("tune", "--json", code=3)
    assert done.tone["version"] == 1
    assert "reflector gave no usable reply" in done.err


def test_an_ablation_whose_reflector_never_works_fails(project, server):
    server.reflector = lambda call: {"edits": "none"}
    flags = "--arms", "rart", "--seeds", 1, "--budget", 200
    assert "reflector gave no usable reply" in project("experiment", "ablation", *flags, code=3).err


def test_a_candidate_that_is_worse_on_the_test_rows_says_so_first(project, server):
    """Cross-validation finds that tuning helps, and the test rows follow another rule."""
    project.settings(tune="cross_validate_under = 150\nfolds = 2")
    rows = scripted.rows()
    for row in rows[24::2]:
        row["output"] += " #price"
    project.rows(rows)
    done = project("tune")
    assert "worse" in done.out.strip().split("\n")[0]
    assert "rubric approve" not in done.out + project("status").out


def test_a_dry_run_is_within_a_factor_of_two_and_gives_a_total(project, server):
    project.rows(scripted.rows(groups=(60, 30, 30)))
    said = project("tune", "--dry-run", "--json").json["total"]["calls"]
    assert not server.calls
    project("tune")
    assert said / 2 <= len(server.calls) <= said * 2


def test_init_an_absent_key_and_python_have_the_same_defaults(folder, tmp_path):
    folder("init", tmp_path / "new")
    made, absent = Project.open(tmp_path / "new").settings, Settings()
    assert (made.model, made.tune, made.monitor) == (absent.model, absent.tune, absent.monitor)
    assert RART().settings == absent.tune


def test_when_no_edit_wins_the_losers_are_shown(project, server):
    project.settings(tune="max_rounds = 1")
    server.reflector = lambda call: {"edits": [add("Be fair.")]}
    assert (
        'Tried: add "Be fair.": with that wording the rubric did no better' in project("tune").out
    )


def test_users_text_stays_text_in_the_report_and_the_terminal(project, server):
    hostile = "<script>alert(1)</script> [red]한국어\x1b[2J {{7*7}}"
    project.rows([row | {"context": f"{hostile} {row['id']}"} for row in scripted.rows()])
    server.reflector = lambda call: {"edits": [add(f"{rule('price')} <b>굵게</b>[red]\x1b[2J")]}
    project.settings(tune="max_rounds = 1")
    out = project("tune").out
    assert "<b>굵게</b>[red]\\x1b[2J" in out
    (report,) = (project.root / ".rart/reports").iterdir()
    page = report.read_text()
    assert "&lt;script&gt;alert(1)&lt;/script&gt; [red]한국어" in page
    assert "<script" not in page and "<b>굵게" not in page and "http://" not in page
    assert "RATIONALE of test-2" in page


def test_compare_shows_what_differs_and_survives_a_move(project, tmp_path):
    ours = project("tune", "--json").tone["run_id"]
    rows = scripted.rows()
    project.rows([rows[0] | {"label": "FAIL"}, *rows[1:]])
    project("tune", "--seed", 1)
    project.root = Path(shutil.move(project.root, tmp_path / "moved"))
    first, second = project("compare", "--json").json["runs"]
    assert first["run_id"] == ours and first["after"]["score"]["value"] == 1
    assert first["parameters"]["data_digest"] != second["parameters"]["data_digest"]
    assert "data_digest" in project("compare").out
    assert len(project("compare", ours[:6], "--json").json["runs"]) == 1
    assert "names 0 tuning runs" in project("compare", "zzz", code=2).err


def test_the_meta_judges_instruction_is_the_users_and_is_recorded(project, server):
    project.write("meta_judge.md", "Agree only on the very same word.")
    run_id = project("tune", "--json").tone["run_id"]
    assert all("very same word" in call.text for call in server.of("meta_judge"))
    recorded = project.store().client.download_artifacts(run_id, "meta_judge.txt")
    assert "very same word" in Path(recorded).read_text()


def test_the_embedded_model_tunes_and_is_stopped(project):
    """The real path, on the smallest SmolLM2: fetch, convert, serve, judge, reflect."""
    import psutil

    project.write(
        "rart.toml",
        '[model]\nname = "local/HuggingFaceTB/SmolLM2-135M-Instruct"\n'
        "[tune]\nmax_rounds = 1\ntrain_rows = 4\nvalidation_rows = 4\ntest_rows = 4\n",
    )
    result = project("tune", "--json").tone
    assert result["errors"] == {"before": 0, "after": 0}
    assert result["calls"]["reflector"] >= 1
    assert result["usage"]["judge"]["output_tokens"] > 0
    assert not [p for p in psutil.Process().children() if "llama_server" in " ".join(p.cmdline())]
    assert json.loads(project("export", "tone", "--version", 1).out)["model"].startswith("local/")
