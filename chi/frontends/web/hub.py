"""`Hub`, the state that all routes share."""

from __future__ import annotations

from starlette.requests import HTTPConnection

from chi.frontends.web.feed import Feed, Subscriber
from chi.frontends.web.listeners import Json
from chi.frontends.web.options import WebOptions
from chi.frontends.web.roster import Roster


class Hub:
    def __init__(self, options: WebOptions) -> None:
        self.options, self.roster = options, Roster()
        # Every new feed gets one subscriber of each kind.
        self.subscriber_kinds: list[type[Subscriber]] = []
        self._feeds: dict[str, Feed] = {}

    def feed(self, session_id: str) -> Feed:
        self._feeds = {id: feed for id, feed in self._feeds.items() if not feed.task.done()}
        if session_id not in self._feeds:
            self._feeds[session_id] = Feed(session_id, self.subscriber_kinds, self.options.markdown)
        return self._feeds[session_id]

    def watched(self, session_id: str) -> Feed | None:
        feed = self._feeds.get(session_id)
        return None if feed is None or feed.task.done() else feed

    def with_card(self, summary: Json) -> Json:
        """Add a pending card to a summary.

        Cards aren't stored, so only a watched session has one.
        """
        feed = self.watched(summary["id"])
        card = feed and feed.pending_card
        return summary | {"pending_card": card} if card else summary

    async def changed(self, session_id: str) -> None:
        """Notify watchers of a change now, instead of at the next scan."""
        if feed := self.watched(session_id):
            await feed.refresh()
        if self.roster.listeners:
            await self.roster.sessions()

    def close(self) -> None:
        """End every stream, so that the server can exit."""
        self.roster.close()
        for feed in self._feeds.values():
            feed.task.cancel()


def hub_of(request: HTTPConnection) -> Hub:
    hub: Hub = request.app.state.hub
    return hub
