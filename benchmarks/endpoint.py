"""An OpenAI-style server on loopback that answers after a set time, for the benchmarks.

It fails an output that holds "bad", and revises one by taking that word out once.
"""

import asyncio
import json
import random
import re
import socket
import subprocess
import sys
from collections.abc import Generator
from contextlib import contextmanager

from aiohttp import web


@contextmanager
def endpoint(seconds: float, faults: float = 0) -> Generator[str]:
    """Run it in a process of its own, and give its base URL. GET /counts reads its counters."""
    words = [sys.executable, __file__, str(seconds), str(faults)]
    with subprocess.Popen(words, stdout=subprocess.PIPE, text=True) as process:
        try:
            yield process.stdout.readline().strip()
        finally:
            process.kill()


def reply(messages: list[dict[str, str]]) -> dict[str, str]:
    text = messages[-1]["content"]
    if attempts := re.search("(?m)^Rejected attempts: (.*)$", text):
        return {"output": json.loads(attempts[1])[-1]["output"].replace("bad", "fine", 1)}
    failed = "bad" in text.rpartition("Output: ")[2]
    return {"label": "FAIL" if failed else "PASS", "reason": "It says bad." * failed}


def serve(seconds: float, faults: float) -> None:
    dice, counts = random.Random(0), {"answered": 0, "faults": 0}

    async def complete(request: web.Request) -> web.StreamResponse:
        body = await request.json()
        await asyncio.sleep(seconds)
        if dice.random() < faults:
            counts["faults"] += 1
            if status := dice.choice([429, 500, 503, None]):
                return web.json_response({"error": {"message": "Busy."}}, status=status)
            request.transport.write(b"HTTP/1.1 200 OK\r\nContent-Length: 900\r\n\r\n{")
            request.transport.close()
            return web.Response()
        counts["answered"] += 1
        message = {"role": "assistant", "content": json.dumps(reply(body["messages"]))}
        choice = {"index": 0, "message": message, "finish_reason": "stop"}
        usage = {"prompt_tokens": 200, "completion_tokens": 12, "total_tokens": 212}
        return web.json_response({"id": "1", "model": "m", "choices": [choice], "usage": usage})

    async def read_counts(_: web.Request) -> web.Response:
        return web.json_response(counts)

    app = web.Application()
    app.add_routes([web.post("/v1/chat/completions", complete), web.get("/v1/counts", read_counts)])
    listener = socket.create_server(("127.0.0.1", 0), backlog=1024)
    print(f"http://127.0.0.1:{listener.getsockname()[1]}/v1", flush=True)
    web.run_app(app, sock=listener, print=None, access_log=None)


if __name__ == "__main__":
    serve(*map(float, sys.argv[1:]))
