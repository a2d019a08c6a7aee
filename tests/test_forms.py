"""Tuning a rubric whose clauses are asked alone, and choosing between the two forms."""

import json

import pytest
import scripted
from scripted import FAULTS, SEED, add, features, rule
from searches import FAILS, PASSES, by_odds, fires, in_turn, labelled, search, wording

from rart.optimizers.edits import replay

COMPLETE = "\n".join(f"- {rule(fault)}" for fault in FAULTS)


@pytest.fixture(autouse=True)
def _words_fault_types(server):
    server.reflector = wording


def blind_when_whole(*unseen):
    def judge(call):
        blind = not call.is_check and set(unseen) & set(features(call.field("Output")))
        return {"label": "PASS", "reason": "fine"} if blind else scripted.judge(call)

    return judge


def test_auto_asks_no_clause_alone_where_whole_meets_the_targets(pool, server):
    tuning = search(pool(), form="auto")
    assert (tuning.stopped, tuning.best.form) == ("targets", "whole")
    assert not any(call.is_check for call in server.of("judge"))


def test_whole_never_asks_a_clause_alone(pool, server):
    server.judge = blind_when_whole("price", "spoiler")
    assert search(pool(), COMPLETE, max_rounds=1).best.form == "whole"
    assert not any(call.is_check for call in server.of("judge"))


@pytest.mark.parametrize("method", ["rart", "vanilla"])
def test_auto_takes_clauses_where_they_are_clearly_better(pool, server, method):
    server.judge = blind_when_whole("price", "spoiler")
    tuning = search(pool(), COMPLETE, form="auto", max_rounds=1, method=method)
    assert [each.form for each in tuning.rounds] == ["whole", "whole", "clauses"]
    assert (tuning.stopped, tuning.best.form, tuning.best.rubric) == (
        "targets",
        "clauses",
        COMPLETE,
    )


def test_auto_stays_whole_where_clauses_are_only_a_little_better(pool, server):
    """The bar is the tuned whole rubric, which is itself far ahead of the guideline."""
    server.judge = blind_when_whole("faint")
    fails = ["#faint #rude", *FAILS[1:]]
    tuning = search(pool(), fails=fails, form="auto", max_rounds=1)
    whole, clauses = (each.candidate for each in tuning.rounds[1:])
    assert clauses.rank > whole.rank
    assert tuning.best == whole.draft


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
    assert "no more on the rows that led to it" in causes[rule("price")]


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


@pytest.mark.parametrize("form", ["whole", "clauses"])
@pytest.mark.parametrize(
    "weak", ["Fail an output that is vague.", "Fail an output that has #cost."]
)
def test_a_small_model_takes_the_wording_that_it_follows_best(pool, server, form, weak):
    """The first wording is of no use, or tells the same rows apart by a narrower gap."""

    def reflector(call):
        second = "that says" in json.dumps(call.body["response_format"])
        return {"edits": [add(rule("price") if second else weak)]}

    def judge(call):
        sure = "#price" in call.rubric
        return scripted.with_probabilities(0.1, 0.99 if sure else 0.6)(call)

    server.reflector, server.judge = reflector, judge
    models, fails = pool(profile={"help": "some"}), ["#cost #price"] * 12
    tuning = search(models, fails=fails, form=form, method="vanilla", calibrate=True, max_rounds=1)
    assert [change.new for change in tuning.best.changes] == [rule("price")]


@pytest.mark.parametrize(("missed", "form"), [(12, "clauses"), (0, "whole")])
def test_rows_that_chose_neither_form_can_overrule_validation(pool, server, missed, form):
    """Asked whole, the judge misses #faint rows. Only training has them."""
    server.judge = blind_when_whole("faint")
    faint = [f"#faint {fault}" for fault in FAILS[:missed]] + FAILS[missed:]
    train = labelled("train", PASSES * 6, faint * 6)
    tuning = search(pool(), train=train, form="auto", max_rounds=1, targets={}, search="plain")
    whole, clauses = (each.candidate for each in tuning.rounds[1:])
    assert clauses.rank == whole.rank
    assert tuning.best.form == form
