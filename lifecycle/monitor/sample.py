"""Drawing a week's items to rate from the gate's results."""

import heapq
from collections import Counter, defaultdict
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass, replace
from datetime import UTC, date, datetime
from pathlib import Path
from random import Random

from pydantic import BaseModel, ConfigDict

from ...data.criteria import Shape
from ...data.destinations import BATCH, VERDICTS, check_destination
from ...data.errors import InputError
from ...data.files import to_json, write_lines
from ...data.inputs import Inputs
from ...data.items import GateOutcome, Result
from ...data.progress import bar
from ...data.readers.answers import content_id
from ...data.readers.read_options import Record
from ...data.results import iter_results
from ...data.rules import values_at
from ...data.scales import ERROR
from ...data.settings import MonitorSettings

_NEW, _OLD = ("true", "yes", "1", "new"), ("false", "no", "0", "old", "")


class _Glance(BaseModel):
    """Checking every attempt of a million results would take most of the time."""

    model_config = ConfigDict(extra="allow")

    outcome: GateOutcome
    time: datetime


@dataclass(frozen=True)
class Share:
    """Of one outcome's `results`, how many were `wanted`, `drawn`, and drawn and `new`."""

    results: int
    wanted: int
    drawn: int
    new: int


@dataclass(frozen=True)
class Sample:
    """`rows` are for raters and hold no verdict. Both lists have a row for each criterion."""

    rows: list[Record]
    verdicts: list[Record]
    week: str
    n: int
    strata: Mapping[str, Share]
    left_out: Mapping[str, int]

    def as_json(self) -> dict[str, object]:
        counts = {"n": self.n, "rows": len(self.rows), "strata": self.strata}
        return {"week": self.week, **counts, "left_out": self.left_out}

    def write(self, out: Path) -> None:
        """Only the very same sample is written over, because ratings may refer to another."""
        text = "".join(f"{to_json(row)}\n" for row in self.rows).encode()

        def same(path: Path) -> bool:
            return path.stat().st_size == len(text) and path.read_bytes() == text

        check_destination(out, replace(BATCH, is_one=same))
        check_destination(verdicts_beside(out), VERDICTS)
        write_lines(verdicts_beside(out), self.verdicts)
        write_lines(out, self.rows)


def verdicts_beside(path: Path) -> Path:
    """The file of the judge's verdicts, for a sample or for its ratings."""
    return path.with_name(f"{path.stem.removesuffix('.ratings')}.verdicts.jsonl")


def sampled_id(result: Result) -> str:
    """An item comes back with new text in later weeks."""
    text = content_id({"context": result.context, "output": result.attempts[-1].output})
    return f"{result.id}-{text[:8]}"


def draw_sample(
    paths: Sequence[Path],
    settings: MonitorSettings,
    name: str,
    seed: int,
    since: date | None,
    shapes: Mapping[str, Shape],
) -> Sample:
    """Each outcome gets its share of the sample. Within it, new and other items are drawn apart.

    `shapes` has each criterion that sets its inputs or its scale.
    """
    shares: dict[str, float] = dict(settings.strata)
    quota = {o: max(4, round(settings.size * s / sum(shares.values()))) for o, s in shares.items()}
    population, dice = Counter[tuple[str, bool]](), Random(seed)
    kept: dict[tuple[str, bool], list[tuple[float, str, _Glance]]] = defaultdict(list)
    ended = datetime.min.replace(tzinfo=UTC)
    for row, place, new in _results(paths, settings, since):
        population[cell := (row.outcome, new)] += 1
        ended = max(ended, row.time.astimezone(UTC))
        if row.outcome in quota:
            add = heapq.heappush if len(kept[cell]) < quota[row.outcome] else heapq.heappushpop
            add(kept[cell], (dice.random(), place, row))
    week = f"{ended:%G-W%V} {name}"
    drawn: dict[str, tuple[Result, Record]] = {}
    strata: dict[str, Share] = {}
    for outcome, wanted in quota.items():
        counts = _shared(wanted, population[outcome, True], population[outcome, False], settings)
        results = population[outcome, True] + population[outcome, False]
        strata[outcome] = Share(results, wanted, sum(counts.values()), counts[True])
        for new, count in counts.items():
            for _, place, row in heapq.nlargest(count, kept[outcome, new]):
                result, chance = _whole(row, place), count / population[outcome, new]
                about = {"item_id": result.id, "outcome": outcome, "new": new, "chance": chance}
                # A service may have been sent one item twice. It is rated once, and weighs more.
                if twin := drawn.get(sampled_id(result)):
                    twin[1]["chance"] = 1 / (1 / twin[1]["chance"] + 1 / chance)
                else:
                    drawn[sampled_id(result)] = result, about | {"week": week}
    if not drawn:
        raise InputError(f"{paths[0]} has no served, revised or dropped item. Give gate results.")
    rows: list[Record] = []
    verdicts: list[Record] = []
    left_out = {o: population[o, True] + population[o, False] for o in ("blocked", "error")}
    whole = {"week_ended": ended.isoformat(), "week_errors": left_out["error"]}
    # In the order drawn, a rater could tell each item's outcome.
    for identity, (result, about) in dice.sample(sorted(drawn.items()), len(drawn)):
        last = result.attempts[-1]
        for criterion, found in last.verdicts.items():
            key = {"id": identity, "criterion": criterion}
            shape = shapes.get(criterion, Shape())
            said = found.model_dump(exclude={"grade"}) | {
                "label": as_labelled(result, criterion, shape)
            }
            rows.append(key | _as_judged(result, criterion, shape.inputs) | about)
            verdicts.append(key | said | about | whole)
    return Sample(rows, verdicts, week, len(drawn), strata, left_out)


def as_labelled(result: Result, criterion: str, shape: Shape) -> str:
    """The last verdict, on the scale that people rate on."""
    found = result.attempts[-1].verdicts[criterion]
    given = found.grade or found.label
    if label := given if given == ERROR else shape.scale.find(given):
        return label
    raise InputError(
        f"The result `{result.id}` has `{given}` for `{criterion}`, whose scale is now "
        f"{shape.scale.listed}. Give results from a judge on that scale."
    )


def _as_judged(result: Result, criterion: str, inputs: Inputs) -> Record:
    """One judge's own inputs, from a result that holds those of all the gate's judges."""
    fields = result.model_extra or {}
    more = fields | {n: fields.get(f"item_{n}") for n in inputs.names if n in Result.model_fields}
    try:
        values = inputs.join(result.context, result.attempts[-1].output, more)
    except InputError as error:
        raise InputError(
            f"In the result `{result.id}`, {error}. "
            f"Give results from a judge with the inputs that `{criterion}` has now."
        ) from None
    context, output = inputs.split(values)
    return {"context": context, "output": output}


def _results(
    paths: Sequence[Path], settings: MonitorSettings, since: date | None
) -> Iterator[tuple[_Glance, str, bool]]:
    field, seen = settings.new_field, False
    with bar("Reading results", None, "item") as progress:
        for path in dict.fromkeys(paths):
            for found in iter_results(path, _Glance):
                row = found.row
                values = values_at(row.model_extra or {}, field) if field else []
                seen = seen or bool(values)
                try:
                    new = any(_is_new(v, row.time.date(), settings.new_days, since) for v in values)
                except ValueError:
                    raise InputError(
                        f"{found.place}: `{field}` is {values[0]!r:.60}, which is neither true or "
                        "false nor a date like 2026-03-31. Correct it, or name another field."
                    ) from None
                progress.update()
                yield row, found.place, new
    if field and not seen:
        raise InputError(f"No result has the field `{field}`. Correct --new-field or `new_field`.")


def _is_new(value: str, today: date, days: int, since: date | None) -> bool:
    if (word := value.strip().lower()) in _NEW + _OLD:
        return word in _NEW
    day = datetime.fromisoformat(value.strip()).date()
    return day >= since if since else (today - day).days <= days


def _shared(wanted: int, new: int, other: int, settings: MonitorSettings) -> dict[bool, int]:
    """How many to draw of each. Two of either kind at least, or its rate could not be estimated."""
    wanted, weighed = min(wanted, new + other), settings.new_weight * new
    of_new = round(wanted * weighed / (weighed + other)) if new else 0
    of_new = min(max(of_new, 2, wanted - other), new, wanted - min(other, 2))
    return {True: of_new, False: wanted - of_new}


def _whole(row: _Glance, place: str) -> Result:
    try:
        result = Result.model_validate(row.model_dump(mode="json"))
        if result.attempts and result.attempts[-1].verdicts:
            return result
    except ValueError:
        pass
    raise InputError(f"{place}: not a result with verdicts, as `rart gate` writes them. Remove it.")
