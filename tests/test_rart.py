"""The teleprompter, with a plain dspy.LM and no project folder."""

from collections import Counter
from random import Random

import dspy
import pytest
import scripted
from scripted import SEED, Raw, add, rule
from searches import in_turn, words_types

from rart.data import InputError, Stopped
from rart.data.rows import Row
from rart.optimizers import RART
from rart.optimizers.focus import build_focus
from rart.programs import Judge, MetaJudge, Reflector
from rart.programs.assess import Judged
from rart.programs.frozen import Verdict


def examples(split, **world):
    chosen = [row for row in scripted.rows(**world) if row["split"] == split]
    return [dspy.Example(**row).with_inputs("context", "output") for row in chosen]


@pytest.fixture(params=["plain", "screened"])
def tune(request, pool):
    def run(rubric=SEED, decoy=False, **options):
        student = Judge(rubric)
        student.set_lm(pool().model("judge"))
        sets = {
            "trainset": examples("train", decoy=decoy),
            "valset": examples("validation", decoy=decoy),
        }
        return RART(**{"max_rounds": 3, "search": request.param, **options}).compile(
            student, **sets
        )

    return run


def test_it_runs_on_a_plain_lm_and_the_result_saves_and_loads(server, tmp_path):
    lm = dspy.LM(
        "openai/scripted", api_base=server.url, api_key="k", model_type="chat", cache=False
    )
    student = Judge(SEED)
    with dspy.context(lm=lm):
        tuned = RART(meta_judge=MetaJudge(), reflector=Reflector()).compile(
            student, trainset=examples("train"), valset=examples("validation")
        )
        tuned.save(tmp_path / "judge.json")
        loaded = Judge()
        loaded.load(tmp_path / "judge.json")
        assert loaded(context="", output="a #price").label == "FAIL"
    assert student.rubric == SEED
    assert loaded.rubric == tuned.rubric
    assert tuned.tuning.stopped == "targets"


def test_rart_repairs_wrong_reasons_and_vanilla_cannot(tune, server):
    right_labels_wrong_reasons = f"Judge the output.\n\n- {rule('loud')}"
    vanilla = tune(right_labels_wrong_reasons, decoy=True, method="vanilla")
    assert vanilla.rubric == right_labels_wrong_reasons
    assert not server.of("meta_judge")

    tuned = tune(right_labels_wrong_reasons, decoy=True)
    start, best = tuned.tuning.rounds[0].best.metrics, tuned.tuning.rounds[-1].best.metrics
    assert (start["accuracy"], start["reason_agreement"]) == (1, 0)
    assert (best["accuracy"], best["reason_agreement"]) == (1, 1)


def test_no_rationale_reaches_a_vanilla_run(tune, server):
    assert tune(method="vanilla").rubric != SEED
    assert not any("RATIONALE" in call.text for call in server.calls)
    tune()
    assert "RATIONALE" in server.of("reflector")[-1].text


def test_the_focus_set_unites_label_mismatches_and_wrong_reasons(tune, server):
    def judge(call):
        output = call.field("Output")
        fails = "#price" in output or "#rude" in output or output.endswith("0 #kind")
        return {"label": "FAIL" if fails else "PASS", "reason": "it has #rude"}

    server.judge = judge
    tune(max_rounds=1, anchors=4)
    (cases,) = (call.cases for call in server.of("reflector") if not words_types(call))
    assert {c["row"]: c["mistake"] for c in cases if "mistake" in c} == {
        "train-0-p": "false_fail",
        "train-1-f": "wrong_reason",
        "train-4-f": "wrong_reason",
        "train-2-f": "missed_fail",
        "train-5-f": "missed_fail",
    }
    anchors = [case for case in cases if "mistake" not in case]
    assert Counter(case["human_label"] for case in anchors) == {"PASS": 2, "FAIL": 2}


def test_the_focus_set_is_cut_evenly_to_its_budget():
    def judged(number, label, verdict, match=None):
        row = Row(id=number, criterion="c", output="word " * 4000, label=label, rationale="why")
        return Judged(row, Verdict(verdict, "because"), True, match)

    rows = [judged(n, "FAIL", "PASS") for n in range(40)]
    rows += [judged(n, "PASS", "FAIL") for n in range(40, 45)]
    rows += [judged(n, "FAIL", "FAIL", "different") for n in range(45, 50)]
    focus = build_focus(rows, tokens=2000, anchors=4, with_rationales=True, rng=Random(0))
    assert [item.mistake for item in focus.mistakes[:3]] == [
        "missed_fail",
        "false_fail",
        "wrong_reason",
    ]
    assert len(str(focus.cases(focus.mistakes))) < 4 * 2000


@pytest.mark.parametrize("clause", ["Fail everything.", "Pass everything."])
@pytest.mark.parametrize("min_recall", [0, 0.7])
def test_a_rubric_with_one_answer_is_never_chosen(tune, server, clause, min_recall):
    server.reflector = lambda call: {"edits": [add(clause)]}
    assert tune(min_recall=min_recall, max_rounds=1).rubric == SEED


def test_the_recall_floor_decides_between_strict_and_lenient(tune, server):
    def judge(call):
        output = call.field("Output")
        if "Be strict" in call.rubric:
            fails = "#kind" not in output or output.endswith(("0 #kind", "1 #kind"))
        else:
            fails = output.endswith("0 #rude")
        return {"label": "FAIL" if fails else "PASS", "reason": output}

    server.judge, server.reflector = judge, lambda call: {"edits": [add("Be strict.")]}
    assert tune(max_rounds=1).rubric == SEED
    assert "Be strict" in tune(max_rounds=1, min_recall=0.6).rubric


@pytest.mark.parametrize("broken", ["judge", "meta_judge"])
def test_a_rubric_cannot_win_by_breaking_a_model(tune, server, broken):
    def judge(call):
        output, changed = call.field("Output"), "Break" in call.rubric
        if changed and broken == "judge" and "#price" in output:
            return Raw("garbled")
        wrong = "poison" if changed else "it has #loud"
        return {
            "label": "PASS" if "#kind" in output else "FAIL",
            "reason": wrong if "#price" in output else output,
        }

    server.judge, server.reflector = judge, lambda call: {"edits": [add("Break it.")]}
    server.first = lambda call: call.role == "meta_judge" and "poison" in call.text and Raw("?")
    assert tune(max_rounds=1).rubric == SEED


def test_the_best_round_wins_and_each_clause_knows_its_rows(tune, server):
    first = add(rule("price"), rows=["train-1-f", "invented"])
    server.reflector = in_turn([first], [add(rule("kind"))])
    tuning = tune(max_rounds=2).tuning
    assert tuning.stopped == "rounds"
    (change,) = tuning.best.changes
    assert (change.new, change.rows, change.round) == (rule("price"), ("train-1-f",), 1)


def test_guards_refuse_edits_and_the_reflector_is_told(tune, server):
    edits = [
        {"op": "remove", "clause": 2, "text": ""},
        {"op": "replace", "clause": 9, "text": "Anything."},
        add("Be careful. " * 30),
        add(rule("price")),
    ]
    server.reflector = in_turn(edits)
    tuned = tune(f"{SEED} <!-- locked -->", max_rounds=2, max_rubric_characters=200)
    assert tuned.rubric == f"{SEED} <!-- locked -->\n- {rule('price')}"
    assert [each.cause for each in tuned.tuning.rounds[1].rejections] == [
        "the clause is locked",
        "the rubric has no such clause",
        "the rubric would be over its 200 characters",
    ]
    assert "the clause is locked" in server.of("reflector")[-1].text


def test_the_screened_search_reads_as_needed_and_drops_a_loser_early(pool, server):
    server.reflector = in_turn([add("Pass everything.")])
    student, world = Judge(SEED), {"groups": (100, 50, 0)}
    student.set_lm(pool().model("judge"))
    sets = {"trainset": examples("train", **world), "valset": examples("validation", **world)}
    last = RART(max_rounds=1).compile(student, **sets).tuning.rounds[-1]
    assert sum(item.mistake == "missed_fail" for item in last.focus) >= 6
    assert sum("train-" in call.text for call in server.of("judge")) < 50
    assert last.candidate is None
    assert sum("everything" in call.text for call in server.of("judge")) < 50


def test_the_screened_search_shows_again_the_rows_that_its_rubric_has_judged(pool, server):
    server.reflector = lambda call: {"edits": []}
    student, world = Judge(SEED), {"groups": (100, 6, 0)}
    student.set_lm(pool().model("judge"))
    sets = {"trainset": examples("train", **world), "valset": examples("validation", **world)}
    rounds = RART(max_rounds=2).compile(student, **sets).tuning.rounds
    first, second = ({item.row.id for item in each.focus} for each in rounds[1:])
    assert first < second


def test_it_stops_on_its_budget_with_the_best_so_far(tune, server):
    tuned = tune(max_calls=20)
    assert (tuned.tuning.stopped, tuned.rubric, len(server.calls)) == ("budget", SEED, 20)


def test_a_judge_that_never_answers_stops_the_run(tune, server):
    server.judge = lambda call: Raw("I would rather not.")
    with pytest.raises(Stopped, match="no usable verdict"):
        tune()


def test_test_rows_and_shared_rows_are_refused():
    with pytest.raises(InputError, match="is a test row"):
        RART().compile(Judge(SEED), trainset=examples("train"), valset=examples("test"))
    with pytest.raises(InputError, match="used twice"):
        RART().compile(Judge(SEED), trainset=examples("train"), valset=examples("train"))
    with pytest.raises(InputError, match="`max_round` is not a known key"):
        RART(max_round=3)
    with pytest.raises(InputError, match="acts after the search"):
        RART(test_rows=10)
