"""History, callbacks, usage tracking, DummyLM and MLflow's autolog, with the built-in modules."""

import io

import dspy
import pytest
import scripted
from dspy.utils import BaseCallback, DummyLM
from scripted import SEED, Raw

from rart.models.loop import run
from rart.optimizers import RART
from rart.programs import Judge, MetaJudge, Reflector
from rart.programs.generator import Generator

CASE = {"row": "1", "mistake": "missed_fail", "output": "#price"}
CALLS = {
    "Judge": lambda: Judge(SEED)(context="", output="#rude"),
    "MetaJudge": lambda: MetaJudge()(context="", output="o", human_reason="#a", judge_reason="#a"),
    "Reflector": lambda: Reflector()(rubric="[1] Judge.", focus=[CASE]),
    "Generator": lambda: Generator()(context="c"),
}


class Listener(BaseCallback):
    def __init__(self):
        self.modules, self.ended = [], []

    def on_module_start(self, call_id, instance, inputs):
        self.modules.append(type(instance).__name__)

    def on_lm_end(self, call_id, outputs, exception=None):
        self.ended.append(exception or outputs)


@pytest.fixture(params=["plain", "ours"])
def lm(request, server, pool):
    made = dspy.LM("openai/scripted", "chat", api_base=server.url, api_key="k", cache=False)
    with dspy.context(lm=made if request.param == "plain" else pool(retries=0).model("judge")):
        yield dspy.settings.lm


def tune(**settings):
    rows = scripted.rows(groups=(3, 3, 0))
    sets = {
        name: [dspy.Example(**row) for row in rows if row["split"] == split]
        for name, split in (("trainset", "train"), ("valset", "validation"))
    }
    return RART(max_rounds=1, **settings).compile(Judge(SEED), **sets)


@pytest.mark.parametrize("name", CALLS)
def test_a_modules_call_shows_once_everywhere(lm, server, name):
    listener, printed = Listener(), io.StringIO()
    with dspy.context(callbacks=[listener], track_usage=True):
        found = CALLS[name]()
    assert (listener.modules, len(listener.ended)) == ([name, "Predict"], 1)
    assert found.get_lm_usage()["openai/scripted"]["total_tokens"] == 110
    assert [entry["messages"] for entry in lm.history] == [server.calls[0].body["messages"]]
    dspy.inspect_history(file=printed)
    assert server.calls[0].body["messages"][-1]["content"] in printed.getvalue()


def test_a_reply_that_does_not_parse_shows_in_the_history(lm, server):
    server.first = lambda call: Raw("garbled")
    with pytest.raises(dspy.AdapterParseError):
        CALLS["Judge"]()
    assert lm.history[0]["outputs"] == ["garbled"]


def test_a_fault_ends_the_call_that_callbacks_see(pool, server):
    server.first, listener = lambda call: Raw("oops", 500), Listener()
    watching = dspy.context(lm=pool(retries=0).model("judge"), callbacks=[listener])
    with watching, pytest.raises(dspy.AdapterParseError, match="oops"):
        CALLS["Judge"]()
    assert [isinstance(each, dspy.LMError) for each in listener.ended] == [True]


def test_the_calls_of_a_compile_show_everywhere(lm, server):
    listener = Listener()
    with dspy.context(callbacks=[listener]), dspy.track_usage() as usage:
        tune()
    assert len(lm.history) == len(listener.ended) >= len(server.calls) > 12
    assert usage.get_total_tokens()["openai/scripted"]["prompt_tokens"] == 100 * len(server.calls)
    assert set(listener.modules) == {"Judge", "MetaJudge", "Reflector"}


def test_a_compile_fills_the_history_with_nothing_else_watching(lm, server):
    tune()
    assert len(lm.history) >= len(server.calls) > 12


def test_bulk_work_skips_dspys_layers(pool):
    model, generator = pool().model("generator"), Generator()
    generator.set_lm(model)
    assert run(generator.write("c", [])) == "about c"
    assert model.history == []


def test_a_dummy_lm_answers_with_fields():
    answers = [
        {"label": "FAIL", "reason": "무례함"},
        {"agree": False, "reason": "other"},
        {"edits": [scripted.add("Fail a price.")]},
        {"output": "new"},
    ]
    with dspy.context(lm=DummyLM(answers)):
        verdict, compared, reflected, written = (call() for call in CALLS.values())
    assert (verdict.label, verdict.reason, compared.agree) == ("FAIL", "무례함", False)
    assert (reflected.edits[0].text, written.output) == ("Fail a price.", "new")


def test_a_dummy_lm_can_drive_a_compile():
    answers = {
        "Focus rows": {"edits": [scripted.add("Fail a fault.")]},
        "Person's reason": {"agree": True, "reason": "same"},
        "#kind": {"label": "PASS", "reason": ""},
        "Fail a fault.": {"label": "FAIL", "reason": "a fault"},
        "": {"label": "PASS", "reason": ""},
    }
    with dspy.context(lm=DummyLM(answers)):
        assert "Fail a fault." in tune(form="whole").rubric


@pytest.fixture
def traces(mlflow, tmp_path, monkeypatch):
    """Switches autolog on, and gives each trace so far as its spans' names, with the root first."""

    def logged():
        mlflow.flush_trace_async_logging()
        found = mlflow.search_traces(return_type="list")
        ordered = (sorted(t.data.spans, key=lambda span: bool(span.parent_id)) for t in found)
        return [[span.name for span in spans] for spans in ordered]

    monkeypatch.chdir(tmp_path)
    mlflow.dspy.autolog(log_traces_from_compile=True)
    yield logged
    mlflow.dspy.autolog(disable=True)
    dspy.configure(track_usage=False)


def test_autolog_gives_one_trace_a_row_and_no_orphans(traces, lm, server):
    clauses = Judge(f"{SEED}\n- {scripted.rule('price')}", form="clauses")
    clauses(context="", output="fine")
    call = f"{type(lm).__name__}.__call__"
    assert [sorted(each) for each in traces()] == [
        sorted(["Judge.forward", "Predict.forward", call, call, call])
    ]
    tune(form="whole")
    found = traces()
    assert {each[0] for each in found} == {f"{name}.forward" for name in list(CALLS)[:3]}
    assert all(call in each for each in found)
    assert sum(each.count(call) for each in found) == len(lm.history)
