"""`chi web`."""

from __future__ import annotations

import os
import sys
from typing import Any
from urllib.parse import urlsplit

import click

from chi.cli.output import say, warn
from chi.client import web_access
from chi.config.load import load_config
from chi.core import paths
from chi.core.errors import ChiError, UsageError
from chi.frontends.web.options import WebOptions

_MAX_PRESETS = 5


@click.command("web", epilog="Example: chi web --web-host lan")
@click.option("--port", type=click.IntRange(0, 65535), help="The port; 0 takes a free one.")
@click.option("--web-host", metavar="HOST", help="::1, lan, or an IPv4 address of this machine.")
@click.option("--public-url", metavar="URL", help="Where a reverse proxy shows the page.")
@click.option("--web-markdown/--no-web-markdown", default=None, help="Render answers, or not.")
@click.option("--web-view", type=click.Choice(["stage", "turn"]), help="How a running turn looks.")
@click.option("--web-annotate-presets", metavar="A|B", help="Replies offered for selected text.")
@click.option(
    "--scope", type=click.Choice(["project", "all"]), default="project", help="What the link lists."
)
@click.option("--open/--no-open", "opens", default=None, help="Open a browser; on at a terminal.")
@click.option("--new-token", is_flag=True, help="Replace the token, and sign every browser out.")
@click.option("--trust-loopback", is_flag=True, help="Need no token from this machine.")
def command(
    scope: str, opens: bool | None, new_token: bool, trust_loopback: bool, **flags: Any
) -> int:
    """Serve every session to a browser."""
    web_access.require_extra()
    if paths.variable("PARENT_SESSION"):
        raise ChiError("a link would let a session approve its own calls; run it in a terminal")
    from chi.frontends.web import network

    config = load_config()
    for warning in config.warnings:
        warn(warning)

    def chosen(key: str, setting: Any) -> Any:
        flag = flags[key if key in flags else f"web_{key}"]
        return setting(f"web.{key}") if flag is None else flag

    public_url = _checked_url(chosen("public_url", config.text))
    if public_url and trust_loopback:
        raise UsageError("--trust-loopback would let in everyone who reaches the proxy")
    host, lan = network.choose_addresses(chosen("host", config.text), warn)
    options = WebOptions(
        os.getcwd(),
        chosen("port", config.integer),
        host,
        lan,
        public_url,
        trust_loopback,
        chosen("markdown", config.flag),
        chosen("view", config.text),
        _presets(chosen("annotate_presets", config.text)),
    )
    web_access.token(renew=new_token)
    folder = options.cwd if scope == "project" and paths.project_root(options.cwd) else None
    if running := {one["url"]: one for one in web_access.running_servers()}.get(options.url):
        if lan and not running.get("lan"):
            raise ChiError(f"the chi web on this port (pid {running['pid']}) isn't on the LAN")
        say(f"chi web is already running (pid {running['pid']})")
        _show_links(options._replace(lan=lan and running["lan"]), folder, opens, serves=False)
        return 0
    sockets = [network.listen(host, options.port)]
    options = options._replace(port=sockets[0].getsockname()[1])
    sockets += [network.listen(lan, options.port)] if lan else []
    with web_access.serving(options.url, options.port, lan):
        _show_links(options, folder, opens, serves=True)
        from chi.frontends.web.server import WebServer

        WebServer(options).run(sockets)
    return 0


def _show_links(options: WebOptions, folder: str | None, opens: bool | None, serves: bool) -> None:
    say(f"chi web: {web_access.link(options.url, folder=folder)}")
    if options.public_url:
        say(f"by proxy: {web_access.link(options.public_url, folder=folder)}")
    if options.lan:
        _show_lan_link(f"http://{options.lan}:{options.port}/?token={web_access.token()}")
    say("A link works once; run chi web again for another." + (" Ctrl-C stops." if serves else ""))
    if sys.stdout.isatty() if opens is None else opens:
        from threading import Thread

        # Use a thread, as some browsers' commands return only when the browser exits.
        link = web_access.link(options.url, folder=folder)
        Thread(target=web_access.open_browser, args=[link], daemon=serves).start()


def _checked_url(text: str) -> str:
    try:
        parts = urlsplit(text)
        is_plain = parts.scheme in ("http", "https") and parts.hostname and not parts.query
    except ValueError:
        is_plain = False
    if text and not is_plain:
        raise UsageError(f"the public URL looks like https://example.org/chi/, not {text!r}")
    return text and text.rstrip("/") + "/"


def _presets(text: str) -> list[str]:
    presets = [one.strip() for one in text.split("|") if one.strip()]
    if len(presets) > _MAX_PRESETS:
        warn(f"only the first {_MAX_PRESETS} annotate presets are offered")
    return presets[:_MAX_PRESETS]


def _show_lan_link(url: str) -> None:
    say(f"on the LAN: {url}")
    warn("Warning: whoever has that link can run commands as you, and it travels unencrypted.")
    if sys.stdout.isatty():
        import segno

        segno.make(url).terminal(compact=True)
