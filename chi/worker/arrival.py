"""What a worker checks and settles before it takes any request."""

from __future__ import annotations

from chi.core.errors import SessionError
from chi.sessions.inbox import Input, input_files, put_input
from chi.sessions.owned import OwnedSession
from chi.sessions.turns import recover
from chi.tools.host import SessionHost


def check(host: SessionHost) -> None:
    short_id = host.session.sidecar.short_id
    if not host.cwd.is_dir():
        raise SessionError(
            f"the folder of session {short_id}, {host.cwd}, is gone. "
            f"To go on in another: chi --resume {short_id} --dir FOLDER"
        )
    host.log("debug", f"model {host.model_ref.qualified}")


def settle(session: OwnedSession) -> None:
    record = session.record
    # samagotchi leaves a first prompt that it hasn't started in `last_prompt`.
    unstarted = record.status == "running" and all(one.kind == "note" for one in record.messages)
    if unstarted and record.last_prompt and not input_files(session.sidecar):
        put_input(session.sidecar, Input(record.last_prompt))
    recover(session)
    session.sidecar.set_stopped(False)
