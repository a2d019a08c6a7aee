"""Providers and servers as their docs describe them, each played by the scripted server."""

import importlib.util
import json
import math
import re
import threading
import time
from dataclasses import replace
from types import SimpleNamespace

import dspy
import pytest
import scripted
from dspy._vendor.lm15.router import LITELLM_PROVIDER_PREFIXES
from helpers import read, verdicts
from hypothesis import given
from hypothesis import strategies as st
from scripted import Raw

from rart.data import InputError, Stopped
from rart.data.criteria import load_program
from rart.data.models import Models, ModelSettings
from rart.models import throttle
from rart.models.cuts import dropped_text
from rart.models.ledger import Ledger
from rart.models.loop import run
from rart.models.pool import LOGPROBS, parameters
from rart.models.routes import destinations
from rart.models.wire import chat_body
from rart.programs import FrozenJudge, Judge
from rart.programs.judge import ProgramJudge

URL = "http://127.0.0.1:11434/v1"
PASSED = json.dumps({"label": "PASS", "reason": "fine"})
FILTERED = Raw("The response was filtered under the content management policy", 400)
FLAGGED = Raw("m requires moderation on OpenAI. Your input was flagged for violence.", 403)


@pytest.fixture(autouse=True)
def short_pauses(monkeypatch):
    monkeypatch.setattr(throttle, "FIRST_PAUSE", 0.001)
    monkeypatch.setattr(throttle, "LONGEST_PAUSE", 0.02)
    monkeypatch.setattr(throttle, "PATIENCE", 0.3)


@pytest.fixture
def hosted(pool, server, monkeypatch):
    """Makes a pool for a provider's model, with the provider's address moved to the server."""

    def make(name, **keys):
        provider = name.partition("/")[0].upper()
        monkeypatch.setenv(f"{provider}_API_BASE", server.url)
        monkeypatch.setenv("MY_KEY", "sk-mine")
        return pool(name=name, base_url=None, api_key_env="MY_KEY", **keys)

    return make


@pytest.fixture
def bodies(server):
    """Lets `server.first` return a status and a whole error body."""

    class Handler(scripted._Handler):
        def do_POST(self):
            sent = self.rfile.read(int(self.headers["Content-Length"]))
            server.calls.append(call := scripted.Call(json.loads(sent), {}))
            status, body = server.first(call)
            self.send_response(status)
            self.send_header("Content-Length", str(len(data := json.dumps(body).encode())))
            self.end_headers()
            self.wfile.write(data)

    server._http.RequestHandlerClass = Handler


def completion(prompt_tokens=100, **more):
    choice = {"message": {"role": "assistant", "content": PASSED}, "finish_reason": "stop"}
    usage = {"prompt_tokens": prompt_tokens, "completion_tokens": 10}
    return {"model": "m", "choices": [choice], "usage": usage, **more}


def exported(pool, **cutoffs):
    judge = Judge(scripted.SEED).with_rubric(scripted.SEED, "whole", cutoffs)
    judge.set_lm(model := pool.model("judge"))
    exec(judge.freeze().exported("python", {}, model.endpoint.settings), names := {})
    return SimpleNamespace(**names)


def in_protocol(name, text, **usage):
    """A reply with this text, as the provider of that model words it."""
    part = {"type": "output_text", "text": text}
    documents = {
        "openai": {"status": "completed", "output": [{"type": "message", "content": [part]}]},
        "anthropic": {"content": [{"type": "text", "text": text}], "stop_reason": "end_turn"},
        "gemini": {
            "candidates": [{"content": {"parts": [{"text": text}]}, "finishReason": "STOP"}]
        },
    }
    return 200, {"id": "1", "model": name, "usage": usage, **documents[name.partition("/")[0]]}


def labels(pool, outputs):
    return [verdict.label for verdict in verdicts(pool, outputs)]


@pytest.mark.parametrize(
    "name",
    ["qwen3:32b", "mistral:7b", "gpt-oss:20b", "gpt-5", "google/gemma-3", "openai/gpt-oss-20b"],
)
def test_a_role_that_names_no_provider_stays_on_the_shared_server(name):
    models = Models(name="llama3:8b", base_url=URL, api_key_env="K", reflector={"name": name})
    own = models.for_role("reflector")
    assert (own.name, own.base_url, own.api_key_env) == (name, URL, "K")


@pytest.mark.parametrize(
    "name", ["local", "bedrock/claude", *(f"{p}/gpt-5" for p in LITELLM_PROVIDER_PREFIXES)]
)
def test_a_role_that_names_a_provider_leaves_the_server_and_its_key(name):
    models = Models(name="llama3:8b", base_url=URL, api_key_env="K", judge={"name": name})
    assert (models.for_role("judge").base_url, models.for_role("judge").api_key_env) == (None, None)


def test_a_key_does_not_follow_another_model_to_another_host():
    moved = {"name": "qwen3:32b", "base_url": "http://127.0.0.1:8000/v1"}
    for shared, own in [({"base_url": URL}, moved), ({}, {"name": "gpt-5"})]:
        models = Models(name="anthropic/claude", api_key_env="K", judge=own, **shared)
        assert models.for_role("judge").api_key_env is None


def test_a_role_on_its_own_server_is_not_sent_the_shared_key(project, server, monkeypatch):
    monkeypatch.setenv("SHARED_KEY", "sk-shared")
    own = scripted.Server()
    project.settings(model=f'api_key_env = "SHARED_KEY"\njudge.base_url = "{own.url}"')
    try:
        project("evaluate", "--reasons")
    finally:
        own.close()
    assert {call.headers["authorization"] for call in own.calls} == {"Bearer none"}
    assert {call.headers["authorization"] for call in server.calls} == {"Bearer sk-shared"}


def test_a_key_stays_with_its_host_and_a_price_with_its_model():
    shared = {"name": "a", "base_url": URL, "api_key_env": "K", "price": {"input": 1, "output": 1}}
    models = Models(**shared, judge={"base_url": f"{URL}/other"}, reflector={"name": "b"})
    judge, reflector = models.for_role("judge"), models.for_role("reflector")
    assert (judge.api_key_env, judge.price.input, reflector.price) == ("K", 1, None)


def test_each_roles_host_is_known_with_no_key_and_no_call(monkeypatch):
    for name in ("ANTHROPIC_API_BASE", "ANTHROPIC_BASE_URL", "ANTHROPIC_API_KEY"):
        monkeypatch.delenv(name, raising=False)
    monkeypatch.setenv("OPENAI_API_BASE", "http://me:secret@127.0.0.1:4000/v1")
    models = Models(
        name="llama3:8b",
        base_url=URL,
        meta_judge={"name": "local"},
        reflector={"name": "anthropic/claude-haiku-4-5"},
        generator={"name": "mistral/mistral-small"},
        test_meta_judge={"name": "openai/gpt-5"},
    )
    found = destinations(models, ["judge", "meta_judge", "reflector", "generator"])
    assert {each.role: each.host for each in found} == {
        "judge": "127.0.0.1:11434",
        "meta_judge": "this machine",
        "reflector": "api.anthropic.com",
        "generator": "the host that is set up for `mistral`",
        "test_meta_judge": "127.0.0.1:4000",
    }


def test_a_roles_model_and_host_are_shown_once_before_its_first_call(pool, server, capsys):
    seen = []
    server.first = lambda call: seen.append(capsys.readouterr().err)
    verdicts(pool(concurrency=1, judge={"name": "qwen3:32b"}), "ab")
    assert f"The judge is `qwen3:32b`, on {server.url.split('/')[2]}.\n" in seen[0]
    assert "judge" not in seen[1]


@pytest.mark.parametrize(
    "reply",
    [
        FILTERED,
        FLAGGED,
        Raw(PASSED, finish="content_filter"),
        Raw(document={"error": {"code": 403, "message": FLAGGED.text}}),
    ],
)
def test_a_refusal_is_that_items_error_and_is_asked_once(pool, server, reply):
    server.first = lambda call: "grim" in call.text and reply
    *refused, good = verdicts(pool(concurrency=1), [*(f"grim {n}" for n in range(12)), "good"])
    assert all(v.label == "ERROR" and "refused this item" in v.reason for v in refused)
    assert (good.label, len(server.calls)) == ("PASS", 13)


@pytest.mark.parametrize("concurrency", [1, 8])
@pytest.mark.parametrize("status", [400, 403, 422, 451, 500])
def test_items_that_fail_in_any_words_are_no_outage(pool, server, status, concurrency):
    server.first = lambda call: "grim" in call.text and Raw("요청이 거부되었습니다", status)
    found = labels(
        pool(concurrency=concurrency, retries=0), [*(f"grim {n}" for n in range(18)), ""]
    )
    assert found == ["ERROR"] * 18 + ["PASS"]


@pytest.mark.parametrize(
    ("status", "advice", "most_calls"),
    [(400, "model's settings", 18), (403, "Check the key", 2), (503, "server is up", 9)],
)
def test_a_server_that_fails_every_request_still_stops_the_job(
    pool, server, status, advice, most_calls
):
    server.first = lambda call: Raw("no", status)
    with pytest.raises(Stopped, match=advice):
        verdicts(pool(concurrency=1, retries=0), map(str, range(50)))
    assert len(server.calls) <= most_calls


def test_a_gate_with_refused_items_finishes_after_an_interruption(gated, server):
    server.first = lambda call: "grim" in call.text and FILTERED
    items = [{"id": n, "output": f"{n} {'grim' * (n % 3 == 0)}"} for n in range(60)]
    words = "gate", gated.rows(items, "items.jsonl"), "--out", gated.root / "out.jsonl", "--json"
    assert "cap of" in gated(*words, "--max-calls", 80, code=3).json["stopped"]
    for _ in range(2):
        done = gated(*words, code=3).json
        assert (done["stopped"], done["outcomes"]["served"]) == (None, 40)
    assert [row["outcome"] for row in read(gated.root / "out.jsonl")][::3] == ["error"] * 20


def test_evaluate_and_tune_go_on_past_refused_rows_each_time(project, server):
    grim = [
        row | {"id": f"grim {row['id']}", "output": f"grim {row['output']}"}
        for row in scripted.rows()
        if row["label"] == "PASS"
    ]
    project.rows([*grim, *scripted.rows()])
    server.first = lambda call: call.role == "judge" and "grim" in call.text and FLAGGED
    for _ in range(2):
        assert project("evaluate", "--split", "all", "--json", code=3).tone["errors"] == 18
        tuned = project("tune", "--json", code=3)
        assert "#price" in tuned.tone["diff"] and "Check " not in tuned.err


def test_the_service_answers_good_items_between_refused_ones(serve, server):
    server.first = lambda call: "grim" in call.text and (FLAGGED if "0" in call.text else FILTERED)
    ask = serve()
    assert {ask("/v1/judge", {"output": f"grim {n}"})[0] for n in range(12)} == {502}
    assert ask("/v1/judge", {"output": "good"})[0] == ask("/health")[0] == 200


def test_a_rate_limit_that_names_no_wait_is_sat_out(pool, server, capsys):
    server.first = lambda call: len(server.calls) <= 12 and Raw("quota", 429)
    assert labels(pool(concurrency=1, retries=1), "ab") == ["PASS", "PASS"]
    assert capsys.readouterr().err.count("at its rate limit. Waiting") >= 1


def test_a_rate_limit_that_never_ends_stops_the_job(pool, server):
    server.first = lambda call: Raw("quota", 429)
    with pytest.raises(Stopped, match="quota, or set `requests_per_minute`"):
        verdicts(pool(), map(str, range(50)))


def test_a_server_that_takes_few_at_once_is_soon_sent_few(pool, server):
    room, limited = threading.Semaphore(2), []

    def admit(call):
        if not room.acquire(blocking=False):
            limited.append(call)
            return Raw("busy", 429, {"Retry-After": "0"})
        time.sleep(0.005)
        return room.release()

    server.first = admit
    assert set(labels(pool(concurrency=16), map(str, range(100)))) == {"PASS"}
    assert len(limited) < 100


@pytest.mark.parametrize(
    ("name", "message", "details"),
    [
        ("gemini/gemini-2.5-flash", "Quota exceeded", [{"retryDelay": "3600s"}]),
        ("openai/scripted", "Quota exceeded", [{"retryDelay": "3600s"}]),
        ("openai/scripted", "Limit reached. Please try again in 59m60s.", []),
    ],
)
def test_a_wait_in_the_body_is_read(pool, hosted, server, bodies, name, message, details):
    body = {"error": {"status": "RESOURCE_EXHAUSTED", "message": message, "details": details}}
    native = name.startswith("gemini")
    server.first = lambda call: (429, body if native else [body])
    with pytest.raises(Stopped, match=f"{message[:5]}.*Wait the 3600 s"):
        verdicts(hosted(name) if native else pool(), "a")


def test_a_wait_in_the_body_is_kept_to(pool, server, bodies):
    times, body = [], {"error": {"message": "quota", "details": [{"retryDelay": "0.3s"}]}}
    server.first = lambda call: (
        times.append(time.monotonic()) or ((429, body) if len(times) == 1 else (200, completion()))
    )
    assert labels(pool(), "a") == ["PASS"]
    assert times[1] - times[0] >= 0.3


@pytest.mark.parametrize(
    "body",
    [
        {"object": "error", "message": "maximum context length is 9", "code": 400},
        {"detail": "maximum context length is 9"},
        {"detail": [{"msg": "maximum context length is 9"}]},
    ],
)
def test_a_flat_error_keeps_its_message(pool, server, bodies, body):
    server.first = lambda call: (400, body)
    (verdict,) = verdicts(pool(), "a")
    assert verdict.reason.startswith("too long") and "length is 9" in verdict.reason


@pytest.mark.parametrize("word", ["word ", "가나다 ", "漢字", "x" * 9])
def test_a_prompt_that_the_server_cut_is_an_error(pool, server, word):
    server.first = lambda call: Raw(document=completion(min(len(call.text) // 3, 2050)))
    short, long = verdicts(pool(), [word * 20, word * 5000])
    assert (short.label, long.label) == ("PASS", "ERROR")
    assert "only 2,050 tokens" in long.reason and "OLLAMA_CONTEXT_LENGTH" in long.reason


def ollama(context, count, keep=4):
    """Ollama with this context, where `count` gives a text's tokens. With no `keep`, an old one."""

    def answer(call):
        read = count(call.text)
        if read >= context:
            read = context - (context - keep) // 2 if keep else context
        return Raw(document=completion(read, system_fingerprint="fp_ollama"))

    return answer


@pytest.mark.parametrize("keep", [4, 5, 24, None])
@pytest.mark.parametrize("context", [2048, 4096, 10_000, 24_576])
def test_ollamas_cut_prompts_are_errors_and_its_whole_ones_are_not(pool, server, context, keep):
    # Each digit is a token, which no estimate from the text's length would expect.
    server.first = ollama(context, lambda text: text.count("7") + text.count(" ."), keep)
    half = context // 2
    sizes = [300, half - 1, half, half + 2, half + 3, context - 1, context + 1, 3 * context]
    models, outputs = pool(), ["7" * size for size in sizes]
    expected = ["PASS"] * 6 + ["ERROR"] * 2
    assert labels(models, outputs) == expected
    server.calls.clear()
    assert labels(models, outputs[:6]) == expected[:6] and not server.calls
    module = exported(models)
    found = [module.judge("", output, module.Server(server.url)) for output in outputs]
    assert [verdict["label"] for verdict in found] == expected
    assert "context length" in found[-1]["reason"]


def test_the_export_of_a_program_knows_a_cut_prompt(server, tmp_path, monkeypatch):
    (tmp_path / "cut_judge.py").write_text(
        "import dspy\njudge = dspy.Predict('context, output -> label, reason')"
    )
    monkeypatch.syspath_prepend(tmp_path)
    server.first = ollama(4096, lambda text: text.count("7") + text.count(" ."))
    lm = dspy.LM("openai/m", api_base=server.url, api_key="none", model_type="chat", cache=False)
    with dspy.context(adapter=dspy.JSONAdapter(), lm=lm):
        judge = replace(ProgramJudge.of(load_program("cut_judge:judge")), name="cut_judge:judge")
        exec(judge.freeze().exported("python", {}), module := {})
        found = [module["judge"]("", "7" * size, lm)["label"] for size in (2050, 4200)]
    assert found == ["PASS", "ERROR"]


@pytest.mark.parametrize(("profile", "label"), [({}, "PASS"), ({"context_tokens": 2048}, "ERROR")])
def test_a_prompt_that_fills_the_context_of_another_server_was_cut(pool, server, profile, label):
    server.first = lambda call: Raw(document=completion(2048))
    assert labels(pool(profile=profile), ["word " * 2000]) == [label]


@given(st.lists(st.sampled_from(["the ", "information ", "-" * 60, " " * 80, "\n"]), max_size=20))
def test_a_prompt_of_long_tokens_is_not_taken_for_cut(tokens):
    assert not dropped_text([{"content": "".join(tokens * 300)}], len(tokens) * 300)


@pytest.mark.parametrize(
    ("name", "keys", "sent"),
    [
        ("llama3:8b", {}, {"temperature": 0, "max_tokens": 2048}),
        ("gpt-5", {}, {"max_completion_tokens": 16000}),
        ("openai/o4-mini", {"max_tokens": 900}, {"max_completion_tokens": 900}),
        ("qwen3:8b", {"profile": {"thinking": True}}, {"temperature": 0, "max_tokens": 16000}),
        ("mine", {"profile": {"temperature": False, "context_tokens": 4000}}, {"max_tokens": 1000}),
        (
            "openai/openai/gpt-oss-20b",
            {"parameters": {"top_k": 5, "seed": 1, "extra_body": {"min_p": 0.1}}},
            {"temperature": 0, "max_tokens": 2048, "seed": 1, "min_p": 0.1},
        ),
        (
            "mine",
            {"profile": {"logprobs": True}, "parameters": {"max_completion_tokens": 50}},
            {"temperature": 0, "max_completion_tokens": 50, **LOGPROBS},
        ),
    ],
)
def test_what_a_server_is_sent_is_what_an_export_is_given(pool, server, name, keys, sent):
    model, judge = pool(name=name, **keys).model("judge"), Judge(scripted.SEED)
    judge.set_lm(model)
    judge(context="", output="a")
    frozen, body = judge.freeze(), dict(server.calls[0].body)
    del body["messages"]
    settings = model.endpoint.settings
    assert chat_body(frozen.model, frozen.parameters, settings, frozen.response_schema) == body
    assert body.pop("response_format")["type"] == "json_schema"
    assert body == {"model": name.removeprefix("openai/"), **sent}
    assert chat_body(frozen.model, frozen.parameters) == body


@pytest.mark.parametrize(
    "name", ["groq/openai/gpt-oss-20b", "ollama_chat/llama3", "openrouter/a/b"]
)
def test_what_a_provider_is_sent_is_what_an_export_is_given(hosted, server, name):
    models = hosted(name, parameters={"reasoning_effort": "low"})
    verdicts(models, "a")
    body = {
        k: v for k, v in server.calls[0].body.items() if k not in ("messages", "response_format")
    }
    assert chat_body(name, models.model("judge").parameters()) == body
    assert body["model"] == name.partition("/")[2]


@pytest.mark.parametrize(
    ("name", "body"),
    [
        ("anthropic/claude-haiku-4-5", {"model": "claude-haiku-4-5", "max_tokens": 9}),
        ("openai/gpt-4.1", {"model": "gpt-4.1", "max_tokens": 9}),
        ("azure/gpt-5", {"model": "gpt-5", "max_completion_tokens": 9}),
        ("mistral/mistral-small", {"model": "mistral-small", "max_tokens": 9}),
        ("local", {"model": "local", "max_completion_tokens": 9}),
    ],
)
def test_an_export_of_any_other_model_has_the_providers_name_for_it(name, body):
    assert chat_body(name, {"max_tokens": 9}) == body


def test_a_name_that_lost_its_prefix_is_explained(pool, server):
    server.first = lambda call: Raw("The model `gpt-oss-20b` does not exist.", 404)
    with pytest.raises(Stopped, match='write name = "openai/openai/gpt-oss-20b"'):
        verdicts(pool(name="openai/gpt-oss-20b"), "a")


@pytest.mark.parametrize(
    ("refusals", "calls"),
    [
        ({"logprobs": Raw("You are not allowed to request logprobs from this model", 403)}, 4),
        ({"logprobs": Raw("unknown field", 400)}, 5),
        ({"response_format": Raw("unknown field", 422)}, 6),
        ({"logprobs": Raw("no", 400), "response_format": Raw("no", 400)}, 8),
        (
            {
                "max_tokens": Raw("Use 'max_completion_tokens' instead.", 400),
                "temperature": Raw("'temperature' does not support 0 with this model.", 400),
            },
            5,
        ),
    ],
)
def test_only_the_parts_that_a_server_refuses_are_left_out(pool, server, capsys, refusals, calls):
    server.first = lambda call: next((r for key, r in refusals.items() if key in call.body), None)
    assert labels(pool(concurrency=1, profile={"logprobs": True}), "abc") == ["PASS"] * 3
    parts = {"logprobs", "response_format", "temperature", "max_tokens"}
    assert parts - server.calls[-1].body.keys() == refusals.keys()
    assert len(server.calls) == calls
    assert capsys.readouterr().err.count("from now on") == len(refusals)


def test_a_temperature_that_the_user_chose_is_not_given_up(pool, server):
    server.first = lambda call: "temperature" in call.body and Raw("bad temperature", 400)
    assert labels(pool(temperature=0.5), "a") == ["ERROR"]


def test_a_profile_takes_parts_out_of_every_request_and_has_its_own_cache(pool, server):
    for profile in ({"json_schema": False, "logprobs": False}, {}):
        verdicts(pool(parameters=LOGPROBS, profile=profile), "a")
    kept = [{"response_format", "logprobs"} & call.body.keys() for call in server.calls]
    assert kept == [set(), {"response_format", "logprobs"}]


@pytest.mark.parametrize(
    ("keys", "context_tokens", "thinking"),
    [
        ({"name": "anthropic/claude-haiku-4-5"}, 200_000, True),
        ({"name": "openai/gpt-4.1-mini", "profile": {"context_tokens": 4000}}, 4000, None),
        ({"name": "mistral/mistral-small"}, 32_000, None),
        ({"name": "ollama/llama3"}, None, None),
        ({"name": "openai/gpt-4.1-mini", "base_url": URL}, None, None),
        ({"name": "local", "context_tokens": 2048}, 2048, None),
    ],
)
def test_the_profile_holds_the_best_that_is_known(pool, keys, context_tokens, thinking):
    profile = pool(**{"base_url": None} | keys).model("reflector").profile
    assert (profile.context_tokens, profile.thinking) == (context_tokens, thinking)


@pytest.mark.parametrize(
    ("name", "own", "temperature"),
    [
        ("anthropic/claude-sonnet-4-5", {}, 0),
        ("anthropic/claude-sonnet-4-5", {"reasoning_effort": "low"}, None),
        ("anthropic/claude-opus-4-7", {}, None),
        ("gemini/gemini-2.5-flash", {}, 0),
        ("gemini/gemini-3-pro-preview", {}, None),
        ("openrouter/openai/gpt-5", {}, None),
    ],
)
def test_a_thinking_model_gets_a_temperature_if_it_takes_one(name, own, temperature):
    found = parameters(ModelSettings(name=name, parameters=own), "judge")
    assert (found.get("temperature"), found["max_tokens"]) == (temperature, 16000)


def test_a_reasoning_model_is_asked_for_no_summary(hosted, server, bodies):
    text = {"type": "message", "content": [{"type": "output_text", "text": PASSED}]}
    server.first = lambda call: (200, {"model": "gpt-5", "status": "completed", "output": [text]})
    assert labels(hosted("openai/gpt-5", parameters={"reasoning_effort": "low"}), "a") == ["PASS"]
    assert server.calls[0].body["reasoning"] == {"effort": "low"}


@pytest.mark.skipif(bool(importlib.util.find_spec("litellm")), reason="LiteLLM is installed")
@pytest.mark.parametrize("name", ["bedrock/claude", "vertex_ai/gemini", "mistral/mistral-small"])
def test_a_provider_that_needs_litellm_names_the_extra(hosted, name):
    with pytest.raises(InputError, match=r"pip install .*\[litellm\]"):
        verdicts(hosted(name), "a")


TWO_LABELS = '{"label": "FAIL", "reason": "rude", "label": "PASS"}'
HOSTED = ["openai/gpt-5", "anthropic/claude-haiku-4-5", "gemini/gemini-2.5-flash"]


def test_the_gate_does_not_serve_a_reply_with_two_labels(gated, server):
    server.first = lambda call: "grim" in call.text and Raw(TWO_LABELS)
    items = gated.rows([{"id": 1, "output": "grim"}, {"id": 2, "output": "kind"}], "items.jsonl")
    gated("gate", items, "--out", gated.root / "out.jsonl", code=3)
    assert [row["outcome"] for row in read(gated.root / "out.jsonl")] == ["error", "served"]


@pytest.mark.parametrize("name", HOSTED)
@pytest.mark.parametrize(("text", "label"), [(TWO_LABELS, "ERROR"), (PASSED, "PASS")])
def test_two_labels_are_an_error_in_every_protocol(hosted, server, bodies, name, text, label):
    server.first = lambda call: in_protocol(name, text)
    assert labels(hosted(name), "a") == [label]


def test_two_labels_are_an_error_on_a_plain_lm_and_from_its_cache(server):
    server.first = lambda call: Raw(TWO_LABELS)
    lm = dspy.LM("openai/m", api_base=server.url, api_key="none", model_type="chat")
    for _ in range(2):
        with dspy.context(lm=lm), pytest.raises(dspy.AdapterParseError, match="not one JSON"):
            Judge(scripted.SEED)(context="", output=server.url)


def test_openai_is_told_not_to_store_requests(hosted, server, bodies):
    server.first = lambda call: in_protocol("openai/gpt-5", PASSED)
    models = hosted("openai/gpt-5")
    verdicts(models, "a")
    models.model("judge")("A program's own call.")
    with dspy.context(lm=dspy.LM("openai/gpt-5", api_key="none", cache=False)):
        Judge(scripted.SEED)(context="", output="a")
    verdicts(hosted("openai/gpt-5", parameters={"store": True}), "a")
    assert [call.body["store"] for call in server.calls] == [False, False, False, True]


@pytest.mark.parametrize(
    "refusal",
    [
        "Range of top_logprobs should be [0, 5]",
        "Requested sample logprobs of 8, which is greater than max allowed: 5",
        "invalid parameter",
    ],
)
def test_a_server_that_gives_few_alternatives_still_serves_a_cutoff(pool, server, refusal):
    server.judge = scripted.with_probabilities(0.05, 0.3)
    server.first = lambda call: call.body["top_logprobs"] > 5 and Raw(refusal, 400)
    models = pool(concurrency=1)
    module, outputs = exported(models, **{"": 0.2}), ["kind", "#rude"]
    frozen, model, send = (
        FrozenJudge(**module.JUDGE),
        models.model("judge"),
        module.Server(server.url),
    )
    for judge in (
        lambda text: run(frozen.verdict(model, frozen.item("", text))).label,
        lambda text: module.judge("", text, send)["label"],
    ):
        server.calls.clear()
        assert list(map(judge, outputs)) == ["PASS", "FAIL"]
        asked = [call.body["top_logprobs"] for call in server.calls]
        assert asked[0] == 8 and set(asked[1:]) == {5}


@pytest.mark.parametrize("none", [{}, {"top_logprobs": None}, {"top_logprobs": []}])
def test_a_token_with_no_alternatives_still_serves_a_cutoff(pool, server, none):
    def judge(call):
        label, chance = {"a": ("PASS", 0.9), "b": ("PASS", 0.7), "c": ("FAIL", 0.6)}[
            call.field("Output")
        ]
        tokens = [('{"label": "', 1), (label, chance), ('", "reason": "so"}', 1)]
        steps = [{"token": token, "logprob": math.log(each), **none} for token, each in tokens]
        return Raw("".join(token for token, _ in tokens), logprobs=steps)

    server.judge, models = judge, pool()
    module = exported(models, **{"": 0.2})
    frozen, send = FrozenJudge(**module.JUDGE), module.Server(server.url)
    own = [run(frozen.verdict(models.model("judge"), frozen.item("", text))) for text in "abc"]
    assert [verdict.probability for verdict in own] == pytest.approx([0.1, 0.3, 0.6])
    assert [verdict.label for verdict in own] == ["PASS", "FAIL", "FAIL"]
    assert [module.judge("", text, send)["label"] for text in "abc"] == ["PASS", "FAIL", "FAIL"]


def test_anthropic_is_asked_to_cache_what_items_share(hosted, server, bodies):
    server.first = lambda call: in_protocol(HOSTED[1], PASSED)
    model, rubric = hosted(HOSTED[1]).model("judge"), "Be strict. " * 400
    for text in (rubric, "Short."):
        judge = Judge(text)
        judge.set_lm(model)
        frozen = judge.freeze()
        assert run(frozen.verdict(model, frozen.item("", text[:5]))).label == "PASS"
    model(dspy.lm15.Request(model.model, (dspy.lm15.Message.user("A"),), system=rubric))
    long, short, program = (call.body for call in server.calls)
    mark = {"cache_control": {"type": "ephemeral"}}
    start, item = long["messages"][0]["content"]
    assert start == {"type": "text", "text": rubric.strip(), **mark}
    assert item["text"].startswith("\n\nContext: ") and "cache_control" not in item
    assert "cache_control" not in str(short)
    assert program["system"] == [{"type": "text", "text": rubric, **mark}]


@pytest.mark.parametrize(
    ("name", "usage", "dollars"),
    [
        # A million tokens cost 1.25 fresh, 0.125 from the cache, and 10 written.
        (
            "openai/gpt-5",
            {"input_tokens": 10_000, "input_tokens_details": {"cached_tokens": 9000}},
            1000 * 1.25 + 9000 * 0.125 + 10 * 10,
        ),
        # And here 1 fresh, 0.1 from the cache, 1.25 into it, and 5 written.
        (
            "anthropic/claude-haiku-4-5",
            {
                "input_tokens": 100,
                "cache_read_input_tokens": 8000,
                "cache_creation_input_tokens": 400,
            },
            100 + 8000 * 0.1 + 400 * 1.25 + 10 * 5,
        ),
    ],
)
def test_tokens_from_a_providers_cache_cost_what_it_bills(
    hosted, server, bodies, name, usage, dollars
):
    server.first = lambda call: in_protocol(name, PASSED, output_tokens=10, **usage)
    with Ledger().open() as ledger:
        verdicts(hosted(name), "aa")
    with Ledger().open() as plain, dspy.context(lm=dspy.LM(name, api_key="none", cache=False)):
        Judge(scripted.SEED)(context="", output="a")
    used = ledger.roles["judge"]
    costs = [used.cost, used.cached_cost, plain.roles["judge"].cost]
    assert costs == pytest.approx([dollars / 1e6] * 3)


@pytest.mark.parametrize(
    ("status", "error"),
    [
        (404, {"code": "model_not_found", "message": "The model `old` has been deprecated"}),
        (410, {"code": "ModelDeprecated", "message": "The model is deprecated"}),
        (400, {"code": "model_decommissioned", "message": "The model is no longer supported"}),
    ],
)
def test_a_retired_model_stops_the_job_at_once(pool, server, bodies, status, error):
    server.first = lambda call: (status, {"error": error})
    with pytest.raises(Stopped, match="If the model is retired"):
        verdicts(pool(concurrency=1), "abc")
    assert len(server.calls) == 1


def test_the_commands_in_that_error_move_the_rubric_to_another_model(project, server):
    project("tune")
    project("rubric", "approve", "tone", "--yes")
    before = json.loads(project("export", "tone").out)
    server.first = lambda call: call.body["model"] == "scripted" and Raw("No such model", 404)
    items = project.rows([{"id": 1, "context": "c", "output": "new"}], "items.jsonl")
    gate = "gate", items, "--out", project.root / "out.jsonl"
    stopped = project(*gate, code=3)
    commands = re.findall(r"(?m)^  rart ([^#\n]+)", stopped.out + stopped.err)
    assert len(commands) == 3
    project.settings(name="openai/newer")
    for command in commands:
        names = {"CRITERION": "tone", "N": before["version"] + 1}
        words = [names.get(word, word) for word in command.split()]
        project(*words, *["--yes"] * ("approve" in words))
    after = json.loads(project("export", "tone").out)
    assert (after["model"], after["rubric"]) == ("openai/newer", before["rubric"])
    assert "#price" in after["rubric"]
    project(*gate[:-1], project.root / "again.jsonl")
    assert server.calls[-1].body["model"] == "newer"
