"""How likely a model on llama.cpp finds a text, as the continuation of a prompt.

The server gives probabilities only for tokens that it writes, so a grammar makes it write the text.
The grammar lists the tokens by number. Given the letters, a model would spell a word that it
doesn't expect in small pieces, which says nothing of how likely the word is.
"""

from __future__ import annotations

from chi.models.faults import Fault
from chi.models.http.server import HostClient
from chi.models.loose_json import count, mapping, mappings


async def log_likelihood(
    server: HostClient, model_id: str, prompt: str, text: str, seconds: float
) -> float | None:
    """None if the server can't tell, as an older build can't."""

    async def ask(path: str, **fields: object) -> dict[str, object]:
        return mapping(
            await server.fetch(path, seconds, {"model": model_id, **fields}, native=True)
        )

    try:
        tokens = (await ask("/tokenize", content=text)).get("tokens")
        if not (tokens and isinstance(tokens, list)):
            return None
        grammar = "root ::= " + " ".join(f"<[{count(token)}]>" for token in tokens)
        reply = await ask(
            "/completion",
            prompt=prompt,
            grammar=grammar,
            n_predict=len(tokens),
            n_probs=1,
            temperature=0,
        )
    except Fault as fault:
        if fault.kind == "connection":
            raise
        return None
    odds = [token.get("logprob") for token in mappings(reply.get("completion_probabilities"))]
    known = [value for value in odds if isinstance(value, int | float)]
    return sum(known) if reply.get("content") == text and odds and known == odds else None
