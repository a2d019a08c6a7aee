"""Other tools' exports, in the shapes that those tools' own code writes."""

import json

import pandas as pd
import pytest
from helpers import configure, stored

from rart.data.items import Item
from rart.data.readers.read_options import BY_API, BY_MODEL, ReadOptions
from rart.data.readers.row_files import read_rows
from rart.data.readers.traces import assessments, traced_item

# Each export holds these two rows: an id, a question, an answer, a label and a rationale.
CASES = [("a", "몇 시?", "아홉 시.", True, ""), ("b", "Open?", "Go away.", False, "Rude.")]
MANUAL = "Manual result (overrides all other grading results)"
WORD = {True: "yes", False: "no"}


def label_studio(key, question, answer, ok, why):
    def control(name, **value):
        return {"from_name": name, "value": value}

    result = [control("tone", choices=[WORD[ok]]), {"type": "relation"}]
    result += [] if ok else [control("kind", choices=["Insult"]), control("why", text=[why])]
    data = {"id": key, "question": question, "answer": answer}
    return {"id": 1, "data": data, "annotations": [{"completed_by": 1, "result": result}]}


def argilla(key, question, answer, ok, why):
    said = {"tone": WORD[ok], "stars": 1 + 3 * ok} | ({"tone_reason": why} if why else {})
    return {
        "id": key,
        "fields": {"prompt": question, "response": answer},
        "metadata": {},
        "suggestions": {"tone": {"value": WORD[not ok], "score": None, "agent": "m"}},
        "responses": {name: [{"value": value, "user_id": "u"}] for name, value in said.items()},
        "status": "completed",
    }


def argilla_flat(key, question, answer, ok, why):
    row = {"id": key, "status": "completed", "prompt": question, "response": answer}
    for name, values in (("tone", [WORD[ok], WORD[not ok]]), ("comment", [why, ""])):
        row[f"{name}.responses"], row[f"{name}.responses.users"] = values, ["u", "v"]
        row[f"{name}.responses.status"] = ["submitted", "discarded"]
    return row | {"tone.suggestion": WORD[not ok]}


def langsmith(key, question, answer, ok, why):
    stats = {
        "tone": {"n": 1, "avg": float(ok), "values": {}, "comments": [why], "sources": ["app"]},
        "concise": {"n": 1, "avg": 1.0, "sources": ["model"]},
        "similarity": {"n": 1, "avg": 1.0 if ok else 0.3},
    }
    run = {"id": key, "run_type": "chain", "inputs": {"question": question}}
    return run | {"outputs": {"answer": answer}, "feedback_stats": stats}


def langsmith_feedback(key, question, answer, ok, why):
    said = {"key": "tone", "score": int(ok), "comment": why, "feedback_source": {"type": "app"}}
    machine = said | {"score": int(not ok), "feedback_source": {"type": "model"}}
    outputs = {"choices": [{"message": {"role": "assistant", "content": answer}}]}
    run = {"id": key, "run_type": "llm", "inputs": {"question": question}, "outputs": outputs}
    return run | {"feedback": [machine, said]}


def langsmith_results(key, question, answer, ok, why):
    row = {"id": key, "input.question": question, "outputs.output": answer}
    return row | {"feedback.tone": float(ok), "notes": [why]}


def langfuse(key, question, answer, ok, why):
    return {
        "id": key,
        "bookmarked": False,
        "tags": ["yes"],
        "input": json.dumps({"question": question}),
        "output": {"role": "assistant", "content": answer},
        "tone": [int(ok)],
        "helpfulness": None if ok else [0.4],
        "comments": [{"content": why}] * bool(why),
    }


def langfuse_quoted(*case):
    return {name: json.dumps(value) for name, value in langfuse(*case).items()}


def langfuse_api(key, question, answer, ok, why):
    score = {"name": "tone", "value": int(ok), "stringValue": str(ok), "comment": why}
    scores = [score | {"source": "ANNOTATION"}, score | {"source": "EVAL", "stringValue": "x"}]
    return {"id": key, "htmlPath": "/t", "input": question, "output": answer, "scores": scores}


def phoenix(key, question, answer, ok, why):
    return {
        "context.span_id": key,
        "annotation_name": "tone",
        "annotator_kind": "HUMAN",
        "source": "APP",
        "result.label": WORD[ok],
        "result.score": float(not ok),
        "result.explanation": why,
        "attributes.input.value": question,
        "attributes.output.value": answer,
    }


def phoenix_example(key, question, answer, ok, why):
    said = {"label": WORD[ok], "score": None, "explanation": why, "annotator_kind": "HUMAN"}
    annotations = {"tone": [said, said | {"label": WORD[not ok], "annotator_kind": "LLM"}]}
    example = {"id": key, "input": {"question": question}, "output": {"output": answer}}
    return example | {"metadata": {"annotations": annotations}}


def flat_example(key, question, answer, ok, why):
    row = {"example_id": key, "input_question": question, "output_answer": answer}
    return row | {"metadata_label": ok, "metadata_reason": why, "metadata_criterion": "tone"}


def judge_example(key, question, answer, ok, why):
    example = {"id": key, "inputs": {"question": question, "answer": answer}}
    return example | {"outputs": {"label": ok, "reason": why}, "metadata": {"criterion": "tone"}}


def write(folder, rows, kind):
    path = folder.root / f"export.{kind}"
    if kind == "csv":
        pd.DataFrame(rows).to_csv(path, index=False)
    elif kind == "parquet":
        pd.DataFrame(rows).to_parquet(path)
    else:
        path.write_text(json.dumps(rows) if kind == "json" else "\n".join(map(json.dumps, rows)))
    return path


def check(folder):
    def question(context):
        return context if isinstance(context, str) else context["question"]

    assert {row["criterion"] for row in stored(folder)} == {"tone"}
    assert [
        (
            row["id"],
            question(row["context"]),
            row["output"],
            row["label"] == "PASS",
            row["rationale"],
        )
        for row in stored(folder)
    ] == CASES


EXPORTS = [
    (label_studio, "json"),
    (argilla, "json"),
    (argilla_flat, "parquet"),
    (argilla_flat, "csv"),
    (langsmith, "jsonl"),
    (langsmith_feedback, "json"),
    (langsmith_results, "csv"),
    (langfuse, "json"),
    (langfuse, "csv"),
    (langfuse_quoted, "csv"),
    (langfuse_api, "jsonl"),
    (phoenix, "csv"),
    (phoenix, "parquet"),
    (phoenix_example, "json"),
    (flat_example, "csv"),
    (judge_example, "jsonl"),
]


@pytest.mark.parametrize("flags", [[], ["--criterion", "tone"]], ids=["bare", "criterion"])
@pytest.mark.parametrize(("shape", "kind"), EXPORTS)
def test_each_export_gives_peoples_labels_and_the_same_items(folder, shape, kind, flags):
    folder("labels", "add", path := write(folder, [shape(*case) for case in CASES], kind), *flags)
    check(folder)
    items = [each.row for each in read_rows(path, Item, ReadOptions())]
    assert [(item.id, item.context, item.output) for item in items] == [
        (row["id"], row["context"], row["output"]) for row in stored(folder)
    ]


def test_what_is_left_out_of_an_export_is_counted_by_cause(folder):
    done = folder("labels", "add", write(folder, [langsmith(*c) for c in CASES], "json"), "--json")
    assert done.json["skipped"] == {
        BY_MODEL: 2,
        "`similarity` is not PASS or FAIL, and has no guideline": 2,
    }


def test_ones_and_zeros_can_be_turned_round(folder):
    path = write(folder, [langfuse(*case) for case in CASES], "json")
    folder("labels", "add", path, "--pass", 0, "--fail", 1)
    assert [row["label"] for row in stored(folder)] == ["FAIL", "PASS"]


def test_a_choice_between_two_assessments_is_the_users(folder):
    rows = [langfuse(*case) | {"safe": ["yes"]} for case in CASES]
    command = ["labels", "add", write(folder, rows, "json"), "--criterion", "manner"]
    assert "--map label=tone" in folder(*command, code=2).err
    folder(*command, "--map", "label=safe")
    assert [(row["criterion"], row["label"]) for row in stored(folder)] == [("manner", "PASS")] * 2


def test_a_label_with_a_middle_value_does_not_give_way_to_another_choice(folder):
    rows = [argilla(*case) for case in CASES]
    for row, value in zip(rows, ["unsure", "no"], strict=True):
        said = {"quality": value, "urgent": "yes"}
        row["responses"] = {name: [{"value": v, "user_id": "u"}] for name, v in said.items()}
    command = ["labels", "add", write(folder, rows, "json"), "--criterion", "tone"]
    assert "`quality`, `urgent`" in folder(*command, code=2).err
    folder(*command, "--map", "label=quality", "--skip", "unsure")
    assert [(row["id"], row["label"]) for row in stored(folder)] == [("b", "FAIL")]


def test_an_export_that_was_edited_by_hand_loses_nothing(folder):
    first, second = (phoenix(*case) for case in CASES)
    folder("labels", "add", write(folder, [first | {"annotation_name": "TONE "}, second], "csv"))
    check(folder)
    for shape, name in ((langfuse, "comments"), (langsmith_results, "notes")):
        (folder.root / "labels.jsonl").unlink()
        folder("labels", "add", write(folder, [shape(*c) | {name: c[4]} for c in CASES], "csv"))
        check(folder)


def test_map_reaches_into_an_export(folder):
    rows = [langsmith(*case) | {"extra": {"ok": not case[3], "doc": "d"}} for case in CASES]
    flags = ["--criterion", "tone", "--map", "label=extra.ok", "--map", "context=extra.doc"]
    folder("labels", "add", write(folder, rows, "json"), *flags)
    assert [(r["context"], r["label"]) for r in stored(folder)] == [("d", "FAIL"), ("d", "PASS")]


def test_a_table_that_counts_tokens_is_no_export(folder):
    file = folder.write("a.csv", "id,input_tokens,output_tokens,summary\n1,20,30,Fine.\n")
    assert read_rows(file, Item, ReadOptions())[0].row.output is None


@pytest.mark.parametrize("shape", [argilla, langsmith_feedback, langfuse_api])
def test_a_damaged_export_is_named_with_its_row(folder, shape):
    row = shape(*CASES[0]) | {"responses": {"tone": [1]}, "feedback": [1], "scores": [1]}
    error = folder("labels", "add", write(folder, [row], "json"), code=2).err
    assert "row 1: not a" in error and "Export it again" in error


@pytest.mark.parametrize("indent", [None, 2])
def test_promptfoos_results_prefer_a_persons_rating_and_take_the_rest_only_if_asked(folder, indent):
    def result(key, question, answer, **more):
        prompt = {"raw": f"Answer: {question}", "label": "p"}
        given = {"id": key, "vars": {"question": question}, "prompt": prompt, "success": True}
        return given | {"response": {"output": answer}, "provider": {"apiKey": "sk-1"}} | more

    human = {"pass": False, "comment": "Rude.", "assertion": {"type": "human"}}
    results = [
        result(*CASES[0][:3], gradingResult={"pass": True, "reason": "All assertions passed"}),
        result(*CASES[1][:3], gradingResult={"pass": True, "componentResults": [human]}),
        result("c", "q", None, error="timeout", success=False),
        result("d", "q", "a", gradingResult={"pass": True, "reason": "No assertions"}),
        result("g", "q", "d", gradingResult={"pass": False, "reason": "Manual rating cleared"}),
        result("e", "q", "b", gradingResult={"pass": False, "reason": MANUAL}),
        result(
            "f",
            "q",
            "c",
            gradingResult={"pass": False, "reason": MANUAL, "componentResults": [{"pass": True}]},
        ),
    ]
    document = {"evalId": "e", "results": {"version": 3, "results": results, "prompts": []}}
    file = folder.write("results.json", json.dumps(document, indent=indent))
    done = folder("labels", "add", file, "--criterion", "tone", "--json")
    assert [(r["id"], r["label"], r["rationale"]) for r in stored(folder)] == [
        ("b", "FAIL", "Rude.")
    ]
    assert done.json["skipped"] == {
        "the provider gave no output": 1,
        "it has no label": 3,
        BY_MODEL: 2,
    }
    folder("labels", "add", file, "--criterion", "tone", "--model-labels")
    assert [(row["id"], row["label"], row.get("source")) for row in stored(folder)[1:]] == [
        ("a", "PASS", "model"),
        ("f", "PASS", "model"),
    ]
    assert "sk-1" not in str(stored(folder))


@pytest.mark.parametrize(
    "cell", ['{"text": ["a", "b"]}', '{"text":["a","b"]}', '["a", "b"]', '[{"text": ["a"]}, "b"]']
)
def test_label_studios_csv_joins_a_rationales_entries_and_leaves_the_output(folder, cell):
    row = {"annotation_id": 1, "annotator": 1, "output": cell, "tone": "FAIL", "rationale": cell}
    folder("labels", "add", write(folder, [row], "csv"), "--criterion", "tone")
    assert [(row["output"], row["rationale"]) for row in stored(folder)] == [(cell, "a\nb")]


@pytest.mark.parametrize("splits", [False, True])
def test_a_saved_data_set_is_read_from_its_folder(folder, tmp_path, splits):
    import datasets

    names = ("id", "question", "answer", "label", "rationale")
    rows = datasets.Dataset.from_list([dict(zip(names, case, strict=True)) for case in CASES])
    rows = rows.class_encode_column("label").with_format("numpy", columns=["label"])
    parts = {"train": rows.select([0]), "test": rows.select([1])}
    (datasets.DatasetDict(parts) if splits else rows).save_to_disk(path := tmp_path / "my@set")
    if splits:
        folder("labels", "add", f"hf:{path}:train", "--criterion", "tone")
        assert len(stored(folder)) == 1
    folder("labels", "add", f"hf:{path}", "--criterion", "tone")
    check(folder)


@pytest.mark.parametrize(
    ("outputs", "text"),
    [
        (["하나", "둘"], '["하나", "둘"]'),
        (["one"], "one"),
        ({"answer": "네", "n": 1}, '{"answer": "네", "n": 1}'),
        ({"messages": [{"role": "user", "content": "a"}, {"type": "ai", "content": "b"}]}, "b"),
        ({"output": [{"role": "assistant", "content": [{"text": "a"}]}]}, "a"),
        (7, "7"),
    ],
)
def test_a_trace_keeps_all_its_inputs_and_outputs(outputs, text):
    inputs = {"question": "q", "context": "c"}
    assert traced_item(inputs, outputs) == (inputs, text)


def test_a_changed_assessment_on_a_trace_holds_and_other_scores_stop_nothing(project, mlflow):
    from mlflow.entities import AssessmentSource

    (project.root / "labels.jsonl").unlink()
    with mlflow.start_span("app") as span:
        span.set_inputs({"question": "q", "context": "c"})
        span.set_outputs("rude")
    mlflow.flush_trace_async_logging()

    def log(name, value, who="a"):
        source = AssessmentSource("HUMAN", who)
        return mlflow.log_feedback(trace_id=span.trace_id, name=name, value=value, source=source)

    log("stars", 4), log("tone", True)
    other = log("tone", True, "b").assessment_id
    assert project("labels", "add", "mlflow:own", "--json").json["added"] == 1
    log("tone", False)
    mlflow.override_feedback(trace_id=span.trace_id, assessment_id=other, value=False)
    again = ["labels", "add", "mlflow:own", "--criterion", "tone", "--json"]
    assert project(*again, "--map", "label=tone").json["skipped"][BY_API] == 1
    again.append("--api-labels")
    (conflict,) = project(*again).json["conflicts"]
    project(*again, "--relabel")
    (row,) = stored(project)
    assert "its raters say FAIL" in conflict
    assert (row["context"], row["label"]) == ({"question": "q", "context": "c"}, "FAIL")
    assert [(each["rater"], each["label"]) for each in row["ratings"]] == [
        ("a", "FAIL"),
        ("b", "FAIL"),
    ]


def test_feedback_on_a_child_span_is_about_that_span(project, mlflow):
    from mlflow.entities import AssessmentSource

    (project.root / "labels.jsonl").unlink()
    with mlflow.start_span("app") as root:
        root.set_inputs("question"), root.set_outputs("answer")
        with mlflow.start_span("rewrite") as step:
            step.set_inputs("draft"), step.set_outputs("query")
    mlflow.flush_trace_async_logging()
    for span, value in ((root, True), (step, False)):
        said = {"name": "tone", "value": value, "source": AssessmentSource("HUMAN", "a")}
        mlflow.log_feedback(trace_id=root.trace_id, span_id=span.span_id, **said)
    project("labels", "add", "mlflow:own")
    assert [(row["context"], row["output"], row["label"]) for row in stored(project)] == [
        ("question", "answer", "PASS"),
        ("draft", "query", "FAIL"),
    ]
    assert [each["label"] for each in assessments(mlflow.get_trace(root.trace_id))] == [True]


def through_the_api(shape, *case):
    return json.loads(
        json.dumps(shape(*case))
        .replace('"app"', '"api"')
        .replace('"APP"', '"API"')
        .replace('"ANNOTATION"', '"API"')
    )


@pytest.mark.parametrize("shape", [langsmith, langsmith_feedback, langfuse_api, phoenix])
def test_a_score_from_the_api_is_a_persons_only_if_the_user_says_so(folder, shape):
    path = write(folder, [through_the_api(shape, *case) for case in CASES], "json")
    assert (
        f"2 skipped: {BY_API}" in folder("labels", "add", path, "--map", "label=tone", code=2).err
    )
    folder("labels", "add", path, "--api-labels")
    check(folder)
    assert not any(row.get("source") for row in stored(folder))


def test_an_average_over_a_person_and_a_model_is_no_persons_label(folder):
    rows = [langsmith(*case) for case in CASES]
    rows[0]["feedback_stats"]["tone"]["sources"].append("model")
    folder("labels", "add", write(folder, rows, "json"), "--criterion", "tone")
    assert [row["id"] for row in stored(folder)] == ["b"]


def test_an_experiments_data_frame_has_its_inputs_and_only_evaluators_scores(folder):
    rows = [
        {"id": key, "inputs.question": question, "outputs.text": answer, "feedback.tone": int(ok)}
        for key, question, answer, ok, _ in CASES
    ]
    path = write(folder, rows, "csv")
    assert "--model-labels" in folder("labels", "add", path, code=2).err
    folder("labels", "add", path, "--model-labels")
    assert [(row["context"], row["label"], row["source"]) for row in stored(folder)] == [
        ({"question": "몇 시?"}, "PASS", "model"),
        ({"question": "Open?"}, "FAIL", "model"),
    ]


def test_a_score_never_speaks_for_a_word(folder):
    rows = [phoenix(*c) | {"result.label": w} for c, w in zip(CASES, ["kind", "curt"], strict=True)]
    error = folder("labels", "add", path := write(folder, rows, "csv"), code=2).err
    assert "`kind` and `curt`" in error
    folder("labels", "add", path, "--pass", "kind", "--fail", "curt")
    check(folder)


@pytest.mark.parametrize("name", ["critique", "details"])
@pytest.mark.parametrize("flags", [[], ["--criterion", "tone"]])
def test_free_text_that_a_tool_keeps_as_an_assessment_is_the_rationale(folder, name, flags):
    why, case = "It sends the customer away.", (*CASES[1][:4], "")
    nested, api = argilla("1", *case[1:]), langfuse_api("2", *case[1:])
    del nested["responses"]["stars"]
    nested["responses"][name] = [{"value": why, "user_id": "u"}]
    api["scores"].append({"name": name, "dataType": "TEXT", "stringValue": why, "value": 0})
    for row, kind in ((nested, "json"), (api, "json"), (langfuse(*case) | {name: [why]}, "csv")):
        told = folder("labels", "add", write(folder, [row], kind), *flags).err
        assert ("which answers are drafts" in told) == (row is nested)
    assert [(row["label"], row["rationale"]) for row in stored(folder)] == [("FAIL", why)] * 3


def test_a_score_of_one_step_is_not_the_traces(folder):
    rows = [langfuse_api(*case) for case in CASES]
    rows[0]["scores"].append(rows[1]["scores"][0] | {"observationId": "step"})
    assert not folder("labels", "add", write(folder, rows, "json"), "--json").json["conflicts"]
    check(folder)


def test_one_of_a_tools_assessments_can_be_turned_round(folder):
    rows = [langfuse(*case) | {"toxicity": [int(not case[3])]} for case in CASES]
    error = folder("labels", "add", path := write(folder, rows, "json"), code=2).err
    assert "--fail toxicity=1" in error
    folder("labels", "add", path, "--fail", "toxicity=1")
    assert [(row["criterion"], row["label"], row.get("also_failed")) for row in stored(folder)] == [
        ("tone", "PASS", None),
        ("toxicity", "PASS", None),
        ("tone", "FAIL", ["toxicity"]),
        ("toxicity", "FAIL", ["tone"]),
    ]


@pytest.mark.parametrize("source", ["auto_eval", "evaluator", {"type": "__ls_composite_feedback"}])
def test_only_a_source_that_is_known_to_be_people_gives_their_labels(folder, source):
    named = source if isinstance(source, dict) else {"type": source}
    stats, listed, api = (s(*CASES[1]) for s in (langsmith, langsmith_feedback, langfuse_api))
    stats["feedback_stats"]["tone"]["sources"] = [source]
    listed["feedback"][1]["feedback_source"] = named
    api["scores"][0]["source"] = named["type"]
    for row in (stats, listed, api, phoenix(*CASES[1]) | {"annotator_kind": named["type"]}):
        path = write(folder, [row], "json")
        assert BY_MODEL in folder("labels", "add", path, "--criterion", "tone", code=2).err


def test_the_user_is_told_where_a_score_names_no_source(folder):
    listed, api, span = (s(*CASES[1]) for s in (langsmith_feedback, langfuse_api, phoenix))
    del listed["feedback"][1]["feedback_source"], api["scores"][0]["source"], span["annotator_kind"]
    for row in (listed, api, span):
        assert "a person or a model" in folder("labels", "add", write(folder, [row], "json")).err


def test_an_average_of_grades_that_differ_is_nobodys_grade(folder):
    configure(folder, "[criteria.tone]\nscale = [1, 2, 3]\n")
    rows = [langsmith(*case) for case in CASES]
    for row, spread in zip(rows, (0, 1), strict=True):
        row["feedback_stats"] = {"tone": {"n": 2, "avg": 2, "stdev": spread, "sources": ["app"]}}
    done = folder("labels", "add", write(folder, rows, "json"))
    assert [row["id"] for row in stored(folder)] == ["a"] and "an average of" in done.out


@pytest.mark.parametrize(("other", "added"), [("completed", ["a"]), ("pending", ["a", "b"])])
def test_a_pending_record_among_completed_ones_is_taken_for_a_draft(folder, other, added):
    rows = [argilla(*CASES[0]) | {"status": other}, argilla(*CASES[1]) | {"status": "pending"}]
    done = folder("labels", "add", write(folder, rows, "json"))
    assert [row["id"] for row in stored(folder)] == added
    assert ("still pending" in done.out) == (other == "completed")
