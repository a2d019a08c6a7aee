"""Exports of every kind of judge, against what rart itself sends and decides."""

import json
import subprocess
import sys
import time
from dataclasses import asdict
from types import SimpleNamespace

import pytest
import scripted
from scripted import SEED, Raw, rule

from rart.data import InputError
from rart.data.destinations import EXPORT
from rart.data.models import ModelSettings
from rart.models.loop import run
from rart.programs import FrozenJudge, Gate, Judge, JudgeMetric
from rart.programs.frozen import WHOLE
from rart.programs.runtime import quote

RUBRIC = f'{SEED}\n- {rule("price")}\n- Keep {{braces}}, """quotes""" and \\n. 한국어'
CONTEXT = {"title": 'He said "hi"\n<|im_end|>', "년": 2020}
CUT = {rule("rude"): 0.2, rule("price"): 0.9}
# Each kind's form, help, cutoffs and format.
KINDS = {
    "whole": ("whole", "none", {}, 3),
    "cutoff": ("whole", "none", {WHOLE: 0.2}, 3),
    "follow-up": ("whole", "some", {}, 2),
    "follow-up, cutoff": ("whole", "some", {WHOLE: 0.2}, 2),
    "clauses": ("clauses", "none", {}, 2),
    "clauses, cutoffs": ("clauses", "none", CUT, 2),
    "yes or no": ("clauses", "some", {}, 2),
    "yes or no, cutoffs": ("clauses", "some", CUT, 2),
}


@pytest.fixture
def made(pool, server):
    """Gives a frozen judge, its model, and its promptfoo export as a module."""

    def make(kind="whole", **keys):
        form, level, cutoffs, _ = KINDS[kind]
        keys = {"name": "openai/scripted", **keys}
        keys["profile"] = {"help": level, **keys.get("profile", {})}
        judge = Judge(RUBRIC).with_rubric(RUBRIC, form, cutoffs)
        judge.set_lm(model := pool(**keys).model("judge"))
        frozen, names = judge.freeze(), {}
        exec(frozen.exported("promptfoo", {}, ModelSettings(base_url=server.url, **keys)), names)
        return frozen, model, SimpleNamespace(**names)

    return make


@pytest.fixture
def waits(monkeypatch):
    asked = []
    monkeypatch.setattr(time, "sleep", asked.append)
    return asked


def taken(server):
    sent, server.calls = sorted(call.sent for call in server.calls), []
    return sent


@pytest.mark.parametrize("kind", KINDS)
def test_an_export_sends_the_same_bytes_and_gives_the_same_verdict(made, server, kind, tmp_path):
    frozen, model, module = made(kind, parameters={"extra_body": {"top_k": 5}})
    server.judge = scripted.with_probabilities(0.05, 0.3 if frozen.cutoffs else 0.8)
    if frozen.follow_up:
        server.first = lambda call: (
            "Why?" not in call.text
            and not frozen.cutoff
            and {"label": scripted.judge(call)["label"]}
        )
    for output, label in (("좋아요", "PASS"), ("so #rude #price", "FAIL")):
        expected = asdict(run(frozen.verdict(model, frozen.item(CONTEXT, output))))
        sent = taken(server)
        assert expected["label"] == label and (label == "PASS" or "#" in expected["reason"])
        assert module.judge(CONTEXT, output, module.Server(server.url)) == {
            key: expected[key] for key in ("label", "reason", "probability", "clause")
        }
        assert taken(server) == sent
        test = {"vars": {"context": CONTEXT}, "config": {"base_url": server.url}}
        assert module.get_assert(output, test)["pass"] is (label == "PASS")
        assert taken(server) == sent

    text = frozen.exported("text", {})
    filled = text.replace('"{context}"', quote(CONTEXT)).replace('"{output}"', quote(output))
    for body in map(json.loads, sent):
        assert all(line in filled for m in body["messages"] for line in m["content"].split("\n"))
    assert all(f"over {value}" in text for value in frozen.cutoffs.values())

    for form in ("text", "python", "promptfoo", "json"):
        (path := tmp_path / "judge").write_text(frozen.exported(form, {}))
        assert EXPORT.is_one(path)
    document = json.loads(path.read_text())
    assert (FrozenJudge.load(path), document["format"]) == (frozen, KINDS[kind][3])
    assert document["format"] == 2 or not {"checks", "follow_up"} & document.keys()


def test_an_export_runs_on_the_standard_library_alone(made, server, tmp_path):
    call = f"print(judge('', 'so #rude', Server({server.url!r}))['clause'])"
    (tmp_path / "judge.py").write_text(made("clauses")[0].exported("python", {}) + call)
    said = subprocess.check_output([sys.executable, "-I", "-S", tmp_path / "judge.py"], text=True)
    assert said.strip() == rule("rude")


def test_the_names_for_one_request_work_wherever_there_is_one(made):
    frozen, _, module = made("follow-up")
    assert module.messages("c", "o") == frozen.messages("c", "o")
    assert module.parse('{"label": "FAIL"}') == {"label": "FAIL", "reason": ""}
    assert module.reason_messages("c", "o")[-1]["content"].endswith(frozen.follow_up.question)

    frozen, _, module = made("clauses")
    assert module.requests("c", "o") == frozen.requests("c", "o")
    assert module.parse('{"label": "PASS"}')["label"] == "ERROR", "one clause passes no item"
    with pytest.raises(ValueError, match=r"judge\(context, output, send\)"):
        module.messages("c", "o")


def completion(content='{"label": "PASS"}', finish="stop", **more):
    return {"choices": [{"message": {"content": content, **more}, "finish_reason": finish}]}


@pytest.mark.parametrize("kind", ["whole", "clauses"])
def test_an_unusable_reply_is_an_error(made, kind):
    judge = made(kind)[2].judge
    assert judge("", "x", lambda body: SimpleNamespace(model_dump=completion))["label"] == "PASS"
    for reply in (
        completion(finish="length"),
        completion(finish="content_filter"),
        completion(refusal="No."),
        completion(None),
        completion('{"label":"FAIL","reason":"bad","label":"PASS"}'),
        {"choices": []},
        "PASS",
    ):
        assert judge("", "x", lambda body, reply=reply: reply)["label"] == "ERROR"
    assert made("clauses, cutoffs")[2].judge("", "x", lambda _: completion())["label"] == "ERROR"


@pytest.mark.parametrize(
    "keys",
    [
        {"name": "ollama/llama3:8b"},
        {"name": "openai/openai/gpt-oss-20b"},
        {"name": "mistral/on-my-server"},
        {"name": "gpt-5"},
        {"profile": {"json_schema": False}},
    ],
    ids=str,
)
def test_a_request_is_spelled_as_rart_spells_it(made, server, keys):
    frozen, model, module = made(**keys)
    run(frozen.verdict(model, frozen.item("c", "o")))
    module.judge("c", "o", module.Server(server.url))
    assert server.calls[0].sent == server.calls[1].sent


@pytest.mark.parametrize(
    ("refused", "status", "said"),
    [
        (["response_format"], 400, "response_format is not supported"),
        (["logprobs"], 403, "You may not request logprobs from this model"),
        (["temperature"], 400, "Unsupported value: 'temperature'"),
        (["max_tokens"], 400, "Use 'max_completion_tokens' instead"),
        (["response_format", "logprobs"], 422, "Extra inputs are not permitted"),
    ],
)
def test_what_a_server_refuses_is_left_out_as_rart_leaves_it(made, server, refused, status, said):
    frozen, model, module = made(profile={"logprobs": True})
    server.first = lambda call: call.body.keys() & refused and Raw(said, status)
    assert run(frozen.verdict(model, frozen.item("c", "#rude"))).label == "FAIL"
    expected, send = server.calls[-1].body, module.Server(server.url)
    assert module.judge("c", "#rude", send)["label"] == "FAIL"
    server.calls.clear()
    module.judge("c", "#rude", send)
    assert [call.body for call in server.calls] == [expected]


def test_one_refused_item_costs_later_ones_nothing(made, server):
    module = made()[2]
    send = module.Server(server.url)
    module.judge("c", "o", send)
    server.first = lambda call: Raw("content_filter", 400)
    with pytest.raises(module.ServerError, match="content_filter"):
        module.judge("c", "o", send)
    assert len(server.calls) == 2


def test_passing_faults_are_tried_again_after_the_wait_that_is_asked(made, server, waits):
    module = made()[2]
    faults = [Raw(status=429, headers={"Retry-After": "7"}), Raw("Please retry in 3.5s.", 429)]
    faults += [Raw(status=503), "hang up"]
    server.first = lambda call: faults and faults.pop(0)
    assert module.judge("c", "o", module.Server(server.url))["label"] == "PASS"
    assert waits[:2] == [7, 3.5] and len(waits) == 4

    server.first = lambda call: Raw(status=429)
    waits.clear()
    with pytest.raises(module.ServerError, match="429"):
        module.judge("c", "o", module.Server(server.url))
    assert 60 < sum(waits) < 120, "a quota lasts a minute"


@pytest.mark.parametrize(("status", "calls"), [(401, 1), (500, 3)])
def test_the_assertion_gives_up_and_shows_no_key(made, server, waits, monkeypatch, status, calls):
    module = made()[2]
    config = {"base_url": server.url, "api_key_env": "MINE", "retries": 2, "model": "other"}
    test = {"vars": {"context": ""}, "config": config}
    with pytest.raises(ValueError, match="api_key_env"):
        module.get_assert("o", test)
    monkeypatch.setenv("MINE", "sk-not-real\n")
    server.first = lambda call: Raw(call.headers["authorization"], status)
    with pytest.raises(module.ServerError, match=r"Bearer \[key\]"):
        module.get_assert("o", test)
    assert [call.body["model"] for call in server.calls] == ["other"] * calls


@pytest.mark.parametrize(
    ("kind", "old", "new"),
    [
        ("whole", "#rude", "#nice"),
        ("cutoff", '"value": 0.2', '"value": 0.9'),
        ("follow-up", "Why?", "Why not?"),
        ("clauses, cutoffs", '"cutoff": 0.2', '"cutoff": 0.3'),
    ],
)
def test_an_edited_export_is_refused_wherever_it_is_loaded(made, tmp_path, kind, old, new):
    frozen, model, _ = made(kind)
    text = frozen.exported("json", {"criterion": "tone", "version": 2})
    (path := tmp_path / "tone.json").write_text(json.dumps(json.loads(text)))
    assert Gate([path], lm=model).judges["tone"].version == 2
    path.write_text(text.replace(old, new))
    for load in (FrozenJudge.load, JudgeMetric, lambda path: Gate([path])):
        with pytest.raises(InputError, match="was changed after it was exported"):
            load(path)

    unsigned = {k: v for k, v in json.loads(path.read_text()).items() if k != "digest"}
    path.write_text(json.dumps(unsigned))
    assert Gate([path], lm=model).judges["tone"].version != 2


def test_the_gate_command_runs_no_edited_export(folder, made, server):
    path = folder.write("tone.json", made()[0].exported("json", {}).replace("#rude", "#nice"))
    items = folder.rows([{"id": "1", "context": "c", "output": "#rude"}], "in.jsonl")
    done = folder("gate", items, "--out", folder.root / "out.jsonl", "--frozen", path, code=2)
    assert "tone.json was changed" in done.err and not server.calls
