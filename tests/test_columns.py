"""Which columns reach the judge, and what the user is told of those that do not."""

import json

import pytest
from helpers import stored
from hypothesis import given
from hypothesis import strategies as st

from rart.data.items import Item
from rart.data.nested import structure
from rart.data.readers.read_options import ReadOptions
from rart.data.readers.row_files import read_rows

ORDERS = (
    "ticket_id,query,plan,response,label,reasoning\n"
    "k1,Can I export?,free,Yes.,FAIL,Only paid plans export.\n"
    "k2,Can I export?,pro,Certainly.,PASS,\n"
)


def add(folder, file, *flags, code=0):
    return folder("labels", "add", file, "--criterion", "tone", *flags, code=code)


def test_an_import_shows_a_row_and_what_the_judge_will_not_see(folder):
    done = add(folder, folder.write("a.csv", ORDERS))
    first, _ = stored(folder)
    assert (first["context"], first["rationale"]) == ("Can I export?", "Only paid plans export.")
    assert 'Context: "Can I export?"\n  Output: "Yes."' in done.out
    assert "will not see: ticket_id, plan." in done.err
    assert "--map context=query,plan --widen" in done.err


@pytest.mark.parametrize("ids", [[], ["--map", "id=ticket_id"]])
def test_the_advice_to_show_a_column_widens_the_rows_and_repeats_none(folder, ids):
    add(folder, file := folder.write("a.csv", ORDERS), *ids)
    before, wider = stored(folder), [*ids, "--map", "context=query,plan", "--json"]
    assert "--widen" in add(folder, file, *wider).json["conflicts"][1]
    assert stored(folder) == before
    assert add(folder, file, *wider, "--widen").json["updated"] == 2
    assert add(folder, file, *wider).json["unchanged"] == 2
    assert stored(folder) == [
        row | {"context": {"query": "Can I export?", "plan": row["plan"]}} for row in before
    ]
    other = folder.write("b.csv", ORDERS.replace("free", "team"))
    assert add(folder, other, *wider, "--widen").json["updated"] == 0


def test_a_rarer_name_never_displaces_a_usual_one(folder):
    add(folder, folder.write("a.csv", "query,prompt,output,label,reasoning,comment\na,b,c,no,d,e"))
    assert [(row["context"], row["rationale"]) for row in stored(folder)] == [("b", "e")]


PASSAGES = ["It's 21:00.", 'Towels: "2 €"\nat the desk']


@pytest.mark.parametrize(
    "cell",
    [
        repr(PASSAGES),
        json.dumps(PASSAGES),
        f"[{PASSAGES[0]!r},\xa0{PASSAGES[1]!r}]",
        f"[{PASSAGES[0]!r}\n {PASSAGES[1]!r}]",
    ],
)
@pytest.mark.parametrize(
    "names",
    [
        ("user_input", "retrieved_contexts", "response"),
        ("Question", "Retrieved Contexts", "Answer"),
        ("question", "contexts", "answer"),
    ],
)
def test_ragas_rows_give_the_question_and_a_list_of_passages(folder, names, cell):
    quoted = cell.replace('"', '""')
    file = folder.write("a.csv", f'id,{",".join(names)},reference,label\n1,When?,"{quoted}",9,r,no')
    assert add(folder, file, "--json").json["unseen"] == ["reference"]
    assert stored(folder)[0]["context"] == {names[0]: "When?", names[1]: PASSAGES}
    assert read_rows(file, Item, ReadOptions())[0].row.context == stored(folder)[0]["context"]


@given(st.lists(st.text(st.characters(codec="utf-8"))), st.text())
def test_a_list_in_a_cell_is_read_back_and_no_cell_raises(texts, junk):
    assert structure(repr(texts)) == texts
    assert isinstance(structure(f"[{junk}]"), str | list)


CALL = {"role": "assistant", "content": None, "tool_calls": [{"function": {"name": "find"}}]}
TURNS = [{"role": "user", "content": "표 있어요?"}, CALL, {"role": "tool", "content": "none"}]


@pytest.mark.parametrize(
    ("column", "turns", "last", "output"),
    [
        ("messages", TURNS, {"role": "assistant", "content": "네."}, "네."),
        ("messages", TURNS, {"role": "assistant", "content": [{"text": "a"}, {"text": "b"}]}, "ab"),
        ("messages", TURNS[:1], CALL, json.dumps(CALL)),
        ("conversations", [{"from": "human", "value": "a"}], {"from": "gpt", "value": "b"}, "b"),
        ("user_input", [{"type": "human", "content": "a"}], {"type": "ai", "content": "b"}, "b"),
    ],
)
def test_a_chats_last_turn_is_judged_in_the_light_of_the_rest(folder, column, turns, last, output):
    add(folder, folder.rows([{column: [*turns, last], "label": False}], "a.jsonl"))
    assert [(row["context"], row["output"]) for row in stored(folder)] == [(turns, output)]


def test_a_chat_beside_an_output_is_all_context(folder):
    add(folder, folder.rows([{"messages": TURNS[:2], "answer": "a", "label": True}], "a.jsonl"))
    assert [(row["context"], row["output"]) for row in stored(folder)] == [(TURNS[:2], "a")]


NESTED = {"req": {"q": "a", "doc": "b", "user": "u"}, "res": [{"t": "x"}, {"t": "y"}], "ok.v": "no"}
PATHS = ["--map", "context=req.q,req.doc", "--map", "output=res.-1.t", "--map", "label=ok.v"]


@pytest.mark.parametrize("kind", ["jsonl", "csv"])
def test_map_follows_dotted_paths(folder, kind):
    cells = (v if isinstance(v, str) else json.dumps(v) for v in NESTED.values())
    table = "\t".join(NESTED) + "\n" + "\t".join(cells)
    file = folder.write(f"a.{kind}", table if kind == "csv" else json.dumps(NESTED))
    assert add(folder, file, *PATHS, "--json").json["unseen"] == ["req.user"]
    (row,) = stored(folder)
    assert (row["context"], row["output"]) == ({"req.q": "a", "req.doc": "b"}, "y")


@pytest.mark.parametrize(
    ("flag", "message"),
    [
        ("context=req.q,req.dok", "no column `req.dok` for the context"),
        ("output=res.2.t", "no column `res.2.t` for the output"),
        ("output=res", "--map output=res.0"),
    ],
)
def test_a_path_that_leads_to_no_text_is_refused(folder, flag, message):
    file = folder.rows([NESTED], "a.jsonl")
    assert message in add(folder, file, *PATHS, "--map", flag, code=2).err


def test_a_row_that_lacks_one_column_of_its_context_keeps_the_others(folder):
    rows = [{"q": "a", "output": "1"}, {"q": "b", "doc": "c", "output": "2"}]
    file = folder.rows([row | {"label": True} for row in rows], "a.jsonl")
    add(folder, file, "--map", "context=q,doc")
    assert [row["context"] for row in stored(folder)] == [{"q": "a"}, {"q": "b", "doc": "c"}]


def test_middle_labels_are_skipped_by_a_flag_and_counted(folder):
    file = folder.write("a.csv", "output,label\na,PASS\nb,Tie\nc,0.5\nd,tie\ne,FAIL\n")
    assert "--skip Tie" in add(folder, file, code=2).err
    found = add(folder, file, "--skip", "tie", "--skip", "0.5", "--json").json
    assert found["skipped"] == {"its label is `tie`": 2, "its label is `0.5`": 1}
    assert [row["output"] for row in stored(folder)] == ["a", "e"]


def test_another_criterions_label_is_not_looked_at(folder):
    file = folder.write("a.csv", "criterion,output,label\nlength,a,0.7\ntone,b,PASS\n")
    assert add(folder, file, "--json").json["skipped"] == {"its criterion is `length`": 1}


def test_a_column_named_for_the_criterion_is_the_label(folder):
    add(folder, folder.write("a.csv", "output,Tone,length\na,no,yes\n"))
    assert [row["label"] for row in stored(folder)] == ["FAIL"]
