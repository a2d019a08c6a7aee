"""A frozen judge, and RART, inside MLflow's and DSPy's own tools."""

import dspy
import pytest
import scripted
from scripted import SEED, Raw, rule

from rart.data import InputError
from rart.programs import Judge, JudgeMetric
from rart.programs.export import export


def lm_for(server, name="openai/scripted"):
    return dspy.LM(name, api_base=server.url, api_key="k", model_type="chat", cache=False)


@pytest.fixture(params=["whole", "clauses"])
def exported(server, tmp_path, request):
    judge = Judge(SEED, form=request.param)
    judge.set_lm(lm_for(server))
    (tmp_path / "judge.json").write_text(export(judge.freeze(), "json", {}))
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


def test_rart_aligns_an_mlflow_judge_on_its_own_template(mlflow, server, monkeypatch):
    monkeypatch.setenv("OPENAI_API_KEY", "none")
    from rart.integrations.genai import RARTAligner

    ids = []
    for row in scripted.rows(groups=(12, 0, 0)):
        with mlflow.start_span("answer") as span:
            span.set_inputs({"context": row["context"]})
            span.set_outputs(row["output"])
        ids.append((span.trace_id, row))
    mlflow.flush_trace_async_logging()
    person = mlflow.entities.AssessmentSource("HUMAN", "rater")
    for id_, row in ids:
        value, why = row["label"] == "PASS", row.get("rationale")
        mlflow.log_feedback(trace_id=id_, name="tone", value=value, rationale=why, source=person)
    judge = mlflow.genai.make_judge(
        "tone",
        f"Judge {{{{ outputs }}}}.\n\n- {rule('rude')}",
        "openai:/scripted",
        feedback_value_type=bool,
        base_url=f"{server.url}/chat/completions",
    )

    def as_mlflow_asks(call):
        system, user = (message["content"] for message in call.body["messages"])
        if not user.startswith("outputs: "):
            return None
        found = set(scripted.features(system)) & set(scripted.features(user))
        return {"result": not found, "rationale": f"it has #{min(found)}" if found else "fine"}

    server.first = as_mlflow_asks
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
