"""What a provider's error says: whose fault it is, and how long to wait."""

import json
import os
import re
from collections.abc import Callable
from typing import Any

import dspy

from .concessions import wait_named

MOVE_JUDGE = (
    "  rart rubric list CRITERION    # makes it a candidate, version N\n"
    "  rart evaluate CRITERION --version N\n"
    "  rart rubric approve CRITERION --version N"
)

_RETIRED = re.compile(r"model_(not_found|decommissioned)|ModelDeprecated|not a valid model", re.I)
_TOO_LONG = re.compile(r"context (size|length|window)|too long|too many tokens", re.IGNORECASE)
_REFUSED = re.compile(
    r"content.?(filter|policy|management policy)|(input|prompt) was flagged|invalid_prompt"
    r"|(prompt|candidate) blocked",
    re.IGNORECASE,
)


def too_long(error: dspy.LMError) -> bool:
    if error.status == 429:
        # One request that is over the tokens allowed in a minute never gets through.
        return "request too large" in error.message.lower()
    return isinstance(error, dspy.ContextWindowExceededError) or (
        error.status == 413 or (error.status == 400 and bool(_TOO_LONG.search(error.message)))
    )


def refused(error: dspy.LMError) -> bool:
    """Whether the provider says that it will not read this item."""
    passing = error.status == 429 or (error.status or 0) >= 500
    return not passing and bool(_REFUSED.search(f"{error.provider_code} {error.message}"))


def unknown_model(error: dspy.LMError) -> bool:
    """Also one that its provider has retired."""
    if isinstance(error, dspy.LMUnsupportedModelError) or error.status in (404, 410):
        return True
    return error.status == 400 and bool(_RETIRED.search(f"{error.provider_code} {error.message}"))


def about_form(error: dspy.LMError) -> bool:
    """Whether the error may be about a part of the request that can be conceded."""
    invalid = isinstance(error, dspy.LMInvalidRequestError | dspy.LMUnsupportedFeatureError)
    return invalid and not (too_long(error) or refused(error) or unknown_model(error))


def may_be_the_items(error: dspy.LMError) -> bool:
    """Whether an item's text can draw this error from a server that is well."""
    if unknown_model(error) or wait_asked(error):
        return False
    return isinstance(error, dspy.LMInvalidRequestError | dspy.LMServerError) or (
        error.status in (403, 451)
    )


def wait_asked(error: dspy.LMError) -> float:
    """The seconds that a header, the body or the message asks for; 0 if none does."""
    return max(error.retry_after or 0, wait_named(error.message))


def read_whole(read: Callable[[int, str], Any], status: int, body: str) -> Any:
    """The error that a client of DSPy's reads from a body, with what it would drop."""
    error = read(status, _enveloped(body))
    if "retryDelay" in body:
        error.retry_after = wait_named(body) or None
    return error


def cause(error: dspy.LMError, variable: str | None = None, key: object = None) -> str:
    """What the error says, on one short line and with no key in it."""
    said = " ".join(error.message.partition("\n\n")[0].split())
    if isinstance(key, str) and len(key) > 7:
        said = said.replace(key, "[key]")
    return without_keys(said, variable)[:300]


def without_keys(text: str, variable: str | None = None) -> str:
    """Servers echo a wrong key, and the cause goes to the terminal and to MLflow."""
    for name, value in os.environ.items():
        secret = name == variable or (len(value) > 7 and re.search("KEY|TOKEN|SECRET", name))
        if value.strip() and secret:
            text = text.replace(value.strip(), "[key]")
    return text


def _enveloped(body: str) -> str:
    """The body as OpenAI shapes it. vLLM's and FastAPI's are flat, and Gemini's may be a list."""
    try:
        found: Any = json.loads(body)
    except (ValueError, RecursionError):
        return body
    match found:
        case [{"error": error}]:
            return json.dumps({"error": error})
        case {"error": dict()}:
            return body
        case {"message": str(message)} | {"detail": str(message)} | {"error": str(message)}:
            return json.dumps({"error": found | {"message": message}})
        case _:
            return json.dumps({"error": {"message": body}})
