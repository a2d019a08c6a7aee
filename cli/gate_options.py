"""The options that say which gate to run, for the commands that run one."""

from collections.abc import Callable
from dataclasses import dataclass
from pathlib import Path
from typing import TYPE_CHECKING, Any, TypeVar

import click

from ..data.errors import InputError, explain
from .shared import FILE, POSITIVE, folder, project, workspace

if TYPE_CHECKING:
    from ..data.settings import Settings
    from ..programs.recipe import Recipe, Writer

Command = TypeVar("Command", bound=Callable[..., Any])

_OPTIONS = [
    click.option("--retries", type=click.IntRange(min=0), help="The default is 3. 0 only filters."),
    click.option("--criterion", "criteria", multiple=True, help="By default, every criterion."),
    click.option(
        "--frozen", type=FILE, multiple=True, help="A json export, in place of approved versions."
    ),
    click.option(
        "--generator", metavar="FILE", help="The generator's instruction, or FILE.py:FUNCTION."
    ),
    click.option("--base-url", help="In place of the one in rart.toml, as are the next three."),
    click.option("--api-key-env", metavar="NAME"),
    click.option("--concurrency", type=POSITIVE),
    click.option("--requests-per-minute", type=POSITIVE),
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
    base_url: str | None = None
    api_key_env: str | None = None
    concurrency: int | None = None
    requests_per_minute: int | None = None

    def source(self) -> Callable[[], "Recipe"]:
        """A function that gives the gate with the versions that are approved when it is called."""
        if self.frozen:
            recipe = self._from_exports()
            return lambda: recipe
        opened = project()
        settings = self._over(opened.settings)
        writer, space = self._writer(settings), workspace(opened)
        needed = opened.criteria(self.criteria)
        from ..experiments.live import approved_recipe, approved_versions

        def current() -> "Recipe":
            new = [] if self.criteria else [n for n in opened.guidelines() if n not in needed]
            needed.extend(approved_versions(space, new))
            return approved_recipe(space, settings, writer, needed)

        return current

    def _from_exports(self) -> "Recipe":
        from ..data.settings import Settings
        from ..programs.frozen import FrozenJudge, Origin, exports_by_criterion
        from ..programs.lm.cache import user_cache
        from ..programs.recipe import Recipe

        if self.criteria:
            raise InputError("Give --frozen or --criterion, not both.")
        paths = exports_by_criterion(self.frozen)
        judges = {name: FrozenJudge.load(path) for name, path in paths.items()}
        if len(names := {judge.model for judge in judges.values()}) > 1:
            raise InputError(
                f"These exports were measured on different models ({', '.join(sorted(names))}), "
                "and a gate has one judge model. Run a gate for each."
            )
        opened = project() if (folder() / "rart.toml").exists() else None
        settings = self._over(opened.settings if opened else Settings(), names.pop())
        return Recipe(
            root=folder(),
            cache=opened.cache if opened else user_cache(),
            models=settings.model,
            settings=settings.gate,
            judges=judges,
            versions={n: Origin.load(p).version or judges[n].digest[:12] for n, p in paths.items()},
            writer=self._writer(settings),
        )

    def _over(self, settings: "Settings", default_model: str | None = None) -> "Settings":
        from pydantic import ValidationError

        keys = settings.model_dump(exclude_unset=True, by_alias=True)
        names = ("base_url", "api_key_env", "concurrency", "requests_per_minute")
        given = {name: value for name in names if (value := getattr(self, name))}
        model: dict[str, Any] = keys.get("model", {})
        for role in ("judge", "generator"):
            # An address or a key that one role has for itself is for that role's provider.
            model.get(role, {}).update({k: v for k, v in given.items() if k in names[2:]})
        model.get("judge", {}).update(given)
        keys["model"] = ({"name": default_model} if default_model else {}) | model | given
        if self.retries is not None:
            keys["gate"] = keys.get("gate", {}) | {"retries": self.retries}
        try:
            return settings.model_validate(keys)
        except ValidationError as error:
            raise InputError(f"{explain(error)}. Correct that option.") from None

    def _writer(self, settings: "Settings") -> "Writer":
        from ..programs.recipe import Writer

        if self.generator:
            return Writer.read(self.generator, Path())
        return Writer.read(settings.gate.generator, folder())
