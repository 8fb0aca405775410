"""The llama.cpp settings that decide the engine's speed. docs/performance.md has the figures."""

from __future__ import annotations

import os
import subprocess
from pathlib import Path
from typing import Any, NamedTuple

from chi.models.embedded.header import cache_bytes_per_token

# llama.cpp reports progress and notices a cancel only between batches. Larger ones are no faster.
BATCH_TOKENS = 256
_MIN_CACHE_MIB = 1024
# A cached prompt holds its tokens and some state besides their keys and values.
_CACHE_MARGIN = 1.1


class Speculation(NamedTuple):
    """Settings for speculative decoding from the prompt.

    When the last `match` tokens occurred earlier, the `draft` tokens that followed them there are
    proposed. The model checks those in one step, and keeps the ones that it would have written.
    """

    match: int
    draft: int


# llama.cpp can't switch speculation off for one request, so the match is long enough to be rare in
# prose. The draft can't be shorter than the match, or llama.cpp drops it. A draft of 11 and the
# token before it make a batch of 12, which suits CPU code that multiplies 4 rows at a time.
SPECULATION = Speculation(match=8, draft=11)
_HELP_SECONDS = 30


def prompt_cache_mib(model: Path, window: int) -> int:
    """Return the most memory to use for the prompts of sessions that share the engine.

    It holds a full window, unless that is more than a third of the machine's memory.
    """
    wanted = (cache_bytes_per_token(model) or 0) * window * _CACHE_MARGIN
    memory = os.sysconf("SC_PHYS_PAGES") * os.sysconf("SC_PAGE_SIZE")
    return max(_MIN_CACHE_MIB, int(min(wanted, memory / 3)) >> 20)


def speculation_flags(program: str) -> list[str]:
    """Return the speculation flags, unless this build lacks them or the user has chosen others."""
    flags = ["--spec-type", "ngram-simple", "--spec-ngram-simple-size-n", str(SPECULATION.match)]
    flags += ["--spec-ngram-simple-size-m", str(SPECULATION.draft)]
    if "LLAMA_ARG_SPEC_TYPE" in os.environ:
        return []
    try:
        usage = subprocess.run([program, "--help"], capture_output=True, timeout=_HELP_SECONDS)
    except (OSError, subprocess.TimeoutExpired):
        return []
    return flags if b"--spec-ngram-simple-size-n" in usage.stdout else []


def runs_on_cpu_only() -> bool:
    """Whether the CPU is xllamacpp's only device."""
    import xllamacpp

    return {device["name"] for device in xllamacpp.get_device_info()} == {"CPU"}


def xllamacpp_params(
    model: Path, window: int, threads: int, speculation: Speculation | None
) -> Any:
    """Build xllamacpp's parameters. With `threads` 0, llama.cpp chooses the number."""
    import xllamacpp

    params = xllamacpp.CommonParams()
    params.model.path = str(model)
    params.n_ctx, params.n_parallel = window, 1
    params.n_batch, params.warmup = BATCH_TOKENS, False
    if threads:
        params.cpuparams.n_threads = params.cpuparams_batch.n_threads = threads
    # Measured on x86: without flash attention, short prompts and replies are up to twice as fast.
    if runs_on_cpu_only() and os.uname().machine == "x86_64":
        params.flash_attn_type = xllamacpp.llama_flash_attn_type.LLAMA_FLASH_ATTN_TYPE_DISABLED
    if speculation:
        kinds, lookup = xllamacpp.common_speculative_type, params.speculative.ngram_simple
        params.speculative.types = [kinds.COMMON_SPECULATIVE_TYPE_NGRAM_SIMPLE]
        lookup.size_n, lookup.size_m = speculation
    return params
