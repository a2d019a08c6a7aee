"""`rart ui`."""

import click

from ..data.errors import InputError
from .shared import workspace


@click.command()
@click.option("--port", type=click.IntRange(1, 65535), default=5000, help="The default is 5000.")
def ui(port: int) -> None:
    """Serve MLflow's UI for this project, on loopback."""
    import os
    import socket
    import sys

    from .output import say

    store = workspace().store
    page = f"#/experiments/{store.experiment}/runs"
    if store.uri.startswith("http"):
        return say(f"This project's runs are at {store.uri.rstrip('/').rpartition('@')[2]}/{page}")
    try:
        socket.create_server(("127.0.0.1", port)).close()
    except OSError:
        raise InputError(f"Port {port} cannot be used. Choose another with --port.") from None
    say(f"Open http://127.0.0.1:{port}/{page} in a few seconds. Ctrl-C stops the server.")
    sys.stdout.flush()
    server = [sys.executable, "-P", "-m", "mlflow", "server", "--host=127.0.0.1", f"--port={port}"]
    server += ["--workers=1", "--no-serve-artifacts", f"--default-artifact-root={store.artifacts}"]
    os.environ["MLFLOW_BACKEND_STORE_URI"] = store.uri
    # The job runner is half a dozen more processes, and rart gives it no work.
    os.environ["MLFLOW_SERVER_ENABLE_JOB_EXECUTION"] = "false"
    os.environ.setdefault("UVICORN_LOG_LEVEL", "warning")
    os.chdir(store.project.state)
    return os.execv(sys.executable, server)
