"""The bulk gate on Ray Data. Workers share out the limits, and use the driver's cache."""

import importlib
import logging
import os
import sys
import warnings
from collections.abc import Generator, Iterator
from contextlib import contextmanager, redirect_stdout
from dataclasses import replace
from itertools import islice
from typing import Any
from unittest.mock import patch

from pydantic import BaseModel

from ...data.errors import InputError, RartError, Stopped
from ...data.items import Decision, Item
from ...data.models import Models
from ...models.cache import CallCache
from ...models.ledger import Ledger, Usage, record
from ...models.loop import drain
from ...models.pool import ModelPool
from ...programs.gate_spec import GateSpec
from .bulk import Finish

# Items that Ray holds at a time. Its workers start afresh for each such load.
_LOAD = 50_000
# A worker's batches overlap, so that the slowest item of one leaves no slot idle.
_BATCHES_AT_ONCE = 3
_ROLES = ("judge", "generator")


class _Report(BaseModel):
    """What a worker sends back for a batch."""

    decisions: dict[str, Decision] = {}
    usage: dict[str, Usage] = {}
    stopped: str | None = None


class RayEngine:
    """Runs on the cluster at RAY_ADDRESS, or else on a Ray of its own."""

    def __init__(self, workers: int | None = None) -> None:
        os.environ.setdefault("RAY_USAGE_STATS_ENABLED", "0")
        if not os.environ.get("RAY_ADDRESS"):
            # Despite its name, on any system this keeps a local Ray on loopback.
            os.environ.setdefault("RAY_ENABLE_WINDOWS_OR_OSX_CLUSTER", "0")
        try:
            self._ray: Any = importlib.import_module("ray")
            self._data: Any = importlib.import_module("ray.data")
        except ImportError:
            raise InputError(
                "--engine ray needs Ray. Install it: pip install 'ray[data]>=2.61,<2.62'"
            ) from None
        self._workers = workers

    def __call__(self, spec: GateSpec, job: str, items: Iterator[Item], finish: Finish) -> None:
        if spec.writer.function:
            spec.writer.load()  # Here a fault in the file gets its own message.
        try:
            # Ray prints the news of a dead worker, which must not get into `--json`.
            with redirect_stdout(sys.stderr), warnings.catch_warnings(), self._connected():
                warnings.filterwarnings("ignore", "`ray_remote_args` is deprecated")
                self._run(spec, job, items, finish)
        except (self._ray.exceptions.RayError, ConnectionError) as error:
            cause = str(error).strip().rpartition("\n")[2][:300]
            raise Stopped(
                f"Ray failed: {cause.rstrip('.')}. Check RAY_ADDRESS, and that each node has this "
                "release of rart. Then run the command again; finished items are kept."
            ) from None

    def _run(self, spec: GateSpec, job: str, items: Iterator[Item], finish: Finish) -> None:
        ray = self._ray
        wanted = self._workers or int(ray.cluster_resources().get("CPU", 1))
        workers, models = share_out(spec, wanted)
        spec = replace(spec, models=models, root=spec.root.resolve())
        here = ray.util.scheduling_strategies.NodeAffinitySchedulingStrategy(
            ray.get_runtime_context().get_node_id(), soft=False
        )
        keeper = ray.remote(CallCache).options(
            num_cpus=0, scheduling_strategy=here, max_restarts=-1, max_task_retries=-1
        )
        cache = keeper.remote(spec.cache.resolve())
        while load := {item.id: item for item in islice(items, _LOAD)}:
            rows = [{"item": item.model_dump_json()} for item in load.values()]
            blocks = -(-len(rows) // spec.width)
            reports = self._data.from_items(rows, override_num_blocks=blocks).map_batches(
                Worker,
                fn_constructor_args=(spec, job, cache),
                batch_size=None,
                compute=self._data.ActorPoolStrategy(
                    size=workers,
                    max_tasks_in_flight_per_actor=_BATCHES_AT_ONCE,
                    enable_true_multi_threading=True,
                ),
                max_concurrency=_BATCHES_AT_ONCE,
                # They mostly wait, and so can be placed however few CPUs are free.
                num_cpus=0,
                # Ray spreads only workers that ask for something. Others it places at random.
                memory=1 << 20,
                scheduling_strategy="SPREAD",
            )
            for row in reports.iter_rows():
                report = _Report.model_validate_json(row["report"])
                for name, decision in report.decisions.items():
                    finish(load[name], decision)
                for role, usage in report.usage.items():
                    record(role, usage)
                if report.stopped:
                    raise Stopped(report.stopped)

    @contextmanager
    def _connected(self) -> Generator[None]:
        quiet = {"logging_level": logging.ERROR, "log_to_driver": False}
        if address := os.environ.get("RAY_ADDRESS"):
            self._ray.init(address, **quiet)
        else:
            # Even with the dashboard and usage statistics off, the dashboard's process asks cloud
            # metadata services where it runs. So does the search for a TPU's type.
            with patch("ray._private.node.Node.start_api_server"):
                self._ray.init("local", include_dashboard=False, resources={"TPU": 0}, **quiet)
        logging.getLogger("ray.data").setLevel(logging.CRITICAL)
        self._data.DataContext.get_current().enable_progress_bars = False
        try:
            yield
        finally:
            self._ray.shutdown()


def share_out(spec: GateSpec, wanted: int) -> tuple[int, Models]:
    """How many workers the limits allow, and each one's part of those limits."""
    models, writes = spec.models, spec.settings.retries and not spec.writer.function
    roles = {role: models.for_role(role) for role in _ROLES}
    # Each worker would start an embedded model of its own, on the same cores.
    embedded = roles["judge"].embedded or (writes and roles["generator"].embedded)
    workers = 1 if embedded else min(wanted, *(own.concurrency for own in roles.values()))
    parts = {
        role: own.model_copy(
            update={
                "concurrency": own.concurrency // workers,
                "requests_per_minute": own.requests_per_minute
                and own.requests_per_minute / workers,
            }
        )
        for role, own in roles.items()
    }
    return workers, models.model_copy(update=parts)


class _SharedCache:
    def __init__(self, keeper: Any) -> None:
        self._keeper, self._wait = keeper, importlib.import_module("ray").get

    def get(self, key: str) -> str | None:
        return self._wait(self._keeper.get.remote(key))

    def put(self, key: str, reply: str) -> None:
        self._wait(self._keeper.put.remote(key, reply))

    def close(self) -> None:
        """The driver owns it."""


class Worker:
    """If one dies, Ray gives its batches to the next, which finds their calls in the cache."""

    def __init__(self, spec: GateSpec, job: str, keeper: Any) -> None:
        if any(judge.program for judge in spec.judges.values()):
            sys.path.append(str(spec.root))
        self._gate = spec.build(ModelPool(spec.models, spec.root, _SharedCache(keeper)), job)

    def __call__(self, batch: dict[str, Any]) -> dict[str, list[str]]:
        report = _Report()

        async def work(item: Item) -> None:
            report.decisions[item.id] = await self._gate.decide(item)

        with Ledger().open() as ledger:
            try:
                drain(work, [[Item.model_validate_json(item)] for item in batch["item"]])
            except RartError as error:
                report.stopped = str(error)
        report.usage = dict(ledger.roles)
        return {"report": [report.model_dump_json()]}
