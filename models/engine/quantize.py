"""A checkpoint as a folder of 8-bit matrices, one NumPy file each."""

import json
import shutil
from pathlib import Path
from typing import Any

import ml_dtypes
import numpy as np
from numpy.typing import NDArray
from safetensors import safe_open
from scipy import linalg

from ...data.progress import bar

Matrix = NDArray[np.float32]

# A few activations are hundreds of times the rest, which 8 bits cannot hold. Mixing each block of
# them by an orthogonal matrix, and the weights alike, evens them out and changes no product.
BLOCK = 64
_linalg: Any = linalg
MIX: Matrix = (_linalg.hadamard(BLOCK) / BLOCK**0.5).astype(np.float32)

# Each matrix: the norm before it, whose weights it takes in, and the parts that it joins.
_LAYER = {
    "attention": ("input_layernorm", "self_attn.q_proj", "self_attn.k_proj", "self_attn.v_proj"),
    "attended": (None, "self_attn.o_proj"),
    "gate": ("post_attention_layernorm", "mlp.gate_proj"),
    "up": ("post_attention_layernorm", "mlp.up_proj"),
    "down": (None, "mlp.down_proj"),
}
_ROWS_AT_ONCE = 4096


def quantize(checkpoint: Path, target: Path) -> None:
    """Write the folder that `Network` reads."""
    target.mkdir()
    for name in ("config.json", "tokenizer.json"):
        shutil.copyfile(checkpoint / name, target / name)
    # Importing ml_dtypes is what teaches NumPy to hold the checkpoint's bfloat16.
    np.dtype(ml_dtypes.bfloat16)
    shards: list[Any] = [
        safe_open(path, framework="numpy", backend="pread")
        for path in checkpoint.glob("*.safetensors")
    ]
    homes = {name: shard for shard in shards for name in shard.keys()}  # noqa: SIM118

    def read(name: str) -> NDArray[Any]:
        return homes[f"model.{name}.weight"].get_tensor(f"model.{name}.weight")

    np.save(target / "norm.npy", read("norm").astype(np.float32))
    _save(target / "words", read("embed_tokens"), np.float32(1))
    layers: int = json.loads((checkpoint / "config.json").read_bytes())["num_hidden_layers"]
    with bar("Converting the model", layers, "layer") as progress:
        for layer in range(layers):
            for name, (norm, *parts) in _LAYER.items():
                joined = np.concatenate([read(f"layers.{layer}.{part}") for part in parts])
                gain = read(f"layers.{layer}.{norm}") if norm else np.ones(1)
                _save(target / f"{layer}-{name}", joined, gain.astype(np.float32))
            progress.update()


def mixed(rows: Matrix) -> Matrix:
    """Mixing twice gives the rows back."""
    return (rows.reshape(-1, BLOCK) @ MIX).reshape(rows.shape)


def _save(stem: Path, weights: NDArray[Any], gain: Matrix | np.float32) -> None:
    whole, scales = np.empty(weights.shape, np.int8), np.empty((len(weights), 1), np.float32)
    for start in range(0, len(weights), _ROWS_AT_ONCE):
        part = slice(start, start + _ROWS_AT_ONCE)
        rows = mixed(weights[part].astype(np.float32) * gain)
        scales[part] = np.abs(rows).max(axis=1, keepdims=True).clip(1e-12) / 127
        whole[part] = np.rint(rows / scales[part])
    np.save(f"{stem}.npy", whole)
    np.save(f"{stem}-scales.npy", scales)
