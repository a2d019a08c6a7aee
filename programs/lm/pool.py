"""The models of a project, by role."""

from pathlib import Path
from typing import Any, Self

import dspy

from ...data.errors import InputError
from ...data.settings import Models, ModelSettings, RoleName
from .cache import Cache, CallCache
from .endpoint import Endpoint
from .local import LocalRoute, slots
from .loop import run
from .model import Model
from .routes import Route, catalogued, price, remote_route
from .weights import fingerprint

LOGPROBS = {"logprobs": True, "top_logprobs": 8}
_REASONING_TOKENS = 16_000


class ModelPool:
    """Roles that name one model share its endpoint and limits. Closing stops embedded models."""

    def __init__(
        self, settings: Models, root: Path, cache: Path | Cache, route: Route | None = None
    ) -> None:
        self._settings, self._root, self._route = settings, root, route
        self.cache = CallCache(cache) if isinstance(cache, Path) else cache
        self._endpoints: dict[str, Endpoint] = {}

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_: object) -> None:
        for endpoint in self._endpoints.values():
            run(endpoint.route.close())
        self.cache.close()

    def resume(self) -> None:
        """Try stopped endpoints again, as a service must."""
        for endpoint in list(self._endpoints.values()):
            endpoint.resume()

    def model(self, role: RoleName, settings: ModelSettings | None = None) -> Model:
        """A model in a role: by default, the one that the pool's settings give it."""
        settings = settings or self._settings.for_role(role)
        return self._model(role, settings, parameters(settings, role))

    def frozen(self, name: str, frozen_parameters: dict[str, Any]) -> Model:
        """The judge that a version froze, served from where the settings say."""
        settings = self._settings.for_role("judge")
        wanted = ModelSettings(name=name)
        if wanted.embedded and not settings.embedded:
            settings = wanted
        elif name != settings.name and _provider(name) != _provider(settings.name):
            raise InputError(
                f"This version was made for the model `{name}`, and rart.toml names "
                f"`{settings.name}`. Set [model.judge] back, or use a newer version."
            )
        return self._model("judge", settings.model_copy(update={"name": name}), frozen_parameters)

    def _model(self, role: str, settings: ModelSettings, options: dict[str, Any]) -> Model:
        if settings.embedded:
            settings = settings.model_copy(update={"concurrency": slots(settings)})
        place = settings.model_dump_json(exclude={"temperature", "max_tokens", "parameters"})
        if place not in self._endpoints:
            embedded = settings.embedded
            route = self._route or (
                LocalRoute(settings, self._root) if embedded else remote_route(settings)
            )
            self._endpoints[place] = Endpoint(route, settings, price(settings))
        lm = dspy.LM(settings.name)
        vars(lm)["kwargs"] = options
        served = fingerprint(settings.name, self._root) if settings.embedded else settings.base_url
        return Model(role, self._endpoints[place], lm, self.cache, served)


def parameters(settings: ModelSettings, role: RoleName) -> dict[str, Any]:
    """The generation options: the user's, over defaults that suit the kind of model."""
    profile = settings.abilities
    defaults: dict[str, Any] = {"temperature": 0.0, "max_tokens": 2048}
    if settings.embedded:
        defaults["max_tokens"] = 160 if profile.needs_help and role != "scorer" else 1024
    elif catalogued(settings).get("supports_reasoning"):
        # These refuse a temperature, and their hidden reasoning counts against the reply.
        defaults = {"max_tokens": _REASONING_TOKENS}
    if role == "judge" and profile.logprobs:
        defaults |= LOGPROBS
    own = settings.model_dump(include={"temperature", "max_tokens"}, exclude_none=True)
    options = defaults | own | settings.parameters
    if "temperature" not in defaults and _provider(settings.name) == "openai":
        # Exports pass these on as they are, and OpenAI's reasoning models know only this name.
        options.setdefault("max_completion_tokens", options.pop("max_tokens"))
    return options


def _provider(name: str) -> str:
    return name.partition("/")[0] if "/" in name or name == "local" else ""
