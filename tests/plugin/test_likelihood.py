import asyncio

import pytest

from chi.plugin import standalone
from tests.support.real_model import embedded_tiny


def odds(*texts, model=None):
    async def ask():
        async with standalone("rlm", model=model) as ctx:
            return [await ctx.log_likelihood("The capital of France is", text) for text in texts]

    return asyncio.run(ask())


@pytest.mark.real_model
def test_a_real_model_finds_the_true_continuation_likeliest(chi):
    with embedded_tiny():
        true, false, odd = odds(" Paris.", " Warsaw.", " 巴黎🙂", model="embedded:tiny")

    assert -5 < true < 0 and false < true - 3
    assert odd is None or odd < true


def test_a_server_other_than_llama_cpp_is_not_asked(chi, server):
    assert odds(" Paris.") == [None] and not server.requests
