"""A project's MLflow store: SQLite in its folder, or the server in MLFLOW_TRACKING_URI."""

import json
import logging
import os
import sqlite3
import tempfile
import time
from collections.abc import Generator, Mapping
from contextlib import chdir, closing, contextmanager, suppress
from pathlib import Path
from typing import Any
from urllib.parse import quote

from filelock import FileLock, Timeout
from mlflow import MlflowClient, entities

from ..data.files import replacing, to_json, write_text
from ..data.project import Project

logging.getLogger("mlflow").setLevel(logging.WARNING)
# Otherwise a server that is down is asked for minutes, and run links go to standard output.
os.environ.setdefault("MLFLOW_HTTP_REQUEST_MAX_RETRIES", "3")
os.environ.setdefault("MLFLOW_SUPPRESS_PRINTING_URL_TO_STDOUT", "true")
os.environ.setdefault("MLFLOW_ENABLE_ARTIFACTS_PROGRESS_BAR", "false")

_entities: Any = entities


class Run:
    """An open MLflow run."""

    def __init__(self, client: Any, run_id: str) -> None:
        self._client, self.id = client, run_id

    def metrics(self, values: Mapping[str, float | None], step: int = 0) -> None:
        """Log the values that are defined."""
        now = int(time.time() * 1000)
        defined = [_entities.Metric(k, v, now, step) for k, v in values.items() if v is not None]
        self._client.log_batch(self.id, metrics=defined)

    def tag(self, name: str, value: object) -> None:
        self._client.set_tag(self.id, name, str(value))

    def text(self, path: str, text: str) -> None:
        self._client.log_text(self.id, text, path)

    def json(self, path: str, value: object) -> None:
        self.text(path, to_json(value, indent=1))


class Store:
    """Runs go to one experiment, which has the project's name."""

    def __init__(self, project: Project) -> None:
        self.project = project
        self.artifacts = (project.state / "artifacts").resolve().as_uri()
        self.server = os.environ.get("MLFLOW_TRACKING_URI")
        with project.lock("store"):
            self.uri = self.server or self._local()
            # MLflow takes the working folder for the home of artifacts that name none.
            with chdir(project.state):
                self.client: Any = MlflowClient(self.uri, self.uri)
            name = f"rart/{project.settings.name}"
            found = self.client.get_experiment_by_name(name)
            if found and found.lifecycle_stage == "deleted":
                self.client.restore_experiment(found.experiment_id)
            home = None if (self.server or "").startswith("http") else self.artifacts
            kind = {"mlflow.experimentKind": "custom_model_development"}
            self.experiment: str = (
                found.experiment_id if found else self.client.create_experiment(name, home, kind)
            )

    @contextmanager
    def run(
        self, kind: str, name: str, parameters: Mapping[str, object], parent: Run | None = None
    ) -> Generator[Run]:
        """Open a run, which ends as FINISHED, FAILED or KILLED."""
        tags = {"rart.kind": kind, "rart.format": "1"}
        tags |= {"mlflow.parentRunId": parent.id} if parent else {}
        running = self.project.state / "running"
        running.mkdir(exist_ok=True)
        with self.project.lock("store"):
            self._close_killed_runs(running)
            run_id = self.client.create_run(self.experiment, tags=tags, run_name=name).info.run_id
            alive = FileLock(running / run_id)
            alive.acquire()
        status = "FAILED"
        try:
            pairs = [_entities.Param(key, str(value)) for key, value in parameters.items()]
            self.client.log_batch(run_id, params=pairs)
            yield Run(self.client, run_id)
            status = "FINISHED"
        except KeyboardInterrupt:
            status = "KILLED"
            raise
        finally:
            self.client.set_terminated(run_id, status)
            alive.release()
            (running / run_id).unlink(missing_ok=True)

    def publish(self, run: Run, summary: Mapping[str, Any], page: str) -> str:
        """Log a run's summary and report, and give the path of the report's local copy."""
        run.json("summary.json", {"format": 1, **summary})
        run.text("report.html", page)
        write_text(report := self.project.state / "reports" / f"{run.id}.html", page)
        return str(report)

    def runs(self, kind: str) -> list[Any]:
        """The runs of one kind, oldest first."""
        query = f"tags.`rart.kind` = '{kind}'"
        return self.client.search_runs(
            [self.experiment], query, max_results=50_000, order_by=["start_time ASC"]
        )

    def read_json(self, run_id: str, path: str) -> Any:
        with tempfile.TemporaryDirectory() as folder:
            file = self.client.download_artifacts(run_id, path, folder)
            return json.loads(Path(file).read_bytes())

    def _close_killed_runs(self, running: Path) -> None:
        """A lock that nobody holds was left by a process that could not end its run."""
        from mlflow.exceptions import MlflowException

        for mark in running.iterdir():
            with suppress(Timeout, MlflowException), FileLock(mark, blocking=False):
                if self.client.get_run(mark.name).info.status == "RUNNING":
                    self.client.set_terminated(mark.name, "KILLED")
                mark.unlink()

    def _local(self) -> str:
        path = (self.project.state / "mlflow.db").resolve()
        if not path.exists():
            # Making the tables takes seconds, and a kill midway leaves a file that cannot open.
            with replacing(path) as scratch, chdir(path.parent):
                MlflowClient(_sqlite(scratch), _sqlite(scratch))
        self._follow_move(path)
        return _sqlite(path)

    def _follow_move(self, path: Path) -> None:
        """MLflow stores where artifacts are as whole paths, which a move or copy outdates."""
        with closing(sqlite3.connect(path, timeout=60)) as db, db:
            stale = "SELECT artifact_location FROM experiments WHERE artifact_location LIKE ?"
            for (old,) in db.execute(stale, ["%/.rart/artifacts"]).fetchall():
                for table, column in (
                    ("runs", "artifact_uri"),
                    ("experiments", "artifact_location"),
                ):
                    if old != self.artifacts:
                        db.execute(
                            f"UPDATE {table} SET {column} = :new || substr({column}, :n + 1) "
                            f"WHERE substr({column}, 1, :n) = :old",
                            {"new": self.artifacts, "old": old, "n": len(old)},
                        )


def _sqlite(path: Path) -> str:
    return f"sqlite:///{quote(path.as_posix(), safe='/:')}"
