"""One event loop for all model calls, on a thread of its own.

Callers stay synchronous, also in a notebook, and connections outlive each batch.
"""

import asyncio
import threading
from collections.abc import Awaitable, Callable, Coroutine, Iterable, Sequence
from concurrent.futures import Future, ThreadPoolExecutor
from itertools import chain, groupby
from typing import Any, TypeVar

from ..data.progress import bar

Item = TypeVar("Item")
Result = TypeVar("Result")

_starting = threading.Lock()
_running: list[asyncio.AbstractEventLoop] = []


def submit(work: Coroutine[Any, Any, Result]) -> Future[Result]:
    """Start a coroutine. It sees the caller's DSPy context."""
    with _starting:
        if not _running:
            loop = asyncio.new_event_loop()
            # A plain dspy.LM is called from a thread, and the default pool is as small as the CPU.
            loop.set_default_executor(ThreadPoolExecutor(max_workers=256))
            threading.Thread(target=loop.run_forever, name="rart-calls", daemon=True).start()
            _running.append(loop)
    return asyncio.run_coroutine_threadsafe(work, _running[0])


def run(work: Coroutine[Any, Any, Result]) -> Result:
    """Wait for a coroutine. Ctrl-C cancels it."""
    future = submit(work)
    try:
        return future.result()
    finally:
        future.cancel()


async def together(works: Iterable[Awaitable[Result]]) -> list[Result]:
    """All at once. If one raises, the others still finish, because they are paid for."""
    results: list[Result] = []
    for found in await asyncio.gather(*works, return_exceptions=True):
        if isinstance(found, BaseException):
            raise found
        results.append(found)
    return results


def drain(work: Callable[[Item], Awaitable[None]], lanes: Sequence[Iterable[Item]]) -> None:
    """Do `work` on the items of each lane in turn, and on all lanes at once.

    Lanes may share an iterator. After an exception no item is started, but those under way
    finish, because they are paid for.
    """
    errors: list[Exception] = []

    async def worker(lane: Iterable[Item]) -> None:
        try:
            for item in lane:
                if errors:
                    return
                await work(item)
                # Cached work never waits, and would hold the loop against Ctrl-C.
                await asyncio.sleep(0)
        except Exception as error:
            errors.append(error)

    async def workers() -> None:
        await asyncio.gather(*map(worker, lanes))

    run(workers())
    if errors:
        raise errors[0]


def run_each(
    work: Callable[[Item], Awaitable[Result]],
    items: Sequence[Item],
    width: int,
    title: str,
    alike: Callable[[Item], object] | None = None,
    unit: str = "row",
) -> list[Result]:
    """Do `work` on every item, `width` at a time, and give the results in order.

    Neighbours with an equal `alike` are done one after another. `unit` is what an item is called.
    """
    runs = groupby(
        range(len(items)), lambda position: alike(items[position]) if alike else position
    )
    longest = max(1, len(items) // width)
    positions = (list(neighbours) for _, neighbours in runs)
    waiting = (p[at : at + longest] for p in positions for at in range(0, len(p), longest))
    results: dict[int, Result] = {}

    async def keep(position: int) -> None:
        results[position] = await work(items[position])
        progress.update()

    with bar(title, len(items), unit) as progress:
        drain(keep, [chain.from_iterable(waiting) for _ in range(min(width, len(items)))])
    return [results[position] for position in range(len(items))]
