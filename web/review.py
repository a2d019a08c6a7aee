"""The raters' page, and the routes behind it. Everything lies under a private link."""

import errno
import hashlib
import hmac
import secrets
from collections.abc import Mapping, Sequence
from dataclasses import asdict
from functools import lru_cache
from pathlib import Path
from typing import Annotated, Any

from fastapi import HTTPException, Request
from fastapi.responses import FileResponse, JSONResponse, Response
from pydantic import Field
from pydantic_core import to_json as to_bytes

from ..data.answers import content_id
from ..data.errors import RartError
from ..data.files import replacing, to_json
from ..data.nested import structure
from ..data.progress import note
from ..data.project import Project
from ..data.read_options import Record
from ..data.rows import Label
from ..lifecycle.batch import Batch, Ratings, key_of
from .guards import Body, Guard, new_app, refusal
from .review_views import Said, View

_SCRIPTS = ("review.js", "review_draw.js", "review_outbox.js", "review_keys.js")
_FILES = {"": "review.html"} | {name: name for name in (*_SCRIPTS, "review.css")}
_HEADERS = {
    "Content-Security-Policy": "default-src 'self'; img-src data:; frame-ancestors 'none'",
    "Referrer-Policy": "same-origin",
    "Cache-Control": "no-store",
}
Remark = Annotated[str, Field(max_length=10_000)]
Long = Annotated[str, Field(max_length=100_000)]


class Answer(Body):
    """For a pair of reasons, PASS says that they agree. `guideline` is the shown one's digest.

    `replaces` are the earlier answers that the page knows of. If it is given, no other is replaced.
    """

    label: Label
    rationale: Remark = ""
    note: Remark = ""
    guideline: Annotated[str, Field(max_length=64)]
    replaces: list[Said] | None = None


class OwnCase(Answer):
    """`inputs` are by the judge's names. Without them, they are `context` and `output`."""

    criterion: str
    context: Long = ""
    output: Long = ""
    inputs: dict[str, Long] | None = None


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
    batch: Batch,
    ratings: Ratings,
    links: Mapping[str, str],
    *,
    local_only: bool,
    owners: Mapping[str, str] | None = None,
) -> Guard:
    """`links` are the raters' names by token, and `owners` those of who may settle."""
    app = new_app(openapi_url=None)
    views = {token: View(batch, ratings, name) for token, name in links.items()}
    views |= {token: View(batch, ratings, name, True) for token, name in (owners or {}).items()}
    tell_once = lru_cache(100)(note)

    def admit(request: Request) -> None:
        given = request.scope["path"].removeprefix("/").partition("/")[0].encode()
        if not any(secrets.compare_digest(given, token.encode()) for token in views):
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
        return views[token]

    def found(view: View, key: str) -> Record:
        if item := batch.items.get(key) or view.cases().get(key):
            return item
        raise HTTPException(404, "This item is no longer in the batch. Reload the page.")

    # The handlers do not await, so that answers are written one at a time.
    async def overview(token: str) -> Any:
        view = viewed(token)
        about: Record = {
            "rater": view.name,
            "pairs": batch.pairs,
            "settling": view.settling,
            "guidelines": {name: view.guideline(name) for name in batch.criteria},
            "forms": {name: view.form(name) for name in batch.criteria},
            "choices": view.choices(None) if batch.pairs else None,
            "items": [view.listed(*each) for each in view.items().items()],
            "cases": [view.listed(*each) for each in view.cases().items()],
        }
        if view.settling:
            names = dict.fromkeys([*links.values(), *ratings.raters])
            done = {n: sum((n, key) in ratings.given for key in batch.items) for n in names}
            about |= {"size": len(batch.items), "raters": list(done.items())}
        return _json(about)

    async def item(token: str, key: str) -> Any:
        view = viewed(token)
        return _json(view.item(key, found(view, key)))

    async def answer(token: str, key: str, given: Answer) -> Any:
        view = viewed(token)
        return _save(view, found(view, key), given)

    async def own_case(token: str, given: OwnCase) -> Any:
        view = viewed(token)
        if view.settling or given.criterion not in batch.criteria:
            raise HTTPException(422, "That is no criterion of this batch.")
        return _save(view, _case(view, given), given)

    async def page(name: str = "") -> FileResponse:
        if name not in _FILES:
            raise HTTPException(404, "There is no such page. Open your link as it was given.")
        return FileResponse(Path(__file__).with_name(_FILES[name]), headers=_HEADERS)

    app.add_exception_handler(RartError, trouble)
    app.add_exception_handler(OSError, trouble)
    app.get("/{token}/batch")(overview)
    app.get("/{token}/items/{key}")(item)
    app.post("/{token}/items/{key}")(answer)
    app.post("/{token}/cases")(own_case)
    app.get("/{token}/")(page)
    app.get("/{token}/{name}")(page)
    return Guard(app, local_only, admit)


def _save(view: View, item: Record, given: Answer) -> Response | None:
    key, choices = key_of(item), view.choices(item["criterion"])
    said, stored = _trimmed(given), view.said(key, item["criterion"])
    if not (choice := next((each for each in choices if each.label == said.label), None)):
        raise HTTPException(422, f"The answer must be {' or '.join(c.label for c in choices)}.")
    if choice.asks and not said.rationale:
        raise HTTPException(422, "Say why it fails." if said.label == "FAIL" else "Say why.")
    if (
        stored
        and given.replaces is not None
        and stored not in map(_trimmed, [said, *given.replaces])
    ):
        detail = "Another answer to this item was saved from another tab or device."
        return JSONResponse({"detail": detail, "answer": asdict(stored)}, 409)
    view.record(key, item, said, given.guideline.strip())
    return None


def _trimmed(said: Said | Answer) -> Said:
    return Said(said.label.strip(), said.rationale.strip(), said.note.strip())


def _case(view: View, given: OwnCase) -> Record:
    typed = given.inputs or {"context": given.context, "output": given.output}
    inputs = view.batch.shape(given.criterion).inputs
    if empty := [n for n in inputs.names if n != "context" and not typed.get(n, "").strip()]:
        raise HTTPException(422, f"Write the {empty[0]} first.")
    # Passages and chats are typed as JSON.
    context, output = inputs.split(
        typed if inputs.usual else {n: structure(typed[n]) for n in typed}
    )
    case = {"criterion": given.criterion, "context": context, "output": output}
    return {"id": f"own-{content_id(case)}", **case, "source": "adversarial"}


def _json(value: Record) -> Response:
    return Response(to_bytes(value), media_type="application/json")
