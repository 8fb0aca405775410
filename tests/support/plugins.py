"""Writing, installing and exercising plugins in tests."""

import textwrap

import yaml

from tests.support.harness import in_process


def write_files(folder, files):
    for name, text in files.items():
        (folder / name).parent.mkdir(parents=True, exist_ok=True)
        (folder / name).write_text(textwrap.dedent(text).lstrip("\n"))
    return folder


def write_bundle(folder, files, /, **manifest):
    """A bundle named after its folder. A plugin.py among the files is its plugin."""
    plugin = {"plugin": {"file": "plugin.py"}} if "plugin.py" in files else {}
    manifest = {"name": folder.name, "version": "1.0", **plugin, **manifest}
    return write_files(folder, {"manifest.yml": yaml.safe_dump(manifest), **files})


def bundle(*args):
    return in_process("bundle", *args)


def install(source, *options):
    result = bundle("install", source, *options)
    assert result.code == 0, result.err
    return result


def install_plugin(tmp_path, name, code, **manifest):
    return install(write_bundle(tmp_path / name, {"plugin.py": code}, **manifest))


def script(server, *replies):
    """The replies to the next requests, however many came before; then `done`."""
    waiting = list(replies)
    server.script = lambda _: waiting.pop(0) if waiting else "done"


def results(chi, session_id, *replies, prompt="go"):
    """Run one turn of these replies, and return the tool results that it stored."""
    script(chi.server, *replies)
    before = len(chi.saved(session_id)["messages"])
    chi.say(session_id, prompt)
    added = chi.saved(session_id)["messages"][before:]
    return [one["content"].partition("\n")[2] for one in added if one["role"] == "tool_response"]


def offered(request):
    return {tool["function"]["name"] for tool in request.json["tools"]}


def events_of(chi, session_id, text):
    """What a front end hears of one message or command."""
    last = "command_finished" if text.startswith("/") else "turn_ended"
    with chi.client.events(session_id) as stream:
        chi.client.send(session_id, text)
        heard = []
        for event in stream:
            heard.append(event)
            if event.type == last:
                return heard
    raise AssertionError(f"the stream ended without {last}: {heard}")
