"""Reaching models: limits, retries, the cache and the ledger."""

import json
import sqlite3
import threading
import time
from contextlib import closing

import pytest
from helpers import verdicts
from scripted import Raw, Server

from rart.data import InputError, Stopped
from rart.data.files import digest
from rart.data.models import Models
from rart.models.ledger import BudgetSpent, Ledger
from rart.models.loop import run
from rart.models.pool import LOGPROBS
from rart.models.weights import model_file
from rart.models.wire import chat_body


def test_concurrency_is_reached_and_not_passed(pool, server):
    together, active, seen = threading.Barrier(3, timeout=20), [], []

    def count(call):
        active.append(call)
        seen.append(len(active))
        together.wait()
        active.remove(call)

    server.first = count
    assert {v.label for v in verdicts(pool(concurrency=3), map(str, range(12)))} == {"PASS"}
    assert max(seen) == 3


def test_retry_after_is_honoured(pool, server):
    times = []

    def limit(call):
        times.append(time.monotonic())
        return len(times) == 1 and Raw("slow down", 429, {"Retry-After": "1"})

    server.first = limit
    assert verdicts(pool(), ["a"])[0].label == "PASS"
    assert times[1] - times[0] >= 0.99


def test_a_passing_fault_is_retried_and_a_lasting_one_costs_one_row(pool, server):
    server.first = lambda call: (
        (len(server.calls) < 3 or "doomed" in call.text) and Raw("oops", 503)
    )
    found = verdicts(pool(concurrency=1, retries=2), ["a", "doomed", "b"])
    assert [verdict.label for verdict in found] == ["PASS", "ERROR", "PASS"]
    assert len(server.calls) == 7


def test_a_reply_that_does_not_come_in_time_is_an_error(pool, server):
    release = threading.Event()
    server.first = lambda call: release.wait(30) and None
    (verdict,) = verdicts(pool(timeout=0.2, retries=0), ["a"])
    release.set()
    assert verdict.label == "ERROR"


@pytest.mark.parametrize(
    ("reply", "advice"),
    [
        (Raw("bad key", 401), "Check the key"),
        (Raw("The model `scripted` does not exist", 404), "Check the model's `name`"),
        (Raw("later", 429, {"Retry-After": "3600"}), "Wait the 3600 s"),
    ],
)
def test_a_fault_that_dooms_every_call_stops_at_once(pool, server, reply, advice):
    server.first = lambda call: reply
    with pytest.raises(Stopped, match=advice):
        verdicts(pool(concurrency=1), map(str, range(50)))
    assert len(server.calls) == 1


@pytest.mark.parametrize("rows", [1, 50])
def test_an_unreachable_endpoint_is_named(pool, rows):
    gone = Server()
    gone.close()
    with pytest.raises(Stopped, match=f"{gone.url}.*server is up"):
        verdicts(pool(base_url=gone.url), map(str, range(rows)))


def test_a_server_that_takes_no_schema_is_asked_without_one(pool, server):
    server.first = lambda call: "response_format" in call.body and Raw("unknown field", 400)
    assert {v.label for v in verdicts(pool(concurrency=1), "abc")} == {"PASS"}
    assert len(server.calls) == 4


@pytest.mark.parametrize("reply", [Raw("garbled"), Raw('{"label": "PASS"}', finish="length")])
def test_an_unusable_reply_is_an_error_and_is_not_kept(pool, server, reply):
    server.first = lambda call: reply
    assert verdicts(pool(), ["a"])[0].label == "ERROR"
    server.first = lambda call: None
    assert verdicts(pool(), ["a"])[0].label == "PASS"


def test_the_cache_is_keyed_on_all_that_shapes_a_reply(pool, server):
    verdicts(pool(), ["a", "a"])
    verdicts(pool(concurrency=2, timeout=9), ["a"])
    assert len(server.calls) == 1
    elsewhere = server.url.replace("/v1", "/v2")
    changes = [
        {"name": "openai/other"},
        {"temperature": 1},
        {"max_tokens": 9},
        {"base_url": elsewhere},
    ]
    for change in [*changes, {"parameters": {"top_p": 0.5}}]:
        verdicts(pool(**change), ["a"])
    verdicts(pool(), ["a"], "Another rubric.")
    assert len(server.calls) == 7


CHAT = [{"role": "system", "content": "Judge."}, {"role": "user", "content": "A"}]


def test_the_reflector_has_room_for_a_whole_rubric(pool):
    assert pool().model("reflector").parameters()["max_tokens"] == 4096


USUAL = {"temperature": 0.0, "max_tokens": 2048}


def store(models, parameters, text, tokens=100):
    """An entry with its parameters in order, as the first releases keyed it."""
    served = models.model("judge").endpoint.settings.base_url
    key = digest(["openai/scripted", served, json.dumps([parameters, None]), None, CHAT])
    models.cache.put(key, json.dumps({"text": text, "logprobs": None, "tokens": [tokens, 1]}))


def said(model, parse=lambda reply: reply.text):
    return run(model.ask(CHAT, None, parse))


def test_the_order_of_the_parameters_costs_no_call(pool, server):
    server.first, models = lambda call: Raw("fresh"), pool()
    extra = {"a": 1, "b": 2}
    for order in (list, reversed):
        given = USUAL | LOGPROBS | {"extra_body": dict(order(extra.items()))}
        assert said(models.frozen("openai/scripted", dict(order(given.items())))) == "fresh"
    assert len(server.calls) == 1


@pytest.mark.parametrize("stored", [USUAL | LOGPROBS, LOGPROBS | USUAL])
@pytest.mark.parametrize("asked", [USUAL | LOGPROBS, LOGPROBS | USUAL])
def test_a_reply_stored_under_either_order_is_found(pool, stored, asked):
    store(models := pool(), stored, "stored")
    assert said(models.frozen("openai/scripted", asked)) == "stored"


def test_a_stored_reply_to_a_prompt_that_ollama_halved_is_asked_for_again(pool, server):
    server.first = lambda call: Raw("fresh")
    store(models := pool(), USUAL, "stored", tokens=2050)
    assert said(models.model("judge")) == "fresh"


def test_a_cached_reply_that_cannot_be_read_is_asked_for_again(pool, server, tmp_path):
    server.first = lambda call: Raw("7")
    store(models := pool(), USUAL, "seven")
    assert said(models.model("judge"), lambda reply: int(reply.text)) == 7
    with closing(sqlite3.connect(tmp_path / "calls.sqlite")) as db, db:
        db.execute("UPDATE replies_v1 SET reply = '{\"te'")
    assert [said(models.model("judge")) for _ in "ab"] == ["7", "7"]
    assert len(server.calls) == 2


def test_the_ledger_counts_by_role_and_its_cap_is_exact(pool, server):
    priced = pool(price={"input": 2, "output": 10})
    with Ledger(5).open() as ledger, pytest.raises(BudgetSpent):
        verdicts(priced, map(str, range(20)))
    used = ledger.roles["judge"]
    assert (len(server.calls), used.calls, used.input_tokens, used.output_tokens) == (5, 5, 500, 50)
    assert used.cost == pytest.approx(0.0015)


def test_a_providers_key_does_not_go_to_the_users_own_server(pool, server, monkeypatch):
    monkeypatch.setenv("OPENAI_API_KEY", "sk-for-openai-only")
    verdicts(pool(), ["a"])
    assert "sk-for-openai-only" not in str(server.calls[0].headers)
    shared = Models(
        name="openai/a", base_url=server.url, api_key_env="K", judge={"name": "anthropic/b"}
    )
    assert (shared.for_role("judge").base_url, shared.for_role("judge").api_key_env) == (None, None)


@pytest.mark.parametrize("name", ["llama3:8b", "Qwen/Qwen3-8B", "anthropic/claude", "ollama/x"])
def test_a_servers_own_model_names_are_sent_as_they_are(pool, server, name):
    verdicts(pool(name=name), ["a"])
    assert server.calls[0].body["model"] == name.removeprefix("ollama/")


def test_another_provider_is_spoken_to_in_its_own_protocol(pool, server, monkeypatch):
    monkeypatch.delenv("ANTHROPIC_API_BASE", raising=False)
    monkeypatch.setenv("ANTHROPIC_BASE_URL", server.url)
    monkeypatch.setenv("MY_KEY", "sk-mine")
    message = {
        "id": "1",
        "model": "claude-haiku-4-5",
        "content": [{"type": "text", "text": '{"label": "FAIL", "reason": "rude"}'}],
        "stop_reason": "end_turn",
        "usage": {"input_tokens": 1000, "output_tokens": 10},
    }
    server.first = lambda call: Raw(document=message)
    models = pool(name="anthropic/claude-haiku-4-5", base_url=None, api_key_env="MY_KEY")
    with Ledger().open() as ledger:
        assert verdicts(models, ["a"])[0].reason == "rude"
    assert server.calls[0].headers["x-api-key"] == "sk-mine"
    assert "fair judge" in str(server.calls[0].body["system"])
    assert ledger.roles["judge"].cost > 0


def test_a_reasoning_model_gets_parameters_that_it_takes(pool):
    model = pool(name="openai/gpt-5", base_url=None, max_tokens=900).model("judge")
    assert model.parameters() == {"max_completion_tokens": 900}
    assert chat_body(model.model, model.parameters())["max_completion_tokens"] == 900


def test_a_missing_or_broken_gguf_is_named(pool, tmp_path):
    with pytest.raises(InputError, match="is no file, folder or Hub model"):
        model_file("local/./absent.gguf", tmp_path)
    (tmp_path / "broken.gguf").write_bytes(b"not a model")
    with pytest.raises(InputError, match=r"cannot load .*broken\.gguf"):
        verdicts(pool(name="local/broken.gguf", base_url=None), ["a"])
