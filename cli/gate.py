"""`rart gate`."""

from collections.abc import Mapping
from pathlib import Path
from typing import TYPE_CHECKING, Any

import click

from ..data.errors import InputError
from .gate_options import GateOptions, gate_options
from .read_options import SOURCE, reading_options
from .shared import NEW_FILE, POSITIVE, json_option

if TYPE_CHECKING:
    from ..data.readers.read_options import ReadOptions


@click.command()
@click.argument("items", type=SOURCE)
@click.option("--out", type=NEW_FILE, required=True, help="The results, as JSON Lines.")
@gate_options
@click.option(
    "--engine",
    type=click.Choice(["local", "ray"]),
    default="local",
    show_default=True,
    help="Run in this process, or on Ray.",
)
@click.option("--workers", type=POSITIVE, help="Ray's workers. By default, one for each CPU.")
@click.option("--max-calls", type=POSITIVE, help="Stop after this many model calls.")
@click.option("--restart", is_flag=True, help="Replace the results that --out holds.")
@reading_options()
@json_option
def gate(
    items: Path,
    out: Path,
    engine: str,
    workers: int | None,
    max_calls: int | None,
    restart: bool,
    reading: "ReadOptions",
    as_json: bool,
    **options: Any,
) -> int:
    """Judge each output in a file, and revise or drop those that fail.

    Run again, it goes on where it stopped, and retries the items that ended in error.
    """
    from ..data.progress import note
    from ..lifecycle.serving.bulk import gate_file, local_engine
    from ..lifecycle.serving.ray_engine import RayEngine
    from .output import print_json

    if engine == "ray" and max_calls:
        raise InputError("--max-calls cannot be held over Ray's workers. Leave one of them out.")
    if engine == "local" and workers:
        raise InputError("--workers is for --engine ray. Use --concurrency, or add that.")
    chosen = RayEngine(workers) if engine == "ray" else local_engine
    spec = GateOptions(**options).source()()
    summary = gate_file(
        spec, items, out, engine=chosen, restart=restart, max_calls=max_calls, reading=reading
    )
    if as_json:
        print_json(summary)
    else:
        _show(summary)
    if errors := summary["outcomes"]["error"]:
        such = f"{errors:,} item(s) ended in error and are not served, such as "
        such += f"{summary['first_error'].rstrip('.')}. A rerun asks again for those alone."
        note(f"rart: {summary['stopped'] or such}")
    return 3 if errors else 0


def _show(summary: Mapping[str, Any]) -> None:
    from .output import say, show_usage, table

    served, revised = (summary["outcomes"][name] for name in ("served", "revised"))
    say(
        f"{served + revised:,} of {summary['n']:,} item(s) passed the gate: "
        f"{served:,} at once, and {revised:,} after revision."
    )
    table(
        ["outcome", "items", "share"],
        ([name, f"{n:,}", f"{n / summary['n']:.1%}"] for name, n in summary["outcomes"].items()),
    )
    table(
        ["criterion", "version", "failed first attempts", "all failed attempts"],
        (
            [name, c["version"], c["first_attempt_failures"], c["failures"]]
            for name, c in summary["criteria"].items()
        ),
    )
    if summary["rules"]:
        table(["rule", "times broken"], summary["rules"].items())
    show_usage(summary["usage"])
    if (rate := summary["first_attempt_pass_rate"]) is not None:
        say(f"First-attempt pass rate: {rate:.1%}")
    say(f"Results: {summary['out']}")
