"""A bulk job's items and finished results, on disk beside the file that they will become."""

import sqlite3
import uuid
from collections.abc import Generator, Iterable, Iterator
from contextlib import closing, contextmanager
from pathlib import Path

from ...data.errors import InputError
from ...data.items import Item, Result
from ...data.readers.row_files import Located
from ...data.results import read_results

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
    """Each result is committed as it arrives, so a kill loses none."""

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
