"""Clauses, edits and guards."""

from contextlib import suppress

import pytest
from hypothesis import given
from hypothesis import strategies as st

from rart.data.criteria import Shape
from rart.data.rows import Row
from rart.data.scales import PAIRWISE
from rart.data.settings import TuneSettings
from rart.optimizers.edits import Change, Draft, Refused, as_change, replay
from rart.optimizers.guards import Guards
from rart.programs import Judge
from rart.programs.clauses import clauses, starts
from rart.programs.reflector import Edit
from rart.programs.runtime import numbered

RUBRIC = """\
# Tone

Judge the tone
of the output.

## Fail if

1. It is rude.
2. It shouts. <!-- locked -->
   - Capitals count.

```
- not a clause
```"""


def edited(rubric, **edit):
    return Draft(rubric).apply(as_change(Edit(**edit), rubric, ["r"], 1)).rubric


def test_paragraphs_and_list_items_are_the_clauses():
    assert [(clause.text, clause.locked) for clause in clauses(RUBRIC)] == [
        ("Judge the tone of the output.", False),
        ("It is rude.", False),
        ("It shouts. <!-- locked -->", True),
        ("Capitals count.", False),
    ]
    assert "\n1. [2] It is rude.\n" in numbered(RUBRIC, starts(RUBRIC))


def test_edits_leave_the_rest_of_the_markdown_alone():
    assert edited(RUBRIC, op="replace", clause=2, text="- It\ninsults.") == RUBRIC.replace(
        "is rude", "insults"
    )
    assert edited(RUBRIC, op="remove", clause=1) == RUBRIC.replace(
        "Judge the tone\nof the output.\n\n", ""
    )
    assert edited(RUBRIC, op="add", clause=4, text="So do !s.") == RUBRIC.replace(
        "count.", "count.\n   - So do !s."
    )
    assert edited(RUBRIC, op="add", text="Last. <!-- locked -->") == RUBRIC + "\n\nLast."


texts = st.text("ab #-`>*1.\n\t<!한", max_size=12) | st.sampled_from(["Rule one.", "Rule two."])
edits = st.builds(
    Edit,
    op=st.sampled_from(["add", "replace", "remove"]),
    clause=st.none() | st.integers(-1, 7),
    text=texts,
)


@given(st.lists(edits, max_size=6))
def test_any_edits_keep_locked_clauses_and_can_be_replayed(proposed):
    draft, guards = Draft(RUBRIC), Guards([], TuneSettings())
    for edit in proposed:
        with suppress(Refused):
            draft = guards.apply(draft, as_change(edit, draft.rubric, [], 1))
    assert [c.text for c in clauses(draft.rubric) if c.locked] == ["It shouts. <!-- locked -->"]
    assert Judge(draft.rubric).rubric == draft.rubric
    again, conflicts = replay(RUBRIC, draft.changes)
    assert not conflicts
    assert sorted(c.text for c in clauses(again.rubric)) == sorted(
        c.text for c in clauses(draft.rubric)
    )


def test_changes_to_a_tuned_clause_fold_into_one():
    added = Draft("Base.").apply(Change("add", "", "One.", ("a",), 1))
    reworded = added.apply(Change("replace", "One.", "Two.", ("b",), 2))
    assert reworded.changes == (Change("add", "", "Two.", ("a", "b"), 2),)
    assert reworded.apply(Change("remove", "Two.", "")) == Draft("Base.")


def test_the_guideline_wins_a_conflict_and_the_conflict_is_shown():
    changes = [Change("replace", "It is rude.", "It insults."), Change("add", "", "It lies.")]
    draft, conflicts = replay("- It is impolite.", changes)
    assert draft.rubric == "- It is impolite.\n- It lies."
    assert len(conflicts) == 1 and "It insults." in conflicts[0]


@pytest.mark.parametrize(
    ("output", "clause", "refused"),
    [
        ("a b c d e f g h i j k", "Fail 'A, b c d e f g h i'.", True),
        ("a b c d e f g h i j k", "Fail a b c d e f g h.", False),
        ("The dog is on the beach.", "Fail if the dog is on the beach", True),
        ("Too short.", "Fail if it is too short.", False),
        (
            "这部电影讲述了一个年轻人在沙漠里寻找失踪父亲的故事",
            "含讲述了一个年轻人在沙漠里寻找失踪父亲则不通过",
            True,
        ),
        ("这部电影讲述了一个年轻人在沙漠里寻找失踪父亲的故事", "提到电影结局则不通过", False),
    ],
)
def test_a_clause_may_not_quote_a_training_row_at_length(output, clause, refused):
    guards = Guards([Row(id="1", criterion="c", output=output, label="FAIL")], TuneSettings())
    if refused:
        with pytest.raises(Refused, match="quotes"):
            guards.apply(Draft("Base."), Change("add", "", clause))
    else:
        assert clause in guards.apply(Draft("Base."), Change("add", "", clause)).rubric


def test_the_guards_read_each_text_of_a_pair_with_its_line_breaks():
    shape, said = Shape.of(None, PAIRWISE), "we ship it\nto your door\nby noon on\nthe next day"
    pair = {"output_a": f"Regards,\nOkonkwo\n{said}", "output_b": "No."}
    context, output = shape.inputs.split(pair)
    row = Row(id="1", criterion="c", context=context, output=output, label="A", rart_shape=shape)
    for text, cause in ((" ".join(said.split()), "quotes"), ("Prefer what Okonkwo signs.", "name")):
        with pytest.raises(Refused, match=cause):
            Guards([row], TuneSettings()).apply(Draft(RUBRIC), Change("add", "", text))
