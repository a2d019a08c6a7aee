"""A measurement as tables, and as Markdown for a pull request."""

import re
from collections.abc import Iterator, Sequence
from dataclasses import dataclass

from ..data.progress import printable
from .measurement import NO_CLAUSE, Measurement, percent, points
from .wording import direction, listed, plural

_ACTS = re.compile(r"[`\\*_~<>@#&$]|\]\(|://|www\.")


@dataclass(frozen=True)
class Table:
    title: str
    header: Sequence[str]
    rows: Sequence[Sequence[str]]


def overall(found: Sequence[Measurement]) -> str:
    """Several criteria in one sentence."""
    criteria = f"{len(found)} criteria"
    if failed := [each.criterion for each in found if each.checked and not each.passed]:
        return f"Of {criteria}, the check fails on {listed(failed)}."
    if checked := [each.criterion for each in found if each.checked]:
        return f"The check passed{f' on {listed(checked)}' * (len(checked) < len(found))}."
    if baseline := found[0].baseline:
        moved = [
            f"{word} on {listed(names)}"
            for way, word in ((-1, "worse"), (1, "better"))
            if (names := [each.criterion for each in found if direction(each.change) == way])
        ]
        how = ", and ".join(moved) or f"not clearly different on any of {criteria}"
        return f"Against {baseline.file}, the outputs are {how}."
    rates = {each.criterion: (each.corrected if each.now.method else each.raw) for each in found}
    known = {name: rate.value for name, rate in rates.items() if rate.value is not None}
    if not known:
        return "The judges gave no usable verdict."
    lowest = min(known, key=known.__getitem__)
    return f"Of {criteria}, the lowest pass rate is {known[lowest]:.0%}, on {lowest}."


def overview(found: Sequence[Measurement]) -> Table:
    """A row for each criterion."""
    against, checked = bool(found[0].baseline), any(each.checked for each in found)
    header = [
        "criterion",
        "outputs",
        "raw",
        "corrected",
        *["change"] * against,
        *["check"] * checked,
    ]
    rows = [
        [
            *(
                each.criterion,
                f"{len(each.now.votes):,}",
                percent(each.raw),
                percent(each.corrected),
            ),
            *[points(each.change)] * against,
            *["passed" * each.checked if each.passed else "failed"] * checked,
        ]
        for each in found
    ]
    return Table("Pass rates, with 95% intervals", header, rows)


def tables(found: Measurement, most: int = 10, width: int = 200) -> Iterator[Table]:
    """The rates first. Those after it hold users' text: `most` rows, cut to `width` characters."""
    old = found.baseline
    rates: list[list[str]] = []
    for side in filter(None, (old, found.now)):
        # Rates that are corrected in two ways could rank the sides against the paired change.
        corrected = percent(side.corrected) if side.method == found.now.method else "none"
        rates.append([side.file, f"{len(side.votes):,}", percent(side.raw), corrected])
    if old:
        corrected = points(found.change) if found.now.judge.can_correct else "none"
        rates.append(["change", f"{len(found.pairs):,}", points(found.raw_change), corrected])
    yield Table("Pass rates, with 95% intervals", ["", "outputs", "raw", "corrected"], rates)
    if any(each.clause for each in found.clauses):
        rows = [
            [f"{c.before:,}", f"{len(c.ids):,}", c.clause or NO_CLAUSE]
            if old
            else [f"{len(c.ids):,}", c.clause or NO_CLAUSE, ", ".join(c.ids[:3])]
            for c in found.clauses
        ]
        header = ["before", "after", "clause"] if old else ["failed", "clause", "such as"]
        yield _listed("Failures by clause", header, rows, most, width)
    for flips, words, why in (
        (found.worse, "from pass to fail", "why it fails"),
        (found.better, "from fail to pass", "why the old one failed"),
    ):
        if flips:
            rows = [[flip.after.id, flip.after.output, flip.reason] for flip in flips]
            title = f"{plural(len(flips), 'output')} went {words}"
            yield _listed(title, ["id", "new output", why], rows, most, width)


def markdown(measurements: Sequence[Measurement]) -> str:
    """GitHub's flavour. Users' text is in code spans, where it cannot link, mention or format."""
    parts: list[str] = []
    if len(measurements) > 1:
        every = overview(measurements)
        named = [[_code(name), *figures] for name, *figures in every.rows]
        parts += [_prose(overall(measurements)), _grid(every.header, named)]
    for found in measurements:
        verdict = ": passed" * found.checked if found.passed else ": failed"
        parts += [f"### {_code(found.criterion)}{verdict}", _prose(found.answer)]
        parts += (f"**Failed:** {_prose(each)}" for each in found.shortfalls)
        rates, *details = tables(found)
        shown = [[_code(name), *figures] for name, *figures in rates.rows]
        parts += [f"{rates.title}:", _grid(rates.header, shown)]
        for table in details:
            grid = _grid(table.header, [[_code(cell) for cell in row] for row in table.rows])
            parts.append(f"<details><summary>{table.title}</summary>\n\n{grid}\n\n</details>")
        parts += (f"**Warning:** {_prose(each)}" for each in found.warnings)
        parts += map(_prose, found.notes)
    return "\n\n".join(parts) + "\n"


def _listed(
    title: str, header: Sequence[str], rows: Sequence[Sequence[str]], most: int, width: int
) -> Table:
    def short(text: str) -> str:
        text = " ".join(text.split())
        return text if len(text) <= width else f"{text[:width]}…"

    more = f" (the first {most}; --json has all)" * (len(rows) > most)
    return Table(title + more, header, [list(map(short, row)) for row in rows[:most]])


def _grid(header: Sequence[str], rows: Sequence[Sequence[str]]) -> str:
    lines = [header, ["---"] * len(header), *rows]
    cells = ([cell.replace("|", "\\|") for cell in line] for line in lines)
    return "\n".join(f"| {' | '.join(line)} |" for line in cells)


def _code(text: str) -> str:
    text = printable(" ".join(text.split()))
    if not text or text.replace(",", "").isdigit():
        return text
    fence = "`" * (1 + max(map(len, re.findall("`+", text)), default=0))
    return f"{fence} {text} {fence}" if "`" in text else f"`{text}`"


def _prose(text: str) -> str:
    """Our sentences quote file names, ids and errors, so a word that could act becomes code."""

    def safe(found: re.Match[str]) -> str:
        if found[1]:
            return _code(found[1]) + found[2]
        return _code(found[0]) if _ACTS.search(found[0]) else found[0]

    return re.sub(r"`([^`]+)`([.,:]?)(?!\S)|\S+", safe, printable(" ".join(text.split())))
