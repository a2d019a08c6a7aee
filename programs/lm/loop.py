"""One event loop for all model calls, on a thread of its own.

Callers stay synchronous, also in a notebook, and connections outlive each batch.
"""

import asyncio
import threading
from collections.abc import Awaitable, Callable, Coroutine, Sequence
from concurrent.futures import ThreadPoolExecutor
from itertools import chain, groupby
from typing import Any, TypeVar

from ...data.progress import bar

Item = TypeVar("Item")
Result = TypeVar("Result")

_starting = threading.Lock()
_running: list[asyncio.AbstractEventLoop] = []


def run(work: Coroutine[Any, Any, Result]) -> Result:
    """Wait for a coroutine. It sees the caller's DSPy context, and Ctrl-C cancels it."""
    with _starting:
        if not _running:
            loop = asyncio.new_event_loop()
            # A plain dspy.LM is called from a thread, and the default pool is as small as the CPU.
            loop.set_default_executor(ThreadPoolExecutor(max_workers=256))
            threading.Thread(target=loop.run_forever, name="rart-calls", daemon=True).start()
            _running.append(loop)
    future = asyncio.run_coroutine_threadsafe(work, _running[0])
    try:
        return future.result()
    finally:
        future.cancel()


def run_each(
    work: Callable[[Item], Awaitable[Result]],
    items: Sequence[Item],
    width: int,
    title: str,
    alike: Callable[[Item], object] | None = None,
) -> list[Result]:
    """Do `work` on every item, `width` at a time, and give the results in order.

    Neighbours with an equal `alike` are done one after another. After an exception no item is
    started, but those under way finish, because they are paid for.
    """
    runs = groupby(
        range(len(items)), lambda position: alike(items[position]) if alike else position
    )
    longest = max(1, len(items) // width)
    positions = (list(neighbours) for _, neighbours in runs)
    waiting = (p[at : at + longest] for p in positions for at in range(0, len(p), longest))
    results: dict[int, Result] = {}
    errors: list[Exception] = []

    async def worker() -> None:
        for position in chain.from_iterable(waiting):
            if errors:
                return
            try:
                results[position] = await work(items[position])
            except Exception as error:
                errors.append(error)
            progress.update()

    async def workers() -> None:
        await asyncio.gather(*(worker() for _ in range(min(width, len(items)))))

    with bar(title, len(items)) as progress:
        run(workers())
    if errors:
        raise errors[0]
    return [results[position] for position in range(len(items))]
