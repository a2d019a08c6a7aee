"""`rubric approve` flags clauses that contradict, and needs no model to approve."""

import pytest
from scripted import SEED, Raw, rule

from rart.lifecycle import approval

AGAINST = "Pass an output that has #rude."


@pytest.fixture
def candidate(project):
    """Its rubric has replaced the guideline's rule, and has two more clauses."""
    text = f"Judge the output.\n\n- {AGAINST}\n- {rule('price')}\n- A #price is fine."
    project("rubric", "import", "tone", project.write("new.md", text))
    return project


def naming(*pairs):
    found = [{"first": a, "second": b, "case": "Take\none \x1b[2Jcase."} for a, b in pairs]
    return lambda call: {"contradictions": found}


def test_both_kinds_are_shown_before_the_question_and_paid_for_once(candidate, server, monkeypatch):
    server.proofreader = naming((3, 2), (4, 5), (5, 4))
    monkeypatch.setattr("rart.cli.rubric.confirmed", lambda question: False)
    out = candidate("rubric", "approve", "tone", code=1).out
    assert f"“{AGAINST}” may contradict the guideline's “{rule('rude')}” Take one" in out
    assert f"“A #price is fine.” may contradict the clause “{rule('price')}”" in out
    assert "rubric review tone --version 2" in out and "\x1b" not in out

    found = candidate("rubric", "approve", "tone", "--yes", "--json").json["contradictions"]
    assert [each["in_guideline"] for each in found] == [True, False]
    (call,) = server.calls
    assert call.field("Guideline") == SEED and f'3. "{AGAINST}"' in call.text


def test_a_guideline_and_a_rollback_take_no_call(candidate, server):
    assert "found no clause that contradicts" in candidate("rubric", "approve", "tone", "--yes").out
    (candidate.root / ".rart/calls.sqlite").unlink()
    candidate("rubric", "approve", "tone", "--version", 1, "--yes")
    candidate("rubric", "rollback", "tone")
    assert len(server.calls) == 1


@pytest.mark.parametrize(
    ("model", "reply", "calls"),
    [
        ('reflector.api_key_env = "RART_TEST_UNSET"', naming(), 0),
        ('reflector.profile.help = "some"', naming(), 0),
        ('reflector.name = "local"', naming(), 0),
        ("", lambda call: Raw("down", 503), 1),
        ("", lambda call: Raw("who are you", 401), 1),
        ("", lambda call: Raw("slow down", 429, {"Retry-After": "30"}), 1),
        ("", lambda call: {"label": "PASS"}, 1),
        ("", naming((1, 9)), 1),
    ],
)
def test_with_no_usable_model_it_says_so_and_approves(
    candidate, server, monkeypatch, model, reply, calls
):
    monkeypatch.setattr(approval, "_CHECK_SECONDS", 3)
    candidate.settings(model)
    server.proofreader = reply
    done = candidate("rubric", "approve", "tone", "--version", 2, "--yes", "--json")
    assert "not checked for contradictions" in done.err and done.json["contradictions"] is None
    assert candidate("rubric", "list", "--json").tone["approved"] == 2
    assert len(server.calls) <= calls
