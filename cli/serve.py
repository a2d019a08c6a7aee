"""`rart serve`."""

import os
from pathlib import Path
from typing import Any

import click

from ..data.errors import InputError
from .gate_options import GateOptions, gate_options
from .shared import NEW_FILE, PORT, POSITIVE


@click.command()
@click.option("--host", default="127.0.0.1", show_default=True, help="The address to listen on.")
@click.option("--port", type=PORT, default=8321, show_default=True, help="The port to listen on.")
@gate_options
@click.option(
    "--max-requests",
    type=POSITIVE,
    default=256,
    show_default=True,
    help="With this many items in progress, further requests get a 429.",
)
@click.option("--out", type=NEW_FILE, help="Append each result to this JSON Lines file.")
def serve(host: str, port: int, max_requests: int, out: Path | None, **options: Any) -> None:
    """Run the gate as an HTTP service.

    If RART_TOKEN is set, each request must send it as a bearer token. It must be set if other
    machines can reach --host.
    """
    from ..data.progress import note
    from ..lifecycle.serving.reloading_gate import ReloadingGate
    from ..web.gate_service import gate_service
    from ..web.guards import is_loopback, listen, run_server

    token = os.environ.get("RART_TOKEN", "").strip() or None
    if not token and not is_loopback(host):
        raise InputError(
            f"Others can reach `{host}`. Set RART_TOKEN to a secret for clients to send."
        )
    with ReloadingGate(GateOptions(**options).source(), out) as live:
        listener, url = listen(host, port)
        note(f"The gate is at {url}, with {live.spec.described}. See {url}/openapi.json")
        run_server(gate_service(live, token, max_requests), listener)
