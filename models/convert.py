"""Turn a SmolLM checkpoint into the GGUF file that llama.cpp reads.

The makers' safetensors are the copy that every Hub mirror has, so we convert those.
"""

import json
from pathlib import Path
from typing import Any

import gguf
import ml_dtypes
import numpy as np
from numpy.typing import NDArray
from safetensors import safe_open

from ..data.progress import bar


def convert(checkpoint: Path, target: Path) -> None:
    """Write the checkpoint folder as a GGUF with 4-bit weights."""
    config = _read(checkpoint / "config.json")
    writer = gguf.GGUFWriter(target, config["model_type"])
    _describe_network(writer, config)
    _describe_tokenizer(writer, checkpoint, config)
    names = gguf.get_tensor_name_map(gguf.MODEL_ARCH.LLAMA, config["num_hidden_layers"])
    # Importing ml_dtypes is what teaches NumPy to hold the checkpoint's bfloat16.
    np.dtype(ml_dtypes.bfloat16)
    for shard in sorted(checkpoint.glob("*.safetensors")):
        tensors: Any = safe_open(shard, framework="numpy", backend="pread")
        sources: list[str] = tensors.keys()
        with bar("Converting the model", len(sources), "tensor") as progress:
            for source in sources:
                name = names.get_name(source, try_suffixes=(".weight",)) or source
                _add_tensor(writer, name, tensors.get_tensor(source).astype(np.float32), config)
                progress.update()
    writer.write_header_to_file()
    writer.write_kv_data_to_file()
    writer.write_tensors_to_file()
    writer.close()


def _read(path: Path) -> dict[str, Any]:
    return json.loads(path.read_bytes())


def _describe_network(writer: gguf.GGUFWriter, config: dict[str, Any]) -> None:
    writer.add_context_length(config["max_position_embeddings"])
    writer.add_embedding_length(config["hidden_size"])
    writer.add_block_count(config["num_hidden_layers"])
    writer.add_feed_forward_length(config["intermediate_size"])
    writer.add_head_count(config["num_attention_heads"])
    writer.add_head_count_kv(config["num_key_value_heads"])
    writer.add_rope_dimension_count(config["hidden_size"] // config["num_attention_heads"])
    writer.add_rope_freq_base(config["rope_theta"])
    writer.add_layer_norm_rms_eps(config["rms_norm_eps"])


def _describe_tokenizer(writer: gguf.GGUFWriter, checkpoint: Path, config: dict[str, Any]) -> None:
    tokenizer = _read(checkpoint / "tokenizer.json")
    vocabulary: dict[str, int] = tokenizer["model"]["vocab"]
    control = {token["content"]: token["id"] for token in tokenizer["added_tokens"]}
    vocabulary |= control
    tokens = sorted(vocabulary, key=vocabulary.__getitem__)
    writer.add_tokenizer_model("gpt2")
    writer.add_tokenizer_pre("smaug-bpe" if config["model_type"] == "smollm3" else "smollm")
    writer.add_token_list(tokens)
    writer.add_token_types(
        [gguf.TokenType.CONTROL if token in control else gguf.TokenType.NORMAL for token in tokens]
    )
    merges: list[str | list[str]] = tokenizer["model"]["merges"]
    writer.add_token_merges([m if isinstance(m, str) else " ".join(m) for m in merges])
    writer.add_bos_token_id(config["bos_token_id"])
    writer.add_eos_token_id(config["eos_token_id"])
    writer.add_add_bos_token(False)
    writer.add_chat_template(
        _read(checkpoint / "tokenizer_config.json").get("chat_template", "chatml")
    )


def _add_tensor(
    writer: gguf.GGUFWriter, name: str, weights: NDArray[np.float32], config: dict[str, Any]
) -> None:
    if weights.ndim == 1:
        writer.add_tensor(name, weights)
        return
    heads = {"attn_q": "num_attention_heads", "attn_k": "num_key_value_heads"}
    if key := heads.get(name.split(".")[-2]):
        # Transformers rotates the two halves of a head; llama.cpp rotates neighbouring rows.
        halves = weights.reshape(config[key], 2, -1, weights.shape[1])
        weights = halves.swapaxes(1, 2).reshape(weights.shape)
    # The embedding doubles as the output layer, where four bits cost the most accuracy.
    kinds = gguf.GGMLQuantizationType
    kind = kinds.Q8_0 if name == "token_embd.weight" else kinds.Q4_0
    writer.add_tensor(name, gguf.quantize(weights, kind), raw_dtype=kind)
