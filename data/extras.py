"""The optional parts of an install, and the command that adds one."""

import json
import sys
from importlib.metadata import distribution
from importlib.util import find_spec
from urllib.parse import urlsplit
from urllib.request import url2pathname

from .errors import InputError

_MODULES = {
    "local": ("openvino", "llguidance", "ml_dtypes", "safetensors"),
    "gguf": ("xllamacpp",),
}


def require(extra: str, what: str, otherwise: str = "") -> None:
    """Raise `missing` unless the extra is installed. It imports nothing."""
    if not all(map(find_spec, _MODULES[extra])):
        raise missing(extra, what, otherwise)


def missing(extra: str, what: str, otherwise: str = "") -> InputError:
    command = f"{sys.executable} -m pip install {_source(extra)}"
    return InputError(
        f"{what} needs rart's extra `{extra}`. Install it:\n  {command}\n{otherwise}".strip()
    )


def _source(extra: str) -> str:
    """Where rart was installed from. On a registry, its bare name may be someone else's."""
    match json.loads(distribution("rart").read_text("direct_url.json") or "{}"):
        case {"url": str(url), "vcs_info": {"vcs": str(vcs), "commit_id": str(commit)}}:
            return f'"rart[{extra}] @ {vcs}+{url}@{commit}"'
        case {"url": str(url), "dir_info": {"editable": True}}:
            return f'-e "{url2pathname(urlsplit(url).path)}[{extra}]"'
        case {"url": str(url)}:
            return f'"rart[{extra}] @ {url}"'
        case _:
            return f'".[{extra}]"  # in a clone of rart'
