"""The gate's speed, memory and soundness under faults: python benchmarks/gate.py [PART...]"""

import asyncio
import json
import os
import subprocess
import sys
import tempfile
import time
import urllib.request
from collections.abc import Callable, Iterator
from contextlib import chdir
from pathlib import Path

import rart.data  # noqa: F401  Switches off the libraries' calls home before they load.

# isort: split
import aiohttp
import dspy
from endpoint import endpoint

from rart.data.files import write_lines
from rart.data.models import Models
from rart.data.rows import Row
from rart.data.settings import GateSettings
from rart.lifecycle.serving.bulk import gate_file
from rart.programs import Judge
from rart.programs.assess import judge_rows
from rart.programs.gate_spec import GateSpec, Writer

CONCURRENCY = 64
RUBRIC = (
    "Judge whether the output is grounded.\n\n" + "- Fail an output that invents a fact.\n" * 10
)


def items(count: int, tag: str = "") -> Iterator[dict[str, str]]:
    """About 600 bytes each. One in five needs a revision, and one in fifty is dropped."""
    for n in range(count):
        faults = 5 if n % 50 == 0 else int(n % 5 == 0)
        context = f"{tag} title {n}: " + "a western about a train robbery, with dry humour. " * 9
        yield {
            "id": str(n),
            "context": context,
            "output": "Both follow a heist. " * 4 + "bad " * faults,
        }


def write_items(count: int) -> Path:
    write_lines(path := Path(f"{count}.jsonl"), items(count))
    return path


def spec(url: str) -> GateSpec:
    models = Models(name="openai/m", base_url=url, concurrency=CONCURRENCY)
    judge = Judge(RUBRIC)
    judge.set_lm(dspy.LM("openai/m", temperature=0))
    judges = {"grounded": judge.freeze()}
    return GateSpec(
        Path(), Path("calls.sqlite"), models, GateSettings(), judges, {"grounded": 1}, Writer()
    )


def counts(url: str) -> dict[str, int]:
    with urllib.request.build_opener(urllib.request.ProxyHandler({})).open(f"{url}/counts") as got:
        return json.load(got)


def speed() -> None:
    """Calls a second, as the endpoint counts them, with all of each client's own work timed."""
    with endpoint(0.2) as url:
        made = spec(url)
        judge = made.judges["grounded"]

        async def bare() -> None:
            waiting = items(6400, "bare")

            async def lane(session: aiohttp.ClientSession) -> None:
                for item in waiting:
                    body = {
                        "model": "m",
                        "messages": judge.messages(item["context"], item["output"]),
                    }
                    async with session.post(f"{url}/chat/completions", json=body) as response:
                        await response.json()

            async with aiohttp.ClientSession() as session:
                await asyncio.gather(*(lane(session) for _ in range(CONCURRENCY)))

        def as_evaluate_and_tune_do() -> None:
            rows = [Row(**item, criterion="c", label="PASS") for item in items(6400, "rows")]
            with made.pool() as pool:
                judge_rows(judge, pool.model("judge"), rows, "Judging")

        def dspy_evaluate() -> None:
            dspy.configure_cache(disk_cache_dir="dspy-cache")
            lm = dspy.LM("openai/m", api_base=url, api_key="none", model_type="chat")
            program = dspy.Predict(dspy.Signature("context, output -> label, reason", RUBRIC))
            rows = [dspy.Example(**item).with_inputs("context", "output") for item in items(3200)]
            with dspy.context(lm=lm, adapter=dspy.JSONAdapter()):
                dspy.Evaluate(devset=rows, metric=lambda *_: 1, num_threads=CONCURRENCY)(program)

        source = write_items(15_000)
        clients: dict[str, Callable[[], object]] = {
            "aiohttp": lambda: asyncio.run(bare()),
            "rart gate": lambda: gate_file(made, source, Path("out.jsonl")),
            "rart evaluate, tune": as_evaluate_and_tune_do,
            "dspy.Evaluate": dspy_evaluate,
        }
        for name, client in clients.items():
            before, began, cpu = counts(url)["answered"], time.monotonic(), time.process_time()
            client()
            seconds, cpu = time.monotonic() - began, time.process_time() - cpu
            calls = counts(url)["answered"] - before
            print(
                f"{name}: {calls} calls, {calls / seconds:.0f} a second, "
                f"{cpu / calls * 1e3:.2f} ms CPU each"
            )


def start(url: str, source: Path, out: str) -> subprocess.Popen[bytes]:
    """`rart gate` with a cache for each `out`."""
    Path("grounded.json").write_text(spec(url).judges["grounded"].model_dump_json())
    words = f"gate {source} --out {out} --frozen grounded.json --base-url {url} "
    words += f"--concurrency {CONCURRENCY}"
    return subprocess.Popen(
        [Path(sys.executable).with_name("rart"), *words.split()],
        env=os.environ | {"XDG_CACHE_HOME": str(Path(f"{out}.cache").resolve())},
        stdout=subprocess.DEVNULL,
    )


def scale() -> None:
    """The whole command, against an endpoint that answers at once."""
    with endpoint(0) as url:
        for count in (30_000, 300_000):
            source, began = write_items(count), time.monotonic()
            _, status, used = os.wait4(start(url, source, f"out-{count}.jsonl").pid, 0)
            each = (time.monotonic() - began) / count * 1e3
            print(
                f"{count} items: {each:.2f} ms each, "
                f"{used.ru_maxrss / 1024:.0f} MB at most, status {status}"
            )


def faults() -> None:
    """A fifth of the calls go wrong and the process is killed twice, against a clean run."""
    source = write_items(3000)
    with endpoint(0.02) as url:
        start(url, source, "clean.jsonl").wait()
        needed = counts(url)["answered"]
    with endpoint(0.02, faults=0.2) as url:
        for share in (0.3, 0.6):
            process = start(url, source, "faulty.jsonl")
            while counts(url)["answered"] < share * needed and process.poll() is None:
                time.sleep(0.05)
            process.kill()
            process.wait()
        runs = next(n for n in range(1, 10) if start(url, source, "faulty.jsonl").wait() == 0)
        served = counts(url)
    clean, faulty = (
        [json.loads(line) | {"time": None} for line in Path(name).read_bytes().splitlines()]
        for name in ("clean.jsonl", "faulty.jsonl")
    )
    print(
        f"same results: {clean == faulty}; {needed} calls needed; "
        f"{served}; {runs} run(s) after the kills"
    )


if __name__ == "__main__":
    # A child's peak memory counts this process's too, so `scale` goes before `speed` raises that.
    parts = {part.__name__: part for part in (scale, speed, faults)}
    for name in sys.argv[1:] or parts:
        with tempfile.TemporaryDirectory() as folder, chdir(folder):
            parts[name]()
