"""MLflow's SQLite file in a project's folder: whether it is sound, and what it lists.

Importing MLflow takes seconds, so runs and versions are listed from its tables. Every change, and
all of a server, goes through MLflow's client.
"""

import sqlite3
from collections import defaultdict
from collections.abc import Generator
from contextlib import closing, contextmanager
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from ..data.project import Lost
from .records import PromptVersion, RunRecord

# SQLITE_ERROR is what a file with no tables gives.
_DAMAGED = (sqlite3.SQLITE_ERROR, sqlite3.SQLITE_CORRUPT, sqlite3.SQLITE_NOTADB)
# An experiment that was deleted is restored, with all its runs, before the next change.
_RUNS = """
    runs JOIN experiments USING (experiment_id) JOIN tags AS kind USING (run_uuid)
    WHERE experiments.name = ? AND kind.key = 'rart.kind' AND kind.value = ?
    AND (runs.lifecycle_stage = 'active' OR experiments.lifecycle_stage = 'deleted')
"""


@dataclass(frozen=True)
class Database:
    """`folder` has the artifacts. It outlives the file, and so tells a lost store from none."""

    file: Path
    folder: Path

    def check(self) -> None:
        """Raises `Lost` if the file cannot be used."""
        if not self.file.exists():
            raise self._lost("missing", str(self.folder))
        with self._opened() as db:
            self._follow_move(db)

    def runs(self, experiment: str, kind: str) -> list[RunRecord]:
        with self._opened() as db:
            listed = f"SELECT run_uuid, runs.name, status, start_time FROM {_RUNS}"
            runs = db.execute(listed, [experiment, kind]).fetchall()
            among = f"run_uuid IN (SELECT run_uuid FROM {_RUNS})"
            tables = [
                _pairs(db, f"run_uuid, key, value FROM {table} WHERE {among}", experiment, kind)
                for table in ("params", "latest_metrics", "tags")
            ]
        return [RunRecord.of(*run, *(table[run[0]] for table in tables)) for run in runs]

    def prompt_versions(self, name: str) -> list[PromptVersion]:
        with self._opened() as db:
            listed = "SELECT version, creation_time FROM model_versions WHERE name = ?"
            found = db.execute(f"{listed} AND current_stage != 'Deleted_Internal'", [name])
            tags = _pairs(db, "version, key, value FROM model_version_tags WHERE name = ?", name)
            return [PromptVersion(number, made, tags[number]) for number, made in found]

    def prompt_tags(self, name: str) -> dict[str, str]:
        with self._opened() as db:
            query = "name, key, value FROM registered_model_tags WHERE name = ?"
            return _pairs(db, query, name)[name]

    @contextmanager
    def _opened(self) -> Generator[sqlite3.Connection]:
        try:
            address = f"{self.file.as_uri()}?mode=rw"
            with closing(sqlite3.connect(address, timeout=60, uri=True)) as db, db:
                yield db
        except sqlite3.DatabaseError as error:
            if error.sqlite_errorcode not in _DAMAGED:
                raise
            state = f"damaged ({error})" if self.file.stat().st_size else "empty"
            raise self._lost(state, f"it and {self.folder}") from None

    def _lost(self, state: str, remains: str) -> Lost:
        return Lost(
            f"{self.file} is {state}. It held this project's candidates and runs. "
            f"Restore it from a copy. To start again with none, move {remains} away; "
            "labels, cached calls and the approvals in judges/ stay."
        )

    def _follow_move(self, db: sqlite3.Connection) -> None:
        """MLflow stores where artifacts are as whole paths, which a move or copy outdates."""
        new = self.folder.resolve().as_uri()
        stale = "SELECT artifact_location FROM experiments WHERE artifact_location LIKE ?"
        for (old,) in db.execute(stale, ["%/.rart/artifacts"]).fetchall():
            for table, column in (("runs", "artifact_uri"), ("experiments", "artifact_location")):
                if old != new:
                    db.execute(
                        f"UPDATE {table} SET {column} = :new || substr({column}, :n + 1) "
                        f"WHERE substr({column}, 1, :n) = :old",
                        {"new": new, "old": old, "n": len(old)},
                    )


def _pairs(db: sqlite3.Connection, query: str, *values: str) -> dict[object, dict[str, Any]]:
    """Keys and values by their owner, which is the query's first column."""
    found: dict[object, dict[str, Any]] = defaultdict(dict)
    for owner, key, value in db.execute(f"SELECT {query}", values):
        found[owner][key] = value
    return found
