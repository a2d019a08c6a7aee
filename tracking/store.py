"""A project's MLflow store: SQLite in its folder, or a server."""

import json
import logging
import os
import re
import tempfile
import time
from collections.abc import Callable, Generator, Iterator, Mapping, Sequence
from contextlib import chdir, contextmanager, suppress
from functools import cache, cached_property, partial
from pathlib import Path
from typing import Any, TypeVar, cast
from urllib.parse import quote

from filelock import FileLock, Timeout
from pydantic import TypeAdapter, ValidationError

from ..data.errors import InputError, explain
from ..data.files import digest, replacing, to_json, write_text
from ..data.progress import note
from ..data.project import Lost, Project
from .database import Database
from .records import PARENT, PromptVersion, RunRecord, StoredResult

Json = dict[str, Any]
_VIEW = "rart"
_VIEW_TAG = f"mlflow.sharedViewState.{_VIEW}"
_DESCRIPTION_COLUMN = "attributes.`Description`"
_MOST_COLUMNS = 20


# Otherwise a server that is down is asked for minutes, and run links go to standard output.
os.environ.setdefault("MLFLOW_HTTP_REQUEST_MAX_RETRIES", "3")
os.environ.setdefault("MLFLOW_SUPPRESS_PRINTING_URL_TO_STDOUT", "true")
os.environ.setdefault("MLFLOW_ENABLE_ARTIFACTS_PROGRESS_BAR", "false")

Stored = TypeVar("Stored")

_MARKUP = re.compile(r"[\\`*_\[\]<>#|~&!]|:(?=//)|(?<=www)\.")
_DESCRIPTION_CHARACTERS = 2000


@cache
def load_mlflow() -> Any:
    """It takes seconds to import, and so is left until something needs it."""
    import mlflow

    logging.getLogger("mlflow").setLevel(logging.WARNING)
    return mlflow


def paged(search: Callable[[str | None], Any]) -> Iterator[Any]:
    token = None
    while True:
        yield from (page := search(token))
        if not (token := page.token):
            return


def named_run(runs: Sequence[RunRecord], start: str, what: str = "tuning runs") -> RunRecord:
    found = [run for run in runs if run.id.startswith(start) or run.name == start]
    if len(found) != 1:
        raise InputError(f"`{start}` names {len(found)} {what}. Give an id from `rart compare`.")
    return found[0]


class Run:
    """An open MLflow run. With a `folder`, its files go there, and MLflow gets only figures.

    `columns` are the metrics that the run list is to show.
    """

    def __init__(self, client: Any, run_id: str, name: str, folder: Path | None) -> None:
        self._client, self.id, self.name, self._folder = client, run_id, name, folder
        self.columns: list[str] = []

    def metrics(self, values: Mapping[str, float | None], step: int = 0) -> None:
        """Log the values that are defined. MLflow shows every digit, so float error is dropped."""
        now = int(time.time() * 1000)
        defined = [
            load_mlflow().entities.Metric(k, float(f"{v:.14g}"), now, step)
            for k, v in values.items()
            if v is not None
        ]
        self._client.log_batch(self.id, metrics=defined)

    def describe(self, text: str, score: float | None = None, name: str = "score") -> None:
        """Say in plain text what the run found. `score` is its figure in the run list.

        Each `name` gets a column, so give figures that cannot be compared different names.
        """
        # MLflow shows a description as Markdown.
        plain = _MARKUP.sub(r"\\\g<0>", text[:_DESCRIPTION_CHARACTERS])
        self.tag("mlflow.note.content", plain)
        if score is not None:
            self.columns.append(f"headline_{name}")
            self.metrics({f"headline_{name}": score})

    def tag(self, name: str, value: object) -> None:
        self._client.set_tag(self.id, name, str(value))

    def text(self, path: str, text: str) -> None:
        if self._folder:
            write_text(self._folder / path, text)
        else:
            self._client.log_text(self.id, text, path)

    def json(self, path: str, value: object) -> None:
        self.text(path, to_json(value, indent=1))
        if self._folder and (figures := _figures_of(value)):
            self._client.log_text(self.id, to_json(figures, indent=1), path)

    def summary(self, keys: Mapping[str, object]) -> None:
        self.json("summary.json", {"format": 1, **keys})


class Store:
    """Runs go to one experiment, which has the project's name.

    `withheld` is where the rows' text stays, if the store is one that only the environment names.
    """

    def __init__(self, project: Project) -> None:
        self.project = project
        self.server = project.server
        self._folder = project.state / ("server-artifacts" if self.server else "artifacts")
        self.artifacts = self._folder.resolve().as_uri()
        ambient = self.server and not project.settings.tracking.uri
        self.withheld = project.state / "withheld" if ambient else None
        self._name = f"rart/{project.settings.name}"
        self._database = Database((project.state / "mlflow.db").resolve(), self._folder)
        with project.lock("store"):
            self.uri = self.server or self._local()

    @cached_property
    def client(self) -> Any:
        # MLflow takes the working folder for the home of artifacts that name none.
        with self.project.lock("store"), chdir(self.project.state):
            return load_mlflow().MlflowClient(self.uri, self.uri)

    @cached_property
    def experiment(self) -> str:
        client = self.client
        with self.project.lock("store"):
            found = client.get_experiment_by_name(self._name)
            if found and found.lifecycle_stage == "deleted":
                client.restore_experiment(found.experiment_id)
            home = None if (self.server or "").startswith("http") else self.artifacts
            kind = {"mlflow.experimentKind": "custom_model_development"}
            return (
                found.experiment_id if found else client.create_experiment(self._name, home, kind)
            )

    @contextmanager
    def run(
        self, kind: str, name: str, parameters: Mapping[str, object], parent: Run | None = None
    ) -> Generator[Run]:
        """Open a run, which ends as FINISHED, FAILED or KILLED."""
        tags = {"rart.kind": kind, "rart.format": "1"}
        tags |= {PARENT: parent.id} if parent else {}
        if self.withheld:
            _tell_withheld(self.withheld)
        client, experiment = self.client, self.experiment
        running = self.project.state / "running"
        running.mkdir(exist_ok=True)
        with self.project.lock("store"):
            self._close_killed_runs(running)
            run_id = client.create_run(experiment, tags=tags, run_name=name).info.run_id
            alive = FileLock(running / run_id)
            alive.acquire()
        status = "FAILED"
        try:
            pairs = [
                load_mlflow().entities.Param(key, str(value)) for key, value in parameters.items()
            ]
            self.client.log_batch(run_id, params=pairs)
            yield (run := Run(self.client, run_id, name, self.withheld and self.withheld / run_id))
            for column in run.columns:
                # A server may let a user log runs, and not edit their experiment.
                with suppress(load_mlflow().MlflowException):
                    _show_column(self.client, self.experiment, column)
            status = "FINISHED"
        except KeyboardInterrupt:
            status = "KILLED"
            raise
        finally:
            self.client.set_terminated(run_id, status)
            alive.release()
            (running / run_id).unlink(missing_ok=True)

    def publish(self, run: Run, summary: Mapping[str, object], page: str) -> str:
        """Log a run's summary and report, and give the path of the report's local copy."""
        run.summary(summary)
        run.text("report.html", page)
        write_text(report := self.project.state / "reports" / f"{run.id}.html", page)
        return str(report)

    def records(self, *kinds: str) -> list[RunRecord]:
        """The runs of these kinds, oldest first."""
        found: list[RunRecord] = []
        for kind in kinds:
            if self.server:
                found += map(_record, self.runs(kind))
            else:
                found += self._database.runs(self._name, kind)
        return sorted(found, key=lambda record: record.started)

    def prompt_versions(self, name: str) -> list[PromptVersion]:
        if not self.server:
            return self._database.prompt_versions(name)
        if self.client.get_prompt(name) is None:
            return []
        found = paged(partial(self.client.search_prompt_versions, name, 1000))
        return [PromptVersion(int(v.version), v.creation_timestamp, v.tags) for v in found]

    def prompt_tags(self, name: str) -> dict[str, str]:
        if not self.server:
            return self._database.prompt_tags(name)
        prompt = self.client.get_prompt(name)
        return prompt.tags if prompt else {}

    def run_list(self) -> str:
        """Where MLflow's UI lists the project's runs, as the end of an address."""
        return _run_list(self.client, self.experiment)

    def delete(self, run_id: str) -> None:
        self.client.delete_run(run_id)

    def runs(self, kind: str) -> list[Any]:
        """The runs of one kind as MLflow's own objects, oldest first."""
        query = f"tags.`rart.kind` = '{kind}'"
        return self.client.search_runs(
            [self.experiment], query, max_results=50_000, order_by=["start_time ASC"]
        )

    def read_json(self, run_id: str, path: str) -> Any:
        """A run's artifact. Raises `Lost` if it cannot be had."""
        with tempfile.TemporaryDirectory() as folder:
            try:
                kept = self.project.state / "withheld" / run_id / path
                file = (
                    kept if kept.exists() else self.client.download_artifacts(run_id, path, folder)
                )
                return json.loads(Path(file).read_bytes())
            except (load_mlflow().MlflowException, OSError, ValueError):
                home = "MLflow's artifact store" if self.server else self._folder
                why = " Another clone's files are shared only if rart.toml sets `tracking.uri`."
                raise Lost(
                    f"`{path}` of run {run_id[:8]} is missing from {home}, or is damaged."
                    + why * bool(self.withheld)
                ) from None

    def result(self, run_id: str, path: str) -> StoredResult:
        """A judge's results, row by row. Raises `Lost`."""
        return self._validated(run_id, path, StoredResult)

    def read(self, run_id: str, kind: type[Stored]) -> Stored | None:
        """A finished run's summary, as the result that it was written from. It warns if lost."""
        try:
            return self._validated(run_id, "summary.json", kind)
        except Lost as error:
            return note(f"Warning: {error} rart goes on without it.")

    def _validated(self, run_id: str, path: str, kind: type[Stored]) -> Stored:
        try:
            return TypeAdapter(kind).validate_python(self.read_json(run_id, path))
        except ValidationError as error:
            raise Lost(f"`{path}` of run {run_id[:8]} is damaged: {explain(error)}.") from None

    def _close_killed_runs(self, running: Path) -> None:
        """A lock that nobody holds was left by a process that could not end its run."""
        for mark in running.iterdir():
            with suppress(Timeout, load_mlflow().MlflowException), FileLock(mark, blocking=False):
                if self.client.get_run(mark.name).info.status == "RUNNING":
                    self.client.set_terminated(mark.name, "KILLED")
                mark.unlink()

    def _local(self) -> str:
        file = self._database.file
        if not file.exists() and not self._folder.exists():
            # Making the tables takes seconds, and a kill midway leaves a file that cannot open.
            with replacing(file) as scratch, chdir(file.parent):
                client = load_mlflow().MlflowClient(_sqlite(scratch), _sqlite(scratch))
                # Windows renames no file that is open.
                client._tracking_client.store.engine.dispose()
        self._database.check()
        self._folder.mkdir(exist_ok=True)
        return _sqlite(file)


def _record(run: Any) -> RunRecord:
    info, data = run.info, run.data
    about = info.run_id, info.run_name, info.status, info.start_time
    return RunRecord.of(*about, data.params, data.metrics, data.tags)


@cache
def _tell_withheld(folder: Path) -> None:
    note(
        f"MLFLOW_TRACKING_URI gets figures and rubrics. The rows' text stays in {folder}. "
        "To send it too, name the server in rart.toml, as `uri` under [tracking]."
    )


def _sqlite(path: Path) -> str:
    return f"sqlite:///{quote(path.as_posix(), safe='/:')}"


def _figures_of(document: object) -> Json | None:
    """Enough of a result or a tune's summary to compare judges by, and no row's text.

    Keys are picked and not dropped, so that one which is added later stays at home.
    """
    found = cast(Json, document) if isinstance(document, dict) else {}
    if {"confusion", "outcomes"} <= found.keys():
        # A cluster may be named by a column of the user's, such as the question.
        outcomes = [each | {"cluster": digest(each["cluster"])} for each in found["outcomes"]]
        return _picked(found, "n", "errors", "metrics", "confusion") | {"outcomes": outcomes}
    if {"before", "after", "gain"} <= found.keys():
        return _picked(found, "version", "stopped", "before", "after", "gain")
    return None


def _picked(document: Json, *keys: str) -> Json:
    return {key: document[key] for key in ("format", *keys) if key in document}


def _show_column(client: Any, experiment: str, metric: str) -> None:
    """Have the view show a metric. A view that a person has saved over is theirs, and stays."""
    stored = client.get_experiment(experiment).tags.get(_VIEW_TAG)
    columns: list[str]
    try:
        columns = json.loads(json.loads(stored)["state"])["selectedColumns"] if stored else []
    except (ValueError, KeyError, TypeError):
        return
    if (column := f"metrics.`{metric}`") not in columns:
        kept = [each for each in columns if each != _DESCRIPTION_COLUMN][-_MOST_COLUMNS:]
        state = {"selectedColumns": [*kept, column, _DESCRIPTION_COLUMN]}
        view = {"name": "Scores", "createdAt": int(time.time() * 1000), "state": json.dumps(state)}
        client.set_experiment_tag(experiment, _VIEW_TAG, json.dumps(view))


def _run_list(client: Any, experiment: str) -> str:
    """The run list's address within the UI: in the view, once a run has made it."""
    saved = _VIEW_TAG in client.get_experiment(experiment).tags
    return f"#/experiments/{experiment}/runs" + f"?viewStateShareKey={_VIEW}" * saved
