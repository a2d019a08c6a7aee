"""Notes and progress bars share standard error."""

from rart.data import progress
from rart.data.progress import bar, note


def test_a_note_draws_no_bar_that_is_not_due(capsys):
    with bar("Judging", 10):
        note("Hello.")
    assert capsys.readouterr().err == "Hello.\n"


def test_a_bar_that_a_note_drew_is_wiped(capsys):
    with bar("Judging", 10) as shown:
        shown.start_t -= shown.delay
        shown.last_print_t = shown.start_t
        note("Hello.")
    *_, drawn, wiped, last = capsys.readouterr().err.split("\r")
    assert "Judging" in drawn and not (wiped + last).strip()


def test_a_tunes_bars_count_rows_for_the_judge_and_calls_for_the_reflector(
    project, server, monkeypatch
):
    made, real = [], progress._Bar
    monkeypatch.setattr(progress, "_Bar", lambda **keys: made.append(keys) or real(**keys))
    project("tune")
    calls = sum(each["total"] for each in made if each["unit"] == "call")
    assert calls == len(server.of("reflector")) > 0
    tested = [(each["total"], each["unit"]) for each in made if each["desc"] == "Test split, after"]
    assert tested == [(12, "row")]
