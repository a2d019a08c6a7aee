"""What a tune makes of people's rationales: fault types, the meta-judge, the reflector's prompt."""

import json

import pytest
import scripted
from scripted import SEED, Raw, add, features, rule
from searches import finishing, in_turn, labelled, logprobs, search

from rart.data.criteria import Shape
from rart.data.rows import Row
from rart.data.scales import PAIRWISE
from rart.data.settings import TuneSettings
from rart.models.model import estimate_tokens
from rart.optimizers.edits import Change, Draft, Refused
from rart.optimizers.guards import Guards
from rart.optimizers.proposals import worded_alike

STOCK = ["It promises a refund.", "The tone is sarcastic.", "Gives away how the story ends."]
OWN = [
    "It promises a refund for the {}, which the policy never offers.",
    "The remark about the {} is sarcastic and mocks the customer.",
    "Gives away how the story of the {} ends.",
]
KOREAN = [
    "{} 환불을 약속하지만 정책에는 그런 내용이 없습니다.",
    "{} 이야기를 하며 고객을 비꼬고 조롱하는 말투예요.",
    "{} 영화의 결말을 미리 누설함.",
]
THINGS = "kettle ladder violin pillow tractor candle helmet mirror wallet anchor basket drum"
KOREAN_THINGS = "주전자 사다리 바이올린 베개 트랙터 양초 헬멧 거울 지갑 우산 바구니 냉장고"
RIGHT_LABELS = {"rubric": rule("loud"), "fails": ["#loud #rude", "#loud #price"] * 6}


@pytest.mark.parametrize(
    ("complaints", "things"), [(STOCK, THINGS), (OWN, THINGS), (KOREAN, KOREAN_THINGS)]
)
def test_for_a_small_reflector_rationales_are_grouped_by_their_complaint(complaints, things):
    rows = [
        Row(id=n, criterion="c", output=thing, label="FAIL", rationale=why.format(thing))
        for n, (thing, why) in enumerate(zip(things.split(), complaints * 4, strict=True))
    ]
    types = worded_alike(rows)
    found = sorted(sorted(int(row.id) for row in kind.rows) for kind in types)
    assert found == [list(range(first, 12, 3)) for first in range(3)]
    assert not any(note.row.output in note.text for kind in types for note in kind.notes)


def test_a_small_reflector_words_each_group_before_any_training_row_is_judged(pool, server):
    server.reflector = finishing
    tuning = search(pool(reflector={"profile": {"help": "some"}}), max_rounds=1)
    first = server.calls.index(server.of("reflector")[0])
    assert not any("train-" in c.text for c in server.calls[:first] if c.role == "judge")
    behind = {change.new: set(change.rows) for change in tuning.best.changes}
    assert behind == {
        rule("price"): {f"train-{n}" for n in range(13, 24, 3)},
        rule("spoiler"): {f"train-{n}" for n in range(14, 24, 3)},
    }


@pytest.mark.parametrize(("like", "unlike"), [(0.3, 0.05), (0.97, 0.7)])
def test_a_meta_judge_that_leans_gets_a_cutoff_from_pairs_of_reasons(pool, server, like, unlike):
    def meta_judge(call):
        chance = like if scripted.meta_judge(call)["agree"] else unlike
        reply = json.dumps({"agree": chance > 0.5, "reason": ""})
        return Raw(reply, logprobs=logprobs(chance, "agree", ("true", "false")))

    server.meta_judge = meta_judge
    tuning = search(
        pool(meta_judge={"profile": {"logprobs": True, "help": "some"}}), **RIGHT_LABELS
    )
    assert not tuning.warnings
    assert [each.best.metrics["reason_agreement"] for each in tuning.rounds] == [0, 1]


@pytest.mark.parametrize("agree", [True, False])
def test_a_meta_judge_that_is_plainly_wrong_gives_no_reason_metric(project, server, agree):
    server.meta_judge = lambda call: {"agree": agree, "reason": ""}
    done = project("tune", "--json")
    assert "reasons are not measured" in done.err
    assert done.tone["after"]["specificity"]["value"] == 1
    for name in ("reason_agreement", "reasoned_specificity"):
        assert done.tone["before"][name]["value"] is done.tone["after"][name]["value"] is None


def test_a_meta_judge_stays_on_when_rationales_in_other_words_name_one_fault(pool, server):
    train = labelled("train", fails=["#rude"] * 12)
    for row, words in zip(train[12:], STOCK * 4, strict=True):
        row["rationale"] = f"{words} #rude"
    tuning = search(pool(), train=train, max_rounds=0)
    assert (tuning.warnings, tuning.rounds[0].best.metrics["reason_agreement"]) == ((), 1)


def test_reflector_and_meta_judge_are_told_what_else_a_row_failed(pool, server):
    train = [row | {"also_failed": ["shipping"]} for row in labelled("train")]
    server.reflector = in_turn()
    search(pool(), train=train, max_rounds=2)
    assert all("Learn only from the part" in call.text for call in server.of("reflector"))
    assert "shipping" in server.of("meta_judge")[-1].text


def test_with_a_sound_meta_judge_and_nothing_wrong_it_ends_on_no_mistakes(pool, server):
    tuning = search(pool(), **RIGHT_LABELS, targets={})
    assert (tuning.stopped, tuning.warnings) == ("no_mistakes", ())


@pytest.mark.parametrize("form", ["whole", "clauses"])
def test_a_clause_with_a_training_rows_private_detail_is_refused(pool, server, form):
    train = labelled("train")
    train[13]["output"] += " from someone@example.org"
    server.reflector = in_turn([add(f"{rule('price')} Such as from someone@example.org.")])
    tuning = search(pool(), train=train, form=form, max_rounds=2)
    assert tuning.best.rubric == SEED
    assert (
        tuning.rounds[1].rejections[0].cause == "it carries an e-mail address from a training row"
    )
    assert "it carries an e-mail address" in server.of("reflector")[-1].text


@pytest.mark.parametrize(
    ("more", "text"),
    [
        ({}, "lengthy "),
        ({"max_tokens": 2048}, "한국어 "),
        ({"profile": {"thinking": True}}, '"\\\n'),
    ],
)
def test_a_reflectors_context_is_never_overflowed(pool, server, more, text):
    def reflector(call):
        return {"edits": [add(f"Over the length budget, {len(server.calls)}. " * 200)]}

    server.reflector = reflector
    train = [
        row
        | {"context": {"id": row["id"], "text": text * 900}, "output": row["output"] + text * 900}
        for row in labelled("train")
    ]
    keys = more | {"profile": more.get("profile", {}) | {"context_tokens": 4000}}
    search(pool(reflector=keys), f"{SEED}\n- {'Be fair. ' * 150}", train=train, max_rounds=3)
    asked = server.of("reflector")
    assert {call.drafts for call in asked} == {True, False}
    for call in asked:
        assert 1.4 * estimate_tokens(call.text) + call.body["max_tokens"] <= 4000
        assert features(call.cases[0]["output"]), "there is still a row to learn from"


def test_a_context_that_no_profile_states_is_found_from_the_servers_refusal(pool, server):
    refusal = Raw("This model's maximum context length is 1500 tokens.", status=400)
    server.first = lambda call: call.role == "reflector" and len(call.cases) > 8 and refusal
    tuning = search(pool(), max_rounds=1)
    assert sorted(features(tuning.best.rubric)) == ["price", "rude", "spoiler"]
    assert sum(len(call.cases) for call in server.of("reflector") if len(call.cases) <= 8) == 24


def test_a_pairs_rationales_and_clauses_name_no_position():
    said = ["Response {0} cites a source, unlike {1}.", "Hepatitis B spoils answer {1}."]
    rows = [
        Row(
            rart_shape=Shape.of(None, PAIRWISE),
            id=n,
            criterion="c",
            output='{"output_a": "one", "output_b": "two"}',
            label=letters[0],
            rationale=said[n // 4].format(*letters),
        )
        for n, letters in enumerate(["AB", "BA"] * 4)
    ]
    assert sorted([note.text for note in kind.typical(9)] for kind in worded_alike(rows)) == [
        ["Hepatitis B spoils the worse one."],
        ["the better one cites a source, unlike the worse one."],
    ]
    guards, draft = Guards(rows, TuneSettings()), Draft("Choose.")
    with pytest.raises(Refused, match="names A or B"):
        guards.apply(draft, Change("add", "", "Prefer output B.", (), 1))
    for clause in ("A source wins.", "Prefer the one that is right about hepatitis B."):
        assert clause in guards.apply(draft, Change("add", "", clause, (), 1)).rubric


@pytest.mark.parametrize(
    ("clause", "allowed"),
    [
        ("Fail any reply which includes an apology, or #price.", False),
        ("Fail an output that does not include an apology, or has #price.", True),
        ("Pass an output that includes an apology, but not #price.", True),
    ],
)
def test_a_rejected_clause_stays_out_and_its_opposite_does_not(pool, server, clause, allowed):
    server.reflector = in_turn([add(clause)])
    tuning = search(pool(), rejected=["Fail an output that includes an apology."], max_rounds=1)
    assert (clause in tuning.best.rubric) == allowed
