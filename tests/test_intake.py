"""The gate judges the user's output, with all that the judge's labels had, or it refuses."""

import pytest
import scripted
from helpers import read

BOTH = {"topic": "t", "notes": ["n"]}


@pytest.fixture
def gate(gated, server):
    def run(items, *flags, code=0):
        server.calls.clear()
        write = (
            gated.write("in.csv", items)
            if isinstance(items, str)
            else gated.rows(items, "in.jsonl")
        )
        done = gated(
            "gate", write, "--out", gated.root / "out.jsonl", "--restart", *flags, code=code
        )
        assert not (code and server.calls)
        done.rows = [] if code else read(gated.root / "out.jsonl")
        return done

    return run


def label(project, context):
    project.rows([row | {"context": context(n)} for n, row in enumerate(scripted.rows())])


def test_a_filter_never_serves_the_generators_text(gate, gated, server):
    gated.write("generator.md", "Write well.")
    table = "id,context,blurb\n1,rain,It is wet.\n"
    assert "--map output=blurb" in gate(table, "--retries", 0, code=2).err
    assert gate(table, "--retries", 0, "--map", "output=blurb").rows[0]["output"] == "It is wet."
    (empty,) = gate([{"id": 1, "context": "rain", "output": None}], "--retries", 0).rows
    assert (empty["outcome"], server.calls) == ("blocked", [])
    written = gate(table, "--retries", 0, "--allow-missing", "output")
    assert written.rows[0]["output"] == "about rain"
    assert "--map output=blurb" in gate(table, code=2).err
    assert gate(table, "--allow-missing", "output").rows[0]["output"] == "about rain"
    assert gate("id,context,locale\n1,rain,ko\n").rows[0]["output"] == "about rain"
    assert "context.blurb" in gate(table, "--allow-missing", "blurb", code=2).err


def test_a_rule_on_a_field_that_no_item_has_is_refused(gate, gated):
    gated.settings(tune='[[gate.rules]]\nname = "no-news"\nfield = "knd"\none_of = ["news"]')
    table = "id,context,output,kind\n1,rain,fine,news\n"
    assert "no item has `knd`" in gate(table, code=2).err
    assert gate(table, "--allow-missing", "knd").rows[0]["outcome"] == "served"


def test_the_projects_map_reads_items_as_it_reads_labels(gate, gated, server):
    gated.settings(
        tune='[labels]\nmap = { context = "topic,notes", output = "blurb", label = "ok" }'
    )
    done = gate("id,topic,notes,blurb,locale\n1,비,wet,It is wet.,ko\n", "--retries", 0)
    assert done.rows[0]["output"] == "It is wet."
    assert server.calls[0].field("Context") == {"topic": "비", "notes": "wet"}
    assert "do not see these fields of in.csv: `locale`." in done.err


def test_a_field_of_the_labels_is_due_in_each_item(gate, gated):
    label(gated, lambda n: BOTH if n else {"topic": "t", "rare": "r"})
    table = "id,topic,notes,output\n1,t,n,fine\n"
    assert "--map context=topic,notes" in gate(table, code=2).err
    gate(table, "--map", "context=topic,notes")
    assert "`context.notes`" in gate(table, "--map", "context=topic", code=2).err
    gate(table, "--map", "context=topic", "--allow-missing", "context.notes")
    contexts = [BOTH, {"Topic": "t", "notes": None}, {"topic": "t"}]
    items = [{"id": n, "context": each, "output": "a"} for n, each in enumerate(contexts)]
    assert "line 3: the judge's labelled rows had `context.notes`," in gate(items, code=2).err
    assert len(gate(items, "--allow-missing", "context").rows) == 3


def test_a_field_of_most_labels_is_due_in_some_item(gate, gated):
    label(gated, lambda n: BOTH if n % 3 else {"topic": "t"})
    items = [{"id": 1, "context": {"topic": "t"}, "output": "a"}]
    assert "`context.notes`" in gate(items, code=2).err
    gate([*items, {"id": 2, "context": BOTH, "output": "a"}])


def test_a_plain_context_is_due_if_it_may_be_elsewhere_or_the_judge_was_measured(gate, gated):
    assert "--map context=scene" in gate("id,scene,output\n1,rain,fine\n", code=2).err
    bare = [{"id": 1, "output": "fine"}]
    assert "is judged with none" in gate(bare).err
    gated("evaluate", "tone")
    assert "--allow-missing context" in gate(bare, code=2).err
    gate([bare[0] | {"context": ""}])


def test_a_measured_version_and_its_export_keep_their_fields_without_the_labels(gate, gated):
    label(gated, lambda n: BOTH | {"topic": f"t{n}"})
    gated("evaluate", "tone", "--no-reasons")
    (gated.root / "labels.jsonl").unlink()
    gated("export", "tone", "--out", export := gated.root / "tone.json")
    items = [{"id": 1, "context": {"topic": "t"}, "output": "a"}]
    for flags in ([], ["--frozen", export]):
        assert "`context.notes`" in gate(items, *flags, code=2).err
