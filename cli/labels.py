"""`rart labels`."""

from collections import Counter
from dataclasses import asdict
from pathlib import Path
from typing import TYPE_CHECKING

import click

from ..data.errors import InputError, suggest
from ..data.progress import note
from .options import (
    NEW_FILE,
    POSITIVE,
    SOURCE,
    command,
    criteria_option,
    folder,
    json_option,
    project,
    reading_options,
    workspace,
)
from .output import clipped, print_json, say, table, warn

if TYPE_CHECKING:
    from ..data.benchmark import Merge
    from ..data.readers.answers import Answer
    from ..data.readers.read_options import ReadOptions
    from ..data.scales import Words
    from ..lifecycle.labelling.stats import Stats

_LISTED = 5
_SHOWN = 500
_WHY = {
    "varied": "typical of different kinds of output",
    "unsure": "that the judge is unsure of",
    "uncovered": "that no clause covers",
    "random": "drawn at random, which may be test rows",
}
_UNUSED_LISTED = 5


@click.group()
def labels() -> None:
    """Import people's labels, count them, and find what to rate next."""


@labels.command()
@click.argument("files", metavar="FILE...", nargs=-1, required=True, type=SOURCE)
@click.option(
    "--criterion",
    "criteria",
    metavar="NAME[=COLUMN]",
    multiple=True,
    help="A criterion to read, with the column of its labels if it has its own. May be repeated. "
    "Rows that name another are skipped.",
)
@click.option("--source", help="The source of rows that name none, such as production or model.")
@click.option(
    "--model-labels",
    is_flag=True,
    help="Also take the labels that a model or a script gave. They train, and measure nothing.",
)
@click.option(
    "--api-labels", is_flag=True, help="Take scores that came through a tool's API as people's."
)
@click.option("--relabel", is_flag=True, help="Let these labels replace stored ones.")
@click.option("--widen", is_flag=True, help="Add newly mapped columns to stored rows' contexts.")
@reading_options(labels=True)
@json_option
def add(
    files: tuple[Path, ...],
    criteria: tuple[str, ...],
    source: str | None,
    model_labels: bool,
    api_labels: bool,
    relabel: bool,
    widen: bool,
    reading: "ReadOptions",
    as_json: bool,
) -> None:
    """Merge labels into labels.jsonl.

    FILE is CSV, Excel, JSON, JSON Lines or Parquet, from you or from Label Studio, Argilla, Ragas,
    promptfoo, LangSmith, Langfuse or Phoenix; or hf:OWNER/NAME; or
    mlflow:EXPERIMENT. Conflicts overwrite nothing, and ties wait in ties.jsonl.
    """
    from ..data.benchmark import add_labels
    from ..data.readers.sheets import SHEETS, read_labels, remember
    from ..data.readers.unused_columns import cautions, unseen_columns
    from ..data.rows import MODEL
    from ..data.scales import FAIL

    opened = project()
    reading.model_labels, reading.api_labels = model_labels or source == MODEL, api_labels
    read = [read_labels(opened, file, reading, _asked(criteria), source) for file in files]
    incoming = [found for answers, _ in read for found in answers]
    merge = add_labels(opened, incoming, relabel=relabel, widen=widen)
    if remember(opened, {name: each for _, layouts in read for name, each in layouts.items()}):
        note(f"The columns are kept in {SHEETS}, so the next such sheet needs no flags.")
    known = opened.guidelines()
    for name in sorted({found.row.criterion for found in incoming} - known.keys()):
        note(
            f"`{name}` has no guideline yet.{suggest(name, known)} Write guidelines/{name}.md, "
            f"or run `{command('labels', 'draft', name)}`."
        )
    rows = [found.row for found in incoming]
    # A row with a fault shows the most: which value was taken for bad, and the rationale.
    example = max(rows, key=lambda r: (bool(r.context), r.explained, r.label == FAIL))
    unseen = unseen_columns(rows, reading)
    for caution in cautions(rows, reading):
        note(caution)
    if as_json:
        shown = {
            "example": example.model_dump(include={"id", "context", "output", "label", "rationale"})
        }
        return print_json(vars(merge) | {"skipped": reading.skipped, "unseen": [*unseen]} | shown)
    show_merge(merge)
    if len(counts := Counter(name for _, name in dict.fromkeys(row.key for row in rows))) > 1:
        say(f"Read {', '.join(f'{count} for `{name}`' for name, count in counts.items())}.")
    for cause, count in reading.skipped.items():
        say(f"Skipped {count} row(s): {cause}.")
    _show_as_judged(example)
    return None


def _asked(criteria: tuple[str, ...]) -> dict[str, str | None]:
    from ..data.rows import normal_name

    asked: dict[str, str | None] = {}
    for given in criteria:
        name, has_column, column = map(normal_name, given.partition("="))
        if not name or (has_column and not column):
            raise InputError(f"--criterion {given}: write NAME or NAME=COLUMN.")
        if asked.setdefault(name, column or None) != (column or None):
            raise InputError(f"--criterion {name} is given twice. Give it one column.")
    return asked


def _show_as_judged(row: "Answer") -> None:
    from ..data.files import to_json

    say(f"\nThis is how the judge will see row `{row.id}`:")
    for name, value in row.inputs.items():
        name = name.title() if row.rart_shape.inputs.usual else name
        if (over := len(text := to_json(value)) - 2 * _SHOWN) > 0:
            text = f"{text[:_SHOWN]} [{over:,} more characters] {text[-_SHOWN:]}"
        say(f"  {name}: {text}")
    written = row.rart_written
    is_other = written and written.word != row.label.casefold() and not row.ratings
    origin = f", from `{written.word}` in `{written.column}`" if written and is_other else ""
    say(f"Its label for `{row.criterion}` is {row.label}{origin}.")
    if row.rationale:
        say(f"Its rationale, which the judge will not see: {to_json(clipped(row.rationale))}")


def show_merge(merge: "Merge") -> None:

    say(
        f"Added {merge.added} row(s); {merge.updated} updated, {merge.unchanged} were there "
        f"already, {len(merge.conflicts)} conflict, {len(merge.ties)} tie."
    )
    for fault in merge.conflicts[:_LISTED] + merge.ties[:_LISTED]:
        warn(fault)
    if merge.conflicts:
        say("These changed no label; --json lists all. `labels add --relabel` replaces labels.")
    if merge.ties:
        say(f"Tied rows are kept, with no label yet. {how_to_settle()}")


@labels.command()
@json_option
def stats(as_json: bool) -> None:
    """Count the labels, measure rater agreement, and find near-duplicates across splits."""
    from ..data.benchmark import load_ties, stored_rows
    from ..lifecycle.labelling.stats import describe

    opened = project()
    rows, guidelines = stored_rows(opened), opened.guidelines()
    ties = load_ties(opened, rows)
    found = {
        name: describe(
            [row for row in rows if row.criterion == name],
            opened.shape(name).scale,
            [row for row in ties if row.criterion == name],
        )
        for name in sorted({row.criterion for row in (*rows, *ties)} | guidelines.keys())
    }
    if as_json:
        return print_json({"criteria": found})
    if not found:
        return say("There are no labels yet. Add some with `rart labels add FILE`.")
    thin = ", ".join(name for name, counts in found.items() if counts.too_few)
    enough = f"too few to measure a judge of {thin}" if thin else "enough to measure each judge"
    say(f"People have labelled {sum(counts.n for counts in found.values())} row(s): {enough}.\n")
    for name, counts in found.items():
        _show_stats(name, counts, opened.shape(name).scale.words)
        if name not in guidelines:
            warn(f"`{name}` has no guideline. Write guidelines/{name}.md.")
        say()
    return None


def how_to_settle() -> str:
    from ..data.benchmark import TIES

    return f"Settle them: {command('review', folder() / TIES)}"


def _show_stats(name: str, found: "Stats", words: "Words") -> None:
    from ..lifecycle.labelling.stats import TYPICAL_RATE

    say(f"{name}: {found.n} rows in {found.groups} groups", "bold")
    parts = dict(found.splits) | {f"source: {s or 'none'}": n for s, n in found.by_source.items()}
    table(["", *found.labels], ([part, *n.values()] for part, n in parts.items()))
    if margins := [f"±{m:.2f} for {metric}" for metric, m in found.margins.items() if m]:
        say(f"On the test split, a rate of {TYPICAL_RATE} is known to {', '.join(margins)}.")
    raters = found.agreement
    if rated := raters.items:
        say(f"The raters agree on {found.unanimous} of {rated} rows with several ratings.")
    if raters.fleiss_kappa is not None:
        say(
            f"Fleiss' kappa {raters.fleiss_kappa:.3f}, "
            f"Krippendorff's alpha {raters.krippendorff_alpha:.3f}, "
            f"{raters.pairwise:.1%} of pairs agree."
        )
    if found.ties:
        say(f"{found.ties} row(s) tie, and have no label yet. {how_to_settle()}")
    if (models := found.model_labels).n:
        say(f"A model labelled {models.n} more. {models.train} train, and none measures.")
    if bare := found.fails_without_rationale:
        warn(f"{bare} {words.faulty_rows} have no rationale, and count in the label metrics only.")
    if near := found.near_duplicates:
        pair = " and ".join(f"`{row}` ({split})" for split, row in near[0].items())
        warn(f"{len(near)} row(s) nearly repeat one in another split, such as {pair}.")
    if splits := ", ".join(found.too_few):
        rows = words.varied_rows
        warn(f"There are too few {rows} to measure a judge in: {splits}. Add more labels.")


@labels.command()
@click.argument("items", type=SOURCE)
@click.option(
    "--count",
    type=click.IntRange(1, 1000),
    default=40,
    show_default=True,
    help="How many items to rate.",
)
@click.option(
    "--out", type=NEW_FILE, default="picked.jsonl", show_default=True, help="The file to rate."
)
@criteria_option
@click.option(
    "--random",
    "random_share",
    metavar="SHARE",
    type=click.FloatRange(0, 1),
    default=0.0,
    help="The share of --count to draw at random, such as 0.3. Only these can be test rows.",
)
@click.option(
    "--judge-rows",
    type=click.IntRange(min=0),
    help="How many items to ask the judge about. By default five for each pick; 0 calls no model.",
)
@click.option("--seed", type=int, default=0, help="Another random seed picks other rows.")
@reading_options()
@json_option
def pick(
    items: Path,
    count: int,
    out: Path,
    criteria: tuple[str, ...],
    random_share: float,
    judge_rows: int | None,
    seed: int,
    reading: "ReadOptions",
    as_json: bool,
) -> None:
    """Pick the unlabelled outputs that are most worth rating next.

    ITEMS is a file of outputs or traces, or mlflow:EXPERIMENT. The first picks are varied. Once
    there are labels and a guideline, they include rows that the judge is unsure of or that no
    clause covers. Picked rows are learned from, and never enter the test split.
    """
    from ..lifecycle.labelling.picking import pick_rows
    from ..models.ledger import Ledger

    if not 0 <= random_share <= 1:
        raise InputError("--random is a share from 0 to 1, such as 0.3.")
    space = workspace()
    with Ledger().open() as ledger:
        picks = pick_rows(
            space,
            items,
            out,
            reading,
            criteria,
            count,
            random_share=random_share,
            judged_rows=judge_rows,
            seed=seed,
        )
    if as_json:
        summary = {"picked": len(picks.why), "items": picks.items, "out": str(out)}
        details = {"why": picks.why, "left_out": picks.left_out, "criteria": picks.criteria}
        return print_json(summary | details | ledger.summary(["judge"]))
    say(f"Picked {len(picks.why)} of {picks.items:,} items, and wrote them to {out}.")
    counts = Counter(picks.why.values())
    for why, words in _WHY.items():
        if counts[why]:
            say(f"  {counts[why]} {words}")
    for cause, number in picks.left_out.items():
        say(f"Left out {number:,} item(s): {cause}.")
    if not counts["random"] and not any(row.split == "test" for row in space.benchmark):
        say(
            "Picked rows teach the judge, but cannot measure it. For that, rate random rows too: "
            "give --random 0.3, or --random 1 for a batch of them alone."
        )
    named = all("criterion" in row for row in picks.rows)
    usual = picks.criteria and set(picks.criteria) == space.project.guidelines().keys()
    names = [] if named or usual else picks.criteria or ["NAME"]
    flags = (word for name in names for word in ("--criterion", name))
    return say(f"Rate them: {command('review', out, *flags)}")


@labels.command()
@click.argument("criterion")
@click.option("--out", type=NEW_FILE, help="A new file. By default guidelines/CRITERION.md.")
@json_option
def draft(criterion: str, out: Path | None, as_json: bool) -> None:
    """Write a first guideline from the rationales, for you to edit.

    It reads no test row, and overwrites no file.
    """
    from ..data.project import drafted_file
    from ..data.rows import normal_name
    from ..lifecycle.labelling.drafting import draft_guideline
    from ..models.ledger import Ledger

    space, criterion = workspace(), normal_name(criterion)
    with Ledger().open() as ledger:
        made = draft_guideline(space, criterion, out)
    if as_json:
        return print_json(asdict(made) | {"path": str(made.path)} | ledger.summary(["reflector"]))
    say(f"Wrote {len(made.clauses)} clause(s) from {made.rationales} rationale(s) to {made.path}.")
    say(f"\n{made.text}")
    if made.unused:
        listed = ", ".join(made.unused[:_UNUSED_LISTED])
        warn(f"{len(made.unused)} rationale(s) led to no clause. See these rows: {listed}.")
    record = drafted_file(space.project, criterion)
    say(f"{record} lists the rows that were read, so that no tune is measured on them.")
    if out and made.path == out:
        say("If you use none of this draft, and made no other, remove that file.")
    return say(f"Read the draft and edit it. Then: {command('tune', criterion)}")


@labels.command()
@click.argument("criteria", metavar="[CRITERION]...", nargs=-1)
@click.option(
    "--count",
    type=click.IntRange(1, 10_000),
    default=40,
    show_default=True,
    help="How many cases to write for each criterion.",
)
@click.option(
    "--out",
    type=NEW_FILE,
    default="boundary.jsonl",
    show_default=True,
    help="The file to write the cases to.",
)
@click.option("--seed", type=int, default=0, help="Another random seed starts from other rows.")
@json_option
def boundary(criteria: tuple[str, ...], count: int, out: Path, seed: int, as_json: bool) -> int:
    """Have a model write borderline outputs, for people to rate."""
    from ..data.destinations import BATCH, check_destination
    from ..data.files import write_lines
    from ..data.readers.read_options import Record
    from ..lifecycle.labelling.boundary import boundary_cases, why_no_cases
    from ..models.ledger import Ledger

    space = workspace()
    check_destination(out, BATCH)
    cases: list[Record] = []
    left_out = Counter[str]()
    names = space.project.criteria(criteria)
    shapes = {name: space.project.shape(name) for name in names}
    rows = {name: [row for row in space.benchmark if row.criterion == name] for name in names}
    barred = {name: why for name in names if (why := why_no_cases(name, shapes[name], rows[name]))}
    for name, why in barred.items():
        if criteria or len(barred) == len(names):
            raise InputError(why)
        note(f"`{name}` is left out. {why}")
    with Ledger().open() as ledger:
        for name in (name for name in names if name not in barred):
            model, guideline = space.pool.model("generator"), space.project.guideline(name)
            made, causes = boundary_cases(
                model, name, guideline, rows[name], count, seed, shapes[name]
            )
            cases += made
            left_out.update(causes)
    for cause, times in left_out.most_common(5):
        note(f"{times} case(s) are left out: {cause}")
    if cases:
        write_lines(out, cases)
    if as_json:
        summary = {"cases": len(cases), "left_out": left_out.total(), "out": str(out)}
        print_json(summary | ledger.summary(["generator"]))
    elif cases:
        say(f"Wrote {len(cases)} case(s) with no label. Rate them: {command('review', out)}")
    return 0 if cases else 3


@labels.command()
@click.argument("criteria", metavar="[CRITERION]...", nargs=-1)
@click.option(
    "--out",
    type=NEW_FILE,
    default="audit.jsonl",
    show_default=True,
    help="The file to write the suspect rows to.",
)
@click.option(
    "--versions",
    type=POSITIVE,
    default=2,
    show_default=True,
    help="How many of the newest versions must all disagree with a label.",
)
@json_option
def audit(criteria: tuple[str, ...], out: Path, versions: int, as_json: bool) -> int:
    """List training and validation labels that the judge keeps disagreeing with."""
    from ..data.destinations import BATCH, check_destination
    from ..data.files import write_lines
    from ..lifecycle.labelling.audit import audit

    space = workspace()
    check_destination(out, BATCH)
    found = {name: audit(space, name, versions) for name in space.project.criteria(criteria)}
    if suspects := [row for rows, _ in found.values() for row in rows]:
        write_lines(out, suspects)
    if as_json:
        about = {name: about for name, (_, about) in found.items()}
        print_json({"criteria": about, "out": str(out) if suspects else None})
    else:
        for name, (_, about) in found.items():
            numbers = " and ".join(map(str, about["versions"]))
            say(f"{name}: {about['suspects']} of {about['rows']} differ from version {numbers}.")
        if suspects:
            say(f"Have them rated again: {command('review', out)}")
            say("Then add the ratings with `rart labels add --relabel`.")
    if errors := sum(about["errors"] for _, about in found.values()):
        note(f"rart: {errors} verdict(s) are in ERROR and left out. A rerun asks again for those.")
    return 3 if errors else 0
