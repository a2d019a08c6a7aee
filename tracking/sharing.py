"""What a server that `rart.toml` does not name may have of a run's files: no row's text."""

from typing import Any, cast

from ..data.files import digest

Json = dict[str, Any]


def figures_of(document: object) -> Json | None:
    """Enough of a result, or of a tune's summary, for a teammate to compare judges by.

    Keys are picked and not dropped, so that one which is added later stays at home.
    """
    found = cast(Json, document) if isinstance(document, dict) else {}
    if {"confusion", "outcomes"} <= found.keys():
        # A cluster may be named by a column of the user's, such as the question.
        outcomes = [each | {"cluster": digest(each["cluster"])} for each in found["outcomes"]]
        return _picked(found, "n", "errors", "metrics", "confusion") | {"outcomes": outcomes}
    if {"before", "after", "gain"} <= found.keys():
        return _picked(found, "version", "stopped", "before", "after", "gain")
    return None


def _picked(document: Json, *keys: str) -> Json:
    return {key: document[key] for key in ("format", *keys) if key in document}
