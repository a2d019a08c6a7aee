"""The models of a project, by role."""

from pathlib import Path
from typing import Any, Self

import dspy

from ..data.errors import InputError
from ..data.models import Models, ModelSettings, RoleName
from ..data.profiles import prefix
from .cache import Cache, CallCache
from .catalogue import price, profile
from .endpoint import Endpoint
from .faults import MOVE_JUDGE
from .local import LocalRoute, slots
from .loop import run
from .model import Model
from .routes import Route, host, remote_route
from .weights import fingerprint
from .wire import switched_off

LOGPROBS = {"logprobs": True, "top_logprobs": 8}
_REASONING_TOKENS = 16_000
_THINKING_OPTIONS = {"thinking", "reasoning", "reasoning_effort"}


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
        elif name != settings.name and prefix(name) != prefix(settings.name):
            raise InputError(
                f"This version was made for the model `{name}`, and rart.toml names "
                f"`{settings.name}`. Set [model.judge] back. Or measure and approve the same "
                f"rubric on the new model:\n{MOVE_JUDGE}"
            )
        return self._model("judge", settings.model_copy(update={"name": name}), frozen_parameters)

    def _model(self, role: str, settings: ModelSettings, options: dict[str, Any]) -> Model:
        if settings.embedded:
            settings = settings.model_copy(update={"concurrency": slots(settings)})
        off = switched_off(settings.profile)
        place = settings.model_dump_json(exclude={"temperature", "max_tokens", "parameters"})
        place += str(off)
        if place not in self._endpoints:
            embedded = settings.embedded
            route = self._route or (
                LocalRoute(settings, self._root) if embedded else remote_route(settings)
            )
            where = None if self._route else host(settings)
            self._endpoints[place] = Endpoint(route, settings, price(settings), where)
        lm = dspy.LM(settings.name)
        vars(lm)["kwargs"] = options
        served = fingerprint(settings.name, self._root) if settings.embedded else settings.base_url
        return Model(role, self._endpoints[place], lm, self.cache, [served, off] if off else served)


def parameters(settings: ModelSettings, role: RoleName) -> dict[str, Any]:
    """The generation options: the user's, over defaults that suit the kind of model."""
    able = profile(settings)
    defaults: dict[str, Any] = {"temperature": 0.0, "max_tokens": 2048}
    if settings.embedded:
        defaults["max_tokens"] = 160 if able.needs_help and role != "scorer" else 1024
    else:
        if role == "reflector":
            # It drafts a whole rubric in one reply.
            defaults["max_tokens"] = 4096
        if able.thinking:
            # Hidden reasoning counts against the reply.
            defaults["max_tokens"] = _REASONING_TOKENS
        if context := settings.profile.context_tokens:
            # A server refuses a request whose prompt and longest reply do not fit together.
            share = context // (2 if able.thinking else 4)
            defaults["max_tokens"] = min(defaults["max_tokens"], share)
    # Claude takes a temperature only until it is told to think.
    told_to_think = able.thinking and _THINKING_OPTIONS & settings.parameters.keys()
    if able.temperature is False or told_to_think:
        del defaults["temperature"]
    if role == "judge" and settings.abilities.logprobs:
        defaults |= LOGPROBS
    own = settings.model_dump(include={"temperature", "max_tokens"}, exclude_none=True)
    options = defaults | own | settings.parameters
    hosted_by_openai = prefix(settings.name) == "openai" and not settings.base_url
    if (able.thinking and hosted_by_openai) or "max_completion_tokens" in options:
        # Exports pass these on as they are, and OpenAI's reasoning models know only this name.
        options.setdefault("max_completion_tokens", options.pop("max_tokens"))
    return options
