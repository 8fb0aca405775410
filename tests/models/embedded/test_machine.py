"""Fitting the engine to its model and its machine."""

import subprocess
import sys

import gguf
import pytest

from chi.models.embedded import gpu, tuning
from chi.models.embedded.files import EngineFiles
from chi.models.embedded.header import cache_bytes_per_token


def model_file(path, shared_heads):
    """The header of Qwen3 4B."""
    writer = gguf.GGUFWriter(path, "qwen3")
    writer.add_block_count(36)
    writer.add_embedding_length(2560)
    writer.add_head_count(32)
    writer.add_head_count_kv(shared_heads)
    writer.add_key_length(128)
    writer.add_value_length(128)
    writer.add_token_list(["a", "b"])
    writer.write_header_to_file()
    writer.write_kv_data_to_file()
    writer.close()
    return path


@pytest.mark.parametrize(("heads", "size"), [(8, 147_456), ([8, 0, 0, 0] * 9, 36_864)])
def test_the_header_gives_a_tokens_size_in_the_cache(tmp_path, heads, size):
    assert cache_bytes_per_token(model_file(tmp_path / "m.gguf", heads)) == size


def test_the_prompt_cache_holds_a_window_if_the_machine_can(tmp_path, monkeypatch):
    model = model_file(tmp_path / "m.gguf", 8)
    monkeypatch.setattr("os.sysconf", {"SC_PHYS_PAGES": 3 << 20, "SC_PAGE_SIZE": 4096}.get)

    assert 16_384 * 147_456 < tuning.prompt_cache_mib(model, 16_384) << 20 < 3 << 30
    assert tuning.prompt_cache_mib(model, 262_144) == 4096
    assert tuning.prompt_cache_mib(tmp_path / "unreadable.gguf", 16_384) == 1024


def test_an_unused_gpu_is_told_of_once_with_the_cure(tmp_path):
    assert gpu.advice(tmp_path) is None
    (tmp_path / "nvidiactl").touch()
    files = EngineFiles(tmp_path)
    files.notice.write_text(gpu.advice(tmp_path))

    assert "llama-server built with CUDA" in files.take_notice()
    assert files.take_notice() is None


def test_on_macos_a_detached_process_is_spawned_and_keeps_its_files():
    program = """
import os, sys
from chi.core.detach import leave_parent
sys.platform, os.fork = "darwin", None
print(os.getpid(), flush=True)
leave_parent()
print(sys.argv[1], sys.stdin.read(), [name for name in os.environ if "DETACHED" in name])
"""
    command = [sys.executable, "-c", program, "argument"]
    done = subprocess.run(command, input="input", capture_output=True, text=True, timeout=30)

    started, spawned, said = done.stdout.splitlines()
    assert started != spawned and said == "argument input []"


@pytest.mark.parametrize(
    ("usage", "speculates"), [("--spec-ngram-simple-size-n N", True), ("", False)]
)
def test_only_a_llama_server_that_knows_speculation_is_asked_for_it(tmp_path, usage, speculates):
    program = tmp_path / "llama-server"
    program.write_text(f"#!/bin/sh\necho '--threads N {usage}'\n")
    program.chmod(0o755)

    assert ("ngram-simple" in tuning.speculation_flags(str(program))) is speculates
