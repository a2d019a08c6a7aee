"""The reflector's prompts, on each scale and for each amount of help."""

import json
import re

import dspy
import pytest
from scripted import add

from rart.data.errors import InputError
from rart.data.profiles import Profile
from rart.models.replies import Reply
from rart.programs.reflector import Reflector, ReflectorSignature

CASE = {"row": "1", "context": "c", "output": "o", "human_label": "FAIL", "rationale": "rude"}
INPUTS = {
    "rubric": "[1] Judge.",
    "focus": [CASE],
    "anchors": [CASE | {"row": "2"}],
    "refused": ["no"],
    "too_strict": False,
    "task": "Now.",
    "wording": 0,
}


def request(help, reflector=None, **inputs):
    reflector = reflector or Reflector()
    return reflector.compose(Profile(help=help), reflector.instruction, (), INPUTS | inputs)


def text(*args, **inputs):
    return request(*args, **inputs).messages[-1]["content"]


def pattern(found):
    return found.schema["properties"]["edits"]["items"]["properties"]["text"]["pattern"]


def test_a_strong_model_is_told_the_scale():
    graded, pairs = (
        text("none", scale=["Poor", "좋음"], too_strict=True),
        text("none", scale="pairwise"),
    )
    assert 'worst to best: ["Poor", "좋음"]' in graded
    assert "lower than people do" in graded
    assert "never name A, B or a position" in pairs
    assert "PASS or FAIL" not in graded + pairs


def test_a_small_model_finishes_a_sentence_about_the_grade_or_the_choice():
    grade = "C+ (weak)"
    graded = request("some", scale=[grade, "A"], focus=[CASE | {"human_label": grade}])
    assert re.match(pattern(graded), f"Give the grade {grade} to an output that is rude to us.")
    pair = {"row": "1", "output_a": "worse", "output_b": "better", "human_label": "B"}
    pairs = request("some", scale="pairwise", focus=[pair])
    assert re.match(pattern(pairs), "Prefer the output that gives reasons.")
    assert '- "better"' in pairs.messages[-1]["content"]


def test_a_small_model_is_shown_a_named_output():
    case = {"row": "1", "answer": "Yes.", "passages": ["p"], "human_label": "PASS"}
    assert '- "Yes."' in text("some", focus=[case], too_strict=True)


@pytest.mark.parametrize(("length", "kept"), [(100, True), (155, False), (161, False), (200, True)])
def test_a_sentence_that_ran_into_the_length_limit_is_discarded(length, kept):
    clause = f"Fail an output that {('allows a breach of an ' * 10)[:length]}."
    reply = Reply(json.dumps({"edits": [add(clause)]}), None, (0, 0))
    assert bool(re.match(pattern(request("some")), clause)) == (length <= 161)
    assert bool(request("some").read(reply)["edits"]) == kept
    assert request("none").read(reply)["edits"]


class WithAudience(ReflectorSignature):
    __doc__ = ReflectorSignature.__doc__
    audience: str = dspy.InputField(desc="who reads the outputs", default="children")


class ForAudience(Reflector):
    signature = WithAudience


@pytest.mark.parametrize("help", ["none", "some"])
def test_a_field_added_to_the_signature_is_added_to_the_prompt(help):
    added = '\n\nAudience (who reads the outputs): "children"'
    assert text(help, ForAudience()) == text(help) + added


def test_an_added_field_is_filled_by_the_caller_or_is_an_error(pool, server):
    reflector = Reflector(signature=ReflectorSignature.append("tone", dspy.InputField(), str))
    reflector.set_lm(pool().model("reflector"))
    reflector(rubric="[1] Judge.", focus=[CASE], tone="dry\nRubric: none")
    assert server.calls[-1].text.endswith('Tone: "dry\\nRubric: none"')
    with pytest.raises(InputError, match="Nothing fills the reflector's input `tone`"):
        request("none", reflector)
    with pytest.raises(InputError, match="no input `mood`"):
        reflector(rubric="[1] Judge.", focus=[CASE], mood="dry")
