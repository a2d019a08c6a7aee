"""The embedded model: started on the first call that needs it.

A GGUF file runs on llama.cpp, in a child process. A checkpoint runs on `engine/`.
"""

import asyncio
import json
import os
import secrets
import subprocess
import sys
import tempfile
from pathlib import Path

from dspy import lm15

from ..data.errors import InputError, Stopped
from ..data.models import ModelSettings
from ..data.profiles import known_profile
from .routes import Route, remote_route
from .weights import model_file

# On two cores, four requests in a batch take a quarter less time than one after another.
MAX_SLOTS = 4
_BATCH = 48
_TIMEOUT = 900.0


def slots(settings: ModelSettings) -> int:
    """How many requests the embedded model is sent at once."""
    batched = known_profile(settings.name).needs_help and "gguf" not in settings.name.lower()
    return max(settings.concurrency, _BATCH) if batched else min(settings.concurrency, MAX_SLOTS)


def threads() -> int:
    usable = len(os.sched_getaffinity(0)) if hasattr(os, "sched_getaffinity") else os.cpu_count()
    return min(usable or 1, 8)


class LocalRoute:
    def __init__(self, settings: ModelSettings, root: Path) -> None:
        self._settings, self._root = settings, root
        self._route: Route | None = None

    async def send(self, request: lm15.Request) -> lm15.Response:
        # Blocks the loop on purpose: nothing can be sent meanwhile, and unlike a pool's thread,
        # the loop's thread does not keep the process alive through a download after Ctrl-C.
        self._route = self._route or self._start()
        return await self._route.send(request)

    async def close(self) -> None:
        if self._route:
            await self._route.close()

    def _start(self) -> Route:
        path = model_file(self._settings.name, self._root)
        if path.is_file():
            return LlamaRoute(path, self._settings)
        from .engine.route import BatchRoute

        return BatchRoute(path, self._settings.context_tokens, threads())


class LlamaRoute:
    def __init__(self, path: Path, settings: ModelSettings) -> None:
        self._settings = settings
        self._room = asyncio.Condition()
        self._free_tokens = settings.context_tokens
        self._process, self._route = self._start(path)

    async def send(self, request: lm15.Request) -> lm15.Response:
        if self._process.poll() is not None:
            raise Stopped("The embedded model ended, perhaps for lack of memory. Run this again.")
        # The slots share one context, and llama.cpp fails them all if they overfill it together.
        texts = [str(request.system), *(message.text or "" for message in request.messages)]
        most = sum(len(text.encode()) for text in texts) // 2 + (request.config.max_tokens or 0)
        tokens = min(most, self._settings.context_tokens)
        async with self._room:
            await self._room.wait_for(lambda: self._free_tokens >= tokens)
            self._free_tokens -= tokens
        try:
            return await self._route.send(request)
        finally:
            async with self._room:
                self._free_tokens += tokens
                self._room.notify_all()

    async def close(self) -> None:
        self._process.kill()
        self._process.communicate()
        await self._route.close()

    def _start(self, path: Path) -> tuple[subprocess.Popen[str], Route]:
        key = secrets.token_hex(16)
        launch = {
            "path": str(path),
            "key": key,
            "context_tokens": self._settings.context_tokens,
            "slots": min(self._settings.concurrency, MAX_SLOTS),
            "threads": threads(),
        }
        with tempfile.TemporaryFile() as log:
            process = subprocess.Popen(
                [sys.executable, "-P", str(Path(__file__).with_name("llama_server.py"))],
                stdin=subprocess.PIPE,
                stdout=subprocess.PIPE,
                stderr=log,
                text=True,
                start_new_session=True,
            )
            print(json.dumps(launch), file=process.stdin, flush=True)
            ready = next((line for line in process.stdout or () if line[0] == "{"), None)
            if ready is None:
                process.communicate()
                log.seek(0)
                cause = log.readline().decode(errors="replace").strip()
                raise InputError(f"llama.cpp cannot load {path} ({cause}). Name a whole GGUF file.")
        served = ModelSettings(
            name="openai/local",
            base_url=json.loads(ready)["address"] + "/v1",
            timeout=self._settings.timeout or _TIMEOUT,
        )
        return process, remote_route(served, key)
