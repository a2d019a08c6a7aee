"""`rart gate`."""

import json
import os
import random
import subprocess
import sys
import threading
import time
from collections import Counter

import dspy
import psutil
import pytest
from helpers import RART, items, read
from scripted import Raw

from rart.programs import FrozenJudge, Judge


def timeless(path):
    return [row | {"time": None} for row in read(path)]


@pytest.fixture
def gate(gated):
    def run(*flags, rows=None, code=0, out="out.jsonl"):
        source = gated.root / "in.jsonl"
        if rows is not None or not source.exists():
            gated.rows(items() if rows is None else rows, "in.jsonl")
        return gated("gate", source, "--out", gated.root / out, "--json", *flags, code=code)

    run.out = gated.root / "out.jsonl"
    return run


def test_results_are_in_input_order_with_every_verdict_and_a_summary(gate, gated, server):
    gated.settings(
        "price = { input = 1000, output = 0 }",
        '[[gate.rules]]\nname = "no"\nfield = "kind"\none_of = ["성인"]',
    )
    server.first = lambda call: time.sleep(0.1 * ('"c0"' in call.text))
    extra = {"id": 7, "output": "x", "kind": "성인", "time": "noon", "item_time": 1}
    summary = gate(rows=[*items(), extra]).json
    rows = read(gate.out)
    assert [(row["id"], row["outcome"], row["output"]) for row in rows] == [
        ("000", "served", "fine"),
        ("001", "revised", "so"),
        ("002", "dropped", None),
        ("003", "revised", "both"),
        ("7", "blocked", None),
    ]
    assert rows[1]["attempts"][0]["verdicts"]["tone"] == {
        "label": "FAIL",
        "reason": "it has #rude",
        "version": 1,
    }
    assert (rows[4]["kind"], rows[4]["item_time"], rows[4]["item_item_time"]) == ("성인", "noon", 1)
    assert summary["outcomes"] == {
        "served": 1,
        "revised": 2,
        "dropped": 1,
        "blocked": 1,
        "error": 0,
    }
    assert (summary["first_attempt_pass_rate"], summary["rules"]) == (0.25, {"no": 1})
    assert summary["criteria"]["tone"] == {"version": 1, "failures": 7, "first_attempt_failures": 3}
    assert summary["calls"] == {"judge": 20, "generator": 6}
    assert summary["usage"]["generator"]["cost"] == pytest.approx(0.6)
    assert not list(gated.root.glob(".out*"))
    assert "25.0%" in gated("gate", gated.root / "in.jsonl", "--out", gate.out).out


def test_only_approved_versions_on_their_own_model_are_used(gate, gated, server):
    gated.write("guidelines/tone.md", "Fail everything")
    gated("rubric", "list")
    assert gate().json["outcomes"]["served"] == 1
    gated.write("guidelines/new.md", "Anything.")
    assert "rart rubric approve new" in gate(code=2).err
    assert list(gate("--criterion", "cost", out="b.jsonl").json["criteria"]) == ["cost"]
    gated.settings(name="openai/other")
    assert "measured on `openai/scripted`" in gate("--criterion", "cost", code=2).err


def test_a_rerun_retries_the_errors_alone_even_with_no_cache(gate, gated, server):
    server.first = lambda call: Raw("?") if '"c1"' in call.text else None
    assert "`001`" in gate(code=3).err
    before = read(gate.out)
    assert [row["outcome"] for row in before] == ["served", "error", "dropped", "revised"]
    server.first, server.calls = lambda call: None, []
    (gated.root / ".rart/calls.sqlite").unlink()
    assert gate().json["resumed"] == 3
    assert {call.field("Context") for call in server.calls} == {"c1"}
    assert [a == b for a, b in zip(before, read(gate.out), strict=True)] == [1, 0, 1, 1]


def test_a_stopped_job_leaves_a_row_for_each_item(gate, server):
    assert "cap of 9" in gate("--max-calls", 9, rows=items(40), code=3).err
    assert (len(read(gate.out)), len(server.calls)) == (40, 9)
    assert gate().json["outcomes"]["error"] == 0
    assert max(Counter(call.text for call in server.calls).values()) == 1


def test_results_of_another_gate_or_input_are_never_mixed_in(gate, gated, server):
    gate()
    kept = gate.out.read_bytes()
    assert "other judges" in gate("--retries", 1, code=2).err
    assert "no longer" in gate(rows=items(3), code=2).err
    assert "changed" in gate(rows=[*items(3), {"id": "003", "output": "new"}], code=2).err
    assert gate.out.read_bytes() == kept
    assert gate(rows=items(6)[::-1]).json["resumed"] == 4
    assert [row["id"] for row in read(gate.out)] == [row["id"] for row in items(6)[::-1]]
    gated.write("guidelines/tone.md", "Pass everything")
    gated("rubric", "approve", "tone", "--yes")
    assert "--restart" in gate(code=2).err
    gate("--restart", rows=[{"id": "a", "output": "#rude"}])
    assert read(gate.out)[0]["attempts"][0]["verdicts"]["tone"]["version"] == 2


@pytest.mark.parametrize(
    ("rows", "out", "said"),
    [
        ([*items(), items()[0]], "out.jsonl", "line 5: the id `000` is also at"),
        ([*items(), {"id": "x", "words": "hi"}], "out.jsonl", "line 5: there is no `output`"),
        ([*items(), {"id": "```", "output": ""}], "out.jsonl", "line 5: there is no `output`"),
        ([], "out.jsonl", "has no items"),
        (items(), "in.jsonl", "Name another --out"),
        (items(), "labels.jsonl", "own files"),
        (items(), "out.csv", "JSON Lines"),
    ],
)
def test_bad_input_is_refused_before_any_call_and_leaves_no_file(
    gate, gated, server, rows, out, said
):
    assert said in gate("--restart", rows=rows, out=out, code=2).err
    assert not server.calls
    assert not list(gated.root.glob("*out*"))


def test_writing_with_no_instruction_gets_a_warning(gate):
    said = gate(rows=[{"id": 1, "context": {"kind": "x"}}]).err
    assert "1 item(s) have no `output`" in said


def test_a_function_from_a_file_writes_and_is_asked_afresh_by_a_new_job(gate, gated, server):
    gated.write("word.txt", "one")
    gated.write(
        "my.py",
        "from pathlib import Path\n"
        "def write(context, attempts): return Path(__file__).with_name('word.txt').read_text()",
    )
    gated.settings(tune='[gate]\ngenerator = "my.py:write"')
    gate()
    gated.write("word.txt", "two")
    gate("--restart")
    assert (read(gate.out)[1]["output"], server.of("generator")) == ("two", [])
    assert (
        "no function `other`"
        in gate("--restart", "--generator", gated.root / "my.py:other", code=2).err
    )


@pytest.fixture
def outside(gated, server, tmp_path):
    """Starts the command in a folder with only exports and items, and a cache for each --out."""
    for criterion in ("tone", "cost"):
        gated("export", criterion, "--out", tmp_path / f"{criterion}.json")
    (tmp_path / "in.jsonl").write_text("".join(json.dumps(row) + "\n" for row in items(60)))
    (tmp_path / "blocked").mkdir()
    (tmp_path / "blocked/mlflow.py").write_text("raise SystemExit('MLflow was imported')")
    started = []

    def start(out, *flags):
        words = ["gate", "in.jsonl", "--out", out, "--base-url", server.url, "--json", *flags]
        words += ["--frozen", "tone.json", "--frozen", "cost.json"]
        env = {
            "XDG_CACHE_HOME": str(tmp_path / f"{out}.d"),
            "PYTHONPATH": os.pathsep.join([str(tmp_path / "blocked"), *sys.path]),
        }
        started.append(
            subprocess.Popen(
                RART + words, cwd=tmp_path, env=os.environ | env, stdout=subprocess.PIPE
            )
        )
        return started[-1]

    yield start
    for process in started:
        process.terminate()
        process.communicate()


def wait_until(condition, process):
    while not condition():
        assert process.poll() is None
        time.sleep(0.005)


def test_faults_and_two_kills_give_the_results_of_a_clean_run(outside, server, tmp_path):
    assert outside("clean.jsonl").wait() == 0
    needed, answered, dice = len(server.calls), [], random.Random(0)
    faults = [Raw(status=429), Raw(status=500), Raw(status=503), "hang up"]
    server.first = lambda call: (
        dice.choice(faults) if dice.random() < 0.2 else answered.append(call)
    )
    for share in (0.3, 0.6):
        process = outside("out.jsonl")
        wait_until(lambda share=share: len(answered) > needed * share, process)
        process.kill()
        process.wait()
    assert any(outside("out.jsonl").wait() == 0 for _ in range(3))
    assert timeless(tmp_path / "out.jsonl") == timeless(tmp_path / "clean.jsonl")
    # Only the requests that were on the wire at a kill can be sent again.
    assert needed <= len(answered) <= needed + 2 * 8


def test_two_jobs_cannot_write_one_file(outside, server):
    go = threading.Event()
    server.first = lambda call: go.wait(60) and None
    first = outside("out.jsonl")
    wait_until(lambda: server.calls, first)
    second = outside("out.jsonl").wait()
    go.set()
    assert (second, first.wait()) == (2, 0)


def test_ray_gives_the_same_results_within_the_limits_with_a_worker_killed(
    outside, server, tmp_path
):
    cost = FrozenJudge.load(tmp_path / "cost.json")
    alone = Judge(cost.rubric, form="clauses")
    alone.set_lm(dspy.LM(cost.model))
    (tmp_path / "cost.json").write_text(alone.freeze().exported("json", {}))
    assert outside("local.jsonl").wait() == 0
    assert {call.is_check for call in server.of("judge")} == {True, False}
    needed, server.calls, open_now, seen = len(server.calls), [], [], []

    def slow(call):
        open_now.append(call)
        seen.append((time.monotonic(), len(open_now)))
        time.sleep(0.04)
        open_now.pop()

    server.first = slow
    flags = "--engine ray --workers 2 --concurrency 4 --requests-per-minute 3000"
    process = outside("ray.jsonl", *flags.split())
    wait_until(lambda: len(server.calls) > needed / 3, process)
    children = psutil.Process(process.pid).children(recursive=True)
    workers = [child for child in children if "MapWorker" in " ".join(child.cmdline())]
    # The dashboard's head process is the one that would ask cloud metadata services.
    assert not [child for child in children if "dashboard.py" in " ".join(child.cmdline())]
    workers[0].kill()
    assert json.load(process.stdout)["n"] == 60, "Ray's news of the death is not in the JSON"
    assert process.wait() == 0
    assert timeless(tmp_path / "ray.jsonl") == timeless(tmp_path / "local.jsonl")
    assert needed <= len(server.calls) <= needed + 2
    assert max(count for _, count in seen) <= 4
    assert seen[-1][0] - seen[0][0] > (needed - 10) / 50


def test_a_csv_gives_the_same_results(gate, gated):
    gate()
    text = "id;context;output\r\n" + "".join(";".join(row.values()) + "\r\n" for row in items())
    gated("gate", gated.write("in.csv", f"\ufeff{text}"), "--out", gated.root / "csv.jsonl")
    assert timeless(gated.root / "csv.jsonl") == timeless(gate.out)
