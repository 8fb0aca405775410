"""What a power cut would leave of a running turn."""

from tests.support.model_server import Reply, call
from tests.support.plugins import install_plugin, results

# Both tools say how many lines of the journal are not yet synced.
WATCHER = """
import errno
import os

from chi.sessions import journal
from chi.sessions.sidecar import Sidecar

def register(chi):
    synced, failing, sync_file = [0], [], journal.sync_file

    def watched(descriptor, **options):
        if failing:
            raise OSError(failing.pop(), "the disk failed")
        sync_file(descriptor, **options)
        synced[0] = os.fstat(descriptor).st_size

    journal.sync_file = watched

    def unsynced(ctx):
        return str(Sidecar(ctx.session_id).journal.read_bytes()[synced[0] :].count(b"\\n"))

    @chi.tool(reads_only=True)
    async def look(ctx, fail_next_sync: bool = False) -> str:
        failing.extend([errno.EIO] * fail_next_sync)
        return unsynced(ctx)

    @chi.tool()
    async def change(ctx) -> str:
        return unsynced(ctx)
"""


def test_all_is_synced_around_a_change_and_while_the_model_works(chi, tmp_path):
    install_plugin(tmp_path, "watcher", WATCHER)
    mixed = Reply(tools=[("look", {}), ("change", {}), ("look", {"fail_next_sync": False})])

    unsynced = results(chi, chi.new(), call("look"), mixed)

    # The one line is the reply that asked to look.
    assert unsynced == ["1", "1", "0", "0"]


def test_no_change_is_made_if_its_call_could_not_be_synced(chi, server, tmp_path, workspace):
    install_plugin(tmp_path, "watcher", WATCHER)
    write = ("write", {"path": "a.txt", "content": "a"})
    server.script = [Reply(tools=[("look", {"fail_next_sync": True}), write]), "ok"]

    assert "the disk failed" in chi.ask(chi.new(), "go").detail
    assert not (workspace / "a.txt").exists()


def test_a_failed_sync_is_made_good_by_saving_the_whole_session(chi, server, tmp_path):
    install_plugin(tmp_path, "watcher", WATCHER)
    session, saved = chi.new(), []

    def script(request):
        saved.append([message["role"] for message in chi.saved(session)["messages"]])
        return call("look", fail_next_sync=request.index == 0) if request.index < 2 else "ok"

    server.script = script
    assert chi.say(session, "go") == "ok"
    assert saved[2] == ["system", "user", "model", "tool_response"]
