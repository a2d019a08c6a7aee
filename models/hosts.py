"""Where each role's calls go, and so the rows that they carry."""

from collections.abc import Iterable
from dataclasses import dataclass
from urllib.parse import urlsplit

from ..data.models import Models, ModelSettings, RoleName
from ..data.profiles import prefix
from .routes import idle_client


@dataclass(frozen=True)
class Destination:
    role: str
    model: str
    host: str

    def __str__(self) -> str:
        return f"The {self.role} is `{self.model}`, on {self.host}."


def destinations(models: Models, roles: Iterable[RoleName]) -> list[Destination]:
    """Each role's model and host. It needs no key, and calls nothing."""
    found: dict[str, ModelSettings] = {role: models.for_role(role) for role in roles}
    if "meta_judge" in found and models.test_meta_judge:
        found["test_meta_judge"] = models.under(models.test_meta_judge)
    return [Destination(role, own.name, host(own)) for role, own in found.items()]


def host(settings: ModelSettings) -> str:
    """The host and port, also where a variable of the environment moves a provider's address."""
    if settings.embedded:
        return "this machine"
    url: str | None = settings.base_url or getattr(idle_client(settings), "base_url", None)
    if url:
        return urlsplit(url).netloc.rpartition("@")[2]
    return f"the host that is set up for `{prefix(settings.name) or settings.name}`"
