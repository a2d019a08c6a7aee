"""The options that say which gate to run, for the commands that run one."""

from collections.abc import Callable
from dataclasses import dataclass, replace
from pathlib import Path
from typing import TYPE_CHECKING, Any, TypeVar

import click

from ..data.errors import InputError
from .model_options import overridden, settings_and_cache
from .shared import FILE, POSITIVE, folder, project, workspace

if TYPE_CHECKING:
    from ..data.settings import Settings
    from ..programs.gate_spec import GateSpec, Writer

Command = TypeVar("Command", bound=Callable[..., Any])

allow_missing_option = click.option(
    "--allow-missing",
    metavar="FIELD",
    multiple=True,
    help="Take items that lack this: output, context, context.KEY or a rule's field.",
)
_OPTIONS = [
    click.option(
        "--retries",
        type=click.IntRange(0, 50),
        help="How many times to revise a failing output. The default is 3; with 0 it is just "
        "dropped.",
    ),
    click.option(
        "--criterion",
        "criteria",
        multiple=True,
        help="Use only this criterion. May be repeated. By default, all.",
    ),
    click.option(
        "--frozen", type=FILE, multiple=True, help="A json export, in place of approved versions."
    ),
    click.option(
        "--generator", metavar="FILE", help="The generator's instruction, or FILE.py:FUNCTION."
    ),
    allow_missing_option,
    click.option("--base-url", help="The model's server, in place of the one in rart.toml."),
    click.option(
        "--api-key-env",
        metavar="NAME",
        help="The environment variable that holds the key, in place of the one in rart.toml.",
    ),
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
        from ..data.context_fields import labelled_fields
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
        for name, path in paths.items():
            found = Expected.of_export(judges[name].shape, path)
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
            versions={n: Origin.load(p).version or judges[n].digest[:12] for n, p in paths.items()},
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
