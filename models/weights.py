"""From a `local/...` name to weights on this machine that an engine can run."""

import hashlib
import json
import shutil
from pathlib import Path
from typing import Any

from filelock import FileLock
from platformdirs import user_cache_path

from ..data.errors import InputError, Stopped
from ..data.extras import require
from ..data.files import digest
from ..data.profiles import known_profile
from ..data.progress import note

# What the bare name `local` stands for. Stored versions were measured on it, so it never changes.
_BARE_NAME = "HuggingFaceTB/SmolLM2-1.7B-Instruct"
_CHECKPOINT_FILES = ("config.json", "tokenizer.json")
_SMOLLM2_VOCABULARY = 49152


def model_file(name: str, root: Path) -> Path:
    """A GGUF file, or a checkpoint's folder of 8-bit weights. Paths start from `root`.

    It is fetched and converted on first use, once its engine is known to be installed.
    """
    source = _source(name)
    on_disk = root / Path(source).expanduser()
    if on_disk.is_file():
        _require("gguf", source)
        return on_disk
    stem = user_cache_path("rart") / "models" / digest(fingerprint(name, root))[:16]
    if (converted := stem.with_suffix(".int8")).exists():
        _require("local", source)
        return converted
    found = on_disk if on_disk.is_dir() else _fetch(source)
    if found.is_file():
        return found
    _check_family(found, source)
    _require("local", source)
    from .engine.quantize import quantize

    stem.parent.mkdir(parents=True, exist_ok=True)
    with FileLock(stem.with_suffix(".lock")):
        if not converted.exists():
            shutil.rmtree(scratch := stem.with_suffix(".part"), ignore_errors=True)
            quantize(found, scratch)
            scratch.rename(converted)
    return converted


def _require(extra: str, source: str) -> None:
    otherwise = "Or name a provider's model, or one on your own server, under [model] in rart.toml."
    require(extra, f"The embedded model `local/{source}`", otherwise)


def _check_family(checkpoint: Path, source: str) -> None:
    path = checkpoint / "config.json"
    config: dict[str, Any] = json.loads(path.read_bytes()) if path.exists() else {}
    kind = config.get("model_type")
    if kind != "smollm3" and (kind, config.get("vocab_size")) != ("llama", _SMOLLM2_VOCABULARY):
        raise InputError(
            f"{source} is not a SmolLM2 or SmolLM3 checkpoint, the families that rart converts. "
            'Name a GGUF file instead: "local/<owner>/<repo>/<file>.gguf" or "local/<path>.gguf".'
        )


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
    return name.partition("/")[2] or _BARE_NAME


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
    # Before the Hub is asked, where the name tells.
    if "gguf" in source.lower() or known_profile(source).needs_help:
        _require("gguf" if "gguf" in source.lower() else "local", source)
    try:
        if not file:
            names: list[str] = [each.rfilename for each in hub.model_info(repository).siblings]
            ggufs = [each for each in names if each.endswith(".gguf")]
            if not ggufs:
                return _fetch_checkpoint(hub, repository, names)
            if len(ggufs) > 1:
                raise InputError(
                    f"{repository} holds several models. In rart.toml, name one as "
                    f'"local/{repository}/<file>": {", ".join(ggufs)}'
                )
            file = ggufs[0]
        _require("gguf", source)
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


def _fetch_checkpoint(hub: Any, repository: str, names: list[str]) -> Path:
    """File by file, since some mirrors of the Hub cannot list a repository's tree."""
    folder = Path(hub.hf_hub_download(repository, "config.json")).parent
    _check_family(folder, repository)
    _require("local", repository)
    note(f"Fetching {repository} from the Hub. This happens once.")
    for name in names:
        if name in _CHECKPOINT_FILES or (name.endswith(".safetensors") and "/" not in name):
            hub.hf_hub_download(repository, name, revision=folder.name)
    return folder
