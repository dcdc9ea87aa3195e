"""Fetch a small decoder from Hugging Face and write it as the GGUF file that llama.cpp serves."""

import json
from collections.abc import Iterator
from functools import cache
from pathlib import Path
from typing import Any

import gguf
import numpy as np
from gguf.utility import SafetensorsLocal
from huggingface_hub import snapshot_download
from numpy.typing import NDArray

from analysis.local_model.families import family_of

Weights = NDArray[np.uint16]  # the bits of bfloat16 numbers, for which NumPy has no type


@cache  # The hub may name another revision when it is asked again.
def fetch(model: str, weights: bool = False) -> Path:
    """The folder of the model's files, downloaded once into Hugging Face's cache."""
    wanted = ["*.json", "*.jinja"]
    if weights:
        wanted.append("model*.safetensors")
    try:
        return Path(snapshot_download(model, allow_patterns=wanted))
    except OSError as error:
        cause = str(error).splitlines()[0]
        raise SystemExit(
            f"Could not fetch {model}: {cause}\nCheck the name and the connection, and try again."
        ) from None


def write_gguf(source: Path, target: Path, precision: str, layers: int | None = None) -> None:
    """`precision` is f32 or bf16: both hold the weights exactly. `layers` cuts it down."""
    config = json.loads((source / "config.json").read_text(encoding="utf-8"))
    config["num_hidden_layers"] = layers or config["num_hidden_layers"]
    family = family_of(source)
    unfinished = target.with_suffix(".part")
    writer = gguf.GGUFWriter(unfinished, gguf.MODEL_ARCH_NAMES[family.architecture])
    kinds = {"f32": gguf.LlamaFileType.ALL_F32, "bf16": gguf.LlamaFileType.MOSTLY_BF16}
    writer.add_file_type(kinds[precision])
    _add_shape(writer, config)
    _add_tokenizer(writer, source, config, family.pre_tokenizer)
    names = gguf.get_tensor_name_map(family.architecture, config["num_hidden_layers"])

    def tensors() -> Iterator[tuple[str, NDArray[Any]]]:
        for name, weights in _tensors(source, config):
            gguf_name = names.get_name(name, try_suffixes=[".weight"])
            if gguf_name is None and layers:
                continue
            if gguf_name is None:
                raise SystemExit(f"{source}: llama.cpp has no place for the tensor {name}.")
            if precision == "bf16" and weights.ndim > 1:
                yield gguf_name, weights
            else:  # A bfloat16 is the upper half of a float32.
                yield gguf_name, (weights.astype(np.uint32) << 16).view(np.float32)

    # The file lists every tensor before it holds any. Two passes keep one in memory at a time.
    for name, tensor in tensors():
        kind = gguf.GGMLQuantizationType.BF16 if tensor.dtype == np.uint16 else None
        writer.add_tensor_info(name, tensor.shape, tensor.dtype, tensor.nbytes, raw_dtype=kind)
    writer.write_header_to_file()
    writer.write_kv_data_to_file()
    writer.write_ti_data_to_file()
    for _, tensor in tensors():
        writer.write_tensor_data(tensor)
    writer.close()
    unfinished.replace(target)


def _add_shape(writer: gguf.GGUFWriter, config: dict[str, Any]) -> None:
    writer.add_block_count(config["num_hidden_layers"])
    writer.add_context_length(config["max_position_embeddings"])
    writer.add_embedding_length(config["hidden_size"])
    writer.add_feed_forward_length(config["intermediate_size"])
    writer.add_head_count(config["num_attention_heads"])
    writer.add_head_count_kv(config["num_key_value_heads"])
    writer.add_layer_norm_rms_eps(config["rms_norm_eps"])
    writer.add_rope_freq_base(config["rope_theta"])
    if "logits_scaling" in config:
        writer.add_logit_scale(config["logits_scaling"])
        writer.add_attention_scale(config["attention_multiplier"])
        writer.add_embedding_scale(config["embedding_multiplier"])
        writer.add_residual_scale(config["residual_multiplier"])


def _add_tokenizer(
    writer: gguf.GGUFWriter, source: Path, config: dict[str, Any], pre_tokenizer: str
) -> None:
    tokenizer = json.loads((source / "tokenizer.json").read_text(encoding="utf-8"))
    tokens = {
        number: (text, gguf.TokenType.NORMAL)
        for text, number in tokenizer["model"]["vocab"].items()
    }
    for added in tokenizer["added_tokens"]:
        kind = gguf.TokenType.CONTROL if added["special"] else gguf.TokenType.USER_DEFINED
        tokens[added["id"]] = (added["content"], kind)
    ordered = [tokens[number] for number in range(config["vocab_size"])]
    merges = tokenizer["model"]["merges"]
    writer.add_tokenizer_model("gpt2")
    writer.add_tokenizer_pre(pre_tokenizer)
    writer.add_token_list([text for text, _ in ordered])
    writer.add_token_types([kind for _, kind in ordered])
    writer.add_token_merges([m if isinstance(m, str) else " ".join(m) for m in merges])
    writer.add_bos_token_id(config["bos_token_id"])
    writer.add_eos_token_id(config["eos_token_id"])
    writer.add_add_bos_token(False)


def _tensors(source: Path, config: dict[str, Any]) -> Iterator[tuple[str, Weights]]:
    for name, weights in _stored_tensors(source):
        if "q_proj" in name:
            yield name, _interleave_rotary(weights, config["num_attention_heads"])
        elif "k_proj" in name:
            yield name, _interleave_rotary(weights, config["num_key_value_heads"])
        elif "shared_mlp.input_linear" in name:
            for part, half in zip(("gate", "up"), np.split(weights, 2), strict=True):
                yield name.replace("shared_mlp.input_linear", f"mlp.{part}_proj"), half
        else:
            yield name.replace("shared_mlp.output_linear", "mlp.down_proj"), weights


def _stored_tensors(source: Path) -> Iterator[tuple[str, Weights]]:
    index, shards = source / "model.safetensors.index.json", {"model.safetensors"}
    if index.exists():
        shards = set(json.loads(index.read_bytes())["weight_map"].values())
    for shard in (source / name for name in sorted(shards)):
        if not shard.exists():
            raise SystemExit(f"{shard} is missing. Fetch the model again, or choose another.")
        with SafetensorsLocal(shard) as stored:
            for name, tensor in stored.items():
                if tensor.dtype != "BF16":
                    raise SystemExit(f"{shard}: {name} is {tensor.dtype}. Choose a BF16 model.")
                yield name, np.asarray(tensor.mmap_bytes()).view(np.uint16).reshape(tensor.shape)


def _interleave_rotary(weights: Weights, heads: int) -> Weights:
    """Hugging Face stores each head's rotary pairs as two halves; llama.cpp, side by side."""
    halves = weights.reshape(heads, 2, -1, weights.shape[-1])
    return halves.swapaxes(1, 2).reshape(weights.shape)
