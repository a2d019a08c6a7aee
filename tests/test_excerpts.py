"""What the reflector sees of a long row."""

import json
import re
from random import Random

import pytest

from rart.data.criteria import Shape
from rart.data.inputs import Inputs
from rart.data.profiles import Profile
from rart.data.rows import Row
from rart.optimizers.focus import Cases, excerpt, size
from rart.programs.assess import Judged
from rart.programs.reflector import Reflector
from rart.programs.verdict import Verdict

FILLER = [
    f"The parcel number {n} left the depot on time and nothing was amiss. " for n in range(300)
]
REFUND = "We guarantee a full refund within a day. "
WHY = "It promises refunds, and the agent may not."


def around(sentence, at, filler=FILLER):
    return "".join([*filler[:at], sentence, *filler[at:]])


@pytest.mark.parametrize("at", [0, 150, 300])
def test_the_sentence_that_a_rationale_is_about_is_kept_and_the_cuts_are_counted(at):
    text = around(REFUND, at)
    kept = excerpt(text, WHY, 1000)
    assert REFUND.strip() in kept
    assert size(kept) <= 1000
    marks = r"\[… ([\d,]+) characters cut …\]"
    cut = sum(int(count.replace(",", "")) for count in re.findall(marks, kept))
    assert cut + len(re.sub(marks, "", kept)) == len(text)


@pytest.mark.parametrize(
    ("usual", "sentence", "why"),
    [
        ("소포 {}번은 제때 출발했습니다. ", "전액 환불을 보장합니다. ", "환불은 약속하면 안 된다"),
        ("第{}号包裹准时发出。", "我们保证全额退款。", "不能承诺退款"),
    ],
)
def test_other_scripts(usual, sentence, why):
    kept = excerpt(around(sentence, 200, [usual.format(n) for n in range(400)]), why, 900)
    assert sentence.strip() in kept


def test_with_nothing_to_go_by_both_ends_are_kept():
    kept = excerpt("".join(FILLER), "", 1000)
    assert kept.startswith(FILLER[0])
    assert kept.endswith(FILLER[-1])


def test_passages_stay_a_list_and_a_long_one_is_cut_within():
    passages = [*FILLER[:60], around(REFUND, 100), *FILLER[60:99]]
    kept = excerpt(passages, WHY, 1500)
    assert [each for each in kept if REFUND.strip() in each and "characters cut" in each]
    gaps = [int(found[1]) for each in kept if (found := re.match(r"\[… (\d+) of 100 items", each))]
    assert sum(gaps) + len(kept) - len(gaps) == 100


def test_a_chat_keeps_the_tool_call_its_result_and_the_last_turn():
    turns = [{"role": ("user", "assistant")[n % 2], "content": t} for n, t in enumerate(FILLER)]
    call = {"role": "assistant", "tool_calls": [{"id": "k", "function": {"name": "book"}}]}
    result = {"role": "tool", "content": '{"error": "restaurant full"}'}
    chat = [*turns[:100], call, result, *turns[100:], {"role": "assistant", "content": "Done."}]
    kept = excerpt({"messages": chat}, "The tool said that the restaurant was full.", 1500)
    shown = kept["messages"]
    assert shown[shown.index(result) - 1] == call
    assert shown[-1] == chat[-1]
    assert "turns cut" in json.dumps(shown)


@pytest.mark.parametrize("seed", range(30))
def test_any_value_is_made_to_fit(seed):
    dice = Random(seed)

    def value(depth):
        kind = dice.randrange(4 if depth else 2)
        if kind < 2:
            texts = ["", 7, None, "x" * 3000, '"\n' * 900, "😀" * 900, FILLER[0], "a b. " * 500]
            return dice.choice(texts)
        items = [value(depth - 1) for _ in range(dice.choice([0, 1, 3, 12]))]
        return items if kind == 2 else {f"key {n}": item for n, item in enumerate(items)}

    given, limit = [value(2), value(2)], dice.choice([50, 300, 1500, 4000])
    kept = excerpt(given, "parcel", limit)
    assert kept == given if size(given) <= limit else size(kept) <= 1.1 * limit + 50


def case(output, inputs=("context", "output"), **more):
    more = {"rationale": WHY, "rart_shape": Shape(Inputs(inputs))} | more
    row = Row(id="1", criterion="c", output=output, label="FAIL", **more)
    return Cases(2000).of_judged(Judged(row, Verdict("PASS", "It is rude.")), "r")


def prompt(cases):
    inputs = {"rubric": "r", "focus": cases, "anchors": [], "refused": [], "too_strict": False}
    return Reflector().compose(Profile(), "Edit.", (), inputs).messages[-1]["content"]


def test_the_prompt_says_what_was_cut_and_only_then():
    long, short = case(around(REFUND, 99)), case(REFUND)
    assert long["cut"] == ["output"]
    assert REFUND.strip() in long["output"]
    assert "too long to show whole" in prompt([long])
    assert "cut" not in prompt([short])


def test_without_rationales_the_judges_reason_chooses_the_part():
    text = around(REFUND, 80) + around("You are a rude fool. ", 150)
    shown = case(text, rationale="")
    assert "rude fool" in shown["output"]
    assert "refund" not in json.dumps(shown)


def test_named_inputs_are_shown_by_name_and_share_the_room():
    context = {"question": "Refund?", "mistake": "none", "passages": FILLER}
    shown = case("Yes.", ("question", "mistake", "passages", "answer"), context=context)
    assert (shown["question"], shown["answer"], shown["cut"]) == ("Refund?", "Yes.", ["passages"])
    assert (shown["mistake"], shown["input_mistake"]) == ("missed_fail", "none")
    assert 900 < size(shown["passages"]) < 2000
