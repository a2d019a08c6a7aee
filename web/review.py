"""The raters' page, and the routes behind it. Everything lies under a private link."""

import errno
import hashlib
import hmac
import re
import secrets
from collections.abc import Callable, Mapping, Sequence
from dataclasses import asdict
from functools import lru_cache
from pathlib import Path
from typing import Annotated, Any

from fastapi import HTTPException, Request
from fastapi import Path as InPath
from fastapi.responses import FileResponse, JSONResponse, Response
from pydantic import Field
from pydantic_core import from_json
from pydantic_core import to_json as to_bytes

from ..data.errors import RartError
from ..data.files import replacing, to_json
from ..data.nested import structure
from ..data.progress import note
from ..data.project import Project
from ..data.readers.read_options import Record
from ..data.rows import Label
from ..lifecycle.labelling.batch import Batch
from ..lifecycle.labelling.ratings import Ratings, key_of
from .guards import Body, Guard, new_app, refusal
from .review_views import OWN, Said, View

_SCRIPTS = ("review.js", "review_draw.js", "review_outbox.js", "review_keys.js")
_FILES = {"": "review.html"} | {name: name for name in (*_SCRIPTS, "review.css")}
_HEADERS = {
    "Content-Security-Policy": "default-src 'self'; img-src data:; frame-ancestors 'none'",
    "Referrer-Policy": "same-origin",
    "Cache-Control": "no-store",
}
Remark = Annotated[str, Field(max_length=10_000)]
Long = Annotated[str, Field(max_length=100_000)]
CaseName = Annotated[str, InPath(pattern=r"^[a-z0-9-]{1,40}$")]
# Prose may open with a bracket too, as in "[Ticket 7] Hello".
_OPENS_AS_JSON = re.compile(r"""\s*[\[{]\s*(["'“‘\[{]|\w+\s*:)""")


class Answer(Body):
    """For a pair of reasons, PASS says that they agree. `guideline` is the shown one's digest.

    `replaces` are the earlier answers that the page knows of. If it is given, no other is replaced.
    An empty `label` withdraws the answer.
    """

    label: Label
    rationale: Remark = ""
    note: Remark = ""
    guideline: Annotated[str, Field(max_length=64)]
    replaces: list[Said] | None = None


class OwnCase(Answer):
    """`inputs` are by the judge's names, as they were typed."""

    criterion: str
    inputs: dict[str, Long]


def private_links(project: Project, out: Path, raters: Sequence[str]) -> dict[str, str]:
    """Each rater by the token in their link, which lasts as long as the project's key does."""
    return {_token(project, out.name, name): name for name in raters}


def owner_token(project: Project, out: Path) -> str:
    """The token of the page on which disagreements are settled."""
    return _token(project, out.name, None)


def _token(project: Project, *parts: str | None) -> str:
    path = project.state / "review.key"
    with project.lock("review"):
        if not path.exists():
            with replacing(path) as scratch:
                scratch.touch(0o600)
                scratch.write_bytes(secrets.token_bytes(32))
    return hmac.new(path.read_bytes(), to_json(parts).encode(), hashlib.sha256).hexdigest()[:32]


def review_service(
    current: Callable[[], Batch],
    ratings: Ratings,
    links: Mapping[str, str],
    *,
    local_only: bool,
    owners: Mapping[str, str] | None = None,
) -> Guard:
    """`links` are the raters' names by token, and `owners` those of who may settle."""
    app = new_app(openapi_url=None)
    names = {**links, **(owners or {})}
    tell_once = lru_cache(100)(note)

    def admit(request: Request) -> None:
        given = request.scope["path"].removeprefix("/").partition("/")[0].encode()
        if not any(secrets.compare_digest(given, token.encode()) for token in names):
            raise HTTPException(403, "This link is not valid. Ask for your own.")

    async def trouble(request: Request, error: Exception) -> Response:
        """The cause goes to the owner's terminal, since it may name paths and quote ratings."""
        tell_once(f"The raters' page cannot go on: {error}")
        if isinstance(error, OSError) and error.errno in (errno.ENOSPC, errno.EDQUOT):
            return refusal(request, 507, "The server's disk is full. Tell the project's owner.")
        cause = "The server cannot use the ratings file or the guideline."
        return refusal(request, 503, f"{cause} Tell the project's owner.")

    def viewed(token: str) -> View:
        ratings.refresh()
        return View(current(), ratings, names[token], token not in links)

    def found(view: View, key: str) -> Record:
        if item := view.batch.items.get(key):
            return item
        raise HTTPException(404, "This item has been corrected or taken out of the batch.")

    # The handlers do not await, so that answers are written one at a time.
    async def overview(token: str) -> Any:
        batch = (view := viewed(token)).batch
        about: Record = {
            "rater": view.name,
            "pairs": batch.pairs,
            "settling": view.settling,
            "guidelines": {name: view.guideline(name) for name in batch.criteria},
            "forms": {name: view.form(name) for name in batch.criteria},
            "choices": view.choices(None) if batch.pairs else None,
            "items": [view.listed(*each) for each in view.items().items()],
            "cases": [view.listed_case(line) for line in view.cases()],
        }
        if view.settling:
            raters = dict.fromkeys([*links.values(), *ratings.raters])
            done = {n: sum((n, key) in ratings.given for key in batch.items) for n in raters}
            about |= {"size": len(batch.items), "raters": list(done.items())}
        return _json(about)

    async def item(token: str, key: str) -> Any:
        view = viewed(token)
        return _json(view.item(key, found(view, key)))

    async def answer(token: str, key: str, given: Answer) -> Any:
        view = viewed(token)
        return _save(view, found(view, key), given)

    async def own_case(token: str, name: CaseName, given: OwnCase) -> Any:
        view = viewed(token)
        if view.settling or given.criterion not in view.batch.criteria:
            raise HTTPException(422, "That is no criterion of this batch.")
        case = {"id": OWN + name} | (_case(view, given) if given.label else {})
        if given.label and (refused := _save(view, case, given)):
            return refused
        for line in view.cases():
            if line["id"] == case["id"] and key_of(line) != key_of(case):
                ratings.withdraw(line)
        return None

    async def page(name: str = "") -> FileResponse:
        if name not in _FILES:
            raise HTTPException(404, "There is no such page. Open your link as it was given.")
        return FileResponse(Path(__file__).with_name(_FILES[name]), headers=_HEADERS)

    app.add_exception_handler(RartError, trouble)
    app.add_exception_handler(OSError, trouble)
    app.get("/{token}/batch")(overview)
    app.get("/{token}/items/{key}")(item)
    app.post("/{token}/items/{key}")(answer)
    app.post("/{token}/cases/{name}")(own_case)
    app.get("/{token}/")(page)
    app.get("/{token}/{name}")(page)
    return Guard(app, local_only, admit)


def _save(view: View, item: Record, given: Answer) -> Response | None:
    key, choices = key_of(item), view.choices(item["criterion"])
    said, stored = _trimmed(given), view.said(key, item["criterion"])
    choice = next((each for each in choices if each.label == said.label), None)
    if not choice and (said.label or view.batch.pairs):
        raise HTTPException(422, f"The answer must be {' or '.join(c.label for c in choices)}.")
    if choice and choice.asks and not said.rationale:
        raise HTTPException(422, "Say why it fails." if said.label == "FAIL" else "Say why.")
    if (
        stored
        and given.replaces is not None
        and stored not in map(_trimmed, [said, *given.replaces])
    ):
        detail = "Another answer to this item was saved from another tab or device."
        return JSONResponse({"detail": detail, "answer": asdict(stored)}, 409)
    if choice:
        view.record(key, item, said, given.guideline.strip())
    elif line := view.line(key):
        view.ratings.withdraw(line)
    return None


def _trimmed(said: Said | Answer) -> Said:
    return Said(said.label.strip(), said.rationale.strip(), said.note.strip())


def _case(view: View, given: OwnCase) -> Record:
    values: Record = {}
    for box in view.boxes(given.criterion):
        typed = given.inputs.get(box.name, "")
        if box.needed and not typed.strip():
            raise HTTPException(422, f"Write the {box.title.lower()} first.")
        values[box.name] = _structured(typed, box.title) if box.takes_json else typed
    context, output = view.batch.shape(given.criterion).inputs.split(values)
    case = {"criterion": given.criterion, "context": context, "output": output}
    return case | {"source": "adversarial"}


def _structured(typed: str, title: str) -> Any:
    if not isinstance(value := structure(typed), str) or not _OPENS_AS_JSON.match(typed):
        return value
    try:
        return from_json(typed, allow_inf_nan=False)
    except ValueError as error:
        raise HTTPException(422, f"{title} is not valid JSON: {error}. Correct it.") from None


def _json(value: Record) -> Response:
    return Response(to_bytes(value), media_type="application/json")
