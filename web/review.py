"""The raters' page, and the routes behind it. Everything lies under a rater's private link."""

import hashlib
import hmac
import secrets
from collections.abc import Mapping, Sequence
from pathlib import Path
from typing import Annotated

from fastapi import HTTPException, Request
from fastapi.responses import FileResponse
from pydantic import Field

from ..data.answers import content_id
from ..data.errors import RartError
from ..data.files import replacing, to_json
from ..data.project import Project
from ..data.read_options import Record
from ..data.rows import Label
from ..lifecycle.batch import Batch, Ratings
from .guards import Body, Guard, new_app

_FILES = {"": "review.html", "review.js": "review.js", "review.css": "review.css"}
_HEADERS = {
    "Content-Security-Policy": "default-src 'self'; img-src data:; frame-ancestors 'none'",
    "Referrer-Policy": "same-origin",
    "Cache-Control": "no-store",
}
Remark = Annotated[str, Field(max_length=10_000)]


class Answer(Body):
    """For a pair, PASS says that the reasons agree. `guideline` is the digest of the one shown."""

    label: Label
    rationale: Remark = ""
    note: Remark = ""
    guideline: Annotated[str, Field(max_length=64)]


class OwnCase(Answer):
    criterion: str
    context: Annotated[str, Field(max_length=100_000)] = ""
    output: Annotated[str, Field(max_length=100_000, pattern=r"\S")]


def private_links(project: Project, out: Path, raters: Sequence[str]) -> dict[str, str]:
    """Each rater by the token in their link, which lasts as long as the project's key does."""
    path = project.state / "review.key"
    with project.lock("review"):
        if not path.exists():
            with replacing(path) as scratch:
                scratch.touch(0o600)
                scratch.write_bytes(secrets.token_bytes(32))
    key = path.read_bytes()
    return {
        hmac.new(key, to_json([out.name, name]).encode(), hashlib.sha256).hexdigest()[:32]: name
        for name in raters
    }


def review_service(
    batch: Batch, ratings: Ratings, links: Mapping[str, str], *, local_only: bool
) -> Guard:
    app = new_app(openapi_url=None)

    def admit(request: Request) -> None:
        given = request.scope["path"].removeprefix("/").partition("/")[0].encode()
        if not any(secrets.compare_digest(given, token.encode()) for token in links):
            raise HTTPException(403, "This link is not valid. Ask for your own.")

    def guideline(criterion: str | None) -> Record:
        try:
            return dict(zip(("text", "digest"), batch.guideline(criterion), strict=True))
        except (RartError, OSError):
            raise HTTPException(
                503, "The guideline cannot be read. Tell the project's owner."
            ) from None

    def found(key: str) -> Record:
        if key not in batch.items:
            raise HTTPException(404, "This item is no longer in the batch. Reload the page.")
        return batch.items[key]

    def save(token: str, item: Record, answer: Answer) -> None:
        said: Record = {name: getattr(answer, name).strip() for name in Answer.model_fields}
        if batch.pairs:
            said = {"agree": answer.label == "PASS", "note": said["note"]}
        elif answer.label == "FAIL" and not said["rationale"]:
            raise HTTPException(422, "Say why it fails.")
        try:
            ratings.add(links[token], item, said)
        except OSError:
            raise HTTPException(
                507, "The server's disk is full. Tell the project's owner."
            ) from None

    # The handlers do not await, so that answers are written one at a time.
    async def overview(token: str) -> Record:
        rater = links[token]
        items = [{"key": key, "done": (rater, key) in ratings.given} for key in batch.items]
        guidelines = {name: guideline(name) for name in batch.criteria}
        return {"rater": rater, "pairs": batch.pairs, "guidelines": guidelines, "items": items}

    async def item(token: str, key: str) -> Record:
        criterion, own = found(key)["criterion"], ratings.given.get((links[token], key))
        answer = own and {name: own.get(name, "") for name in ("label", "rationale", "note")}
        if own and answer and batch.pairs:
            answer["label"] = "PASS" if own.get("agree") else "FAIL"
        about = {"criterion": criterion, "guideline": guideline(criterion), "answer": answer}
        return batch.shown(key) | about

    async def answer(token: str, key: str, given: Answer) -> None:
        save(token, found(key), given)

    async def own_case(token: str, given: OwnCase) -> None:
        if given.criterion not in batch.criteria:
            raise HTTPException(422, "That is no criterion of this batch.")
        case = given.model_dump(include={"criterion", "context", "output"})
        save(token, {"id": f"own-{content_id(case)}", **case, "source": "adversarial"}, given)

    async def page(name: str = "") -> FileResponse:
        if name not in _FILES:
            raise HTTPException(404)
        return FileResponse(Path(__file__).with_name(_FILES[name]), headers=_HEADERS)

    app.get("/{token}/batch")(overview)
    app.get("/{token}/items/{key}")(item)
    app.post("/{token}/items/{key}")(answer)
    app.post("/{token}/cases")(own_case)
    app.get("/{token}/")(page)
    app.get("/{token}/{name}")(page)
    return Guard(app, local_only, admit)
