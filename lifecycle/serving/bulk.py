"""The gate over a file of any length: streamed, resumable, and with results in input order."""

from collections import Counter
from collections.abc import Callable, Iterator, Mapping
from dataclasses import dataclass, field
from pathlib import Path

from ...data.destinations import RESULTS, check_destination
from ...data.errors import InputError, Stopped
from ...data.files import held, replacing
from ...data.items import OUTCOMES, Decision, Item, Result
from ...data.progress import bar, note
from ...data.readers.read_options import ReadOptions
from ...data.scales import ERROR, FAIL
from ...models.ledger import Ledger, Usage
from ...models.loop import drain
from ...programs.gate_spec import GateSpec
from ...reports.results import spending, usage
from .journal import Journal

Finish = Callable[[Item, Decision], None]
Engine = Callable[[GateSpec, str, Iterator[Item], Finish], None]

_UNFINISHED = Decision(outcome="error", cause="the job stopped before this item was finished")


def local_engine(spec: GateSpec, job: str, items: Iterator[Item], finish: Finish) -> None:
    with spec.pool() as pool:
        gate = spec.build(pool, job)

        async def work(item: Item) -> None:
            finish(item, await gate.decide(item))

        drain(work, [items] * spec.width)


@dataclass
class Tally:
    """Counts over results. `failures` are of all attempts, `first_failures` of first ones."""

    outcomes: Counter[str] = field(default_factory=Counter[str])
    failures: Counter[str] = field(default_factory=Counter[str])
    first_failures: Counter[str] = field(default_factory=Counter[str])
    broken_rules: Counter[str] = field(default_factory=Counter[str])
    first_attempts: int = 0
    first_error: str | None = None

    def add(self, result: Result) -> None:
        self.outcomes[result.outcome] += 1
        if result.outcome == "error":
            self.first_error = self.first_error or f"`{result.id}`: {result.cause}"
        # An error in a revision does not undo the failure of the first attempt.
        self.first_attempts += any(
            all(found.label != ERROR for found in first.verdicts.values())
            for first in result.attempts[:1]
        )
        self.broken_rules.update(result.rules.keys())
        for number, attempt in enumerate(result.attempts):
            failed = [name for name, found in attempt.verdicts.items() if found.label == FAIL]
            self.failures.update(failed)
            self.first_failures.update([] if number else failed)
            self.broken_rules.update(attempt.rules.keys())


@dataclass(frozen=True)
class Failures:
    """How often one criterion's judge failed an attempt."""

    version: int | str
    failures: int
    first_attempt_failures: int


@dataclass(frozen=True)
class Gated:
    """`resumed` counts the items that an earlier run finished. `usage` is this run's alone."""

    n: int
    outcomes: Mapping[str, int]
    first_attempt_pass_rate: float | None
    criteria: Mapping[str, Failures]
    rules: Mapping[str, int]
    first_error: str | None
    usage: Mapping[str, Usage]
    resumed: int
    stopped: str | None
    out: str

    def as_json(self) -> dict[str, object]:
        return vars(self) | spending(self.usage)


def gate_file(
    spec: GateSpec,
    source: Path,
    out: Path,
    *,
    engine: Engine = local_engine,
    restart: bool = False,
    max_calls: int | None = None,
    reading: ReadOptions | None = None,
) -> Gated:
    """Write one result for each item. If the job is `stopped`, the rest are errors."""
    check_destination(out, RESULTS)
    if out.resolve() == source.resolve():
        raise InputError(f"{out} is the input. Name another --out.")
    stopped = None
    with held(out), Journal.beside(out) as journal, Ledger(max_calls).open() as ledger:
        items = spec.read_items(source, reading or ReadOptions())
        journal.begin(items, spec.digest, restart=restart)
        total, kept = journal.counts()
        if kept:
            note(f"{kept:,} of {total:,} items were finished earlier.")
        with bar("Gating", total - kept, "item") as progress:

            def finish(item: Item, decision: Decision) -> None:
                journal.finish(Result.of(item, decision, spec.digest))
                progress.update()

            try:
                if kept < total:
                    engine(spec, journal.job, journal.pending(), finish)
            except Stopped as error:
                stopped = str(error)
        tally = _write(journal, out, spec.digest)
    tried = tally.first_attempts
    return Gated(
        n=tally.outcomes.total(),
        outcomes={name: tally.outcomes[name] for name in OUTCOMES},
        first_attempt_pass_rate=tally.outcomes["served"] / tried if tried else None,
        criteria={
            name: Failures(version, tally.failures[name], tally.first_failures[name])
            for name, version in spec.versions.items()
        },
        rules=tally.broken_rules,
        first_error=tally.first_error,
        usage=usage(ledger, ("judge", "generator")),
        resumed=kept,
        stopped=stopped,
        out=str(out),
    )


def _write(journal: Journal, out: Path, gate_digest: str) -> Tally:
    tally = Tally()
    with replacing(out) as scratch, scratch.open("w", encoding="utf-8", newline="\n") as file:
        for item, line in journal.in_order():
            line = (
                line or Result.of(Item.model_validate_json(item), _UNFINISHED, gate_digest).line()
            )
            tally.add(Result.model_validate_json(line))
            file.write(f"{line}\n")
    return tally
