"""From a `local/...` name to weights on this machine that an engine can run."""

import hashlib
import json
import shutil
from pathlib import Path
from typing import Any

from filelock import FileLock
from platformdirs import user_cache_path

from ..data.errors import InputError, Stopped
from ..data.files import digest, replacing
from ..data.progress import note

DEFAULT_REPOSITORY = "HuggingFaceTB/SmolLM2-1.7B-Instruct"
_CHECKPOINT_FILES = ("config.json", "tokenizer.json", "tokenizer_config.json")
_SMOLLM2_VOCABULARY = 49152


def model_file(name: str, root: Path) -> Path:
    """A GGUF file or, for SmolLM3, a folder of 8-bit weights. Paths start from `root`.

    It is fetched and converted on first use.
    """
    source = _source(name)
    on_disk = root / Path(source).expanduser()
    if on_disk.is_file():
        return on_disk
    stem = user_cache_path("rart") / "models" / digest(fingerprint(name, root))[:16]
    gguf, folder = stem.with_suffix(".gguf"), stem.with_suffix(".int8")
    if converted := next((path for path in (gguf, folder) if path.exists()), None):
        return converted
    found = on_disk if on_disk.is_dir() else _fetch(source)
    if found.is_file():
        return found
    converted = folder if _family(found, str(found)) == "smollm3" else gguf
    stem.parent.mkdir(parents=True, exist_ok=True)
    with FileLock(stem.with_suffix(".lock")):
        if not converted.exists():
            _convert(found, converted)
    return converted


def _convert(checkpoint: Path, target: Path) -> None:
    if target.suffix == ".gguf":
        from .convert import convert

        with replacing(target) as scratch:
            convert(checkpoint, scratch)
    else:
        from .engine.quantize import quantize

        shutil.rmtree(scratch := target.with_suffix(".part"), ignore_errors=True)
        quantize(checkpoint, scratch)
        scratch.rename(target)


def _family(checkpoint: Path, name: str) -> str:
    path = checkpoint / "config.json"
    config: dict[str, Any] = json.loads(path.read_bytes()) if path.exists() else {}
    kind = config.get("model_type")
    if kind == "smollm3" or (kind, config.get("vocab_size")) == ("llama", _SMOLLM2_VOCABULARY):
        return str(kind)
    raise InputError(
        f"{name} is not a SmolLM2 or SmolLM3 checkpoint, the families that rart converts. "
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
                return _fetch_checkpoint(hub, repository, names)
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


def _fetch_checkpoint(hub: Any, repository: str, names: list[str]) -> Path:
    """File by file, since some mirrors of the Hub cannot list a repository's tree."""
    folder = Path(hub.hf_hub_download(repository, "config.json")).parent
    _family(folder, repository)
    note(f"Fetching {repository} from the Hub. This happens once.")
    for name in names:
        if name in _CHECKPOINT_FILES or (name.endswith(".safetensors") and "/" not in name):
            hub.hf_hub_download(repository, name, revision=folder.name)
    return folder
