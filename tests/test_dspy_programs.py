"""Users' own DSPy programs, on one of our models or on a plain `dspy.LM`."""

import asyncio
import json
import math
import sqlite3
from concurrent.futures import ThreadPoolExecutor
from contextlib import closing, suppress
from contextvars import copy_context
from pathlib import Path

import dspy
import pytest
from dspy.clients.cache import Cache
from scripted import SEED, Raw, Server

from rart.data import InputError, Stopped
from rart.models.cache import kept_if_usable
from rart.models.ledger import BudgetSpent, Ledger
from rart.models.model import Model
from rart.models.plain import counted
from rart.models.replies import listed_logprobs
from rart.programs import Judge

TOPS = [{"token": "yes", "logprob": math.log(0.8)}, {"token": "no", "logprob": math.log(0.2)}]
STEPS = [TOPS[0] | {"top_logprobs": TOPS}]


def answer(call):
    """In the format that the adapter asks for."""
    outputs = call.text.partition("output fields are")[2]
    fields = {"plan": "p", "answer": "예"} if "`plan`" in outputs else {"answer": "예"}
    text = "\n".join(f"<{name}>{value}</{name}>" for name, value in fields.items())
    if "[[ ## answer ## ]]" in call.text:
        text = "\n\n".join(f"[[ ## {name} ## ]]\n{value}" for name, value in fields.items())
    elif "with a JSON object" in call.text:
        text = json.dumps(fields)
    return Raw(text, logprobs=STEPS if call.body.get("logprobs") else None)


@pytest.fixture
def model(pool, server):
    server.first = answer
    made = pool(retries=0, parameters={"extra_body": {"top_k": 20}}).model("judge")
    with dspy.context(lm=made):
        yield made


@pytest.fixture
def plain(server, monkeypatch):
    monkeypatch.setitem(vars(dspy), "cache", Cache(False, True, None))
    server.first = answer
    lm = dspy.LM("openai/x", api_base=server.url, api_key="sk-my-secret", model_type="chat")
    with dspy.context(lm=lm):
        yield lm


def ask(question="q", **config):
    return dspy.Predict("question -> answer", **config)(question=question)


def in_threads(work, items):
    with ThreadPoolExecutor(8) as threads:
        started = [threads.submit(copy_context().run, work, item) for item in items]
        return [each.exception() or each.result() for each in started]


@pytest.mark.parametrize("module", [dspy.Predict, dspy.ChainOfThought])
@pytest.mark.parametrize("adapter", [dspy.XMLAdapter, dspy.JSONAdapter, dspy.ChatAdapter])
def test_a_programs_config_goes_out_and_the_whole_reply_comes_back(model, server, module, adapter):
    config = {"max_tokens": 77, "temperature": 0.3, "logprobs": True, "top_logprobs": 2}
    program = module("question -> answer", **config)
    with dspy.context(adapter=adapter(), track_usage=True), Ledger().open() as ledger:
        paid, cached = program(question="q"), asyncio.run(program.acall(question="q"))
    (call,) = server.calls
    assert call.body.items() >= (config | {"top_k": 20}).items()
    assert not {"extra_body", "max_completion_tokens"} & call.body.keys()
    if adapter is dspy.JSONAdapter:
        assert "answer" in call.body["response_format"]["json_schema"]["schema"]["properties"]
    for found in (paid, cached):
        assert (found.answer, listed_logprobs(found.logprobs)) == ("예", STEPS)
    assert paid.get_lm_usage()["openai/scripted"]["prompt_tokens"] == 100
    assert not cached.get_lm_usage()
    used = ledger.roles["judge"]
    assert (used.calls, used.cached, used.input_tokens, used.cached_input_tokens) == (
        1,
        1,
        100,
        100,
    )
    assert len(model.history) == 2


def test_each_rollout_and_candidate_is_a_call_of_its_own(model, server):
    for _ in range(2):
        ask(), ask(rollout_id=1), ask(n=2), model("text", n=2)
        with dspy.context(lm=model.copy(rollout_id=2)):
            ask()
    assert len(server.calls) == 7
    ask(cache=False)
    assert len(server.calls) == 8


def test_an_option_set_to_none_is_not_sent(model, server):
    ask(temperature=None)
    assert "temperature" not in server.calls[0].body


def test_our_errors_reach_a_programs_caller_as_themselves(model, pool, server):
    with Ledger(0).open(), pytest.raises(BudgetSpent):
        ask()
    with Ledger(0).open(), pytest.raises(BudgetSpent):
        asyncio.run(model.acall("text"))
    keyless = pool(api_key_env="RART_UNSET").model("judge")
    with dspy.context(lm=keyless), pytest.raises(InputError, match="api_key_env"):
        ask()
    server.first = lambda call: Raw("<answer>a</answer>", finish="length")
    with pytest.raises(dspy.LMError, match="cut off"):
        ask()
    server.first = lambda call: Raw("bad key", 401)
    with pytest.raises(Stopped, match="Check the key"):
        ask()


@pytest.mark.parametrize("lm", ["model", "plain"])
def test_a_cap_is_exact_across_threads_and_spares_cached_calls(request, server, lm):
    request.getfixturevalue(lm)

    def work(number):
        with counted("judge"):
            return ask(str(number)).answer

    with Ledger(5).open() as ledger:
        found = in_threads(work, range(16))
    assert len(server.calls) == ledger.calls == found.count("예") == 5
    assert sum(isinstance(each, BudgetSpent) for each in found) == 11
    assert ledger.roles["judge"].output_tokens == 50
    with Ledger(0).open() as ledger:
        assert work(found.index("예")) == "예"
    assert (ledger.calls, ledger.asked) == (0, 1)


def test_a_plain_lm_is_counted_and_keeps_its_own_records(plain):
    with Ledger().open() as ledger, dspy.track_usage() as usage, counted("judge"):
        ask(), ask(), asyncio.run(dspy.Predict("question -> answer").acall(question="other"))
    used = ledger.roles["judge"]
    assert (used.calls, used.cached, used.timed) == (2, 1, 2)
    assert (used.input_tokens, used.cached_input_tokens) == (200, 100)
    assert usage.get_total_tokens()["openai/x"]["prompt_tokens"] == 200
    assert len(plain.history) == 3


def test_a_program_that_swallows_errors_cannot_hide_a_spent_budget(plain, server):
    with Ledger(limit=1).open(), pytest.raises(BudgetSpent), counted("judge"):
        for question in "aab":
            with suppress(Exception):
                ask(question)
    assert len(server.calls) == 1


@pytest.mark.parametrize("wrapped", [False, True])
def test_a_built_in_module_on_a_plain_lm_is_counted_once(plain, server, wrapped):
    server.first = lambda call: None
    lm = Model.of(plain, "judge") if wrapped else plain
    with dspy.context(lm=lm), Ledger(9).open() as ledger, counted("judge"):
        for _ in range(3):
            Judge(SEED)(context="", output="a")
    assert (ledger.calls, ledger.asked, len(lm.history)) == (1, 3, 3)


def test_replies_that_a_program_cannot_parse_are_asked_for_again(model, server):
    server.first = lambda call: Raw("garbled")
    with pytest.raises(dspy.AdapterParseError), kept_if_usable():
        ask()
    server.first, before = answer, len(server.calls)
    with kept_if_usable() as replies:
        assert ask().answer == "예"
        replies.discard()
    with Ledger(1).open(), pytest.raises(BudgetSpent), kept_if_usable():
        ask(), ask("next step")
    ask()
    assert len(server.calls) - before == 2


def test_a_replys_seconds_are_kept_with_it_and_an_old_entry_has_none(model, tmp_path):
    def used():
        with Ledger().open() as ledger:
            ask()
        return ledger.roles["judge"]

    paid, cached = used(), used()
    assert (paid.timed, cached.timed, cached.calls) == (1, 1, 0)
    assert cached.seconds == paid.seconds > 0
    with closing(sqlite3.connect(tmp_path / "calls.sqlite", isolation_level=None)) as db:
        db.execute("UPDATE replies_v1 SET reply = json_remove(reply, '$.seconds')")
    old = used()
    assert (old.cached, old.timed, old.seconds, old.cached_output_tokens) == (1, 0, 0, 10)


@pytest.mark.parametrize("status", [404, 405])
@pytest.mark.parametrize("call", [ask, lambda: Judge(SEED)(context="", output="a")])
def test_a_server_with_no_responses_api_gets_the_option_named(server, status, call):
    server.first = lambda call: Raw("Not Found for sk-my-secret", status)
    lm = dspy.LM("openai/x", api_base=server.url, api_key="sk-my-secret", cache=False)
    with dspy.context(lm=lm), pytest.raises(Stopped) as stop, counted("judge"):
        call()
    assert 'model_type="chat"' in str(stop.value)
    assert "sk-my-secret" not in str(stop.value)


def test_a_plain_lm_that_cannot_be_reached_stops_the_work():
    gone = Server()
    gone.close()
    lm = dspy.LM("openai/x", api_base=gone.url, api_key="k", cache=False, num_retries=0)
    with dspy.context(lm=lm), pytest.raises(Stopped, match="server is up"), counted("judge"):
        ask()


def test_a_program_can_be_streamed(model):
    async def last():
        program = dspy.streamify(dspy.Predict("question -> answer"))
        return [each async for each in program(question="q")][-1]

    assert asyncio.run(last()).answer == "예"


def test_the_example_in_the_manual_prints_what_it_says(plain, server, capsys):
    page = (Path(__file__).parent.parent / "docs/python.md").read_text()
    code = page.partition("## Counting")[2].partition("```python\n")[2].partition("```")[0]
    exec(code.replace("http://127.0.0.1:11434/v1", server.url), {})
    assert capsys.readouterr().out == code.rpartition("# ")[2]
