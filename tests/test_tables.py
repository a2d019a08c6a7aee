"""A table's header is found by parsing, and no file can cost rows, memory or the project."""

import csv
import json
import tracemalloc
import zipfile
from contextlib import nullcontext
from unittest import mock

import openpyxl
import pytest
from helpers import stored
from hypothesis import given
from hypothesis import strategies as st

from rart.data.files import digest
from rart.data.items import Item
from rart.data.readers.read_options import ReadOptions
from rart.data.readers.row_files import read_rows

INNER = [
    "Scores:\n| id | question | answer | context |\n|---|---|---|---|\n| 9 | Why? | So. | x |",
    "| id | question | answer | context |",
    "Here:\nid,context,output,question\n9,a,b,c",
    "Here:\nid;context;output\n9;a;b",
    "id\tcontext\toutput\n9\ta\tb",
    "id|context|output|question",
]


@pytest.mark.parametrize("delimiter", ",;\t|")
@pytest.mark.parametrize("header", [["id", "output"], ["id", "summary"]])
@given(cells=st.lists(st.sampled_from(INNER) | st.text('ab,;|\t"\n'), min_size=1, max_size=4))
def test_what_a_cell_holds_is_never_the_header(tmp_path, delimiter, header, cells):
    rows = [[str(n), cell] for n, cell in enumerate(cells)]
    with (path := tmp_path / "a.csv").open("w", newline="") as file:
        csv.writer(file, delimiter=delimiter).writerows([header, *rows])
    found = [dict(each.row) for each in read_rows(path, Item, ReadOptions())]
    assert [[row[name] for name in header] for row in found] == rows


def test_the_fence_around_a_pasted_table_is_no_item(tmp_path):
    (path := tmp_path / "a.csv").write_text("```csv\nid,output\n1,```\n```\n")
    found = read_rows(path, Item, ReadOptions())
    assert [(each.row.id, each.row.output) for each in found] == [("1", "```")]


def test_a_row_of_usual_names_does_not_replace_the_header(folder):
    text = "context,output,ok,notes\na,b,PASS,\nquestion,answer,pass,reason\nc,d,FAIL,\n"
    file = folder.write("a.csv", text)
    folder("labels", "add", file, "--criterion", "tone", "--map", "label=ok")
    assert [row["output"] for row in stored(folder)] == ["b", "answer", "d"]


def test_the_user_is_told_of_lines_above_the_header(folder):
    file = folder.write("a.csv", "Rater,Kim\nCriterion,tone\n\ncontext,output,label\na,b,PASS\n")
    assert "header is on line 4" in folder("labels", "add", file, "--criterion", "tone").err
    assert [row["output"] for row in stored(folder)] == ["b"]


def unopened():
    """Opening a workbook is what takes the memory."""
    return mock.patch("python_calamine.CalamineWorkbook", None)


@pytest.mark.parametrize("far", ["XFD400", "XFD1048576", "E1048576"])
def test_a_stray_value_far_from_the_table_is_refused_and_a_stray_style_is_not(folder, far):
    book = openpyxl.Workbook()
    for row in (["id", "output", "label"], [7, "한글", True], ["007", 1.5, "FAIL"]):
        book.active.append(row)
    book.active[far] = "x"
    book.save(path := folder.root / "a.xlsx")
    with unopened():
        error = folder("labels", "add", path, "--criterion", "tone", code=2).err
    assert "stray cell" in error and "cannot be read" not in error
    book.active[far].value, book.active[far].style = None, "Good"
    book.save(path)
    folder("labels", "add", path, "--criterion", "tone")
    assert [(row["id"], row["output"], row["label"]) for row in stored(folder)] == [
        ("7", "한글", "PASS"),
        ("007", "1.5", "FAIL"),
    ]


@pytest.mark.parametrize("stray", [False, True])
def test_an_opendocument_sheet_is_refused_only_if_its_values_span_too_much(folder, stray):
    def row(*texts, before=""):
        cell = '<table:table-cell office:value-type="string"><text:p>{}</text:p></table:table-cell>'
        return f"<table:table-row>{before}{''.join(map(cell.format, texts))}</table:table-row>"

    gap = '<table:table-cell table:number-columns-repeated="16000"/>'
    empty = f'<table:table-row table:number-rows-repeated="9000">{gap}</table:table-row>'
    rows = row("output", "label") + row("a", "PASS") + empty + row("x", before=gap) * stray
    spaces = " ".join(
        f'xmlns:{name}="urn:oasis:names:tc:opendocument:xmlns:{name}:1.0"'
        for name in ("office", "table", "text")
    )
    with zipfile.ZipFile(path := folder.root / "a.ods", "w") as packed:
        packed.writestr("mimetype", "application/vnd.oasis.opendocument.spreadsheet")
        packed.writestr("META-INF/manifest.xml", "<manifest/>")
        packed.writestr(
            "content.xml",
            f'<office:document-content {spaces}><table:table table:name="A">{rows}</table:table>'
            "</office:document-content>",
        )
    with unopened() if stray else nullcontext():
        done = folder("labels", "add", path, "--criterion", "tone", code=2 * stray)
    assert "stray cell" in done.err if stray else "Added 1 " in done.out


@pytest.mark.parametrize("name", ["a.csv", "a.jsonl", "a.json"])
@pytest.mark.parametrize("start", ['[{"output": "', '{"output": "', "é"])
def test_a_gigabyte_on_one_line_is_refused_unread(folder, name, start):
    with (path := folder.write(name, start)).open("ab") as file:
        file.truncate(10**9)
    tracemalloc.start()
    try:
        error = folder("labels", "add", path, "--criterion", "tone", code=2).err
        assert tracemalloc.get_traced_memory()[1] < 100e6
    finally:
        tracemalloc.stop()
        path.unlink()
    assert name in error and "over " in error


LONG = ("x" * 999 + "\n") * 600


@pytest.mark.parametrize(
    ("name", "text", "message"),
    [
        (
            "a.json",
            json.dumps([{"context": LONG, "output": LONG, "label": True}]),
            "row 1: the row",
        ),
        ("a.csv", f'context,output,label\n"{LONG}","{LONG}",PASS', "line 2: the row takes"),
        ("a.jsonl", '{"output": "a", "label": true, "score": 1e999}', "not finite"),
    ],
    ids=["json", "csv", "infinity"],
)
def test_a_row_that_could_not_be_read_back_is_not_stored(folder, name, text, message):
    file = folder.write(name, text)
    assert message in folder("labels", "add", file, "--criterion", "tone", code=2).err
    assert not (folder.root / "labels.jsonl").exists()


def test_a_project_that_holds_a_row_over_the_limit_opens_and_grows(folder):
    folder.rows([{"id": "a", "criterion": "tone", "output": LONG * 2, "label": "PASS"}])
    folder("labels", "add", folder.write("a.csv", "output,label\nb,FAIL"), "--criterion", "tone")
    assert [row["output"] for row in stored(folder)] == [LONG * 2, "b"]


def test_an_outcome_is_matched_in_any_case(folder):
    rows = "".join(f"{n},{'ab'[n % 2]},{n % 5},x\n" for n in range(20))
    file = folder.write("ab.csv", f"Unit,Arm,Watch Time,Note\n{rows}")
    found = folder("experiment", "abtest", file, "--outcome", "watch_time", "--json").json
    assert [(each["mean"], each["units_missing"]) for each in found["effects"]] == [(2, 0)]


@pytest.mark.parametrize("prompts", [1, 3])
def test_a_shared_system_prompt_makes_no_near_duplicates(folder, prompts):
    def prompt(n):
        return " ".join(f"rule{word * 7919 + n * 104729:x}" for word in range(300))

    asked = [digest(n) for n in range(30)]
    rows = [
        {"id": n, "context": {"system": prompt(n % prompts), "user": question}, "output": "Yes."}
        | {"criterion": "tone", "label": "PASS", "split": ["train", "test"][n % 2]}
        for n, question in enumerate(asked)
    ]
    twin = rows[0]["context"] | {"user": f"{asked[0]}?"}
    folder.rows([*rows, rows[0] | {"id": "twin", "context": twin, "split": "test"}])
    found = folder("labels", "stats", "--json").tone["near_duplicates"]
    assert found == [{"train": "0", "test": "twin"}]
