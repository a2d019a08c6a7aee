"""`rart serve`, as a process of its own."""

import json
import sys
import threading
import time
from concurrent.futures import ThreadPoolExecutor

import psutil
import pytest
import scripted
from helpers import read
from scripted import Raw


def eventually(condition):
    for _ in range(600):
        if condition():
            return
        time.sleep(0.1)
    pytest.fail("it never happened")


def test_the_routes_and_their_guards(serve, gated, server):
    ask = serve("--out", gated.root / "log.jsonl")
    status, judged = ask("/v1/judge", {"id": "가", "output": "so #rude"})
    assert (status, judged["outcome"], server.of("generator")) == (200, "dropped", [])
    assert judged["attempts"][0]["verdicts"]["tone"]["reason"] == "it has #rude"
    revised = ask("/v1/revise", {"output": "so #rude", "week": 3})[1]
    assert (revised["output"], revised["week"]) == ("so", 3)
    assert read(gated.root / "log.jsonl") == [judged, revised]
    assert ask("/health") == (200, {"status": "ok", "versions": {"cost": 1, "tone": 1}})
    assert set(ask("/openapi.json")[1]["paths"]) == {"/v1/judge", "/v1/revise", "/health"}

    server.calls.clear()
    deep = b'{"output": "a", "context": ' + b"[" * 300 + b"]" * 300 + b"}"
    for body in ({}, {"context": "c"}, {"output": "\ud800"}, b'{"output": NaN}', b"{", b"[]", deep):
        assert ask("/v1/judge", body)[0] == 422
    assert ask("/v1/judge", b"\xff", **{"Content-Type": "text/plain"})[0] == 422
    assert ask("/v1/judge", b"", **{"Content-Length": "2000000"})[0] == 413
    assert ask("/v1/judge", iter([b" " * (1 << 20), b"{}"]))[0] == 413
    assert ask("/v1/judge", {"output": "a"}, Origin="http://other.test")[0] == 403
    assert ask("/v1/judge", {"output": "a"}, Host="other.test")[0] == 403
    assert not server.calls


def test_it_fails_closed_and_recovers(serve, server):
    ask = serve()
    server.first = lambda call: Raw("?")
    status, result = ask("/v1/revise", {"output": "a"})
    assert (status, result["outcome"], result["output"]) == (502, "error", None)
    server.first = lambda call: Raw(status=401)
    assert ask("/v1/revise", {"output": "a"})[0] == 503
    assert ask("/health")[1]["problems"] == ["calls"]
    server.first = lambda call: None
    eventually(lambda: ask("/v1/revise", {"output": "a"})[0] == 200)
    assert ask("/health")[1]["status"] == "ok"


def test_a_token_is_demanded_and_a_full_service_says_so(serve, gated, server, monkeypatch):
    monkeypatch.delenv("RART_TOKEN", raising=False)
    assert "RART_TOKEN" in gated("serve", "--host", "0.0.0.0", code=2).err
    ask, item = serve("--max-requests", "1", token="s3cret"), {"output": "a"}
    assert ask("/health")[0] == 200
    assert ask("/v1/judge", item)[0] == ask("/v1/judge", item, Authorization="Bearer é")[0] == 401
    go, key = threading.Event(), {"Authorization": "Bearer s3cret"}
    server.first = lambda call: go.wait(60) and None
    with ThreadPoolExecutor() as threads:
        first = threads.submit(ask, "/v1/judge", item, **key)
        eventually(lambda: server.calls)
        full = ask("/v1/judge", item, **key)[0]
        go.set()
    assert (full, first.result()[0], ask("/v1/judge", item, **key)[0]) == (429, 200, 200)


def test_approvals_and_rollbacks_take_effect_with_no_restart(serve, gated):
    ask = serve()

    def outcome():
        return ask("/v1/judge", {"output": "#rude"})[1].get("outcome")

    gated.write("guidelines/tone.md", "Pass everything")
    gated("rubric", "approve", "tone", "--yes")
    eventually(lambda: outcome() == "served")
    gated("rubric", "rollback", "tone", "--yes")
    eventually(lambda: outcome() == "dropped")
    gated.write("guidelines/new.md", "Anything.")
    gated("rubric", "approve", "new", "--yes")
    eventually(lambda: "new" in ask("/health")[1]["versions"])
    (gated.root / "guidelines/new.md").unlink()
    gated("rubric", "retire", "cost", "--yes")
    eventually(lambda: list(ask("/health")[1]["versions"]) == ["tone", "new"])
    gated.settings(name="openai/other")
    gated("rubric", "approve", "tone", "--yes")
    eventually(lambda: ask("/health")[0] == ask("/v1/judge", {"output": "a"})[0] == 503)


def test_it_serves_nothing_while_the_approvals_are_gone(serve, gated):
    ask, judges = serve(), gated.root / "judges"
    moved = judges.rename(gated.root / "elsewhere")
    eventually(lambda: ask("/health")[1].get("problems") == ["versions"])
    assert ask("/v1/judge", {"output": "fine"})[0] == 503
    moved.rename(judges)
    eventually(lambda: ask("/health")[1] == {"status": "ok", "versions": {"cost": 1, "tone": 1}})
    assert ask("/v1/judge", {"output": "#rude"})[1]["outcome"] == "dropped"


@pytest.mark.skipif(sys.platform != "linux", reason="it limits another process's files")
def test_the_record_holds_whole_lines_on_a_full_disk_and_starts_again_when_renamed(serve, gated):
    log, last_week = gated.root / "log.jsonl", gated.root / "last.jsonl"
    # It is the longest file that the service writes, so that the limit meets it alone.
    log.write_text(json.dumps({"id": "0", "outcome": "blocked", "attempts": [], "x": "x" * 10**6}))
    ask, item = serve("--out", log), {"context": "c", "output": "안녕"}
    assert ask("/v1/judge", item)[0] == 200
    kept, unlimited = log.read_bytes(), ask.process.rlimit(psutil.RLIMIT_FSIZE)
    ask.process.rlimit(psutil.RLIMIT_FSIZE, (len(kept) + 100, unlimited[1]))
    for _ in range(2):
        status, answer = ask("/v1/judge", item)
        assert (status, "cannot be written" in answer["detail"]) == (503, True)
        status, health = ask("/health")
        assert (status, health["status"], health["problems"]) == (503, "down", ["out"])
    ask.process.rlimit(psutil.RLIMIT_FSIZE, unlimited)
    assert ask("/health")[1]["status"] == "ok"
    assert log.read_bytes() == kept

    log.rename(last_week)
    served = ask("/v1/judge", item)[1]
    assert (read(log), len(read(last_week))) == ([served], 2)
    gated.write("notes", "mine").replace(log)
    assert ask("/v1/judge", item)[0] == ask("/health")[0] == 503
    assert log.read_text() == "mine"


def test_a_request_is_read_by_the_map_and_must_have_the_labels_fields(serve, gated, server):
    gated.rows([row | {"context": {"topic": "t", "notes": ["n"]}} for row in scripted.rows()])
    gated.settings(tune='[labels]\nmap = { context = "topic,notes", output = "summary" }')
    ask = serve("--retries", "0")
    for route, body, said in (
        ("judge", {"context": {"topic": "t"}, "output": "a"}, "--allow-missing context.notes"),
        ("revise", {"topic": "t", "notes": [], "blurb": "a"}, "no `output` to judge"),
    ):
        status, answer = ask(f"/v1/{route}", body)
        assert (status, said in answer["detail"][0]["msg"]) == (422, True)
    assert not server.calls
    result = ask("/v1/judge", {"item_id": 7, "topic": "t", "notes": ["n"], "summary": "a"})[1]
    assert (result["output"], result["item_id"]) == ("a", 7)
    assert server.calls[0].field("Context") == {"topic": "t", "notes": ["n"]}
