"""A server's prompts as `/SERVER:PROMPT`, and its resources as `@SERVER:URI`."""

import re
from functools import partial

from chi.plugin import BeforeTurn, Chi, ChiError, Context, UsageError

from .listing import Listing, PromptInfo
from .results import as_text
from .server import McpServer

_MENTION = r"""(?<![^\s("'])@([\w.-]+):([a-zA-Z][\w+.-]*:\S+)"""
_QUOTED = r"""(?:"(?:\\"|[^"])*"|'[^']*')"""
# Quotes count only around a whole value, so an apostrophe or a piece of code stays as it is.
_WORD = rf"((?:[\w-]+=)?{_QUOTED}(?!\S)|\S+)(\s*)"
_MAX_CHARS = 256 * 1024
_MAX_NAMED = 500


class Offers:
    def __init__(self, chi: Chi, servers: dict[str, McpServer]) -> None:
        self._chi, self._servers = chi, servers
        self._resources: dict[str, dict[str, str]] = {}
        for server in servers.values():
            server.on_listing = partial(self._name, server)
            if listing := server.cached():
                self._name(server, listing)
        chi.on("before_turn", on_error="log")(self._attach)

    def _name(self, server: McpServer, listing: Listing) -> None:
        name = server.settings.name
        for wanted, info in listing["prompts"].items():
            command = command_name(name, wanted)
            add = self._chi.command(
                command, info["description"] or wanted, usage=usage("", info).strip(), sends=True
            )
            add(partial(_filled, server, wanted, info))
        resources = list(listing["resources"].items())[:_MAX_NAMED]
        self._resources[name] = {f"{name}:{uri}": title for uri, title in resources}
        self._chi.mentions({k: v for each in self._resources.values() for k, v in each.items()})

    async def _attach(self, event: BeforeTurn) -> None:
        """Attach the resources that the user's own text mentions, not quoted or attached text."""
        lines = event.prompt.partition("\n\n<file ")[0].split("\n")
        typed = "\n".join(line for line in lines if not line.startswith(">"))
        found = re.findall(_MENTION, typed) if event.origin == "client" else []
        blocks = []
        for name, written in dict.fromkeys(pair for pair in found if pair[0] in self._servers):
            uri = _less_punctuation(written)
            try:
                text = as_text(await self._servers[name].resource(uri))
                if len(text) > _MAX_CHARS:
                    raise UsageError(f"it has over {_MAX_CHARS:,} characters")
            except ChiError as error:
                self._chi.ctx.stop_turn(f"@{name}:{uri} can't be attached: {error}")
                return
            blocks.append(f'<resource uri="{uri}">\n{text}\n</resource>')
        if blocks:
            self._chi.ctx.steer("\n\n".join(blocks))


def _less_punctuation(written: str) -> str:
    """Strip the sentence's punctuation from a URI, keeping a `)` that the URI itself opened."""
    uri = written.rstrip(".,;:!?)'\"")
    return uri + ")" * min(uri.count("(") - uri.count(")"), written[len(uri) :].count(")"))


def command_name(server: str, prompt: str) -> str:
    server, prompt = (re.sub(r"[^a-z0-9_-]", "-", one.lower()) for one in (server, prompt))
    return f"/{'mcp-' if not server[0].isalpha() else ''}{server[:40]}:{prompt[:64] or '-'}"


async def _filled(server: McpServer, wanted: str, info: PromptInfo, args: str, ctx: Context) -> str:
    arguments = _arguments(command_name(server.settings.name, wanted), info, args)
    return as_text(await server.prompt(wanted, arguments))


def usage(command: str, prompt: PromptInfo) -> str:
    each = prompt["arguments"].items()
    return " ".join([command, *(k.upper() if needed else f"[{k.upper()}]" for k, needed in each)])


def _arguments(command: str, prompt: PromptInfo, typed: str) -> dict[str, str]:
    """Parse a prompt's arguments, by `name=value` or in order. The last takes the rest as typed."""
    names, given, words = list(prompt["arguments"]), {}, []
    for word, gap in re.findall(_WORD, typed):
        name, equals, value = word.partition("=")
        if equals and name in names and name not in given:
            given[name] = _unquoted(value)
        else:
            words.append((word, gap))
    left = [name for name in names if name not in given]
    values = [_unquoted(word) for word, _ in words]
    if left and len(words) > len(left):
        values[len(left) - 1 :] = ["".join(map("".join, words[len(left) - 1 :])).rstrip()]
    given |= zip(left, values, strict=False)
    if len(values) > len(left) or any(prompt["arguments"][n] and n not in given for n in names):
        raise UsageError(f"usage: {usage(command, prompt)}")
    return given


def _unquoted(word: str) -> str:
    return word[1:-1].replace('\\"', '"') if re.fullmatch(_QUOTED, word) else word
