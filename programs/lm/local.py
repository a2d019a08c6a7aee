"""The embedded model: llama.cpp in a child process, started on the first call that needs it."""

import asyncio
import json
import os
import secrets
import subprocess
import sys
import tempfile
from pathlib import Path

from dspy import lm15

from ...data.errors import InputError, Stopped
from ...data.settings import ModelSettings
from .routes import Route, remote_route
from .weights import model_file

# On two cores, four requests in a batch take a quarter less time than one after another.
MAX_SLOTS = 4
_TIMEOUT = 900.0


def slots(settings: ModelSettings) -> int:
    """How many requests the embedded model is sent at once."""
    return min(settings.concurrency, MAX_SLOTS)


class LocalRoute:
    def __init__(self, settings: ModelSettings, root: Path) -> None:
        self._settings, self._root = settings, root
        self._process: subprocess.Popen[str] | None = None
        self._route: asyncio.Future[Route] | None = None
        self._room = asyncio.Condition()
        self._free_tokens = settings.context_tokens

    async def send(self, request: lm15.Request) -> lm15.Response:
        self._route = self._route or asyncio.ensure_future(self._start())
        route = await self._route
        if self._process and self._process.poll() is not None:
            raise Stopped("The embedded model ended, perhaps for lack of memory. Run this again.")
        # The slots share one context, and llama.cpp fails them all if they overfill it together.
        texts = [str(request.system), *(message.text or "" for message in request.messages)]
        most = sum(len(text.encode()) for text in texts) // 2 + (request.config.max_tokens or 0)
        tokens = min(most, self._settings.context_tokens)
        async with self._room:
            await self._room.wait_for(lambda: self._free_tokens >= tokens)
            self._free_tokens -= tokens
        try:
            return await route.send(request)
        finally:
            async with self._room:
                self._free_tokens += tokens
                self._room.notify_all()

    async def close(self) -> None:
        if self._process:
            self._process.kill()
            self._process.communicate()
        started = self._route
        if started and started.done() and not started.cancelled() and not started.exception():
            await started.result().close()

    async def _start(self) -> Route:
        # Blocks the loop on purpose: nothing can be sent meanwhile, and unlike a pool's thread,
        # the loop's thread does not keep the process alive through a download after Ctrl-C.
        path = model_file(self._settings.name, self._root)
        key = secrets.token_hex(16)
        launch = {
            "path": str(path),
            "key": key,
            "context_tokens": self._settings.context_tokens,
            "slots": self._settings.concurrency,
            "threads": min(os.cpu_count() or 1, 8),
        }
        with tempfile.TemporaryFile() as log:
            self._process = subprocess.Popen(
                [sys.executable, "-P", str(Path(__file__).with_name("llama_server.py"))],
                stdin=subprocess.PIPE,
                stdout=subprocess.PIPE,
                stderr=log,
                text=True,
                start_new_session=True,
            )
            print(json.dumps(launch), file=self._process.stdin, flush=True)
            ready = next((line for line in self._process.stdout or () if line[0] == "{"), None)
            if ready is None:
                log.seek(0)
                cause = log.readline().decode(errors="replace").strip()
                raise InputError(f"llama.cpp cannot load {path} ({cause}). Name a whole GGUF file.")
        served = ModelSettings(
            name="openai/local",
            base_url=json.loads(ready)["address"] + "/v1",
            timeout=self._settings.timeout or _TIMEOUT,
        )
        return remote_route(served, key)
