"""From a `local/...` name to a GGUF file on this machine."""

import hashlib
from pathlib import Path
from typing import Any

from filelock import FileLock
from platformdirs import user_cache_path

from ...data.errors import InputError, Stopped
from ...data.files import digest, replacing
from ...data.progress import note

DEFAULT_REPOSITORY = "HuggingFaceTB/SmolLM2-1.7B-Instruct"
_CHECKPOINT_FILES = ["config.json", "tokenizer.json", "tokenizer_config.json", "*.safetensors"]


def model_file(name: str, root: Path) -> Path:
    """The GGUF for a name, fetched and converted on first use. Paths start from `root`."""
    source = _source(name)
    on_disk = root / Path(source).expanduser()
    if on_disk.is_file():
        return on_disk
    converted = user_cache_path("rart") / "models" / f"{digest(fingerprint(name, root))[:16]}.gguf"
    if converted.exists():
        return converted
    found = on_disk if on_disk.is_dir() else _fetch(source)
    if found.is_file():
        return found
    from .convert import convert

    converted.parent.mkdir(parents=True, exist_ok=True)
    with FileLock(converted.with_suffix(".lock")):
        if not converted.exists():
            with replacing(converted) as scratch:
                convert(found, scratch)
    return converted


def fingerprint(name: str, root: Path) -> list[str]:
    """What tells one set of weights from another, without reading gigabytes."""
    on_disk = root / Path(_source(name)).expanduser()
    files = [on_disk] if on_disk.is_file() else sorted(on_disk.glob("*.safetensors"))
    marks: list[str] = []
    for file in files:
        size = file.stat().st_size
        with file.open("rb") as stream:
            stream.seek(size // 2)
            marks.append(f"{size}:{hashlib.sha256(stream.read(1 << 22)).hexdigest()}")
    return marks or [_source(name)]


def _source(name: str) -> str:
    return name.partition("/")[2] or DEFAULT_REPOSITORY


def _fetch(source: str) -> Path:
    """A GGUF file from the Hub, or a folder with a checkpoint."""
    import huggingface_hub
    from huggingface_hub import errors

    hub: Any = huggingface_hub
    parts = source.split("/", 2)
    repository, file = "/".join(parts[:2]), "".join(parts[2:])
    unknown = InputError(
        f"`local/{source}` is no file, folder or Hub model that can be read from here. "
        "Correct `name` in rart.toml, or set HF_TOKEN if the model is gated."
    )
    if len(parts) < 2 or source[0] in "./~" or repository.endswith(".gguf"):
        raise unknown
    try:
        if not file:
            names: list[str] = [each.rfilename for each in hub.model_info(repository).siblings]
            ggufs = [each for each in names if each.endswith(".gguf")]
            if not ggufs:
                return _fetch_checkpoint(hub, repository)
            if len(ggufs) > 1:
                raise InputError(
                    f"{repository} holds several models. In rart.toml, name one as "
                    f'"local/{repository}/<file>": {", ".join(ggufs)}'
                )
            file = ggufs[0]
        return Path(hub.hf_hub_download(repository, file))
    except (
        errors.RepositoryNotFoundError,
        errors.RemoteEntryNotFoundError,
        errors.HFValidationError,
    ):
        raise unknown from None
    except InputError:
        raise
    except Exception as error:
        cause = str(error).partition("\n")[0]
        raise Stopped(
            f"{source} cannot be fetched from the Hub ({cause}). Check the name and the network, "
            'then run this again; or name a file on disk, as "local/<path>.gguf".'
        ) from None


def _fetch_checkpoint(hub: Any, repository: str) -> Path:
    from .convert import read_config

    read_config(Path(hub.hf_hub_download(repository, "config.json")).parent, repository)
    note(f"Fetching {repository} from the Hub. This happens once.")
    return Path(hub.snapshot_download(repository, allow_patterns=_CHECKPOINT_FILES))
