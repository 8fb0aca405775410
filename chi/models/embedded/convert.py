"""Converting safetensors to an 8-bit GGUF file without torch, for SmolLM2 and Granite 4.0."""

from __future__ import annotations

import json
import os
from collections.abc import Callable, Iterator
from pathlib import Path
from typing import Any, NamedTuple

import gguf
import numpy as np
from numpy.typing import NDArray

from chi.core.errors import ChiError

WEIGHTS = "model.safetensors"

_Weights = NDArray[np.float32]
_Q8 = gguf.GGMLQuantizationType.Q8_0


class _Family(NamedTuple):
    architecture: gguf.MODEL_ARCH
    # llama.cpp's name for the pattern that splits text before it is tokenized.
    pre_tokenizer: str


_FAMILIES = {
    "llama": _Family(gguf.MODEL_ARCH.LLAMA, "smollm"),
    # Without Mamba layers and experts, this is llama.cpp's plain Granite.
    "granitemoehybrid": _Family(gguf.MODEL_ARCH.GRANITE, "dbrx"),
}


def to_gguf(name: str, source: Callable[[str], Path], target: Path) -> None:
    """Convert a model. `source` maps a file's name to its path. `target` is written atomically."""
    config = json.loads(source("config.json").read_bytes())
    family = _FAMILIES.get(config["model_type"])
    if not family or config.get("num_local_experts") or "mamba" in config.get("layer_types", ()):
        raise ChiError(f"{name} has a layout that chi can't convert; use a GGUF file of it")
    partial = target.with_suffix(".partial")
    writer = gguf.GGUFWriter(partial, gguf.MODEL_ARCH_NAMES[family.architecture])
    writer.add_name(name)
    _describe_model(writer, config, family)
    _describe_tokenizer(writer, source, family)
    names = gguf.get_tensor_name_map(family.architecture, config["num_hidden_layers"])
    for original, weights in _as_llama(_tensors(source(WEIGHTS)), config):
        renamed = names.get_name(original, try_suffixes=(".weight",)) or original
        if weights.ndim == 1:
            writer.add_tensor(renamed, weights)
        else:
            writer.add_tensor(renamed, gguf.quantize(weights, _Q8), raw_dtype=_Q8)
    try:
        writer.write_header_to_file()
        writer.write_kv_data_to_file()
        writer.write_tensors_to_file()
        writer.close()
        with partial.open("rb") as written:
            os.fsync(written.fileno())
        partial.replace(target)
    finally:
        partial.unlink(missing_ok=True)


def _tensors(path: Path) -> Iterator[tuple[str, _Weights]]:
    """Yield each bfloat16 tensor as float32, since numpy has no bfloat16."""
    with path.open("rb") as file:
        header = json.loads(file.read(int.from_bytes(file.read(8), "little")))
        data_start = file.tell()
        for name in sorted(header.keys() - {"__metadata__"}):
            start, end = header[name]["data_offsets"]
            file.seek(data_start + start)
            widened = np.frombuffer(file.read(end - start), "<u2").astype(np.uint32) << 16
            yield name, widened.view(np.float32).reshape(header[name]["shape"])


def _as_llama(
    tensors: Iterator[tuple[str, _Weights]], config: dict[str, Any]
) -> Iterator[tuple[str, _Weights]]:
    """The tensors under Llama's names, with their rows in llama.cpp's order."""
    rotary_heads = {
        "q_proj": config["num_attention_heads"],
        "k_proj": config["num_key_value_heads"],
    }
    for name, weights in tensors:
        layer, part = name.partition(".shared_mlp.")[0], name.split(".")[-2]
        if heads := rotary_heads.get(part):
            # Rotary embedding pairs neighbouring rows in llama.cpp, but the two halves in the
            # original.
            halves = weights.reshape(heads, 2, -1, weights.shape[1])
            yield name, halves.swapaxes(1, 2).reshape(weights.shape)
        elif part == "input_linear":
            gate, up = np.split(weights, 2)
            yield f"{layer}.mlp.gate_proj.weight", gate
            yield f"{layer}.mlp.up_proj.weight", up
        elif part == "output_linear":
            yield f"{layer}.mlp.down_proj.weight", weights
        else:
            yield name, weights


def _describe_model(writer: gguf.GGUFWriter, config: dict[str, Any], family: _Family) -> None:
    writer.add_file_type(gguf.LlamaFileType.MOSTLY_Q8_0)
    writer.add_quantization_version(gguf.GGML_QUANT_VERSION)
    writer.add_vocab_size(config["vocab_size"])
    writer.add_context_length(config["max_position_embeddings"])
    writer.add_block_count(config["num_hidden_layers"])
    writer.add_embedding_length(config["hidden_size"])
    writer.add_feed_forward_length(config["intermediate_size"])
    writer.add_head_count(config["num_attention_heads"])
    writer.add_head_count_kv(config["num_key_value_heads"])
    writer.add_rope_dimension_count(config["hidden_size"] // config["num_attention_heads"])
    writer.add_rope_freq_base(config["rope_theta"])
    writer.add_layer_norm_rms_eps(config["rms_norm_eps"])
    if family.architecture == gguf.MODEL_ARCH.GRANITE:
        writer.add_attention_scale(config["attention_multiplier"])
        writer.add_embedding_scale(config["embedding_multiplier"])
        writer.add_residual_scale(config["residual_multiplier"])
        writer.add_logit_scale(config["logits_scaling"])


def _describe_tokenizer(
    writer: gguf.GGUFWriter, source: Callable[[str], Path], family: _Family
) -> None:
    tokenizer = json.loads(source("tokenizer.json").read_bytes())
    chat = json.loads(source("tokenizer_config.json").read_bytes())
    ids, merges = tokenizer["model"]["vocab"], tokenizer["model"]["merges"]
    tokens = sorted(ids, key=ids.get)
    # A tag such as <tool_call> is one token, and must stay visible in the output.
    kinds = {
        added["content"]: gguf.TokenType["CONTROL" if added["special"] else "USER_DEFINED"]
        for added in tokenizer["added_tokens"]
    }
    writer.add_tokenizer_model("gpt2")
    writer.add_tokenizer_pre(family.pre_tokenizer)
    writer.add_token_list(tokens)
    writer.add_token_types([kinds.get(token, gguf.TokenType.NORMAL) for token in tokens])
    writer.add_token_merges([pair if isinstance(pair, str) else " ".join(pair) for pair in merges])
    for role in ("bos", "eos", "unk", "pad"):
        getattr(writer, f"add_{role}_token_id")(ids[chat[f"{role}_token"]])
    writer.add_add_bos_token(False)
    writer.add_chat_template(
        chat.get("chat_template") or source("chat_template.jinja").read_text("utf-8")
    )
