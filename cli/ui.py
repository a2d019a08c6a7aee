"""`rart ui`."""

import click

from ..data.errors import InputError
from .shared import workspace


@click.command()
@click.option("--port", type=click.IntRange(1, 65535), default=5000, help="The default is 5000.")
def ui(port: int) -> None:
    """Browse the project's runs in MLflow's UI, on this machine only."""
    import socket
    import sys

    from ..tracking.ui import serve_ui
    from .output import say

    store = workspace().store
    if store.uri.startswith("http"):
        scheme, _, place = store.uri.rstrip("/").partition("://")
        address = f"{scheme}://{place.rpartition('@')[2]}"
        return say(f"This project's runs are at {address}/{store.run_list()}")
    try:
        listener = socket.create_server(("127.0.0.1", port))
    except OSError:
        raise InputError(f"Port {port} cannot be used. Choose another with --port.") from None
    with listener:
        say(f"Open http://127.0.0.1:{port}/{store.run_list()}\nCtrl-C stops the server.")
        sys.stdout.flush()
        return serve_ui(store, listener)
