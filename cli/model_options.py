"""Models for the commands that work with no project folder."""

from collections.abc import Mapping
from pathlib import Path
from typing import TYPE_CHECKING, Any

from ..data.errors import InputError, explain
from .shared import folder, project

if TYPE_CHECKING:
    from ..data.settings import RoleName, Settings


def settings_and_cache() -> "tuple[Settings, Path]":
    """The project's, if the folder has a rart.toml, or else the defaults and the user's cache."""
    from ..data.project import user_cache
    from ..data.settings import Settings

    if (folder() / "rart.toml").exists():
        return (opened := project()).settings, opened.cache
    return Settings(), user_cache()


def overridden(settings: "Settings", role: "RoleName", flags: Mapping[str, object]) -> "Settings":
    """The flags that were given, in place of those keys of `[model]` and of the role's own."""
    from pydantic import ValidationError

    keys = settings.model_dump(exclude_unset=True, by_alias=True)
    given = {name: value for name, value in flags.items() if value}
    model: dict[str, Any] = keys.get("model", {})
    # Another role's own address and key are for its own provider, so it takes only the limits.
    limits = given.keys() & {"concurrency", "requests_per_minute"}
    model.get("generator", {}).update({name: given[name] for name in limits})
    model.get(role, {}).update(given)
    try:
        return settings.model_validate(keys | {"model": model | given})
    except ValidationError as error:
        raise InputError(f"{explain(error)}. Correct that option.") from None
