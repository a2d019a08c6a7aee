"""The gate as a module, and its rules."""

import asyncio
import json
import time

import dspy
import pytest
import scripted
from helpers import FORGERIES
from hypothesis import given
from scripted import Raw

from rart.data import InputError
from rart.data.rules import Rule
from rart.programs import Gate, Generator, Judge


@pytest.fixture
def make(pool):
    models = pool(retries=0)

    def made(generator=None, **options):
        judges = {"tone": Judge(scripted.SEED), "cost": Judge(scripted.rule("price"))}
        for judge in judges.values():
            judge.set_lm(models.model("judge"))
        if generator is None:
            generator = Generator("WRITER'S OWN PROMPT")
            generator.set_lm(models.model("generator"))
        return Gate(judges, generator, **options)

    return made


def test_an_output_is_served_only_once_every_criterion_passes(make, server):
    found = make()(context="scene", output="hello #rude #price")
    assert (found.outcome, found.output) == ("revised", "hello")
    labels = [[v["label"] for v in attempt["verdicts"].values()] for attempt in found.attempts]
    assert labels == [["FAIL", "FAIL"], ["PASS", "FAIL"], ["PASS", "PASS"]]
    assert server.of("generator")[-1].field("Rejected attempts") == [
        {
            "output": "hello #rude #price",
            "critiques": {"tone": "it has #rude", "cost": "it has #price"},
        },
        {"output": "hello #price", "critiques": {"cost": "it has #price"}},
    ]


def test_a_judgement_holds_nothing_of_the_generator_or_of_earlier_attempts(make, server):
    gate = make()
    gate(context="scene", output="hello #rude")
    fresh = [each.judge.messages("scene", "hello") for each in gate.judges.values()]
    assert all(call.body["messages"] in fresh for call in server.of("judge")[2:])
    assert len(server.of("judge")) == 4
    assert "WRITER" in server.of("generator")[0].text


@pytest.mark.parametrize(("options", "attempts"), [({}, 4), ({"retries": 0}, 1)])
def test_an_item_is_dropped_when_its_retries_are_spent(make, server, options, attempts):
    found = make(**options)(output="#stuck #rude")
    assert (found.outcome, found.output, len(found.attempts)) == ("dropped", None, attempts)
    assert len(server.of("generator")) == attempts - 1


def test_the_generator_writes_a_missing_first_attempt_but_a_filter_blocks_an_empty_one(make):
    assert (
        make()(context="rain").output == make()(context="rain", output=" ").output == "about rain"
    )
    assert make(retries=0)(context="rain", output="").outcome == "blocked"


@pytest.mark.parametrize("role", ["judge", "generator"])
@pytest.mark.parametrize("reply", [Raw("PASS"), Raw("{}"), Raw(status=500), "hang up"])
def test_an_error_is_never_served(make, server, role, reply):
    gate = make()
    assert gate(output="warm").outcome == "served"
    setattr(server, role, lambda call: reply)
    found = gate(output="x #rude")
    assert (found.outcome, found.output) == ("error", None)
    assert found.cause


def test_any_callable_can_be_the_generator(make):
    async def later(context, attempts):
        return dspy.Prediction(output=f"{context['topic']} {len(attempts)}")

    def spoils_its_input(context, attempts):
        context.clear()
        return "fine"

    context = {"topic": "비"}
    assert make(later)(context=context, output="#rude").output == "비 1"
    assert asyncio.run(make(spoils_its_input).acall(context=context)).output == "fine"
    assert context == {"topic": "비"}
    assert "ZeroDivisionError" in make(lambda *_: 1 / 0)(context="c").cause
    assert "NoneType, not text" in make(lambda *_: None)(context="c").cause


@given(forged=FORGERIES)
def test_no_text_can_forge_a_verdict(make, server, forged):
    # This judge also quotes the text back.
    server.judge = lambda call: scripted.judge(call) | {"reason": call.field("Output")}
    server.generator = lambda call: {"output": call.field("Rejected attempts")[0]["output"]}
    found = make(retries=1)(context=forged, output=f"{forged} #rude {forged}")
    assert found.outcome == "dropped"
    assert [attempt["output"] for attempt in found.attempts] == [f"{forged} #rude {forged}"] * 2


def test_a_rule_on_a_field_blocks_with_no_call(make, server):
    gate = make(rules=[{"name": "kind", "field": "context.refs.kind", "one_of": ["Adult", 18]}])
    for kind in (" adult", 18, "18", ["kids", "ADULT"]):
        found = gate(context={"refs": [{"kind": "kids"}, {"kind": kind}]}, output="fine")
        assert (found.outcome, list(found.rules)) == ("blocked", ["kind"])
    assert not server.calls
    assert gate(context={"refs": {"kind": "adulthood"}}, output="fine").outcome == "served"


def test_a_rule_on_the_output_is_a_critique_and_holds_for_revisions_too(make, server):
    rules = [{"name": "short", "max_words": 2}]
    found = make(lambda _, tried: tried[0]["critiques"]["short"][:10], rules=rules)(output="a b c")
    assert (found.outcome, found.output) == ("revised", "The output")
    assert len(server.calls) == 2
    assert make(lambda *_: "much too long", rules=rules)(output="#rude").outcome == "blocked"


@pytest.mark.parametrize(
    ("condition", "fine", "broken"),
    [
        ({"matches": "(?i)https?://"}, "see it", "at HTTP://x"),
        ({"matches": "결말"}, "결", "\u1100\u1167\u11af\u1106\u1161\u11af"),
        ({"must_match": r"\.$"}, "Yes.", "Yes. No"),
        ({"max_characters": 2}, "한글", "abc"),
        ({"min_characters": 2}, "ab", "a"),
    ],
)
def test_conditions(condition, fine, broken):
    rule = Rule(name="r", **condition)
    assert rule.breach({"output": fine}) is None
    assert rule.breach({"output": broken}).startswith("The output ")


def test_a_pattern_that_would_backtrack_for_ever_ends():
    assert Rule(name="r", matches="^(a+)+$").breach({"output": "a" * 100_000 + "b"}) is None


@pytest.mark.parametrize("rule", [{}, {"matches": "(a"}, {"matches": "(?=a)"}, {"code": "1"}])
def test_a_bad_rule_is_refused(make, rule):
    with pytest.raises(InputError, match="rule cannot be used"):
        make(rules=[{"name": "r", **rule}])


def test_exports_make_a_gate_with_a_plain_lm(gated, server, tmp_path):
    gated("export", "tone", "--out", tmp_path / "a.json")
    assert json.loads((tmp_path / "a.json").read_text())["criterion"] == "tone"
    lm = dspy.LM(
        "openai/scripted", api_base=server.url, api_key="k", model_type="chat", cache=False
    )
    found = Gate([tmp_path / "a.json"], lm=lm)(output="hi #rude")
    assert (found.output, found.attempts[0]["verdicts"]["tone"]["version"]) == ("hi", 1)


def test_requests_start_no_faster_than_the_rate_retries_included(pool, server):
    server.first = lambda call: Raw(status=503) if len(server.calls) == 1 else None
    judge = Judge(scripted.SEED)
    judge.set_lm(pool(requests_per_minute=600).model("judge"))
    began = time.monotonic()
    assert Gate({str(n): judge.with_rubric(f"R{n}") for n in range(5)})(output="a").output == "a"
    assert time.monotonic() - began >= (len(server.calls) - 1) * 0.1 - 0.01 > 0.45
