"""The teleprompter, with a plain dspy.LM and no project folder."""

import cloudpickle
import dspy
import pytest
import scripted
from scripted import SEED, Raw, add, features, rule
from searches import in_turn

from rart.data import InputError, Stopped
from rart.optimizers import RART
from rart.programs import Judge, MetaJudge, Reflector


def examples(split, **world):
    chosen = [row for row in scripted.rows(**world) if row["split"] == split]
    return [dspy.Example(**row).with_inputs("context", "output") for row in chosen]


@pytest.fixture
def tune(pool):
    def run(rubric=SEED, decoy=False, **options):
        student = Judge(rubric)
        student.set_lm(pool().model("judge"))
        sets = {
            "trainset": examples("train", decoy=decoy),
            "valset": examples("validation", decoy=decoy),
        }
        return RART(**options).compile(student, **sets)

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
        return {"label": "FAIL" if fails else "PASS", "reason": "it has #rude", "clause": 2}

    server.judge, server.reflector = judge, in_turn()
    tune(max_rounds=2, anchors=4)
    call = server.of("reflector")[1]
    focus = [case for case in call.cases if "mistake" in case]
    assert {case["output"]: case["mistake"] for case in focus} == {
        "train-0 #kind": "false_fail",
        "train-1 #price": "wrong_reason",
        "train-4 #price": "wrong_reason",
        "train-2 #spoiler": "missed_fail",
        "train-5 #spoiler": "missed_fail",
    }
    assert len({case["mistake"] for case in focus[:3]}) == 3, "a cut would leave each kind"
    assert {case["judge_clause"] for case in focus} == {2}
    assert len(call.cases) == len(focus) + 4
    figures = next(line for line in call.text.split("\n") if line.startswith('{"clause": 2'))
    assert '"wrong_reason": 2' in figures and '"false_fail": 1' in figures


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


def test_the_best_round_wins_and_each_clause_knows_its_rows_and_its_fault(tune, server):
    def reflector(call):
        rows = [case["row"] for case in call.cases if case["output"] == "train-1 #price"]
        first = add(rule("price"), rows=[*rows, "invented"], fault="Prices")
        return {"edits": [first if call.drafts else add(rule("kind"))]}

    server.reflector = reflector
    tuning = tune(max_rounds=2).tuning
    assert tuning.stopped == "rounds"
    (change,) = tuning.best.changes
    assert (change.new, change.rows, change.round) == (rule("price"), ("train-1-f",), 1)
    assert change.fault == "Prices"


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


def test_a_tuned_judge_names_the_clause_that_it_relied_on(tune):
    judged = tune().tuning.rounds[-1].best.judged
    cited = {(features(j.row.output)[0], j.verdict.clause) for j in judged}
    assert cited == {("kind", None), *((name, rule(name)) for name in scripted.FAULTS)}


def test_a_saved_program_holds_no_training_row(tune, tmp_path):
    tuned = tune()
    tuned.set_lm(None)
    tuned.save(tmp_path / "saved", save_program=True)
    stored = b"".join(path.read_bytes() for path in (tmp_path / "saved").iterdir())
    assert b"#price" in stored
    assert b"RATIONALE" not in stored and b"scene train" not in stored
    assert dspy.load(tmp_path / "saved", allow_pickle=True).rubric == tuned.rubric


class Pipeline(dspy.Module):
    def __init__(self, judge):
        self.judge = judge


def test_a_judge_inside_a_module_keeps_its_form_and_cutoffs(tmp_path):
    judge, loaded = Judge(SEED), Pipeline(Judge())
    judge.form, judge.cutoffs = "clauses", {rule("rude"): 0.25}
    Pipeline(judge).save(tmp_path / "pipeline.json")
    loaded.load(tmp_path / "pipeline.json")
    for each in (loaded.judge, cloudpickle.loads(cloudpickle.dumps(judge))):
        assert (each.rubric, each.form, each.cutoffs) == (SEED, "clauses", judge.cutoffs)


def test_training_rows_that_are_all_in_error_are_a_failure(tune, server):
    server.reflector = in_turn([add(rule("price"))])
    server.first = lambda call: call.role == "judge" and "train-" in call.text and Raw("?")
    with pytest.raises(Stopped, match="no usable verdict on any training row"):
        tune()


def test_a_reflector_with_no_usable_reply_is_a_failure_and_one_bad_reply_is_not(tune, server):
    server.reflector = lambda call: Raw("?")
    with pytest.raises(Stopped, match="The reflector gave no usable reply"):
        tune()
    server.reflector = lambda call: Raw("?") if call.drafts else scripted.reflector(call)
    tuned = tune()
    assert features(tuned.rubric) == ["rude", "price", "spoiler"]
    assert "could not be used" in tuned.tuning.warnings[0]


def test_a_setting_that_does_nothing_is_read_and_named(tune, capsys):
    assert tune(search="plain").rubric != SEED
    assert capsys.readouterr().err.count("`tune.search` no longer does anything") == 1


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
    bare = [each.without("id", "split") for each in examples("train")]
    for rows in (examples("train"), bare):
        with pytest.raises(InputError, match=r"used twice|also in trainset"):
            RART().compile(Judge(SEED), trainset=rows, valset=rows)
    with pytest.raises(InputError, match="`max_round` is not a known key"):
        RART(max_round=3)
    with pytest.raises(InputError, match="acts after the search"):
        RART(test_rows=10)
