"""Results on standard output. Users' text is never read as markup or as terminal codes."""

import sys
from collections.abc import Iterable, Mapping, Sequence
from typing import TYPE_CHECKING

from ..data.progress import printable
from ..data.scales import BINARY, Scale

if TYPE_CHECKING:
    from rich.console import Console

    from ..models.ledger import Usage
    from ..reports.before_after import Figures

_PIPE_WIDTH = 200
_CELL_CHARACTERS = 200


def print_json(document: object) -> None:
    from ..data.files import to_json

    print(to_json(document, indent=2))


def say(text: str = "", style: str = "") -> None:
    from rich.text import Text

    _console().print(Text(printable(text), style), soft_wrap=True)


def warn(text: str) -> None:
    say(f"Warning: {text}", "yellow")


def clipped(text: str, most: int = _CELL_CHARACTERS) -> str:
    return text if len(text) <= most else f"{text[:most]}…"


def table(header: Sequence[str], rows: Iterable[Sequence[object]]) -> None:
    from rich import box
    from rich.table import Table
    from rich.text import Text

    grid = Table(box=box.SIMPLE_HEAD, show_edge=False, pad_edge=False, padding=(0, 1, 0, 0))
    for name in header:
        grid.add_column(Text(printable(name)), overflow="fold")
    for row in rows:
        grid.add_row(*(Text(printable("" if cell is None else str(cell))) for cell in row))
    _console().print(grid)
    say()


def show_diff(diff: str) -> None:
    for line in diff.split("\n"):
        say(line, {"+": "green", "-": "red"}.get(line[:1], ""))
    say()


def show_before_after(figures: "Figures", scale: Scale) -> None:
    from ..reports.wording import plural

    say(f"On {plural(figures.n, 'test row')}, with 95% intervals:")
    table(["", "before", "after", "change", ""], ([n, *figures.row(n)] for n in scale.brief))


def show_terms(names: Iterable[str], scale: Scale = BINARY) -> None:
    from ..reports.wording import term

    for name in names:
        say(f"{name}: {term(name, scale)}", "dim")
    say()


def show_confusion(counts: Mapping[str, Mapping[str, int]]) -> None:
    verdicts = next(iter(counts.values()))
    table(
        ["people ↓ judge →", *verdicts], ([label, *row.values()] for label, row in counts.items())
    )


def show_usage(usage: "Mapping[str, Usage]") -> None:
    from ..reports.wording import dollars

    table(
        ["role", "calls", "cached", "tokens in", "tokens out", "cost"],
        (
            [
                role,
                u.calls,
                u.cached,
                u.input_tokens,
                u.output_tokens,
                dollars(u.cost) * bool(u.calls),
            ]
            for role, u in usage.items()
        ),
    )


def _console() -> "Console":
    from rich.console import Console

    return Console(width=None if sys.stdout.isatty() else _PIPE_WIDTH)
