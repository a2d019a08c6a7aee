"""What a model can do. Prompts and requests go by this, and never by a model's name."""

import re
from typing import Literal

from pydantic import Field

from .section import Section


class Profile(Section):
    """The `[model.profile]` table. None leaves a key to what the provider's catalogue says.

    `help` is how much a model's prompts must do for it: with `some` or `much` they are short,
    ask one thing at a time, and narrow the reply.
    """

    logprobs: bool = False
    json_schema: bool = True
    thinking: bool | None = None
    context_tokens: int | None = Field(default=None, ge=256)
    help: Literal["none", "some", "much"] = "none"

    @property
    def needs_help(self) -> bool:
        return self.help != "none"


_HELP = (("smollm-?3", "some"), ("smollm|^local$", "much"))


def known_profile(name: str) -> Profile:
    """The defaults for a model's name."""
    found = (level for pattern, level in _HELP if re.search(pattern, name, re.IGNORECASE))
    embedded = name.partition("/")[0] == "local"
    return Profile.model_validate({"help": next(found, "none"), "logprobs": embedded})
