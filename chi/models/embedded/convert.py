"""SmolLM2's safetensors as an 8-bit GGUF file, without torch. It knows that one layout only."""

from __future__ import annotations

import json
import os
from collections.abc import Iterator
from pathlib import Path
from typing import Any

import gguf
import numpy as np
from numpy.typing import NDArray

WEIGHTS = "model.safetensors"
SOURCE_FILES = ("config.json", "tokenizer.json", "tokenizer_config.json", WEIGHTS)

_Weights = NDArray[np.float32]
_Q8 = gguf.GGMLQuantizationType.Q8_0


def to_gguf(source: Path, target: Path) -> None:
    config, tokenizer, chat = (
        json.loads((source / name).read_bytes()) for name in SOURCE_FILES[:3]
    )
    partial = target.with_suffix(".partial")
    writer = gguf.GGUFWriter(partial, "llama")
    _describe_model(writer, config)
    _describe_tokenizer(writer, tokenizer, chat)
    names = gguf.get_tensor_name_map(gguf.MODEL_ARCH.LLAMA, config["num_hidden_layers"])
    rotary_heads = {
        "q_proj": config["num_attention_heads"],
        "k_proj": config["num_key_value_heads"],
    }
    for name, weights in _tensors(source / WEIGHTS):
        renamed = names.get_name(name, try_suffixes=(".weight",)) or name
        if heads := rotary_heads.get(name.split(".")[-2]):
            # llama.cpp rotates neighbouring rows; the original pairs each half with the other.
            halves = weights.reshape(heads, 2, -1, weights.shape[1])
            weights = halves.swapaxes(1, 2).reshape(weights.shape)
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
    """numpy has no bfloat16, so each is widened to the float32 whose top half it is."""
    with path.open("rb") as file:
        header = json.loads(file.read(int.from_bytes(file.read(8), "little")))
        data_start = file.tell()
        for name in sorted(header.keys() - {"__metadata__"}):
            start, end = header[name]["data_offsets"]
            file.seek(data_start + start)
            widened = np.frombuffer(file.read(end - start), "<u2").astype(np.uint32) << 16
            yield name, widened.view(np.float32).reshape(header[name]["shape"])


def _describe_model(writer: gguf.GGUFWriter, config: dict[str, Any]) -> None:
    writer.add_name("SmolLM2-135M-Instruct")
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


def _describe_tokenizer(
    writer: gguf.GGUFWriter, tokenizer: dict[str, Any], chat: dict[str, Any]
) -> None:
    ids = tokenizer["model"]["vocab"]
    tokens = sorted(ids, key=ids.get)
    kinds = {
        added["content"]: gguf.TokenType.CONTROL
        for added in tokenizer["added_tokens"]
        if added["special"]
    }
    writer.add_tokenizer_model("gpt2")
    writer.add_tokenizer_pre("smollm")
    writer.add_token_list(tokens)
    writer.add_token_types([kinds.get(token, gguf.TokenType.NORMAL) for token in tokens])
    writer.add_token_merges(tokenizer["model"]["merges"])
    for role in ("bos", "eos", "unk", "pad"):
        getattr(writer, f"add_{role}_token_id")(ids[chat[f"{role}_token"]])
    writer.add_add_bos_token(False)
    writer.add_chat_template(chat["chat_template"])
