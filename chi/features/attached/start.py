"""Starts following attached context, once anyone has attached some."""

from __future__ import annotations

import os
from typing import TYPE_CHECKING

from chi.core import paths
from chi.engine.hooks import BeforeTurn

if TYPE_CHECKING:
    from chi.engine.agent import Host
    from chi.features.attached.follower import Follower


def attach(host: Host) -> None:
    root = paths.state_dir() / "context"

    def follower() -> Follower | None:
        if not os.path.exists(root / "changed"):
            return None
        from chi.features.attached.follower import Follower

        return host.part(Follower)

    def changed() -> None:
        if following := follower():
            following.review()

    async def before_turn(point: BeforeTurn) -> None:
        if following := follower():
            following.turn_begins(point)

    host.watch(root, changed)
    host.hooks.on(BeforeTurn, before_turn)
    if following := follower():
        # A worker starts because someone has a message for it, so this is no time for a wake.
        following.review(may_wake=False)
