"""The gate over a file of any length: streamed, resumable, and with results in input order."""

import sqlite3
import uuid
from collections import Counter
from collections.abc import Callable, Generator, Iterable, Iterator, Mapping
from contextlib import closing, contextmanager
from dataclasses import dataclass, field
from pathlib import Path

from ...data.destinations import RESULTS, check_destination
from ...data.errors import InputError, Stopped
from ...data.files import held, replacing
from ...data.items import OUTCOMES, Decision, Item, Result
from ...data.progress import bar, note
from ...data.readers.read_options import ReadOptions
from ...data.readers.row_files import Located
from ...data.results import read_results
from ...data.scales import ERROR, FAIL
from ...models.ledger import Ledger, Usage
from ...models.loop import drain
from ...programs.gate_spec import GateSpec
from ...reports.results import spending, usage

_TABLES = """
PRAGMA journal_mode = WAL;
PRAGMA synchronous = NORMAL;
CREATE TABLE IF NOT EXISTS job_v1 (name TEXT NOT NULL);
CREATE TABLE IF NOT EXISTS results_v1 (
    id TEXT PRIMARY KEY, item_digest TEXT, gate_digest TEXT, outcome TEXT, line TEXT
);
DROP TABLE IF EXISTS items;
CREATE TABLE items (id TEXT UNIQUE, place TEXT, digest TEXT, item TEXT);
"""
_FINISHED = "results_v1 r JOIN items i USING (id) WHERE r.outcome != 'error'"


class Journal:
    """A job's items and results, beside its output. Each is committed, so a kill loses none."""

    def __init__(self, db: sqlite3.Connection, out: Path) -> None:
        self._db, self._out = db, out
        self.job = ""

    @classmethod
    @contextmanager
    def beside(cls, out: Path) -> Generator["Journal"]:
        """The journal goes once the results file holds all that it does, or if it never began."""
        path = out.with_name(f".{out.name}.journal")
        fresh, done, journal = not path.exists(), False, None
        try:
            with closing(
                sqlite3.connect(path, isolation_level=None, check_same_thread=False)
            ) as db:
                try:
                    db.executescript(_TABLES)
                except sqlite3.DatabaseError as error:
                    raise InputError(
                        f"{path} cannot be opened ({error}). Delete it and run the command again: "
                        "finished calls are in the cache."
                    ) from None
                yield (journal := cls(db, out))
                done = True
        finally:
            if done or (fresh and not (journal and journal.job)):
                path.unlink(missing_ok=True)

    def begin(self, items: Iterable[Located[Item]], gate_digest: str, *, restart: bool) -> None:
        """Take in every item, and the results that still hold. If it raises, nothing changed."""
        with self._db:
            self._db.execute("BEGIN")
            self._add(items)
            known = self._db.execute("SELECT name FROM job_v1").fetchone()
            if not known and not restart and self._out.exists():
                for result in read_results(self._out):
                    self.finish(result)
            if restart:
                self._db.execute("DELETE FROM results_v1")
            self._refuse_mixing(gate_digest)
            job: str = known[0] if known and not restart else uuid.uuid4().hex
            self._db.execute("DELETE FROM job_v1")
            self._db.execute("INSERT INTO job_v1 VALUES (?)", [job])
        self.job = job

    def counts(self) -> tuple[int, int]:
        """How many items there are, and how many of them are finished."""
        query = f"SELECT (SELECT count(*) FROM items), (SELECT count(*) FROM {_FINISHED})"
        return self._db.execute(query).fetchone()

    def pending(self) -> Iterator[Item]:
        """The items with no result, or with an error."""
        query = (
            "SELECT i.rowid, item FROM items i LEFT JOIN results_v1 r USING (id) WHERE i.rowid > ? "
            "AND coalesce(r.outcome, 'error') = 'error' ORDER BY i.rowid LIMIT 100"
        )
        last = 0
        # In pages, because a read that stays open keeps SQLite's log growing.
        while page := self._db.execute(query, [last]).fetchall():
            last = page[-1][0]
            yield from (Item.model_validate_json(item) for _, item in page)

    def finish(self, result: Result) -> None:
        row = result.id, result.item_digest, result.gate_digest, result.outcome, result.line()
        self._db.execute("INSERT OR REPLACE INTO results_v1 VALUES (?, ?, ?, ?, ?)", row)

    def in_order(self) -> Iterator[tuple[str, str | None]]:
        """Each item as JSON, with its result's line if it has one."""
        return self._db.execute(
            "SELECT item, line FROM items i LEFT JOIN results_v1 r "
            "ON r.id = i.id AND r.item_digest = i.digest ORDER BY i.rowid"
        )

    def _add(self, items: Iterable[Located[Item]]) -> None:
        for found in items:
            item = found.row
            try:
                row = item.id, found.place, item.digest, item.model_dump_json()
                self._db.execute("INSERT INTO items VALUES (?, ?, ?, ?)", row)
            except sqlite3.IntegrityError:
                query = "SELECT place FROM items WHERE id = ?"
                (first,) = self._db.execute(query, [item.id]).fetchone()
                raise InputError(
                    f"{found.place}: the id `{item.id}` is also at {first}. "
                    "Give each item an id of its own."
                ) from None

    def _refuse_mixing(self, gate_digest: str) -> None:
        others = "other judges, rules, retries or generator"
        for cause, condition in {
            f"were made with {others}": "r.gate_digest != :gate",
            "are for items that have changed": "r.item_digest != i.digest",
            "are for items that are no longer in the input": "i.id IS NULL",
        }.items():
            count, example = self._db.execute(
                "SELECT count(*), min(r.id) FROM results_v1 r LEFT JOIN items i USING (id) "
                f"WHERE r.outcome != 'error' AND {condition}",
                {"gate": gate_digest},
            ).fetchone()
            if count:
                raise InputError(
                    f"{self._out}: {count} finished result(s), such as `{example}`, {cause}. Name "
                    "another --out, or add --restart to replace them all; cached calls are free."
                )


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
