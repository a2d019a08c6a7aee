"""Every kind of source gives the same rows, and raters' answers merge safely."""

import csv
import json
import random
from concurrent.futures import ThreadPoolExecutor
from xml.etree import ElementTree

import openpyxl
import pandas as pd
import pytest
from helpers import answers, stored
from hypothesis import given
from hypothesis import strategies as st
from statsmodels.stats.inter_rater import fleiss_kappa

from rart.data.benchmark import add_labels
from rart.data.project import Project
from rart.data.readers.answers import read_answers
from rart.data.readers.read_options import BY_MODEL, ReadOptions
from rart.metrics.likeness import near_duplicates
from rart.metrics.panels import agreement

ROWS = [
    {
        "id": "007",
        "context": "NA",
        "output": '안녕, "you"\nthere',
        "label": "FAIL",
        "rationale": "None",
    },
    {"id": "8", "context": "café", "output": "=1+1", "label": "PASS", "rationale": ""},
]


def core(folder):
    return [{name: row[name] for name in ROWS[0]} for row in stored(folder)]


def workbook(path):
    book = openpyxl.Workbook()
    book.active.append(["Read me first"])
    sheet = book.create_sheet("라벨")
    for row in (["Week 1", "by Kim"], [], [None, *ROWS[0]], [None, *ROWS[0].values()], []):
        sheet.append(row)
    sheet.append([None, 8, "café", "=1+1", True])
    sheet.cell(sheet.max_row, 4).data_type = "s"
    book.save(path)


WRITERS = {
    "a.xlsx": workbook,
    "a.tsv": lambda path: pd.DataFrame(ROWS).to_csv(path, sep="\t", encoding="utf-16"),
    "a.parquet": lambda path: (
        pd.DataFrame(ROWS).assign(at=pd.Timestamp(0), n=float("nan")).to_parquet(path)
    ),
    "list.json": lambda path: path.write_text(json.dumps(ROWS, indent=2)),
    "list.jsonl": lambda path: path.write_text(json.dumps(ROWS)),
    "wrapped.json": lambda path: path.write_text(json.dumps({"version": 1, "data": ROWS})),
    "lines.json": lambda path: pd.DataFrame(ROWS).to_json(path, orient="records", lines=True),
}


@pytest.mark.parametrize("name", WRITERS)
def test_each_kind_of_file_gives_the_same_rows(folder, name):
    WRITERS[name](folder.root / name)
    folder("labels", "add", folder.root / name, "--criterion", "tone")
    assert core(folder) == ROWS


def test_two_sheets_of_rows_are_asked_about(folder):
    with pd.ExcelWriter(path := folder.root / "a.xlsx") as book:
        for name, row in zip("AB", ROWS, strict=True):
            pd.DataFrame([row]).to_excel(book, sheet_name=name)
    assert "--sheet" in folder("labels", "add", path, "--criterion", "tone", code=2).err
    folder("labels", "add", path, "--criterion", "tone", "--sheet", "A")
    assert core(folder) == ROWS[:1]


def test_a_data_set_is_read_through_datasets_with_its_class_names(folder, tmp_path, monkeypatch):
    import datasets

    monkeypatch.setattr(datasets.config, "HF_HUB_OFFLINE", True)
    monkeypatch.setattr(datasets.config, "HF_DATASETS_CACHE", tmp_path / "cache")
    rows = datasets.Dataset.from_list(ROWS).class_encode_column("label")
    rows.to_parquet(tmp_path / "set/train.parquet")
    folder("labels", "add", f"hf:{tmp_path}/set:train", "--criterion", "tone")
    assert core(folder) == ROWS
    assert "cannot be loaded" in folder("labels", "add", f"hf:{tmp_path}/set:test", code=2).err


def test_peoples_assessments_on_traces_are_ratings(project, mlflow):
    from mlflow.entities import AssessmentSource

    (project.root / "labels.jsonl").unlink()
    for output in ("rude", "unseen"):
        with mlflow.start_span("app") as span:
            span.set_inputs({"question": "왜"})
            span.set_outputs(output)
        mlflow.flush_trace_async_logging()
        for kind, who in [("LLM_JUDGE", "m"), ("HUMAN", "a"), ("HUMAN", "b")][
            : 3 if output == "rude" else 1
        ]:
            source = AssessmentSource(kind, who)
            mlflow.log_feedback(
                trace_id=span.trace_id, name="tone", value=False, rationale=who, source=source
            )
    merge = project("labels", "add", "mlflow:own", "--json").json
    (row,) = stored(project)
    assert (row["context"], row["output"], row["label"]) == ({"question": "왜"}, "rude", "FAIL")
    assert [rating["rater"] for rating in row["ratings"]] == ["a", "b"]
    assert merge["skipped"] == {BY_MODEL: 2}


@pytest.mark.parametrize("kind", ["json", "csv"])
def test_tasks_go_to_label_studio_and_its_exports_come_back(folder, kind):
    items = [
        {"id": n, "context": {"t": "가"}, "output": f"o{n}", "weight": 2} for n in ("007", "8")
    ]
    folder("review", folder.rows(items, "in.jsonl"), "--label-studio", folder.root / "ls")
    first, second = json.loads((folder.root / "ls/tasks.json").read_text())
    shown = {
        tag.get("value") for tag in ElementTree.parse(folder.root / "ls/config.xml").iter("Text")
    }
    assert shown == {f"${name}" for name in first["data"]} - {"$rart_item"}
    assert "weight" not in json.dumps(first)
    path = folder.root / f"export.{kind}"
    if kind == "json":
        result = [
            {"from_name": "label", "type": "choices", "value": {"choices": ["FAIL"]}},
            {"from_name": "rationale", "type": "textarea", "value": {"text": ["a", "b"]}},
        ]
        by = [{"completed_by": who, "result": result} for who in (1, {"email": "2"})]
        by.append({"completed_by": 3, "was_cancelled": True, "result": []})
        path.write_text(
            json.dumps([first | {"id": 51, "annotations": by}, second | {"annotations": []}])
        )
    else:
        said = {"id": 51, "annotation_id": 9, "label": "FAIL", "rationale": '{"text": ["a", "b"]}'}
        rows = [first["data"] | said | {"annotator": who} for who in (1, 2)] + [second["data"]]
        with path.open("w", newline="") as file:
            csv.DictWriter(file, rows[0]).writeheader()
            csv.DictWriter(file, rows[0]).writerows(rows)
    assert folder("labels", "add", path, "--json").json["skipped"]["it has no label"] == 1
    (row,) = stored(folder)
    assert row.items() >= (items[0] | {"label": "FAIL", "rationale": "a\nb"}).items()
    assert [rating["rater"] for rating in row["ratings"]] == ["1", "2"]


def test_a_setting_maps_columns_and_values(folder):
    folder.settings(
        tune='[labels]\nmap = { label = "ok", context = "q,doc" }\npass = [1]\nfail = [0]'
    )
    file = folder.write("a.csv", "q,doc,output,ok,label\na,b,c,1.0,mine\n")
    folder("labels", "add", file, "--criterion", "tone")
    (row,) = stored(folder)
    assert (row["context"], row["label"], row["original_label"]) == (
        {"q": "a", "doc": "b"},
        "PASS",
        "mine",
    )
    ours = folder.rows([{"output": "d", "label": "FAIL"}], "ratings.jsonl")
    assert folder("labels", "add", ours, "--criterion", "tone", "--json").json["added"] == 1


def test_raters_rows_become_a_majority_and_nothing_is_overwritten(folder):
    votes = ["x a PASS", "x b FAIL", "x c FAIL", "y a PASS", "y b FAIL"]
    merge = answers(folder, *votes)
    (row,) = before = stored(folder)
    assert (merge["added"], len(merge["ties"])) == (1, 1)
    assert (row["label"], row["rationale"], len(row["ratings"])) == ("FAIL", "b", 3)
    assert (answers(folder, *votes[::-1])["unchanged"], stored(folder)) == (1, before)
    assert "both PASS and FAIL" in answers(folder, "x b PASS")["conflicts"][0]
    assert "raters tie" in answers(folder, "x d PASS")["conflicts"][0]
    assert "stays FAIL, though its raters say PASS" in answers(folder, "x e PASS")["conflicts"][0]
    assert (stored(folder)[0]["label"], len(stored(folder)[0]["ratings"])) == ("FAIL", 5)
    answers(folder, "x b PASS", flags=["--relabel"])
    (row,) = stored(folder)
    assert (row["label"], row["split"], row["ratings"][1]["label"]) == (
        "PASS",
        before[0]["split"],
        "PASS",
    )


def test_concurrent_imports_lose_nothing(folder):
    def add(part):
        rows = [{"output": f"{part} {n}", "label": "PASS"} for n in range(200)]
        found = read_answers(folder.rows(rows, f"{part}.jsonl"), ReadOptions(), "tone")
        add_labels(Project.open(folder.root), found)

    with ThreadPoolExecutor(4) as threads:
        list(threads.map(add, range(4)))
    assert len(stored(folder)) == 800


@given(
    st.lists(st.integers(0, 4), min_size=2).filter(lambda fails: 0 < sum(fails) < 4 * len(fails))
)
def test_fleiss_kappa_is_statsmodels(fails):
    found = agreement(["FAIL"] * n + ["PASS"] * (4 - n) for n in fails)
    assert found.fleiss_kappa == pytest.approx(fleiss_kappa([[n, 4 - n] for n in fails]), abs=1e-9)


def test_alpha_with_panels_of_any_size():
    # Coincidences: 3 FAIL-FAIL, 2 PASS-PASS and 1 each way across, among 4 FAILs and 3 PASSes.
    panels = [["FAIL", "FAIL"], ["FAIL", "FAIL", "PASS"], ["PASS", "PASS"], ["PASS"]]
    assert agreement(panels).krippendorff_alpha == pytest.approx(1 - 6 * 1 / (4 * 3))
    assert agreement([["PASS"] * 3]).fleiss_kappa is None


def test_near_duplicates_are_found_across_splits_in_any_script():
    dice = random.Random(0)
    texts = ["".join(dice.choices("가나다라마바사아 abcdef", k=200)) for _ in range(300)]
    texts += [text[:90].upper() + "!" + text[91:] for text in texts[:40]]
    sides = ["train"] * 310 + ["test"] * 30
    assert list(near_duplicates(texts, sides)) == [(n, 300 + n) for n in range(10, 40)]


def test_stats_show_agreement_leaks_and_margins(folder):
    text, votes = "a western about a train robbery, with dry humour", ["PASS", "PASS", "FAIL"]
    shared = {
        "criterion": "tone",
        "ratings": [{"rater": n, "label": v} for n, v in enumerate(votes)],
    }
    rows = [
        {"id": s, "output": f"{text}{end}", "split": s, **shared}
        for s, end in (("train", ""), ("test", "."))
    ]
    folder("labels", "add", folder.rows(rows, "in.jsonl"), "--source", "web")
    found = folder("labels", "stats", "--json").tone
    assert found["near_duplicates"] == [{"train": "train", "test": "test"}]
    assert found["by_source"] == {"web": {"PASS": 2, "FAIL": 0}}
    assert found["agreement"]["fleiss_kappa"] == pytest.approx(-0.5)
    assert found["margins"]["specificity"] is None and found["margins"]["recall"] > 0.4
    assert "nearly repeat" in folder("labels", "stats").out
