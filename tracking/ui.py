"""MLflow's UI for one store, served from this process."""

import importlib
import os
import socket
import sys
import warnings
from contextlib import chdir, suppress
from pathlib import Path
from typing import Any

from .store import Store

_AUTH = "mlflow.server.auth"
# MLflow has no setting for this. Its Assistant opens unless the browser says that it has once.
_NO_ASSISTANT = (
    '<script>localStorage.setItem("mlflow.assistant.fab.autoOpenedOnFirstLoad_v1", "true")</script>'
)


def serve_ui(store: Store, listener: socket.socket) -> None:
    """Serve until Ctrl-C."""
    import uvicorn

    # The job runner is half a dozen more processes, and rart gives it no work.
    os.environ["MLFLOW_SERVER_ENABLE_JOB_EXECUTION"] = "false"
    with chdir(store.project.state), warnings.catch_warnings(action="ignore"):
        names: Any = importlib.import_module("mlflow.server.constants")
        os.environ[names.BACKEND_STORE_URI_ENV_VAR] = store.uri
        os.environ[names.REGISTRY_STORE_URI_ENV_VAR] = store.uri
        os.environ[names.ARTIFACT_ROOT_ENV_VAR] = store.artifacts
        app = importlib.import_module("mlflow.server.fastapi_app").app
        _settle_auth_import()
        _keep_assistant_closed()
        with suppress(KeyboardInterrupt):
            uvicorn.Server(uvicorn.Config(app, log_level="warning")).run([listener])


def _keep_assistant_closed() -> None:
    pages: Any = importlib.import_module("mlflow.server").app
    first = Path(pages.static_folder, "index.html").read_text("utf-8")
    pages.view_functions["serve"] = lambda: first.replace("</head>", f"{_NO_ASSISTANT}</head>")


def _settle_auth_import() -> None:
    """Some requests import MLflow's optional login app, and others crash on it half imported.

    Without its extra the import fails, and so is tried again on every such request.
    """
    try:
        importlib.import_module(_AUTH)
    except ImportError:
        modules: dict[str, Any] = sys.modules
        modules[_AUTH] = None
