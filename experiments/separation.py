"""Grading in the writer's own conversation, against the separate scorer."""

from collections.abc import Callable, Mapping, Sequence
from dataclasses import asdict, dataclass, replace
from pathlib import Path

from pydantic import BaseModel, Field

from ..data.errors import InputError
from ..data.progress import bar
from ..data.readers.read_options import ReadOptions
from ..data.readers.row_files import read_rows
from ..data.rows import Name, Text
from ..data.scorecard import ScorecardSettings, read_document
from ..lifecycle.workspace import Workspace
from ..metrics.effects import mean_estimate
from ..metrics.intervals import Estimate, rate
from ..metrics.scorecard import Card
from ..models.ledger import Ledger, Usage
from ..models.loop import run
from ..programs.scorer import Scorer, mend, model_writer
from ..reports.results import spending, usage, usage_metrics

ARMS = ("self", "separate")


class _Defect(BaseModel):
    file: Name
    dimension: Name
    old: str = Field(min_length=1)
    new: Text


@dataclass(frozen=True)
class Case:
    """A sound document, or one with a defect planted in `dimension`."""

    file: str
    text: str
    dimension: str | None = None


Graded = Sequence[tuple[Case, Mapping[str, list[Card]]]]


@dataclass(frozen=True)
class Separation:
    """Each of `figures` has an estimate for each of `ARMS`, and their `gap`."""

    run_id: str
    scorer: str
    documents: int
    rounds: int
    planted: int
    sound: int
    errors: Sequence[str]
    figures: Mapping[str, Mapping[str, Estimate]]
    usage: Mapping[str, Usage]

    def as_json(self) -> dict[str, object]:
        return vars(self) | spending(self.usage)


def read_cases(folder: Path, settings: ScorecardSettings) -> list[Case]:
    """Each document that `defects.jsonl` names, as it is and with each defect alone."""
    sound: dict[str, Case] = {}
    planted: list[Case] = []
    for found in read_rows(folder / "defects.jsonl", _Defect, ReadOptions()):
        defect = found.row
        text = read_document(folder / defect.file, settings.max_characters)
        if defect.dimension not in settings.dimensions or text.count(defect.old) != 1:
            raise InputError(
                f"{found.place}: `old` must stand once in {defect.file}, and `dimension` must be "
                f"one of {', '.join(settings.dimensions)}. Correct the row."
            )
        sound[defect.file] = Case(defect.file, text)
        planted.append(Case(defect.file, text.replace(defect.old, defect.new), defect.dimension))
    if not planted:
        raise InputError(f"{folder / 'defects.jsonl'} plants no defect. Add some.")
    return [*sound.values(), *planted]


def separation_study(
    space: Workspace, scorer: Scorer, cases: Sequence[Case], rounds: int
) -> Separation:
    """One model grades in both arms with the same words, so only the conversation differs."""
    model, writer = scorer.model(), model_writer(space.pool.model("generator"))

    async def grade(arm: str, document: str) -> Card:
        inputs = {"document": document if arm == "separate" else "the one that you just wrote"}
        request = scorer.compose(model.profile, scorer.instruction, (), inputs)
        if arm == "self":
            brief = (
                f"Write this specification as well as you can: {document.strip().splitlines()[0]}"
            )
            wrote = [{"role": "user", "content": brief}, {"role": "assistant", "content": document}]
            request = replace(request, messages=[request.messages[0], *wrote, request.messages[1]])
        return scorer.card(await request.send(model, {}))

    def converse(arm: str, case: Case) -> list[Card]:
        progress.update()
        return mend(
            case.text, lambda text: run(grade(arm, text)), writer, rounds if case.dimension else 0
        )[1]

    parameters = {"scorer": model.model, "documents": len(cases), "rounds": rounds}
    with (
        space.store.run("separation", "separation", parameters) as logged,
        Ledger().open() as ledger,
    ):
        # First scorings run side by side here, and the loops below find them in the cache.
        jobs = [(arm, case.text) for arm in ARMS for case in cases]
        model.each(lambda job: grade(*job), jobs, "Scoring", "scoring")
        with bar("Mending", len(jobs), "conversation") as progress:
            cards = [{arm: converse(arm, case) for arm in ARMS} for case in cases]
        causes = [
            next((card.cause for own in arms.values() for card in own if card.cause), None)
            for arms in cards
        ]
        graded = zip(cases, cards, causes, strict=True)
        usable = [(case, arms) for case, arms, cause in graded if not cause]
        planted, sound = ([u for u in usable if bool(u[0].dimension) == x] for x in (True, False))
        found = Separation(
            run_id=logged.id,
            scorer=model.model,
            documents=len(cases),
            rounds=rounds,
            planted=len(planted),
            sound=len(sound),
            errors=[cause for cause in causes if cause],
            figures=_figures(planted, sound, rounds),
            usage=usage(ledger, ("scorer", "generator")),
        )
        for name, sides in found.figures.items():
            logged.metrics({f"{name}_{side}": figure.value for side, figure in sides.items()})
        logged.metrics(usage_metrics(ledger))
        logged.summary(found.as_json())
        logged.json(
            "cards.json", [asdict(case) | arms for case, arms in zip(cases, cards, strict=True)]
        )
    return found


def _figures(planted: Graded, sound: Graded, rounds: int) -> dict[str, dict[str, Estimate]]:
    def figure(
        some: Graded, value: Callable[[Case, list[Card]], float], most: float = 1
    ) -> dict[str, Estimate]:
        values = {arm: [value(case, arms[arm]) for case, arms in some] for arm in ARMS}
        found = {arm: _estimate(each, most) for arm, each in values.items()}
        gaps = [own - other for own, other in zip(*values.values(), strict=True)]
        return found | {"gap": mean_estimate(gaps, -most, most)}

    return {
        "score": figure(planted, lambda _, run: run[0].overall or 0),
        "defect_recall": figure(planted, lambda case, run: case.dimension in run[0].broken),
        "flawed_failed": figure(planted, lambda _, run: run[0].verdict == "FAIL"),
        "sound_failed": figure(sound, lambda _, run: run[0].verdict == "FAIL"),
        "converged": figure(planted, lambda _, run: run[-1].verdict == "PASS"),
        "rounds": figure(planted, lambda _, run: len(run) - 1, rounds),
    }


def _estimate(values: Sequence[float], most: float) -> Estimate:
    if values and all(isinstance(value, bool) for value in values):
        return rate(sum(values) / len(values), len(values))
    return mean_estimate(values, 0, most)
