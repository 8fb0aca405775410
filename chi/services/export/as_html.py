"""An export as one HTML file, which runs no script and fetches nothing."""

from __future__ import annotations

from base64 import b64encode
from collections.abc import Iterable
from html import escape
from itertools import groupby
from pathlib import Path

from chi.client.view.items import Json
from chi.core.markdown import markdown_parser
from chi.services.export.parts import MODEL, CallPart, TextPart

_POLICY = "default-src 'none'; style-src 'unsafe-inline'; img-src data:"
_STYLE = """
:root { color-scheme: light dark; --faint: #8882; }
body { font: 16px/1.55 system-ui, sans-serif; max-width: 48rem; margin: 2rem auto; padding: 0 1rem;
  overflow-wrap: anywhere; }
section > h2:first-child { font-size: .85rem; opacity: .7; margin: 2rem 0 .4rem; }
.typed { white-space: pre-wrap; background: var(--faint); padding: .6rem; border-radius: 8px; }
.facts { opacity: .7; font-size: .85rem; }
pre, code { font: .85rem/1.45 ui-monospace, Menlo, monospace; }
pre { background: var(--faint); padding: .7rem .9rem; border-radius: 8px; overflow-x: auto; }
summary { cursor: pointer; } summary code { white-space: pre-wrap; } img { max-width: 100%; }
table { border-collapse: collapse; } td, th { border: 1px solid #8886; padding: .2rem .6rem; }
.bad, del { color: #d1454f; } ins { color: #2c974b; } pre ins, pre del { text-decoration: none; }
"""


def html(title: str, facts: str, parts: Iterable[TextPart | CallPart], sidecar: Path) -> str:
    parser = markdown_parser().disable("image")
    lines = [
        '<!doctype html>\n<meta charset="utf-8">',
        '<meta name="viewport" content="width=device-width, initial-scale=1">',
        f'<meta http-equiv="Content-Security-Policy" content="{_POLICY}">',
        f"<title>{escape(title)}</title>\n<style>{_STYLE}</style>",
        f'<h1>{escape(title)}</h1>\n<p class="facts">{escape(facts)}</p>',
    ]
    for speaker, theirs in groupby(parts, lambda part: part.speaker):
        lines.append(f"<section><h2>{escape(speaker)}</h2>")
        for part in theirs:
            if isinstance(part, CallPart):
                lines.append(_call(part))
            else:
                lines.append(
                    parser.render(part.text) if speaker == MODEL else _typed(part, sidecar)
                )
        lines.append("</section>")
    return "\n".join(lines) + "\n"


def _typed(said: TextPart, sidecar: Path) -> str:
    lines = [f'<div class="typed">{escape(said.text)}</div>']
    if said.attached:
        lines.append(f'<p class="facts">Attached: {escape(", ".join(said.attached))}</p>')
    return "\n".join([*lines, *(_image(image, sidecar) for image in said.images)])


def _image(image: Json, sidecar: Path) -> str:
    path = sidecar / "images" / Path(str(image.get("file"))).name
    name, mime = escape(str(image.get("name") or path.name)), escape(str(image.get("mime")))
    try:
        return (
            f'<img alt="{name}" src="data:{mime};base64,{b64encode(path.read_bytes()).decode()}">'
        )
    except OSError:
        return f'<p class="facts">Attached: {name}, which is no longer stored</p>'


def _call(ran: CallPart) -> str:
    marks = {"+": "<ins>{}</ins>", "-": "<del>{}</del>"} if ran.is_diff else {}
    lines = (marks.get(line[:1], "{}").format(escape(line)) for line in ran.output.split("\n"))
    outcome = ran.outcome and f' <span class="bad">{escape(ran.outcome)}</span>'
    summary = f"<b>{escape(ran.name)}</b> <code>{escape(ran.label)}</code>{outcome}"
    body = "\n".join(lines) or "no output"
    opening = "details open" if ran.is_diff else "details"
    return f"<{opening}><summary>{summary}</summary><pre>{body}</pre></details>"
