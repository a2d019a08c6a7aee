"""`rart gate` and `rart serve`, and the options that say which gate to run."""

import os
from collections.abc import Callable
from dataclasses import dataclass, replace
from pathlib import Path
from typing import TYPE_CHECKING, Any, TypeVar

import click

from ..data.errors import InputError
from ..data.progress import note
from .options import (
    FILE,
    NEW_FILE,
    PORT,
    POSITIVE,
    SOURCE,
    allow_missing_option,
    api_key_option,
    base_url_option,
    command,
    criteria_option,
    folder,
    host_option,
    json_option,
    max_calls_option,
    overridden,
    project,
    reading_options,
    settings_and_cache,
    workspace,
)
from .output import print_json, say, show_usage, table

if TYPE_CHECKING:
    from ..data.readers.read_options import ReadOptions
    from ..data.settings import Settings
    from ..lifecycle.serving.bulk import Gated
    from ..programs.gate_spec import GateSpec, Writer

Command = TypeVar("Command", bound=Callable[..., Any])

_OPTIONS = [
    click.option(
        "--retries",
        type=click.IntRange(0, 50),
        help="How many times to revise a failing output. The default is 3; with 0 it is just "
        "dropped.",
    ),
    criteria_option,
    click.option(
        "--frozen", type=FILE, multiple=True, help="A json export, in place of approved versions."
    ),
    click.option(
        "--generator", metavar="FILE", help="The generator's instruction, or FILE.py:FUNCTION."
    ),
    allow_missing_option,
    base_url_option,
    api_key_option,
    click.option(
        "--concurrency",
        type=POSITIVE,
        help="Requests at once, in place of the number in rart.toml.",
    ),
    click.option(
        "--requests-per-minute",
        type=POSITIVE,
        help="A rate limit, in place of the one in rart.toml.",
    ),
]


def gate_options(command: Command) -> Command:
    """They arrive as keywords, which `GateOptions` takes."""
    for option in reversed(_OPTIONS):
        command = option(command)
    return command


@dataclass(frozen=True)
class GateOptions:
    retries: int | None = None
    criteria: tuple[str, ...] = ()
    frozen: tuple[Path, ...] = ()
    generator: str | None = None
    allow_missing: tuple[str, ...] = ()
    base_url: str | None = None
    api_key_env: str | None = None
    concurrency: int | None = None
    requests_per_minute: int | None = None

    def source(self) -> Callable[[], "GateSpec"]:
        """A function that gives the gate with the versions that are approved when it is called."""
        if self.frozen:
            spec = self._from_exports()
            return lambda: spec
        opened = project()
        settings = self._over(opened.settings)
        writer = self._writer(settings)
        from ..lifecycle.serving.approved_gate import ApprovedGate

        return ApprovedGate(workspace(opened), settings, writer, self.allow_missing, self.criteria)

    def _from_exports(self) -> "GateSpec":
        from ..data.benchmark import labelled_fields
        from ..programs.frozen import FrozenJudge, Origin, exports_by_criterion
        from ..programs.gate_spec import GateSpec
        from ..programs.intake import Expected

        if self.criteria:
            raise InputError("Give --frozen or --criterion, not both.")
        paths = exports_by_criterion(self.frozen)
        judges = {name: FrozenJudge.load(path) for name, path in paths.items()}
        if len(names := {judge.model for judge in judges.values()}) > 1:
            raise InputError(
                f"These exports were measured on different models ({', '.join(sorted(names))}), "
                "and a gate has one judge model. Run a gate for each."
            )
        expected: dict[str, Expected] = {}
        origins = {name: Origin.load(path) for name, path in paths.items()}
        for name, origin in origins.items():
            found = Expected.of_export(judges[name].shape, origin)
            # For an export that names no fields, the labels stand in.
            fields = found.fields or labelled_fields(folder() / "labels.jsonl", name)
            expected[name] = replace(found, fields=fields)
        settings, cache = settings_and_cache()
        settings = self._over(settings, names.pop())
        return GateSpec(
            root=folder(),
            cache=cache,
            models=settings.model,
            settings=settings.gate,
            judges=judges,
            versions={n: origins[n].version or judge.digest[:12] for n, judge in judges.items()},
            writer=self._writer(settings),
            expected=expected,
            habits={**settings.labels.map},
            allowed=self.allow_missing,
        )

    def _over(self, settings: "Settings", default_model: str | None = None) -> "Settings":
        names = ("base_url", "api_key_env", "concurrency", "requests_per_minute")
        flags = {name: getattr(self, name) for name in names}
        if "name" not in settings.model.model_fields_set | settings.model.judge.model_fields_set:
            flags["name"] = default_model
        settings = overridden(settings, "judge", flags)
        retries = {} if self.retries is None else {"retries": self.retries}
        return settings.model_copy(update={"gate": settings.gate.model_copy(update=retries)})

    def _writer(self, settings: "Settings") -> "Writer":
        from ..programs.gate_spec import Writer

        if self.generator:
            return Writer.read(self.generator, Path())
        return Writer.read(settings.gate.generator, folder())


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
@max_calls_option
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
    from ..lifecycle.serving.bulk import gate_file, local_engine
    from ..lifecycle.serving.ray_engine import RayEngine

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
    if errors := summary.outcomes["error"]:
        such = f"{errors:,} item(s) ended in error and are not served, such as "
        such += f"{str(summary.first_error).rstrip('.')}. A rerun asks again for those alone."
        note(f"rart: {summary.stopped or such}")
    return 3 if errors else 0


def _show(summary: "Gated") -> None:

    served, revised = (summary.outcomes[name] for name in ("served", "revised"))
    say(
        f"{served + revised:,} of {summary.n:,} item(s) passed the gate: "
        f"{served:,} at once, and {revised:,} after revision."
    )
    table(
        ["outcome", "items", "share"],
        ([name, f"{n:,}", f"{n / summary.n:.1%}"] for name, n in summary.outcomes.items()),
    )
    table(
        ["criterion", "version", "failed first attempts", "all failed attempts"],
        (
            [name, c.version, c.first_attempt_failures, c.failures]
            for name, c in summary.criteria.items()
        ),
    )
    if summary.rules:
        table(["rule", "times broken"], summary.rules.items())
    show_usage(summary.usage)
    if (rate := summary.first_attempt_pass_rate) is not None:
        say(f"First-attempt pass rate: {rate:.1%}")
    say(f"Results: {summary.out}")
    say(f"To have people check the judge: {command('monitor', 'sample', summary.out)}")


@click.command()
@host_option
@click.option("--port", type=PORT, default=8321, show_default=True, help="The port to listen on.")
@gate_options
@click.option(
    "--max-requests",
    type=POSITIVE,
    default=256,
    show_default=True,
    help="With this many items in progress, further requests get a 429.",
)
@click.option("--out", type=NEW_FILE, help="Append each result to this JSON Lines file.")
def serve(host: str, port: int, max_requests: int, out: Path | None, **options: Any) -> None:
    """Run the gate as an HTTP service.

    If RART_TOKEN is set, each request must send it as a bearer token. It must be set if other
    machines can reach --host.
    """
    from ..lifecycle.serving.reloading_gate import ReloadingGate
    from ..web.gate_service import gate_service
    from ..web.guards import is_loopback, listen, run_server

    token = os.environ.get("RART_TOKEN", "").strip() or None
    if not token and not is_loopback(host):
        raise InputError(
            f"Others can reach `{host}`. Set RART_TOKEN to a secret for clients to send."
        )
    with ReloadingGate(GateOptions(**options).source(), out) as live:
        listener, url = listen(host, port)
        note(f"The gate is at {url}, with {live.spec.described}. See {url}/openapi.json")
        run_server(gate_service(live, token, max_requests), listener)
