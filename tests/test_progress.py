"""Notes and progress bars share standard error."""

from rart.data.progress import bar, note


def test_a_note_draws_no_bar_that_is_not_due(capsys):
    with bar("Judging", 10):
        note("Hello.")
    assert capsys.readouterr().err == "Hello.\n"


def test_a_bar_that_a_note_drew_is_wiped(capsys):
    with bar("Judging", 10) as progress:
        progress.start_t -= progress.delay
        progress.last_print_t = progress.start_t
        note("Hello.")
    *_, drawn, wiped, last = capsys.readouterr().err.split("\r")
    assert "Judging" in drawn and not (wiped + last).strip()
