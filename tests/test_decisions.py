"""Which rubric a search builds on, which it keeps, and when it stops."""

import pytest
from scripted import SEED, Raw, add, features, rule
from searches import FAILS, PASSES, in_turn, labelled, search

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


def test_a_round_builds_on_the_best_and_is_told_what_was_tried(vanilla, server):
    tuning = vanilla([PRICE], [add(rule("kind"))], [SPOILER])
    assert added(tuning) == ["price", "spoiler"]
    tried = server.of("reflector")[2].text.partition("Earlier edits that were not kept")[2]
    assert "#kind" in tried and "did no better on validation" in tried


def test_the_recall_floor_is_a_constraint_and_no_gain_buys_it(vanilla):
    tuning = vanilla([SHARP], **STRICT)
    assert tuning.rounds[1].candidate.rank > tuning.rounds[0].best.rank
    assert tuning.best.rubric == SEED
    assert "(not kept)" in tuning.rounds[1].outcome
    assert added(vanilla([SHARP], **STRICT, min_recall=0.6)) == ["sharp"]


def test_a_rubric_that_is_too_strict_is_built_on_and_eased(vanilla, server):
    narrower = {"op": "replace", "clause": 3, "text": rule("price")}
    tuning = vanilla([SHARP], [narrower], **STRICT)
    assert "fails too many outputs" in server.of("reflector")[1].text
    strict, eased = (each.candidate.metrics["balanced_accuracy"] for each in tuning.rounds[1:])
    assert (eased, added(tuning)) == (strict, ["price"])


def test_a_judge_that_is_only_stricter_does_not_win(vanilla):
    rows = {"passes": ["#kind"] * 9 + ["#sharp"] * 3, "fails": [*FAILS[:9], *["#sharp"] * 3]}
    tuning = vanilla([SHARP], **rows)
    assert tuning.rounds[1].candidate.metrics["score"] > tuning.rounds[0].best.metrics["score"]
    assert tuning.best.rubric == SEED


def test_a_gain_of_one_validation_row_is_kept(vanilla):
    assert added(vanilla([PRICE], fails=["#rude"] * 11 + ["#price"])) == ["price"]


@pytest.mark.parametrize(("in_training", "kept"), [("#price", ["price"]), ("#rude", [])])
def test_a_tie_goes_by_the_training_rows_and_then_to_the_shorter(vanilla, in_training, kept):
    train = labelled("train", fails=["#rude", "#spoiler", in_training] * 4)
    assert added(vanilla([PRICE], fails=["#rude", "#spoiler"] * 6, train=train)) == kept


def test_of_two_rubrics_that_tie_everywhere_the_shorter_is_kept(vanilla):
    shorter = {"op": "remove", "clause": 3, "text": ""}
    assert vanilla([shorter], rubric=f"{SEED}\n- Be fair.").best.rubric == SEED


@pytest.mark.parametrize(("false_fails", "wins"), [(1, True), (3, False)])
def test_a_fail_that_is_caught_for_the_wrong_reason_counts_half(pool, server, false_fails, wins):
    """The edit mends four reasons, which is worth two labels."""
    server.reflector = in_turn([PRICE])
    passes = PASSES[false_fails:] + ["#price"] * false_fails
    fails = ["#loud #price"] * 4 + ["#loud"] * 8
    tuning = search(pool(), rule("loud"), passes=passes, fails=fails, max_rounds=1)
    assert tuning.rounds[0].best.rank == pytest.approx(1 - 2 / 24)
    assert added(tuning) == ["price"] * wins


def test_an_error_counts_as_a_miss(vanilla, server):
    """The edit catches two more FAILs, and leaves three PASS rows with no verdict."""
    server.first = lambda call: "#price." in call.rubric and "#odd" in call.text and Raw("?")
    tuning = vanilla([PRICE], passes=PASSES[3:] + ["#odd"] * 3, fails=FAILS[:6] + FAILS[:1] * 6)
    candidate = tuning.rounds[1].candidate
    assert (candidate.errors, candidate.metrics["recall"]) == (3, 0.75)
    assert tuning.best.rubric == SEED


def contexts(calls):
    return {case["context"] for call in calls for case in call.cases}


def test_the_draft_takes_no_judge_call_and_reads_passes_too(pool, server):
    tuning = search(pool(), max_rounds=1)
    assert not any("train-" in call.text for call in server.of("judge"))
    (draft,) = server.of("reflector")
    assert len(draft.cases) == 24
    assert {change.fault: set(change.rows) for change in tuning.best.changes} == {
        "price": {f"train-{n}" for n in range(13, 24, 3)},
        "spoiler": {f"train-{n}" for n in range(14, 24, 3)},
    }


def test_the_round_after_the_draft_judges_rows_that_the_draft_did_not_read(vanilla, server):
    vanilla([PRICE], [SPOILER], train=labelled("train", PASSES * 5, FAILS * 5))
    read = contexts(server.of("reflector")[:1])
    judged = {c.field("Context") for c in server.of("judge") if "train-" in c.text}
    assert (len(read), len(judged), read & judged) == (80, 40, set())


def test_many_rows_are_read_once_each_in_calls_that_add_to_the_rubric(pool, server):
    fails = [f"#fault{n // 100}" for n in range(1000)]
    train = labelled("train", ["#kind"] * 1000, fails)
    tuning = search(pool(), train=train, fails=fails[::100], max_rounds=1, focus_tokens=8000)
    calls = server.of("reflector")
    assert sum(len(call.cases) for call in calls) == len(contexts(calls)) == 2000
    assert 5 < len(calls) < 20
    assert sorted(added(tuning)) == [f"fault{n}" for n in range(10)]


def test_the_anchors_are_the_rows_most_like_the_focus_rows(vanilla, server):
    passes = ["#kind about the weather"] * 10 + ["#kind about a refund of postage"] * 2
    fails = ["#rude"] * 10 + ["about a refund of postage #price"] * 2
    vanilla([], [], passes=passes, fails=fails, anchors=2)
    anchors = [case for case in server.of("reflector")[1].cases if "mistake" not in case]
    assert [case["output"] for case in anchors] == passes[-2:]
