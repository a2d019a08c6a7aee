"""Checking data where it enters, with one sentence for what is wrong."""

from collections.abc import Generator
from contextlib import contextmanager

from pydantic import BaseModel, ConfigDict, ValidationError

from .errors import InputError, explain


class Section(BaseModel):
    """A table of `rart.toml`."""

    model_config = ConfigDict(frozen=True, extra="forbid", allow_inf_nan=False)


@contextmanager
def validating(what: object, advice: str) -> Generator[None]:
    """Turn pydantic's error into one that names `what`, its first fault, and the next step."""
    try:
        yield
    except ValidationError as error:
        raise InputError(f"{what}: {explain(error)}. {advice}") from None
