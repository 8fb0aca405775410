"""How well a model routes broadcast notes. Needs a model: --model embedded:tiny.

Notes and sessions are invented and model-labelled, and share no tag. Half of them are for tuning,
and the other half only for reporting.
"""

import argparse
import asyncio
import sys

from chi.config.hosts import resolve_model
from chi.config.load import Config, load_config
from chi.models.embedded.download import ensure_model
from chi.services.broadcast.triage import triage

# A session's project, branch and request, and two notes that concern it and no other.
HALVES = {
    "tune": [
        ("shop", "refunds", "Make partial refunds work for card payments",
         "The payment provider's sandbox is down until noon",
         "Finance says refunds over 500 euros now need a second approval"),
        ("blog", "dark-mode", "Add a dark theme to the article pages",
         "Design has changed the background colour for night mode",
         "The CSS build now fails on unused style variables"),
        ("etl", "pg16", "Migrate the reporting database to Postgres 16",
         "Don't run migrations today: the database backups are failing",
         "The Postgres replica is lagging by an hour"),
        ("mobile", "push", "Find out why push notifications arrive twice on Android",
         "Firebase messaging keys were rotated this morning",
         "The new Android release changes how notifications are grouped"),
        ("docs", "german", "Translate the installation guide into German",
         "The glossary for translators has been updated",
         "The install instructions are being rewritten, so hold off on them"),
        ("infra", "certs", "Automate renewal of our TLS certificates",
         "Let's Encrypt is rate limiting us",
         "The wildcard certificate expires on Friday"),
    ],
    "report": [
        ("portal", "sso", "Add single sign-on with Okta to the login page",
         "The identity provider will be offline for maintenance tonight",
         "Security wants login sessions to expire after eight hours"),
        ("search", "ranking", "Improve ranking of product search results in Elasticsearch",
         "The search index is being rebuilt, so results will be empty for a while",
         "Merchandising wants items that are in stock ranked first"),
        ("billing", "pdf", "Generate monthly invoices as PDF files",
         "Invoices must show the customer's VAT number from next month",
         "The PDF library has a security flaw; upgrade it"),
        ("game", "physics", "Stop the player falling through moving platforms",
         "The collision engine was upgraded and handles platforms differently",
         "Testers report that the character clips through the floor in level 3"),
        ("vision", "train", "Train the image classifier on the new photo set",
         "The GPU cluster is fully booked this week",
         "About a tenth of the training images have wrong labels"),
        ("pipeline", "cache", "Speed up the CI build by caching dependencies",
         "The build runners are moving to Ubuntu 24.04 tomorrow",
         "We have hit the size limit of the CI cache"),
    ],
}  # fmt: skip


async def measure(config, ref, sessions):
    """(whether the note concerns the session, its verdict) for every pair."""
    cards = [
        f"Project: {project}\nFolder: ~/src/{project}\nBranch: {branch}\nFirst request: {request}"
        for project, branch, request, *_ in sessions
    ]
    pairs = []
    for owner, (*_, one, other) in enumerate(sessions):
        for note in (one, other):
            verdicts = await triage(config, ref, note, cards)
            pairs += [(at == owner, verdict) for at, verdict in enumerate(verdicts)]
    return pairs


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--model", required=True)
    parser.add_argument("--half", choices=HALVES, default="tune")
    options = parser.parse_args()
    # The deadline would measure the machine.
    config = Config({**load_config().data, "broadcast": {"triage_deadline": 600}})
    ref = resolve_model(config, options.model)
    if ref.host.embedded:
        ensure_model(ref.id, lambda line: print(line, file=sys.stderr))
    pairs = asyncio.run(measure(config, ref, HALVES[options.half]))
    for concerned, label in ((True, "concerned"), (False, "unconcerned")):
        verdicts = [verdict for truth, verdict in pairs if truth == concerned]
        delivered = sum(verdict.delivers for verdict in verdicts)
        unchecked = sum(verdict.by == "unchecked" for verdict in verdicts)
        print(f"{label}: {delivered} of {len(verdicts)} got the note, {unchecked} unchecked")


if __name__ == "__main__":
    main()
