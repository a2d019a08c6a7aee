"""From a judge in Python to a file, or to a version, whatever the judge is made of."""

import enum
import os
import re
import runpy
import shutil
import subprocess
import sys
from typing import Literal

import dspy
import own_judges
import pydantic
import pytest
import scripted
from hypothesis import given, settings
from hypothesis import strategies as st
from own_judges import Faithful, Thoughtful, rag_rows
from scripted import Raw, rule

from rart.data import InputError
from rart.data.destinations import EXPORT
from rart.experiments import notebook
from rart.optimizers import RART
from rart.programs import FrozenJudge, Gate, Judge, freeze

ITEM = {"question": "왜?", "passages": ["첫째", 'a "b"'], "answer": "a {x} #price"}
DEMO = dspy.Example(question="q", passages=[], answer="DEMO", faithful=True, reason="fine")


@pytest.fixture
def lm(server):
    server.first = own_judges.as_dspy_asks
    keys = {"api_base": server.url, "api_key": "sk-not-real", "model_type": "chat", "cache": False}
    with dspy.context(lm=(made := dspy.LM("openai/m", **keys))):
        yield made


def tune(program, rows=None):
    rows = rows or rag_rows()
    train, validation = ([r for r in rows if r["split"] == s] for s in ("train", "validation"))
    return RART(max_rounds=1).compile(program, trainset=train, valset=validation)


def exported(judge, folder, **keys):
    freeze(judge, **keys).export(folder / "judge.py")
    return runpy.run_path(folder / "judge.py")


def last_sent(server):
    return server.calls[-1].body["messages"]


def with_demos():
    judge = dspy.ChainOfThought(Faithful, temperature=0.5)
    judge.predict.demos = [DEMO]
    return judge


def from_a_notebook():
    """Nothing in it can be imported."""
    spaces = re.compile(r"\s+")

    def tidy(text, most):
        return spaces.sub(" ", text)[:most]

    class Careful(dspy.Module):
        def __init__(self, most):
            super().__init__()
            self.most, self.check = most, dspy.Predict(Faithful)

        def forward(self, question, passages, answer):
            return self.check(question=tidy(question, self.most), passages=passages, answer=answer)

    return Careful(most=1)


def changed_after_it_was_made():
    judge = Thoughtful()
    judge.check.predict.demos = [DEMO]
    return judge


SINGLE = [lambda: dspy.Predict(Faithful), with_demos]


@pytest.mark.parametrize("make", SINGLE)
def test_one_predictor_gives_its_messages_on_the_standard_library(lm, server, tmp_path, make):
    tuned = tune(make())
    assert tuned(**ITEM).faithful is False
    module, sent = exported(tuned, tmp_path), server.calls[-1].body
    assert module["judge"](**ITEM, send=lm)["reason"] == "it has #price"
    assert server.calls[-1].body == sent and freeze(tuned).messages(**ITEM) == sent["messages"]

    reply = own_judges.as_dspy_asks(server.calls[-1]).text
    code = f"from judge import *; print(ascii([messages(**{ITEM!a}), parse({reply!a})]))"
    said = subprocess.check_output([sys.executable, "-S", "-c", code], cwd=tmp_path, text=True)
    assert said.strip() == ascii([sent["messages"], {"label": "FAIL", "reason": "it has #price"}])
    assert module["parse"](reply + "<faithful>True</faithful>")["label"] == "ERROR"

    text = (tmp_path / "judge.py").read_text()
    assert rule("price") in "\n".join(text.split("\n")[:20]) and "sk-not-real" not in text
    assert EXPORT.is_one(tmp_path / "judge.py")


@pytest.mark.parametrize("adapter", [dspy.XMLAdapter, dspy.ChatAdapter, dspy.JSONAdapter])
def test_the_messages_are_those_of_dspy_for_any_value(lm, tmp_path, adapter):
    judge = dspy.ChainOfThought("messages: dict, count: int, text -> fine: bool")
    words = st.text("a한«\n {\\", max_size=4)

    @settings(max_examples=25)
    @given(st.dictionaries(words, st.lists(words)), st.integers(), words | st.lists(words))
    def check(facts, count, text):
        item = {"messages": facts, "count": count, "text": text}
        assert module["requests"](**item) == frozen.requests(item)

    with dspy.context(adapter=adapter()):
        module, frozen = exported(judge, tmp_path), freeze(judge)
        check()


def test_a_model_that_reasons_by_itself_is_asked_for_no_plan(lm, server, tmp_path):
    judge = dspy.ChainOfThought(Faithful)
    judge.set_lm(lm.copy(model="openai/gpt-5"))
    judge(**ITEM)
    assert "<plan>" not in server.calls[-1].text
    assert exported(judge, tmp_path)["messages"](**ITEM) == last_sent(server)


def test_types_that_cannot_be_imported_are_written_out(lm, server, tmp_path):
    class Said(enum.StrEnum):
        GOOD, BAD = "pass", "fail"

    class Source(pydantic.BaseModel):
        """Where it came from."""

        page: int = pydantic.Field(default=1, ge=1, description="from 1")
        kind: Literal["faq", "blog"] | None = None

    class Typed(dspy.Signature):
        """Judge it."""

        sources: list[Source] = dspy.InputField(desc="all of them")
        said: Said = dspy.OutputField()
        weakest: Source = dspy.OutputField()

    server.first = lambda call: Raw("<said>fail</said><weakest><page>2</page></weakest>")
    judge, sources = dspy.Predict(Typed), [Source(kind="faq")]
    judge(sources=sources)
    sent, module = last_sent(server), exported(judge, tmp_path)
    assert module["judge"](sources, lm)["label"] == "FAIL"
    assert last_sent(server) == sent == module["messages"](sources)


@pytest.mark.parametrize("make", [from_a_notebook, changed_after_it_was_made])
def test_a_module_is_exported_as_it_is(lm, server, tmp_path, make):
    judge = make()
    judge(**ITEM)
    sent, module = last_sent(server), exported(judge, tmp_path)
    with dspy.context(adapter=dspy.JSONAdapter()):
        assert module["judge"](**ITEM, send=lm)["label"] == "PASS"
    assert last_sent(server) == sent
    assert Gate({"x": freeze(judge)}, lm=lm, retries=0)(**ITEM).outcome == "served"


def test_a_judge_of_rart_is_exported_in_the_form_of_the_files_name(lm, server, tmp_path):
    frozen = freeze(Judge(scripted.SEED))
    for name in ("judge.json", "judge.py"):
        frozen.export(tmp_path / name)
        assert rule("rude") in "".join((tmp_path / name).read_text().split("\n")[:15])
    assert FrozenJudge.load(tmp_path / "judge.json") == frozen
    item = {"context": {"a": 1}, "output": "#rude"}
    assert frozen.requests(item) == runpy.run_path(tmp_path / "judge.py")["requests"](**item)
    verdict = frozen.decide(['{"label": "FAIL", "reason": "rude", "clause": 2}'])
    assert (verdict.label, verdict.clause) == ("FAIL", rule("rude"))
    assert frozen.decide(["PASS"]).label == frozen.decide([]).label == "ERROR"


def test_what_cannot_be_exported_is_refused_and_no_file_is_lost(lm, tmp_path):
    (mine := tmp_path / "mine.py").write_text("print()")
    frozen = freeze(Thoughtful())
    for name, fault in (("mine.py", "mine.py"), ("j.yaml", "End its name"), ("j.json", "program=")):
        with pytest.raises(InputError, match=fault):
            frozen.export(tmp_path / name)
    for held, fault in (("sk-not-real", "holds a key"), (tmp_path, "holds a `\\w*Path`")):
        (judge := Thoughtful()).held = held
        with pytest.raises(InputError, match=fault):
            exported(judge, tmp_path)
    with pytest.raises(InputError, match="other fields, demos or code"):
        freeze(changed_after_it_was_made(), program="own_judges:Thoughtful")
    assert list(tmp_path.iterdir()) == [mine] and mine.read_text() == "print()"

    freeze(Thoughtful(), program="own_judges:Thoughtful").export(tmp_path / "j.json")
    assert FrozenJudge.load(tmp_path / "j.json").requests(ITEM) == frozen.requests(ITEM)


def judge_with_demos():
    judge = Judge(scripted.SEED)
    judge.predict.demos = [dspy.Example(context="", output="DEMO", label="PASS")]
    return judge


@pytest.mark.parametrize("make", [with_demos, from_a_notebook, judge_with_demos])
def test_log_makes_a_version_of_whatever_was_tuned(lm, server, tmp_path, empty_store, make):
    own = make is judge_with_demos
    rows, item = (
        (scripted.rows(), {"context": "c", "output": "#price"}) if own else (rag_rows(), ITEM)
    )
    tuned, root = tune(make(), rows), tmp_path / "shop"
    (root / ".rart").mkdir(parents=True)
    shutil.copy(empty_store, root / ".rart")
    run = notebook.log(tuned, root, "tone", [row for row in rows if row["split"] == "test"])
    assert run.version == 2
    notebook.export(root, "tone", 2, "python", tmp_path / "judge.py")

    tuned(**item)
    sent = last_sent(server)
    address = f"api_base={server.url!r}, api_key='k', model_type='chat', cache=False"
    call = f"judge.judge(**{item!a}, send=dspy.LM('openai/m', {address}))"
    code = f"import dspy, judge; print({call})"
    found = os.environ | {"PYTHONPATH": str(root)}
    said = subprocess.check_output([sys.executable, "-c", code], cwd=tmp_path, env=found, text=True)
    assert "'label': 'FAIL'" in said and last_sent(server) == sent
