"""Which rubric a search builds on, which it keeps, and when it stops."""

from dataclasses import replace

import pytest
import scripted
from scripted import SEED, Raw, add, features, rule
from searches import FAILS, PASSES, by_odds, in_turn, labelled, search

from rart.data.rows import Row
from rart.optimizers.evidence import gain
from rart.programs.assess import Judged
from rart.programs.frozen import Verdict

PRICE, SPOILER, SHARP = (add(rule(name)) for name in ("price", "spoiler", "sharp"))
# The rule for #sharp catches every FAIL, and leaves a recall of 10 in 16.
STRICT = {
    "passes": ["#kind"] * 10 + ["#sharp"] * 6,
    "fails": ["#rude"] * 2 + ["#sharp #price"] * 8 + ["#sharp #spoiler"] * 6,
}


@pytest.fixture
def vanilla(pool, server):
    """A tune on labels alone, in which each round takes the next list of edits."""

    def run(*rounds, rubric=SEED, **options):
        server.reflector = in_turn(*rounds)
        # Its own temperature keeps a tune from being served the edits of the one before.
        models = pool(reflector={"temperature": len(server.calls) / 10000})
        return search(models, rubric, **{"method": "vanilla", "max_rounds": len(rounds)} | options)

    return run


def added(tuning):
    return [name for change in tuning.best.changes for name in features(change.new)]


def test_it_stops_as_soon_as_every_target_is_met(vanilla, server):
    met = vanilla([PRICE], targets={"specificity": 0.3, "recall": 1})
    assert (met.stopped, len(met.rounds), server.of("reflector")) == ("targets", 1, [])
    later = vanilla([PRICE], [SPOILER], targets={"specificity": 0.6, "recall": 1})
    assert (later.stopped, added(later)) == ("targets", ["price"])


def test_patience_counts_the_rounds_since_the_last_gain(vanilla):
    idle = [[add(f"Be {word}.")] for word in ("fair", "calm", "brief")]
    tuning = vanilla(idle[0], [PRICE], idle[1], idle[2], [SPOILER], patience=2)
    assert (tuning.stopped, len(tuning.rounds), added(tuning)) == ("stalled", 5, ["price"])


@pytest.mark.parametrize(("kind", "kept"), [("screened", False), ("plain", True)])
def test_a_round_starts_from_the_leader_or_in_a_plain_search_the_latest(vanilla, kind, kept):
    tuning = vanilla([PRICE], [add("Be fair.")], [SPOILER], search=kind)
    assert added(tuning) == ["price", "spoiler"]
    assert ("Be fair." in tuning.best.rubric) == kept


def test_the_recall_floor_is_a_constraint_and_no_gain_buys_it(vanilla):
    tuning = vanilla([SHARP], **STRICT)
    assert tuning.rounds[1].candidate.rank > tuning.rounds[0].best.rank
    assert tuning.best.rubric == SEED
    assert "not yet kept" in tuning.rounds[1].outcome
    assert added(vanilla([SHARP], **STRICT, min_recall=0.6)) == ["sharp"]


def test_a_rubric_that_is_too_strict_is_built_on_and_eased(vanilla, server):
    narrower = {"op": "replace", "clause": 3, "text": rule("price")}
    tuning = vanilla([SHARP], [narrower], **STRICT)
    assert "fails too many outputs" in server.of("reflector")[1].text
    strict, eased = (each.candidate.metrics["balanced_accuracy"] for each in tuning.rounds[1:])
    assert (eased, added(tuning)) == (strict, ["price"])


def test_by_labels_a_judge_that_is_only_stricter_does_not_win(vanilla):
    rows = {"passes": ["#kind"] * 9 + ["#sharp"] * 3, "fails": [*FAILS[:9], *["#sharp"] * 3]}
    tuning = vanilla([SHARP], **rows)
    assert tuning.rounds[1].candidate.rank > tuning.rounds[0].best.rank
    assert (tuning.rounds[1].leads, tuning.best.rubric) == (False, SEED)


@pytest.mark.parametrize(("edit", "wins"), [("Be strict.", False), ("Look closer.", True)])
def test_by_probabilities_only_a_better_order_of_the_rows_wins(pool, server, edit, wins):
    """Both edits catch the faint FAILs, for the right reason. One does it by leaning to FAIL."""

    def odds(call):
        output = call.field("Output")
        own = {"#kind": -3, "#odd": -0.4, "#faint": 1.5 if "closer" in call.rubric else -0.5}
        return own.get(output, 2) + 1 * ("strict" in call.rubric)

    server.judge, server.reflector = by_odds(odds), in_turn([add(edit)])
    rows = {"passes": ["#kind"] * 13 + ["#odd"] * 3, "fails": ["#rude"] * 11 + ["#faint"] * 5}
    tuning = search(pool(), **rows, calibrate=True, max_rounds=1, targets={})
    before, after = tuning.rounds[0].best.metrics, tuning.rounds[1].candidate.metrics
    assert all(after[name] > before[name] for name in ("balanced_accuracy", "reasoned_specificity"))
    assert tuning.rounds[1].leads == wins


@pytest.mark.parametrize("false_fails", [0, 1])
def test_better_reasons_win_only_if_separation_is_no_worse(pool, server, false_fails):
    server.reflector = in_turn([PRICE])
    passes = PASSES[false_fails:] + ["#price"] * false_fails
    tuning = search(pool(), rule("loud"), passes=passes, fails=["#loud #price"] * 12, max_rounds=1)
    assert tuning.rounds[1].leads == (not false_fails)
    assert added(tuning) == ([] if false_fails else ["price"])


def test_better_reasons_are_no_gain_for_a_judge_that_separates_worse():
    rows = [Row(criterion="c", **row) for row in labelled("val")]
    old = [Judged(row, Verdict(row.label, ""), True, "different") for row in rows]
    new = [replace(item, match="same") for item in old]
    assert gain(old, new) > 3
    assert gain(old, [replace(new[0], verdict=Verdict("FAIL", "")), *new[1:]]) < 0


def test_a_better_order_is_not_kept_if_its_labels_are_worse(vanilla, server):
    def odds(call):
        faint, odd = (-1, 0.5) if "closer" in call.rubric else (-5, -3)
        return {"#kind": -3, "#rude": 2, "#faint": faint, "#odd": odd}[call.field("Output")]

    server.judge = by_odds(odds)
    rows = {"passes": ["#kind"] * 31 + ["#odd"], "fails": ["#rude"] * 14 + ["#faint"] * 2}
    tuning = vanilla([add("Look closer.")], **rows, calibrate=True)
    assert (tuning.rounds[1].leads, tuning.best.rubric) == (True, SEED)


@pytest.mark.parametrize(("shift", "kept"), [(0, True), (-4, False)])
def test_on_few_labels_better_verdicts_prove_a_promising_order(vanilla, server, shift, kept):
    """Shifted, and with no false FAIL allowed, the edit gives the same order and no FAIL."""

    def odds(call):
        old = {"#kind": -3, "#plain": -1, "#odd": -1, "#rude": -1, "#faint": -1}
        new = {"#odd": 3, "#rude": 2} if "closer" in call.rubric else {}
        return (old | new)[call.field("Output")] + shift

    server.judge = by_odds(odds)
    passes = ["#kind"] * 8 + ["#plain"] * 6 + ["#odd"] * 2
    rows = {"passes": passes, "fails": ["#rude"] * 12 + ["#faint"] * 4}
    floor = 0.7 if kept else 1
    tuning = vanilla([add("Look closer.")], **rows, calibrate=True, few=True, min_recall=floor)
    before, after = (each.candidate.judged for each in tuning.rounds)
    assert 1 <= gain(before, after) < 1.96
    assert (tuning.best.rubric != SEED) == kept


@pytest.mark.parametrize("calibrate", [False, True])
def test_an_error_counts_as_a_miss(vanilla, server, calibrate):
    """The edit catches three more FAILs, and leaves three PASS rows with no verdict."""

    def odds(call):
        return 3 if scripted.judge(call)["label"] == "FAIL" else -3

    def garbled(call):
        return call.role == "judge" and "#price." in call.rubric and "#odd" in call.text

    server.judge, server.first = by_odds(odds), lambda call: garbled(call) and Raw("?")
    passes = PASSES[3:] + ["#odd"] * 3
    ended = vanilla([PRICE], passes=passes, fails=FAILS[2:] + FAILS[:1] * 2, calibrate=calibrate)
    candidate = ended.rounds[1].candidate
    assert (candidate.errors, candidate.metrics["recall"]) == (3, 0.75)
    assert not ended.rounds[1].leads


def confirmed(server):
    return any("#price." in call.rubric and "train-" in call.text for call in server.of("judge"))


def test_a_gain_of_one_row_leaves_the_guideline(vanilla):
    tuning = vanilla([PRICE], fails=["#rude"] * 6 + ["#spoiler"] * 5 + ["#price"])
    assert tuning.rounds[1].leads
    assert tuning.best.rubric == SEED


@pytest.mark.parametrize(("again", "kept"), [(0, []), (2, ["price"])])
def test_a_doubtful_gain_is_kept_only_if_other_rows_confirm_it(vanilla, server, again, kept):
    def fails(prices):
        return ["#rude"] * 5 + ["#spoiler"] * (7 - prices) + ["#price"] * prices

    tuning = vanilla([PRICE], fails=fails(2), train=labelled("train", fails=fails(again)))
    assert confirmed(server)
    assert added(tuning) == kept


def test_a_gain_that_other_rows_contradict_is_not_kept(vanilla):
    train = labelled("train", [*PASSES[1:], "#price"], ["#rude", "#spoiler"] * 6)
    fails = ["#price"] * 7 + ["#rude", "#spoiler"] * 14
    assert added(vanilla([PRICE], passes=PASSES * 2, fails=fails, train=train)) == []


def test_the_rows_that_chose_a_clause_do_not_confirm_it(vanilla):
    fails = ["#rude"] * 5 + ["#spoiler"] * 5 + ["#price"] * 2
    tuning = vanilla([PRICE], fails=fails, form="clauses")
    assert (tuning.rounds[1].leads, tuning.best.rubric) == (True, SEED)


def test_a_sure_gain_takes_no_more_rows(vanilla, server):
    assert added(vanilla([PRICE], fails=["#rude"] * 4 + ["#price"] * 8)) == ["price"]
    assert not confirmed(server)


def test_the_more_rubrics_are_tried_the_more_a_gain_must_show(vanilla):
    fails = ["#rude"] * 5 + ["#spoiler"] * 5 + ["#price"] * 2
    idle = [[add(f"Be {word}.")] for word in ("fair", "calm")]
    tuning = vanilla(*idle, [PRICE], fails=fails)
    assert (tuning.rounds[3].leads, tuning.best.rubric) == (True, SEED)


@pytest.mark.parametrize(("odd", "dropped"), [(20, True), (2, False)])
def test_only_a_rubric_that_is_clearly_behind_is_dropped_early(vanilla, server, odd, dropped):
    passes = ["#odd"] * odd + ["#kind"] * (20 - odd)
    ended = vanilla([add(rule("odd"))], passes=passes, fails=FAILS[:3] * 7).rounds[1]
    asked = sum("#odd." in call.rubric for call in server.of("judge"))
    assert (ended.candidate is None, asked) == (dropped, 16 if dropped else 41)


def test_a_stray_clause_is_left_out_and_does_not_sink_the_edit_beside_it(vanilla):
    edits = [add(rule("price"), rows=["train-13"]), add(rule("kind"), rows=["train-14"])]
    tuning = vanilla(edits)
    assert added(tuning) == ["price"]
    (stray,) = tuning.rounds[1].rejections
    assert stray.cause == "it did not fail the rows that led to it"
