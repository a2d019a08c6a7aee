"""Label files for judges with named inputs, grades and pairs."""

import json
import tomllib

import pytest
from helpers import CHAT, as_csv
from hypothesis import given
from hypothesis import strategies as st

from rart.data.benchmark import load_benchmark
from rart.data.errors import InputError
from rart.data.inputs import Inputs
from rart.data.items import Finding
from rart.data.project import Project
from rart.data.readers.answers import majority
from rart.data.readers.named_inputs import as_stored
from rart.data.readers.read_options import ReadOptions
from rart.data.readers.row_files import read_verdicts
from rart.data.scales import BINARY, Scale
from rart.metrics.panels import agreement

RAG = 'inputs = ["question", "passages", "answer"]'
GRADES = 'scale = ["bad", "so-so", "좋음"]'
PAIRS = 'scale = "pairwise"'
ASKED = {"question": "몇 시?", "passages": ["At 9.", "Shut, on Sundays."], "answer": '{"at":9}'}


def describe(folder, table, more=""):
    folder.settings(tune=f"[criteria.tone]\n{table}\n{more}")


def add(folder, rows, *flags, code=0, table=False):
    file = as_csv(folder, rows) if table else folder.rows(rows, "in.jsonl")
    return folder("labels", "add", file, "--criterion", "tone", *flags, code=code)


def seen(folder):
    project = Project.open(folder.root)
    rows = load_benchmark(project)
    return [project.shape(r.criterion).inputs.join(r.context, r.output) for r in rows]


def labels(folder):
    return {row.id: row.label for row in load_benchmark(Project.open(folder.root))}


@pytest.mark.parametrize("table", [False, True])
@pytest.mark.parametrize(
    "values",
    [
        ASKED,
        {"messages": CHAT},
        {"messages": CHAT[:2]},
        {"input": {"order": 7}, "result": {"refund": True}},
        {"source": "Hallo", "translation": "Hello"},
        {"context": "c", "question": "q", "output": "o"},
        {"criteria": "Be brief.", "text": "Yes."},
    ],
)
def test_the_judge_gets_each_input_as_the_file_had_it(folder, values, table):
    describe(folder, f"inputs = {json.dumps(list(values))}")
    done = add(folder, [values | {"label": False, "rationale": "No."}], table=table)
    assert seen(folder) == [values]
    assert all(f"\n  {name}: " in done.out for name in values) and not done.err
    again = folder.write("again.jsonl", (folder.root / "labels.jsonl").read_bytes())
    assert folder("labels", "add", again, "--json").json["unchanged"] == 1


@pytest.mark.parametrize(
    ("row", "flags"),
    [
        ({"q": ASKED["question"], "docs": [{"text": p} for p in ASKED["passages"]]}, True),
        ({"user_input": ASKED["question"], "retrieved_contexts": ASKED["passages"]}, False),
    ],
)
def test_an_input_is_found_by_a_map_or_a_usual_name(folder, row, flags):
    describe(folder, RAG)
    maps = ["--map", "question=q", "--map", "passages=docs.text"] * flags
    done = add(folder, [row | {"Response": ASKED["answer"], "label": "pass"}], *maps)
    assert seen(folder) == [ASKED]
    assert "reading `Response` as the answer" in done.err and "will not see" not in done.err


def test_a_trace_gives_its_inputs_by_name_and_a_chat_its_reply(folder):
    run = {"run_type": "chain", "feedback_stats": {"tone": {"avg": 1}}}
    describe(folder, RAG)
    inputs = {name: ASKED[name] for name in ("question", "passages")}
    add(folder, [run | {"inputs": inputs, "outputs": {"output": ASKED["answer"]}}])
    assert seen(folder) == [ASKED]
    (folder.root / "labels.jsonl").unlink()
    describe(folder, 'inputs = ["messages"]')
    add(folder, [run | {"inputs": {"messages": CHAT[:-1]}, "outputs": CHAT[-1]}])
    assert seen(folder) == [{"messages": CHAT}]


@pytest.mark.parametrize("second", [{}, {"passages": None}])
def test_a_missing_input_names_the_row_and_the_flag(folder, second):
    describe(folder, RAG)
    rows = [ASKED, {"question": "q", "answer": "a"} | second]
    error = add(folder, [row | {"label": "PASS"} for row in rows], code=2).err
    assert "line 2: `passages` is" in error and "--map passages=COLUMN" in error
    assert not (folder.root / "labels.jsonl").exists()


def test_a_map_that_would_do_nothing_is_refused(folder):
    describe(folder, RAG)
    rows = [ASKED | {"label": "PASS", "plan": "pro"}]
    assert "judged on question, pass" in add(folder, rows, "--map", "context=plan", code=2).err
    assert "no field" in add(folder, rows, "--map", "questoin=plan", code=2).err
    assert "add it to the criterion's `inputs`" in add(folder, rows).err


def test_one_file_can_hold_criteria_of_several_shapes(folder):
    describe(folder, f"{RAG}\n{GRADES}", f"[criteria.better]\n{PAIRS}")
    rows = [
        ASKED | {"id": "1", "criterion": "tone", "label": "SO-SO"},
        {"id": "2", "criterion": "better", "output_a": "a", "output_b": "b", "label": "b"},
        {"id": "3", "criterion": "plain", "question": "q", "answer": "a", "label": "yes"},
    ]
    folder("labels", "add", folder.rows(rows, "in.jsonl"))
    assert labels(folder) == {"1": "so-so", "2": "B", "3": "PASS"}
    assert seen(folder)[2] == {"context": "q", "output": "a"}


def test_rows_stored_under_other_inputs_open_or_can_be_widened(folder):
    rows = [{"id": "c", "messages": CHAT, "label": "FAIL"}]
    add(folder, rows)
    describe(folder, 'inputs = ["messages"]')
    assert seen(folder) == [{"messages": CHAT}]
    (folder.root / "labels.jsonl").unlink()
    describe(folder, 'inputs = ["question", "answer"]')
    add(folder, [ASKED | {"label": "PASS"}])
    describe(folder, RAG)
    assert seen(folder) == [ASKED]
    describe(folder, 'inputs = ["question", "passages", "policy", "answer"]')
    assert "line 1: `policy` is missing" in folder("labels", "stats", code=2).err


def test_grades_are_numbers_or_words_and_raters_give_the_middle_one(folder):
    describe(folder, "scale = [1, 2, 3, 4]")
    votes = {"a": [1, 2.0, 4], "b": [3, 3, 1], "tie": [1, 2]}
    rows = [
        {"id": name, "output": name, "rater": f"r{at}", "score": vote}
        for name, given in votes.items()
        for at, vote in enumerate(given)
    ]
    assert len(add(folder, rows, "--json", table=True).json["ties"]) == 1
    assert labels(folder) == {"a": "2", "b": "3"}
    stats = folder("labels", "stats", "--json").tone
    assert stats["by_source"][""] == {"1": 0, "2": 1, "3": 1, "4": 0}
    assert stats["agreement"]["pairwise"] == pytest.approx(1 / 9) and stats["ties"] == 1
    assert "under the top grade" in folder("labels", "stats").out
    assert "`5` is not 1, 2, 3 or 4" in add(folder, [{"output": "x", "label": 5}], code=2).err
    add(folder, [{"id": "c", "output": "x", "label": "top"}], "--label", "top=4")
    assert labels(folder)["c"] == "4"


def test_a_tie_between_two_outputs_is_left_out_and_counted(folder):
    describe(folder, PAIRS)
    rows = [
        {"id": won, "prompt": "p", "response_a": won, "response_b": "[1]", "winner": won}
        for won in ("model_a", "B", "tie")
    ]
    assert add(folder, rows, "--json", table=True).json["skipped"] == {"its label is a tie": 1}
    assert labels(folder) == {"model_a": "A", "B": "B"}
    assert seen(folder)[1] == {"context": "p", "output_a": "B", "output_b": "[1]"}


@pytest.mark.parametrize(
    ("given", "scale"),
    [
        ([5, 1, 10, 1], [1, 5, 10]),
        (["Wrong", "Half", "Right"], ["Wrong", "Half", "Right"]),
        (["A", "tie", "B"], "pairwise"),
    ],
)
def test_grades_with_no_scale_get_the_table_to_write(folder, given, scale):
    error = add(folder, [{"output": "o", "label": each} for each in given], code=2).err
    table = tomllib.loads(error[error.index("[criteria") :])
    assert table == {"criteria": {"tone": {"scale": scale}}}


@pytest.mark.parametrize("label", ["ERROR", "PASS", "great"])
def test_a_rating_off_the_scale_is_refused(folder, label):
    describe(folder, GRADES)
    row = {"output": "o", "label": "bad", "ratings": [{"rater": "r", "label": label}]}
    assert "bad, so-so or 좋음" in add(folder, [row], code=2).err


def test_recorded_verdicts_are_on_their_criterions_scale(folder):
    describe(folder, f"{RAG}\n{GRADES}")
    reading = ReadOptions(shapes=Project.open(folder.root).shapes)

    def read(criterion, label):
        file = folder.rows([{"id": "1", "criterion": criterion, "label": label}], "v.jsonl")
        return read_verdicts(file, reading)["1", criterion].label

    assert [read("tone", "BAD"), read("tone", "error"), read("x", "no")] == ["bad", "ERROR", "FAIL"]
    for criterion, label in [("tone", "PASS"), ("tone", ""), ("x", "bad"), ("x", None)]:
        with pytest.raises(InputError, match="line 1"):
            read(criterion, label)


def test_a_raters_line_ignores_the_projects_map_and_the_later_settlement_holds(folder):
    folder.settings(tune='[labels]\nmap = {label = "verdict"}')
    line = {"id": "1", "output": "o", "verdict": "PASS", "guideline": "g", "settled_by": "lead"}
    rows = [
        line | {"label": "FAIL", "rationale": "Rude.", "rated_at": "2026-02"},
        line | {"label": "PASS", "rated_at": "2026-01"},
    ]
    assert add(folder, rows, "--json").json["conflicts"] == []
    assert labels(folder) == {"1": "FAIL"}


def test_a_finding_has_a_grade_only_if_its_judge_gave_one():
    found = {"label": "PASS", "reason": "", "version": 1}
    assert Finding(**found).model_dump() == found
    assert Finding(**found, grade="3").model_dump()["grade"] == "3"


@given(st.lists(st.sampled_from("1234"), min_size=1, max_size=7), st.sampled_from("234"))
def test_the_middle_grade_passes_when_most_raters_grades_do(votes, pass_from):
    scale = Scale.of(["1", "2", "3", "4"], pass_from)
    if middle := majority(votes, scale):
        sides = ["PASS" if scale.passes(vote) else "FAIL" for vote in votes]
        assert scale.passes(middle) == (majority(sides, BINARY) == "PASS")


JSON = st.recursive(
    st.text() | st.integers(), lambda inner: st.lists(inner) | st.dictionaries(st.text(), inner)
)


@given(st.permutations(["context", "output", "answer", "messages"]), st.integers(1, 4), st.data())
def test_a_stored_row_opens_as_it_was_stored(names, count, data):
    inputs = Inputs(tuple(names[:count]))
    values = {name: data.draw(JSON | st.just(CHAT)) for name in inputs.names}
    held = dict(zip(("context", "output"), inputs.split(values), strict=True))
    assert as_stored(held, inputs) == held


def test_alpha_on_grades_matches_krippendorffs_worked_example():
    units = [
        "111",
        "2232",
        "3333",
        "3333",
        "2222",
        "1234",
        "4444",
        "1121",
        "2222",
        "555",
        "11",
        "3",
    ]
    panels = [list(unit) for unit in units]
    assert agreement(panels).krippendorff_alpha == pytest.approx(0.743, abs=5e-4)
    graded = agreement(panels, Scale.of([1, 2, 3, 4, 5]))
    assert graded.krippendorff_alpha == pytest.approx(0.849, abs=5e-4)
