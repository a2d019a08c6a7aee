"""A frozen judge, and RART, inside MLflow's and DSPy's own tools."""

import json

import dspy
import pytest
import scripted
from scripted import SEED, Raw, rule

from rart.data import InputError
from rart.programs import Judge, JudgeMetric


def lm_for(server, name="openai/scripted"):
    return dspy.LM(name, api_base=server.url, api_key="k", model_type="chat", cache=False)


@pytest.fixture(params=["whole", "clauses"])
def exported(server, tmp_path, request):
    judge = Judge(SEED, form=request.param)
    judge.set_lm(lm_for(server))
    (tmp_path / "judge.json").write_text(judge.freeze().exported("json", {}))
    return tmp_path / "judge.json"


def test_a_scorer_sends_the_frozen_prompt_in_mlflows_evaluate(mlflow, exported, server):
    from rart.integrations.genai import JudgeScorer

    server.first = lambda call: "broken" in call.text and Raw("?")
    scorer = JudgeScorer(exported, lm_for(server), name="tone")
    data = [
        {"inputs": {"context": "c"}, "outputs": text}
        for text in ("a #rude", "b", "c", "d", "broken")
    ]
    assert mlflow.genai.evaluate(data=data, scorers=[scorer]).metrics["tone/mean"] == 0.75
    sent = [call.body["messages"] for call in server.calls]
    assert all(asked in sent for asked in scorer.served.judge.requests("c", "a #rude"))


def assessed(mlflow, name, values=(False, True)):
    """Traces with a person's feedback, each with the row that it was made from."""
    ids = []
    for row in scripted.rows(groups=(12, 0, 0)):
        with mlflow.start_span("answer") as span:
            span.set_inputs({"context": row["context"]})
            span.set_outputs(row["output"])
        ids.append((span.trace_id, row))
    mlflow.flush_trace_async_logging()
    person = mlflow.entities.AssessmentSource("HUMAN", "rater")
    for id_, row in ids:
        value, why = values[row["label"] == "PASS"], row.get("rationale")
        mlflow.log_feedback(trace_id=id_, name=name, value=value, rationale=why, source=person)
    return ids


def as_mlflow_asks(values=(False, True)):
    def answer(call):
        system, user = (message["content"] for message in call.body["messages"])
        if not user.startswith(("inputs: ", "outputs: ")):
            return None
        found = set(scripted.features(system)) & set(scripted.features(user))
        why = f"it has #{min(found)}" if found else "fine"
        return {"result": values[not found], "rationale": why}

    return answer


def test_a_scorer_that_is_given_only_a_trace_judges_its_texts(mlflow, exported, server):
    from rart.integrations.genai import JudgeScorer

    with mlflow.start_span("answer") as span:
        span.set_inputs({"context": "the scene"})
        span.set_outputs("so #rude")
    mlflow.flush_trace_async_logging()
    scorer = JudgeScorer(exported, lm_for(server), name="tone")
    found = scorer(trace=mlflow.get_trace(span.trace_id))
    assert found.value is False and "#rude" in found.rationale
    assert server.calls[0].field("Context") == "the scene"


def test_a_scorer_refuses_an_item_without_the_context_that_the_labels_had(project, server):
    from rart.integrations.genai import JudgeScorer

    project("evaluate")
    project("rubric", "approve", "tone", "--yes")
    scorer = JudgeScorer(project.root / "judges/tone.json", lm_for(server), name="tone")
    with pytest.raises(InputError, match="context"):
        scorer(outputs="fine")


def test_a_built_in_judge_is_aligned_whatever_the_case_of_its_name(mlflow, server):
    from rart.integrations.genai import RARTAligner

    traces = [mlflow.get_trace(id_) for id_, _ in assessed(mlflow, "Tone ", ("no", "yes"))]
    judge = mlflow.genai.scorers.Guidelines(
        name="tone", guidelines=[rule("rude")], model="openai:/scripted"
    )
    server.first = as_mlflow_asks(("no", "yes"))
    aligned = judge.align(traces, RARTAligner(lm_for(server)))
    assert rule("rude") in aligned.instructions and rule("price") in aligned.instructions
    assert (aligned.model, aligned.template_variables) == (judge.model, {"inputs", "outputs"})

    with pytest.raises(InputError, match="reads trace"):
        mlflow.genai.scorers.RetrievalGroundedness().align(traces, RARTAligner(lm_for(server)))
    with pytest.raises(InputError, match="calls no model"):
        mlflow.genai.scorers.PIIDetection().align(traces, RARTAligner(lm_for(server)))

    for trace in traces:
        mlflow.log_expectation(trace_id=trace.info.trace_id, name="expected_response", value="WISH")
    traces = [mlflow.get_trace(trace.info.trace_id) for trace in traces]
    judge = mlflow.genai.scorers.Correctness(name="tone", model="openai:/scripted")
    assert rule("price") in judge.align(traces, RARTAligner(lm_for(server))).instructions
    assert "WISH" in server.of("judge")[-1].text


@pytest.mark.parametrize(
    "name", ["Completeness", "Equivalence", "Fluency", "RelevanceToQuery", "Safety"]
)
def test_a_built_in_judge_that_is_made_anew_reads_the_same(name):
    from mlflow.genai import scorers

    from rart.integrations.mlflow_judge import with_instructions

    judge = getattr(scorers, name)(model="openai:/scripted")
    reads = {field.name for field in judge.get_input_fields()}
    assert with_instructions(judge).template_variables == reads


def test_a_judge_on_a_decisions_api_is_tuned_on_that_api(mlflow, server, monkeypatch):
    from rart.integrations.genai import RARTAligner

    def decide(call):
        rubric, state = (json.dumps(call.body[key]) for key in ("questions", "state"))
        passes = not set(scripted.features(rubric)) & set(scripted.features(state))
        answer = {"type": "noul", "noul": float(passes)}
        usage = {"input_tokens": 9, "output_tokens": 1}
        return Raw(document={"model": "m", "answers": {"evaluation": answer}, "usage": usage})

    server.first = lambda call: decide(call) if "questions" in call.body else None
    monkeypatch.setenv("TYPESAFE_API_KEY", "none")
    ids = assessed(mlflow, "tone")
    judge = mlflow.genai.make_judge(
        "tone",
        f"Judge {{{{ outputs }}}}.\n\n- {rule('rude')}",
        "typesafe:/m",
        feedback_value_type=bool,
        base_url=server.url,
        model_api="decisions",
    )
    aligned = judge.align([mlflow.get_trace(id_) for id_, _ in ids], RARTAligner(lm_for(server)))
    assert "judge" not in {call.role for call in server.calls if "messages" in call.body}
    assert aligned.model_api == "decisions"
    assert [aligned(outputs=row["output"]).value for _, row in ids] == [True, False] * 12


def test_rart_aligns_an_mlflow_judge_on_its_own_template(mlflow, server, monkeypatch):
    monkeypatch.setenv("OPENAI_API_KEY", "none")
    from rart.integrations.genai import RARTAligner

    ids = assessed(mlflow, "tone")
    judge = mlflow.genai.make_judge(
        "tone",
        f"Judge {{{{ outputs }}}}.\n\n- {rule('rude')}",
        "openai:/scripted",
        feedback_value_type=bool,
        base_url=f"{server.url}/chat/completions",
    )
    server.first = as_mlflow_asks()
    aligned = judge.align([mlflow.get_trace(id_) for id_, _ in ids], RARTAligner(lm_for(server)))
    assert type(aligned) is type(judge)
    assert aligned.instructions.startswith(judge.instructions)
    assert rule("price") in aligned.instructions
    assert "RATIONALE" in server.of("reflector")[0].text
    assert aligned.register().instructions == aligned.instructions

    tuned_on = [call.body["messages"] for call in server.calls]
    assert [aligned(outputs=row["output"]).value for _, row in ids] == [True, False] * 12
    assert any(call.body["messages"] in tuned_on for call in server.calls[len(tuned_on) :])


def test_the_metric_lets_gepa_tune_a_generator_from_the_judges_reasons(exported, server):
    def others(call):
        if "new_instruction" in call.text:
            return {"new_instruction": "Be polite." if "it has #rude" in call.text else "Go on."}
        if "fair judge" not in call.text:
            return {"output": "hello" if "Be polite" in call.text else "so #rude"}
        return None

    server.first, lm = others, lm_for(server)
    metric = JudgeMetric(exported, lm)
    train = [dspy.Example(context=name).with_inputs("context") for name in "abc"]
    assert not metric(train[0], dspy.Prediction(output="so #rude"), trace=[])
    with dspy.context(lm=lm, adapter=dspy.JSONAdapter()):
        optimizer = dspy.GEPA(metric, max_metric_calls=10, reflection_lm=lm)
        tuned = optimizer.compile(dspy.Predict("context -> output"), trainset=train)
    assert tuned.signature.instructions == "Be polite."


def test_a_frozen_judge_refuses_another_model(exported, server):
    with pytest.raises(InputError, match="was measured on"):
        JudgeMetric(exported, lm_for(server, "openai/other"))
