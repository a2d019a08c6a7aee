"""Tuning a rubric whose clauses are asked alone, as for a small model."""

import json

import pytest
import scripted
from scripted import SEED, add, rule
from searches import by_odds, fires, in_turn, search

from rart.optimizers.edits import replay


@pytest.mark.parametrize(("level", "form"), [("none", "whole"), ("some", "clauses")])
def test_the_form_follows_the_judges_profile(pool, server, level, form):
    tuning = search(pool(judge={"profile": {"help": level}}))
    assert (tuning.stopped, tuning.best.form) == ("targets", form)
    assert any(call.is_check for call in server.of("judge")) == (form == "clauses")


@pytest.mark.parametrize("lock", ["", " <!-- locked -->"])
def test_a_guidelines_clause_leaves_by_a_visible_edit_and_a_locked_one_never(pool, server, lock):
    guideline = f"- {rule('rude')}\n- {rule('odd')}{lock}\n- {rule('unseen')}"
    passes = ["#kind"] * 9 + ["#odd"] * 3
    best = search(pool(), guideline, passes=passes, form="clauses", max_rounds=1).best
    assert rule("price") in best.rubric
    assert rule("unseen") in best.rubric, "it does no harm, so it stays"
    assert (rule("odd") in best.rubric) == bool(lock)
    assert [c.old for c in best.changes if c.op == "remove"] == ([] if lock else [rule("odd")])
    assert replay(guideline, best.changes)[0].rubric == best.rubric


@pytest.mark.parametrize("calibrate", [False, True])
def test_a_clause_that_the_model_reads_backwards_is_dropped(pool, server, calibrate):
    server.judge = by_odds(lambda call: 3 if fires(call) != ("#price" in call.rubric) else -3)
    tuning = search(pool(), form="clauses", calibrate=calibrate, max_rounds=1)
    assert [change.new for change in tuning.best.changes] == [rule("spoiler")]
    causes = {each.change.new: each.cause for each in tuning.rounds[1].rejections}
    assert "no more on its own rows" in causes[rule("price")]


def test_each_clause_is_paid_for_once_on_each_row(pool, server):
    server.reflector = in_turn([add(rule("price"))], [add(rule("spoiler"))])
    tuning = search(pool(), form="clauses", method="vanilla")
    assert tuning.stopped == "targets"
    assert tuning.rounds[-1].calls == len(server.calls) == len({c.text for c in server.calls})


@pytest.mark.parametrize("form", ["whole", "clauses"])
@pytest.mark.parametrize("level", ["none", "some"])
def test_vanilla_sees_no_rationale_in_either_form(pool, server, form, level):
    server.reflector = lambda call: {"edits": [add(rule("price"))]}
    models = pool(profile={"help": level})
    assert search(models, form=form, method="vanilla", max_rounds=2).best.rubric != SEED
    assert not server.of("meta_judge")
    assert not any("RATIONALE" in call.text for call in server.calls)


@pytest.mark.parametrize(
    "weak", ["Fail an output that is vague.", "Fail an output that has #cost."]
)
def test_a_small_model_takes_the_wording_that_it_follows_best(pool, server, weak):
    """The first wording is of no use, or tells the same rows apart by a narrower gap."""

    def reflector(call):
        second = "that says" in json.dumps(call.body["response_format"])
        return {"edits": [add(rule("price") if second else weak)]}

    def judge(call):
        sure = "#price" in call.rubric
        return scripted.with_probabilities(0.1, 0.99 if sure else 0.6)(call)

    server.reflector, server.judge = reflector, judge
    models, fails = pool(profile={"help": "some"}), ["#cost #price"] * 12
    tuning = search(models, fails=fails, method="vanilla", max_rounds=1)
    assert [change.new for change in tuning.best.changes] == [rule("price")]
