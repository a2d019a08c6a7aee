"""One file with labels for several criteria."""

import pytest
from helpers import stored

SHEET = """Question,Reply,True?,Polite?,Comments
q1,a1,Y,Y,I checked the catalogue.
q2,a2,N,N,The price is made up. It shouts.
q3,a3,N,Y,The date is wrong.
q4,a4,?,N,It sneers.
q5,a5,n/a,,
"""
BOTH = ["--criterion", "facts=True?", "--criterion", "tone=Polite?"]


def add(folder, text, *flags, code=0):
    return folder("labels", "add", folder.write("a.csv", text), "--json", *flags, code=code)


def read(folder, criterion):
    rows = (row for row in stored(folder) if row["criterion"] == criterion)
    return {r["output"]: (r["label"], r["rationale"], r.get("also_failed")) for r in rows}


def test_each_criterion_gets_its_column_and_only_the_comments_on_its_faults(folder):
    done = add(folder, SHEET, *BOTH).json
    assert read(folder, "tone") == {
        "a1": ("PASS", "", None),
        "a2": ("FAIL", "The price is made up. It shouts.", ["facts"]),
        "a3": ("PASS", "", ["facts"]),
        "a4": ("FAIL", "It sneers.", None),
    }
    assert [label for label, *_ in read(folder, "facts").values()] == ["PASS", "FAIL", "FAIL"]
    assert done["skipped"] == {"it has no label for `facts`": 2, "it has no label for `tone`": 1}
    assert not any({"True?", "Polite?"} & row.keys() for row in stored(folder))
    assert add(folder, SHEET, *BOTH).json["unchanged"] == 7


def test_a_criterion_may_have_a_comment_of_its_own(folder):
    add(folder, "output,True?,True comment,Polite?,tone_reason\na,N,Made up.,N,Curt.\n", *BOTH)
    assert read(folder, "facts") == {"a": ("FAIL", "Made up.", None)}
    assert read(folder, "tone") == {"a": ("FAIL", "Curt.", None)}


@pytest.mark.parametrize("flags", [[], ["--criterion", "tone"]])
def test_next_weeks_sheet_is_read_as_this_weeks_was(folder, flags):
    head = "Draft,True?,Rude?,Comments\n"
    first = ["--criterion", "facts=True?", "--criterion", "tone=Rude?", "--map", "output=Draft"]
    assert "--fail tone=y" in add(folder, head + "a,Y,Y,Curt.\n", *first, code=2).err
    add(folder, head + "a,Y,Y,Curt.\n", *first, "--fail", "tone=y")
    add(folder, head + "b,N,Y,Both.\nc,Y,N,\n", *flags)
    assert read(folder, "tone") == {
        "a": ("FAIL", "Curt.", None),
        "b": ("FAIL", "Both.", ["facts"]),
        "c": ("PASS", "", None),
    }
    assert len(read(folder, "facts")) == (1 if flags else 3)
    assert add(folder, "output,criterion,label\nd,tone,pass\n").json["added"] == 1


def test_a_column_called_label_is_not_remembered(folder):
    add(folder, "output,label\na,pass\n", "--criterion", "tone=label")
    assert "names no criterion" in add(folder, "output,label\nb,pass\n", code=2).err


def test_a_repeated_criterion_reads_each(folder):
    flags = ["--criterion", "tone", "--criterion", "on_topic"]
    done = add(folder, "output,criterion,label\na,tone,pass\na,on_topic,fail\na,x,pass\n", *flags)
    assert (done.json["added"], done.json["skipped"]) == (2, {"its criterion is `x`": 1})
    assert add(folder, "output,Tone,On topic?\nb,N,Y\n", *flags).json["added"] == 2
    assert (read(folder, "tone")["b"][0], read(folder, "on_topic")["b"][0]) == ("FAIL", "PASS")


@pytest.mark.parametrize(
    ("given", "message"),
    [
        (["tone", "facts"], "--criterion tone=COLUMN"),
        (["tone=Polite"], "Did you mean `Polite?`"),
        (["tone=Polite?", "facts=Polite?"], "two criteria"),
        (["tone=Polite?", "tone=True?"], "given twice"),
        (["tone="], "NAME=COLUMN"),
    ],
)
def test_an_unclear_mapping_is_refused_and_nothing_is_kept(folder, given, message):
    assert message in add(folder, SHEET, *(f"--criterion={each}" for each in given), code=2).err
    assert not list(folder.root.glob("*.json*"))
