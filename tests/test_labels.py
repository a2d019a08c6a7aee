"""Projects, settings, label files and splits."""

from collections import Counter

import pytest
import scripted
from helpers import stored
from hypothesis import given
from hypothesis import strategies as st

from rart.data.benchmark import data_digest, load_benchmark
from rart.data.project import Project
from rart.data.rows import Row
from rart.data.sampling import sample
from rart.data.splits import straddling, with_splits

CSV = 'id,context,output,label,rationale\n007,NA,"안녕, ""you""\nthere",fail,None\n8,b,c,PASS,\n'


@pytest.mark.parametrize(
    ("data", "flags"),
    [
        (CSV.encode(), []),
        (CSV.encode("utf-8-sig"), []),
        (CSV.replace("id,context", "ID, Context").encode() + b",,,,\n\n", []),
        (CSV.replace(", ", "\0").replace(",", ", ").replace("\0", ", ").encode(), []),
        (CSV.encode("cp949"), []),
        (CSV.encode("utf-16"), []),
        (CSV.encode("johab"), ["--encoding", "johab"]),
        (('My "labels, week 1,,,,\nsep=,\n\n' + CSV).encode(), []),
        (CSV.replace(", ", "\0").replace(",", ";").replace("\0", ", ").encode(), []),
        (CSV.replace("output,label,rationale", "Response,Verdict,Comment").encode(), []),
        (CSV.replace("fail", " No").replace("PASS", "TRUE").encode(), []),
        (CSV.replace("fail", "1").replace("PASS", "0").encode(), ["--fail", "1", "--pass", "0"]),
        (CSV.replace("output", "답").encode(), ["--map", "output=답"]),
    ],
)
def test_a_csv_as_users_save_it_gives_the_same_rows(folder, data, flags):
    folder("labels", "add", folder.write("in.csv", data), "--criterion", "tone", *flags)
    first, second = stored(folder)
    assert [first[k] for k in ("id", "context", "output", "label", "rationale")] == [
        *("007", "NA", '안녕, "you"\nthere', "FAIL", "None")
    ]
    assert second["id"] == "8"


@pytest.mark.parametrize(
    ("name", "data", "message"),
    [
        (
            "a.csv",
            CSV.replace("PASS", "maybe"),
            "line 4: is the label `maybe` a PASS or a FAIL?",
        ),
        ("a.csv", CSV.replace("PASS", "1"), "--pass 1 --fail 0"),
        ("a.csv", CSV.replace("context,output", "answer,response"), "in `answer` or in `response`"),
        ("a.xlsx", "x", "Save it again"),
        ("a.parquet", "x", "Save it again"),
        ("a.json", '[{"data": {}, "annotations": [1]}]', "row 1: not a task"),
        ("a.csv", CSV.replace("output", "words"), "--map output=COLUMN"),
        ("a.csv", CSV + '9,"open', "line 5: not valid CSV"),
        ("a.jsonl", '{"output": "a", "label": "PASS"}\n{"output": ', "line 2: not valid JSON"),
        ("a.jsonl", '{"context": ' + "[" * 9000, "line 1: not valid JSON"),
        ("a.jsonl", "", "holds no rows"),
        ("a.pdf", "x", "rart reads"),
    ],
    ids=range(12),
)
def test_a_bad_file_is_named_and_changes_nothing(folder, name, data, message):
    before = folder.rows(scripted.rows()).read_bytes()
    done = folder("labels", "add", folder.write(name, data), "--criterion", "tone", code=2)
    assert message in done.err
    assert (folder.root / "labels.jsonl").read_bytes() == before


def test_adding_twice_changes_nothing_and_a_conflict_is_left_out(folder):
    rows = [row | {"mine": {"kept": [1]}} for row in scripted.rows()]
    assert folder("labels", "add", folder.rows(rows, "in.jsonl"), "--json").json["added"] == 36
    before = stored(folder)
    rows[0]["label"] = "FAIL"
    merge = folder("labels", "add", folder.rows(rows, "in.jsonl"), "--json").json
    assert (merge["added"], merge["unchanged"], len(merge["conflicts"])) == (0, 35, 1)
    assert stored(folder) == before
    assert before[0]["mine"] == {"kept": [1]}
    assert folder("labels", "stats", "--json").tone["splits"]["test"] == {"PASS": 6, "FAIL": 6}


any_rows = st.lists(
    st.tuples(
        st.integers(0, 15), st.none() | st.sampled_from("abcd"), st.sampled_from(["PASS", "FAIL"])
    ),
    max_size=30,
).map(
    lambda found: [
        Row(id=n, criterion="c", context=f"c{context}", group=group, output="o", label=label)
        for n, (context, group, label) in enumerate(found)
    ]
)


@given(any_rows, st.integers(0, 30))
def test_related_rows_share_a_split_and_no_row_moves_as_the_benchmark_grows(rows, cut):
    assert not straddling(with_splits(rows))
    assert with_splits(rows[::-1]) == with_splits(rows)[::-1]
    early = with_splits(rows[:cut])
    assert with_splits(early + rows[cut:])[:cut] == early


@given(any_rows, st.integers(4, 30), st.integers(0, 3))
def test_a_sample_has_its_size_and_both_labels_whatever_the_order(rows, size, seed):
    taken = sample(rows, size, seed)
    assert len(taken) == min(size, len(rows))
    assert taken == sample(rows[::-1], size, seed)
    for label, count in Counter(row.label for row in rows).items():
        assert sum(row.label == label for row in taken) >= min(2, count)


def test_the_digest_follows_labels_and_not_order():
    rows = [Row(**row) for row in scripted.rows()]
    assert data_digest(rows) == data_digest(rows[::-1])
    assert data_digest(rows) != data_digest(
        [rows[0].model_copy(update={"label": "FAIL"}), *rows[1:]]
    )


@pytest.mark.parametrize(
    ("text", "message"),
    [
        ("[tune]\nmax_round = 3", "`tune.max_round` is not a known key"),
        ("[tune]\nmin_recall = 7", "`tune.min_recall`"),
        ("[model", "not valid TOML"),
        ('[model]\napi_key_env = "sk-secret"', "not the key"),
        ('[model]\nbase_url = "http://me:sk-secret@host/v1"', "leave keys out"),
    ],
)
def test_a_bad_setting_is_named_and_no_key_is_echoed(folder, text, message):
    folder.write("rart.toml", text)
    error = folder("labels", "stats", code=2).err
    assert message in error and "rart.toml" in error and "sk-secret" not in error


def test_init_writes_the_example_and_overwrites_nothing(folder):
    assert "exists already" in folder("init", code=2).err
    folder("init", "example", "--example")
    project = Project.open(folder.root / "example")
    rows = load_benchmark(project)
    assert Counter(row.criterion for row in rows) == dict.fromkeys(project.criteria(), 132)
    assert all(row.rationale for row in rows if row.label == "FAIL")
    assert {row.source for row in rows} == {"model-labelled"}
    assert not straddling(rows)


def test_stats_opens_by_saying_whether_the_labels_can_measure_each_judge(project):
    rows = scripted.rows()
    project.rows(rows)
    first = project("labels", "stats").out.splitlines()[0]
    assert first == f"People have labelled {len(rows)} row(s): enough to measure each judge."
    project.write("guidelines/brief.md", "Be brief.")
    assert "too few to measure a judge of brief." in project("labels", "stats").out.splitlines()[0]
