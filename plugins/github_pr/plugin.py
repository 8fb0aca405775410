"""Attaches the branch's open pull request, and links the lines of it that an answer names."""

import json
import re
import subprocess
from collections.abc import Iterator
from contextlib import suppress
from hashlib import sha256
from urllib.parse import quote

from chi.plugin import AfterTurn, Chi, ChiError, Context
from chi.plugin.helpers import in_thread, with_links

PULL_URL = r"https://[\w.-]+/[\w.-]+/[\w.-]+/pull/\d+"
PLACE = re.compile(r"(?<![\w./-])(`?)(?:\./)?([\w./-]+):(\d{1,9})(?:-(\d{1,9}))?\b\1")
GH_SECONDS = 20


def register(chi: Chi) -> None:
    chi.init("looking for a pull request", quiet=True)(attach)
    chi.on("after_turn", priority=90, on_error="log")(link_lines)


async def attach(ctx: Context) -> None:
    for source in ctx.context.list():
        # Attach anew a pull request that samagotchi attached, since its Ruby script is gone.
        old = re.search(rf"\.rb\b.*?({PULL_URL})", (source["cmd"] or "").replace("\\", ""))
        if old and source["name"] == f"pr-{old[1].rpartition('/')[2]}":
            with suppress(ChiError):
                await ctx.context.attach(old[1], why=source["why"], hint=old[1])
    if ctx.scratch or ctx.delegate or not ctx.repo_root:
        return
    if url := await in_thread(lambda: open_pull_request(ctx)):
        try:
            await ctx.context.attach(url, why="this branch's pull request", hint=url, auto=True)
        except ChiError as error:
            ctx.log(str(error))


def open_pull_request(ctx: Context) -> str | None:
    """Return the URL of the branch's open pull request, or None if `gh` can't give one."""
    with suppress(OSError, ValueError, LookupError, subprocess.SubprocessError):
        output = subprocess.check_output(
            ["gh", "pr", "view", "--json", "url,state"],
            cwd=ctx.cwd,
            env=ctx.environment(),
            stdin=subprocess.DEVNULL,
            stderr=subprocess.DEVNULL,
            timeout=GH_SECONDS,
        )
        pull = json.loads(output)
        return str(pull["url"]) if pull["state"] == "OPEN" else None
    return None


async def link_lines(event: AfterTurn, ctx: Context) -> None:
    if not (PLACE.search(event.display) and ctx.setting("line_links", True)):
        return
    names = [one["name"] for one in ctx.context.list() if re.fullmatch(r"pr-\d+", one["name"])]
    found = [link for name in names for link in links(event.display, ctx.context.read(name))]
    if found:
        event.present(with_links(event.display, found))


def links(answer: str, pull: str) -> Iterator[tuple[int, int, str]]:
    """Yield links for the lines that an answer names.

    It uses the attached text, not the network.
    """
    head, _, rest = pull.partition("\n\n## Files\n")
    about = re.search(rf"(?m)^URL: ({PULL_URL})\n.*\nHead: (\w+)$", head)
    files = dict(re.findall(r"(?m)^- (.+) \(([\d -]*)\)$", rest.partition("\n\n")[0]))
    for place in PLACE.finditer(answer):
        named = [path for path in files if f"/{path}".endswith(f"/{place[2]}")]
        named = [place[2]] if place[2] in files else named
        if not about or len(named) != 1:
            continue
        path, first, last = named[0], int(place[3]), int(place[4] or place[3])
        hunks = [tuple(map(int, hunk.split("-"))) for hunk in files[path].split()]
        if any(start <= first and last <= end for start, end in hunks):
            url, side = f"{about[1]}/files#diff-{sha256(path.encode()).hexdigest()}", "R"
        else:
            url, side = f"{about[1].rpartition('/pull/')[0]}/blob/{about[2]}/{quote(path)}#", "L"
        yield *place.span(), f"{url}{side}{first}" + (f"-{side}{last}" if last != first else "")
