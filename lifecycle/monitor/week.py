"""A week's ratings beside the judge's verdicts."""

from collections import Counter, defaultdict
from collections.abc import Sequence
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Annotated, Any

from pydantic import BaseModel, BeforeValidator, Field

from ...data.errors import InputError
from ...data.files import digest
from ...data.readers.answers import Gathered, gather, majority, read_answers
from ...data.readers.read_options import ReadOptions
from ...data.readers.verdicts import read_verdicts
from ...data.results import holds_results, read_results
from ...data.rows import Label, RecordedVerdict
from ...data.scales import ERROR, FAIL
from ...data.validation import validating
from ...metrics.drift import MIN_RATERS, Rated
from ...metrics.intervals import Estimate, Stratum, stratified_rate
from ...models.replies import Failure
from ...programs.meta_judge import MetaJudge
from .sample import as_labelled, sampled_id

Key = tuple[str, str]


class Drawn(BaseModel):
    """What `monitor sample` says of a row. Ratings from elsewhere may say none of it."""

    outcome: str | None = None
    new: bool = False
    chance: float | None = Field(default=None, gt=0, le=1)
    week: Annotated[str | None, BeforeValidator(str)] = None
    week_ended: str | None = None
    version: int | str | None = None


@dataclass(frozen=True)
class Week:
    """`panels` are the rows with enough raters. `left_out` counts rows by cause."""

    name: str
    ended: str | None
    rated: list[Gathered]
    panels: list[Gathered]
    verdicts: dict[Key, RecordedVerdict]
    drawn: dict[Key, Drawn]
    left_out: Counter[str]
    conflicts: list[str]

    @classmethod
    def read(
        cls, ratings: Sequence[Path], verdicts: Path, reading: ReadOptions, criterion: str | None
    ) -> "Week":
        conflicts: list[str] = []
        answers = [
            found
            for path in ratings
            for found in read_answers(path, reading, criterion, "production")
        ]
        rated = [replace(each, voted=True) for each in gather(answers, conflicts) if each.ratings]
        if not rated:
            raise InputError(
                f"{ratings[0]} names no `rater`. Add that column, or --map rater=COLUMN."
            )
        for name in dict.fromkeys(each.row.criterion for each in rated):
            if why := reading.shape(name).scale.why_no_sides(name):
                raise InputError(f"Drift is checked on passes and fails. {why}")
        given = _verdicts(verdicts, reading, {each.row.id for each in rated})
        if not any(each.row.key in given for each in rated):
            raise InputError(
                f"No verdict in {verdicts} has the id and criterion of a rated row, such as "
                f"`{rated[0].row.id}`. Give --verdicts the file that was written with this sample."
            )
        fields = {each.row.key: dict(each.row) for each in rated}
        drawn = {
            key: _drawn(fields.get(key, {}) | dict(given.get(key, {})), f"{verdicts}, `{key[0]}`")
            for key in [*given, *fields]
        }
        panels = [each for each in rated if len(each.ratings) >= MIN_RATERS]
        left_out = reading.skipped + Counter(
            {"it has under three raters": len(rated) - len(panels)}
        )
        for each in panels:
            if each.row.key not in given or given[each.row.key].label == ERROR:
                left_out["the judge gave it no verdict"] += 1
            elif not majority(_sides(each).values()):
                left_out["its raters tie, so it counts in the paired rule alone"] += 1
        about = next(drawn[each.row.key] for each in rated if each.row.key in given)
        name = about.week or f"{ratings[0].stem} {digest(sorted(fields))[:6]}"
        return cls(name, about.week_ended, rated, panels, given, drawn, left_out, conflicts)

    def scored(self, meta_judge: MetaJudge | None) -> tuple[dict[str, list[Rated]], list[str]]:
        """Each criterion's items for the drift rules, and why any reasons could not be compared."""
        judged = [
            (each, verdict)
            for each in self.panels
            if (verdict := self.verdicts.get(each.row.key)) and verdict.label != ERROR
        ]
        failures: list[str] = []
        reasons: list[dict[str, tuple[bool, bool | None]]] = [{} for _ in judged]
        if meta_judge and any(verdict.reason.strip() for _, verdict in judged):
            reasons = meta_judge.model().each(
                lambda pair: _compared(meta_judge, *pair, failures), judged, "Reasons"
            )
        found: dict[str, list[Rated]] = {each.row.criterion: [] for each in self.rated}
        for (each, verdict), agreed in zip(judged, reasons, strict=True):
            drawn = self.drawn[each.row.key]
            label = each.row.on_scale.side(verdict.label)
            found[each.row.criterion].append(
                Rated(_sides(each), label, drawn.new, 1 / (drawn.chance or 1), agreed)
            )
        return found, failures

    def outcomes(self) -> dict[str, int]:
        """How many results the sample stands for."""
        counts = defaultdict[str, float](float)
        for drawn in self._items().values():
            counts[str(drawn.outcome)] += 1 / (drawn.chance or 1)
        return {outcome: round(count) for outcome, count in counts.items()}

    def served_defects(self) -> Estimate:
        """The share of all served and revised outputs that people fail on some criterion."""
        votes = {e.row.key: majority(_sides(e).values()) for e in self.rated}
        labels: dict[str, set[str | None]] = defaultdict(set)
        for key in self.verdicts:
            labels[key[0]].add(votes.get(key))
        strata: dict[object, Stratum] = defaultdict(lambda: Stratum(0, 0, 0))
        for identity, drawn in self._items().items():
            if drawn.outcome in ("served", "revised"):
                # Counting a half-rated item once it has a FAIL would raise the rate.
                whole, so_far = None not in labels[identity], strata[drawn.outcome, drawn.new]
                strata[drawn.outcome, drawn.new] = Stratum(
                    so_far.population + 1 / (drawn.chance or 1),
                    so_far.rated + whole,
                    so_far.failed + (whole and FAIL in labels[identity]),
                )
        return stratified_rate(list(strata.values()))

    def _items(self) -> dict[str, Drawn]:
        return {
            key[0]: drawn for key, drawn in self.drawn.items() if drawn.chance and drawn.outcome
        }


def _sides(item: Gathered) -> dict[str, Label]:
    """Each rater's PASS or FAIL."""
    return {name: item.row.on_scale.side(rating.label) for name, rating in item.ratings.items()}


async def _compared(
    meta_judge: MetaJudge, item: Gathered, verdict: RecordedVerdict, failures: list[str]
) -> dict[str, tuple[bool, bool | None]]:
    """Each rater's rationale, and the judge's reason, against the next rater's rationale."""
    sides = _sides(item)
    said = verdict.reason.strip() * (item.row.on_scale.side(verdict.label) == FAIL)
    raters = sorted(sides) if majority(sides.values()) == FAIL else []
    failing = (item.ratings[name] for name in raters if sides[name] == FAIL)
    giving = [rating for rating in failing if rating.rationale.strip()]

    async def agrees(reference: str, reason: str) -> bool | None:
        found = await meta_judge.ask(
            meta_judge.model(), **item.row.packed, human_reason=reference, judge_reason=reason
        )
        return failures.append(found.cause) if isinstance(found, Failure) else found["agree"]

    found: dict[str, tuple[bool, bool | None]] = {}
    for rating, other in zip(giving, giving[1:] + giving[:1], strict=True):
        if (
            other is not rating
            and (own := await agrees(other.rationale, rating.rationale)) is not None
        ):
            found[rating.rater] = own, await agrees(other.rationale, said) if said else None
    return found


def _verdicts(path: Path, reading: ReadOptions, rated: set[str]) -> dict[Key, RecordedVerdict]:
    if not holds_results(path):
        words = ReadOptions(
            passes=reading.passes, fails=reading.fails, shapes=reading.shapes, means=reading.means
        )
        return read_verdicts(path, words)
    return {
        (identity, criterion): RecordedVerdict(
            id=identity,
            criterion=criterion,
            label=as_labelled(result, criterion, reading.shape(criterion)),
            **found.model_dump(include={"reason", "version"}),
        )
        for result in read_results(path)
        if result.attempts
        for identity in rated & {result.id, sampled_id(result)}
        for criterion, found in result.attempts[-1].verdicts.items()
    }


def _drawn(fields: dict[str, Any], place: str) -> Drawn:
    with validating(place, "Correct it there or in the ratings."):
        return Drawn(**{name: value for name, value in fields.items() if value not in ("", None)})
