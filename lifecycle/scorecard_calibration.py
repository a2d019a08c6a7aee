"""A threshold and floors for the scorecard, proposed from archived documents."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from pathlib import Path
from statistics import fmean, stdev
from typing import Annotated, Any

from pydantic import BaseModel, BeforeValidator

from ..data.errors import InputError, Stopped
from ..data.readers.read_options import ReadOptions
from ..data.readers.row_files import read_rows
from ..data.rows import Label, Name, normal_name
from ..data.scorecard import Calibration, ScorecardSettings, files_in_diff, read_document
from ..metrics.intervals import Estimate, rate
from ..metrics.scorecard import Card, best_cut, tally, under_nearly_all
from ..programs.scorer import Scorer

_LEAST = 3


def _blank_as_none(value: Any) -> Any:
    return None if value == "" else value


class _Listed(BaseModel):
    file: Name
    label: Label | None = None
    files: Annotated[int | None, BeforeValidator(_blank_as_none)] = None
    update: Annotated[bool | None, BeforeValidator(_blank_as_none)] = None


@dataclass(frozen=True)
class Archived:
    name: str
    text: str
    diff: str
    label: Label | None


@dataclass(frozen=True)
class Scored:
    """A document's `overall` score in each run, and in how many of them it would pass."""

    file: str
    label: Label | None
    overall: Sequence[float]
    passes: int


@dataclass(frozen=True)
class Wander:
    """The standard deviation of a document's scores between runs."""

    overall: float
    components: Mapping[str, float]


@dataclass(frozen=True)
class Proposed:
    """`agreement` is with people's labels, on the documents that the proposal was made from."""

    proposal: Calibration
    repeats: int
    wander: Wander
    agreement: Estimate
    documents: Sequence[Scored]
    warnings: Sequence[str]

    def as_json(self) -> dict[str, object]:
        return {**vars(self), "proposal": self.proposal.model_dump(exclude={"by", "at"})}


def read_archive(
    folder: Path, labels: Path | None, settings: ScorecardSettings
) -> tuple[list[Archived], list[str]]:
    """The documents on which the trigger fires, and the names of those that it would skip."""
    paths = sorted(p for p in folder.rglob("*") if p.suffix.lower() in (".md", ".txt", ".rst"))
    named = {normal_name(path.relative_to(folder).as_posix()): path for path in paths}
    labels = labels or next(iter(sorted(folder.glob("labels.*"))), None)
    spelling = ReadOptions(passes=("accept", "accepted"), fails=("reject", "rejected"))
    listed: dict[str, _Listed] = {}
    for found in read_rows(labels, _Listed, spelling) if labels else ():
        if found.row.file not in named or listed.setdefault(found.row.file, found.row) != found.row:
            raise InputError(
                f"{found.place}: `{found.row.file}` is not in {folder}, or is listed twice. "
                "Give each document's path from that folder, once."
            )
    documents: list[Archived] = []
    skipped: list[str] = []
    for name, path in named.items():
        if path == labels:
            continue
        about, beside = listed.get(name) or _Listed(file=name), path.with_suffix(".diff")
        files, diff = about.files, ""
        if beside.exists():
            diff = read_document(beside, settings.max_characters, may_be_empty=True)
            files = files_in_diff(diff, beside) if files is None else files
        if settings.fires(files, update=bool(about.update)):
            documents.append(
                Archived(name, read_document(path, settings.max_characters), diff, about.label)
            )
        else:
            skipped.append(name)
    if sum(document.label != "FAIL" for document in documents) < _LEAST:
        raise InputError(
            f"{folder} needs at least {_LEAST} .md, .txt or .rst documents that were not rejected "
            f"or skipped ({len(skipped)} skipped). Add more."
        )
    return documents, skipped


def propose(scorer: Scorer, documents: Sequence[Archived], repeats: int) -> Proposed:
    """A document with no label counts as accepted, since it was archived."""
    model, settings = scorer.model(), scorer.settings

    async def scored(job: tuple[Archived, int]) -> Card:
        inputs = {"document": job[0].text, "diff": job[0].diff}
        request = scorer.compose(model.profile, scorer.instruction, (), inputs)
        return scorer.card(await request.send(model, {"rollout_id": job[1]}))

    jobs = [(document, repeat) for document in documents for repeat in range(1, repeats + 1)]
    cards = model.each(scored, jobs, "Scoring", "scoring")
    for (document, _), card in zip(jobs, cards, strict=True):
        if card.verdict == "ERROR":
            raise Stopped(
                f"{document.name} got no scores ({card.cause}). Run this again, or take it out."
            )
    runs = [cards[at : at + repeats] for at in range(0, len(cards), repeats)]
    accepted = [document.label != "FAIL" for document in documents]

    def spread(dimension: str | None) -> tuple[list[float], list[float], float]:
        """Each accepted and rejected document's mean, and the deviation between runs."""
        values = [
            [c.components[dimension].score if dimension else c.overall or 0 for c in run]
            for run in runs
        ]
        good, bad = (
            [fmean(v) for v, ok in zip(values, accepted, strict=True) if ok == side]
            for side in (True, False)
        )
        return good, bad, fmean(stdev(each) ** 2 for each in values) ** 0.5

    good, bad, wander = spread(None)
    parts = {name: spread(name) for name in settings.dimensions}
    cut = best_cut(good, bad)
    proposal = Calibration(
        model=model.model,
        scale=settings.scale,
        threshold=under_nearly_all(good, wander) if cut is None else cut,
        floors={name: under_nearly_all(good, wander) for name, (good, _, wander) in parts.items()},
        documents=len(documents),
    )
    proposed = proposal.over(settings)
    passes = [[tally(card.components, proposed).verdict == "PASS" for card in run] for run in runs]
    right = [fmean(p == ok for p in run) for run, ok in zip(passes, accepted, strict=True)]
    return Proposed(
        proposal,
        repeats,
        Wander(wander, {name: part[2] for name, part in parts.items()}),
        rate(fmean(right), len(right)),
        [
            Scored(document.name, document.label, [card.overall or 0 for card in run], sum(passed))
            for document, run, passed in zip(documents, runs, passes, strict=True)
        ],
        _warnings(len(good), len(bad), cut),
    )


def _warnings(good: int, bad: int, cut: float | None) -> list[str]:
    found: list[str] = []
    if good + bad < 30:
        found.append(
            f"{good + bad} documents can support very little. On each dimension, about 1 in "
            f"{good + 1} good documents will score under all {good} of these. Treat the proposal "
            "as a first guess, and calibrate again at 30 or more."
        )
    if not bad:
        found.append("No document was rejected, so nothing shows that a bad one would fail.")
    elif cut is None:
        found.append("The scores do not part accepted from rejected documents. Try another model.")
    return found
