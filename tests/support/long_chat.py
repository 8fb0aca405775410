"""A conversation much longer than a real server's window, and a model quick enough to hold one."""

import inspect
import json
import subprocess
import sys
import textwrap
from itertools import count
from pathlib import Path

import httpx

from tests.support.real_model import SMOLLM2, smollm2_gguf

_WIDTH = 32
_PROJECTIONS = (*(f"self_attn.{x}" for x in "qkvo"), "mlp.gate", "mlp.up", "mlp.down")
_FIND_TOKENIZER = """
import sys, huggingface_hub
print(huggingface_hub.try_to_load_from_cache(sys.argv[1], "tokenizer.json"))
"""


def converse(chi, session, url, tokens):
    """Each turn's outcome and the tokens said so far, until there are `tokens` of them."""
    said, prompts = 0, _prompts()
    with httpx.Client(base_url=url.removesuffix("v1"), trust_env=False) as server:
        while said < tokens:
            prompt = next(prompts)
            outcome = chi.client.wait(chi.client.send(session, prompt))
            counted = server.post("tokenize", json={"content": f"{prompt}\n{outcome.text}"})
            said += len(counted.json()["tokens"])
            yield outcome, said


def _prompts():
    """Code, prose, numbers and another script: each takes a different number of tokens a byte."""
    code, prose = inspect.getsource(textwrap), inspect.getdoc(json.JSONDecoder.__init__)
    for n in count():
        yield f"Explain this code:\n{code[n % 8 * 2000 :][:2000]}"
        yield f"Sum up note {n}:\n{prose}"
        yield "Run the command ls."
        yield "Which is largest? " + " ".join(str(n * 7919 + k * k) for k in range(120))
        yield f"翻译第{n}段：" + "窗口很小，但是对话很长，所以要压缩历史。" * 12


def yes_model(folder):
    """A GGUF file with SmolLM2's tokenizer and almost no weights. It always says "Yes".

    The server counts, caches and refuses prompts as it does for the whole model.
    """
    from chi.models.embedded import convert

    write_yes_model(folder)
    convert.to_gguf("yes", folder.joinpath, folder / "yes.gguf")
    return folder / "yes.gguf"


def write_yes_model(folder):
    """That model's files, as the hub would have them."""
    import numpy as np

    from chi.models.embedded import convert

    source = _tokenizer_folder()
    for name in ("tokenizer.json", "tokenizer_config.json"):
        (folder / name).symlink_to(source / name)
    config = json.loads((source / "config.json").read_bytes())
    config |= dict.fromkeys(("num_hidden_layers", "num_attention_heads", "num_key_value_heads"), 1)
    config |= dict.fromkeys(("hidden_size", "intermediate_size"), _WIDTH)
    (folder / "config.json").write_text(json.dumps(config))

    # The layer adds nothing, so the next token is the one whose embedding best matches the last's.
    ids = json.loads((source / "tokenizer.json").read_bytes())["model"]["vocab"]
    embeddings = np.zeros((config["vocab_size"], _WIDTH))
    embeddings[:, 0] = 1
    embeddings[ids["Yes"], :2], embeddings[ids["<|im_end|>"], :2] = (2, 2), (0, 5)
    norms = ("norm", "layers.0.input_layernorm", "layers.0.post_attention_layernorm")
    tensors = {"embed_tokens": embeddings, **dict.fromkeys(norms, np.ones(_WIDTH))}
    tensors |= {f"layers.0.{name}_proj": np.zeros((_WIDTH, _WIDTH)) for name in _PROJECTIONS}
    (folder / convert.WEIGHTS).write_bytes(_safetensors(tensors))


def _tokenizer_folder():
    smollm2_gguf()
    command = [sys.executable, "-c", _FIND_TOKENIZER, SMOLLM2]
    return Path(subprocess.check_output(command, text=True).strip()).parent


def _safetensors(tensors):
    header, data = {}, b""
    for name, values in tensors.items():
        bfloat16 = (values.astype("<f4").view("<u4") >> 16).astype("<u2").tobytes()
        span = [len(data), len(data) + len(bfloat16)]
        header[f"model.{name}.weight"] = {"shape": values.shape, "data_offsets": span}
        data += bfloat16
    encoded = json.dumps(header).encode()
    return len(encoded).to_bytes(8, "little") + encoded + data
