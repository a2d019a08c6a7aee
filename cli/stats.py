"""`rart labels stats`."""

from collections.abc import Mapping
from typing import Any

import click

from .shared import command, folder, json_option, project


@click.command()
@json_option
def stats(as_json: bool) -> None:
    """Count the labels, measure rater agreement, and find near-duplicates across splits."""
    from ..data.benchmark import load_ties, stored_rows
    from ..lifecycle.labelling.stats import describe
    from .output import print_json, say, warn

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
        say("There are no labels yet. Add some with `rart labels add FILE`.")
    for name, counts in found.items():
        _show(name, counts)
        if name not in guidelines:
            warn(f"`{name}` has no guideline. Write guidelines/{name}.md.")
        say()
    return None


def how_to_settle() -> str:
    from ..data.benchmark import TIES

    return f"Settle them: {command('review', folder() / TIES)}"


def _show(name: str, found: Mapping[str, Any]) -> None:
    from ..lifecycle.labelling.stats import TYPICAL_RATE
    from .output import say, table, warn

    say(f"{name}: {found['n']} rows in {found['groups']} groups", "bold")
    parts = found["splits"] | {f"source: {s or 'none'}": n for s, n in found["by_source"].items()}
    table(["", *found["labels"]], ([part, *n.values()] for part, n in parts.items()))
    if margins := [f"±{m:.2f} for {metric}" for metric, m in found["margins"].items() if m]:
        say(f"On the test split, a rate of {TYPICAL_RATE} is known to {', '.join(margins)}.")
    raters = found["agreement"]
    if rated := raters["items"]:
        say(f"The raters agree on {found['unanimous']} of {rated} rows with several ratings.")
    if raters["fleiss_kappa"] is not None:
        say(
            f"Fleiss' kappa {raters['fleiss_kappa']:.3f}, "
            f"Krippendorff's alpha {raters['krippendorff_alpha']:.3f}, "
            f"{raters['pairwise']:.1%} of pairs agree."
        )
    if found["ties"]:
        say(f"{found['ties']} row(s) tie, and have no label yet. {how_to_settle()}")
    if (models := found["model_labels"])["n"]:
        say(f"A model labelled {models['n']} more. {models['train']} train, and none measures.")
    if bare := found["fails_without_rationale"]:
        which = {"binary": "FAIL row(s)", "graded": "row(s) under the top grade"}
        rows = which.get(found["scale"], "row(s)")
        warn(f"{bare} {rows} have no rationale, and count in the label metrics only.")
    if near := found["near_duplicates"]:
        pair = " and ".join(f"`{row}` ({split})" for split, row in near[0].items())
        warn(f"{len(near)} row(s) nearly repeat one in another split, such as {pair}.")
    if splits := ", ".join(found["too_few"]):
        rows = "PASS or FAIL rows" if found["scale"] == "binary" else "rows with different labels"
        warn(f"There are too few {rows} to measure a judge in: {splits}. Add more labels.")
