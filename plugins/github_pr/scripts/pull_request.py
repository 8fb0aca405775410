"""Prints a pull request as attached context. It compares with the last text to see what changed."""

import json
import os
import re
import subprocess
import sys
from collections import Counter, defaultdict
from pathlib import Path
from typing import Any

Json = dict[str, Any]

FIELDS = (
    "number,url,title,state,isDraft,headRefName,baseRefName,headRefOid,body,files,reviews,comments,"
    "statusCheckRollup"
)
RED = {"FAILURE", "ERROR", "TIMED_OUT", "STARTUP_FAILURE", "ACTION_REQUIRED"}
GREEN = {"SUCCESS", "NEUTRAL", "SKIPPED"}
# At four bytes a character, this stays well within the 1 MiB that a source may have.
MAX_CHARS = 200_000


def gh(*arguments: str) -> str:
    return subprocess.run(
        ["gh", *arguments], capture_output=True, check=True, encoding="utf-8", errors="replace"
    ).stdout


def changed_lines(url: str) -> dict[str, list[str]]:
    """Return the ranges of new lines that the diff shows, by file."""
    ranges, path = defaultdict(list), ""
    try:
        diff = gh("pr", "diff", url, "--color", "never")
    except subprocess.CalledProcessError:
        return {}  # GitHub gives no diff for a very large pull request.
    for line in diff.split("\n"):
        if line.startswith("diff --git "):
            path = line.rpartition(" b/")[2]
        elif (hunk := re.match(r"@@ \S+ \+(\d+)(?:,(\d+))? @@", line)) and hunk[2] != "0":
            ranges[path].append(f"{hunk[1]}-{int(hunk[1]) + int(hunk[2] or 1) - 1}")
    return ranges


def author(entry: Json) -> str:
    return str((entry.get("author") or {}).get("login") or "ghost")


def outcome(check: Json) -> str:
    state = check.get("conclusion") or check.get("state")
    if state == "CANCELLED":
        return "canceled"
    return "failing" if state in RED else "passing" if state in GREEN else "pending"


def facts(pull: Json) -> dict[str, str]:
    """Summarise counts, authors and states. No one's prose is included, as this goes in a note."""

    def counted(entries: list[Json]) -> str:
        return (
            f"{len(entries)} by {' '.join(dict.fromkeys(map(author, entries)))}" if entries else ""
        )

    checks = Counter(map(outcome, pull["statusCheckRollup"]))
    reviews = [(one.get("state"), one) for one in pull["reviews"]]
    return {
        "State": "draft" if pull["isDraft"] and pull["state"] == "OPEN" else pull["state"].lower(),
        "Checks": ", ".join(f"{count} {state}" for state, count in sorted(checks.items())),
        "Changes requested": counted([one for s, one in reviews if s == "CHANGES_REQUESTED"]),
        "Approvals": counted([one for state, one in reviews if state == "APPROVED"]),
        "Comments": counted(pull["comments"] + [one for s, one in reviews if s == "COMMENTED"]),
    }


def wakes(before: dict[str, str], now: dict[str, str]) -> bool:
    def requests(known: dict[str, str]) -> int:
        return int((known.get("Changes requested") or "0").split()[0])

    return "State" in before and (
        (now["State"] in ("merged", "closed") and now["State"] != before["State"])
        or ("failing" in now["Checks"] and "failing" not in before.get("Checks", ""))
        or requests(now) > requests(before)
    )


def earlier_facts() -> dict[str, str]:
    try:
        text = json.loads(Path(os.environ["CHI_CONTEXT_PREVIOUS"]).read_bytes())["text"]
    except (OSError, ValueError, KeyError):
        return {}
    return dict(re.findall(r"(?m)^([A-Z][\w ]+): (.+)", text.partition("\n\n")[0]))


def document(pull: Json, known: dict[str, str], ranges: dict[str, list[str]]) -> str:
    head = {
        "Pull request": f"#{pull['number']} {' '.join(pull['title'].split())}",
        "URL": pull["url"],
        "Branch": f"{pull['headRefName']} into {pull['baseRefName']}",
        "Head": pull["headRefOid"],
        **known,
    }
    paths = [one["path"] for one in pull["files"] if one["path"].isprintable()]
    sections = {
        "Files": [f"- {path} ({' '.join(ranges.get(path, ()))})" for path in paths],
        "Checks": sorted(
            f"- {one.get('name') or one.get('context')}: {outcome(one)}"
            for one in pull["statusCheckRollup"]
        ),
        "Description": [pull["body"]],
        "Reviews": [f"{author(r)}, {r['state'].lower()}: {r['body']}\n" for r in pull["reviews"]],
        "Comments": [f"{author(one)}: {one['body']}\n" for one in pull["comments"]],
    }
    parts = ["\n".join(f"{key}: {value}" for key, value in head.items() if value)]
    parts += ["\n".join([f"## {name}", *lines]) for name, lines in sections.items() if any(lines)]
    text = "\n\n".join(part.rstrip() for part in parts)
    return text[:MAX_CHARS] + ("\n[the rest is left out]" if len(text) > MAX_CHARS else "")


def main(url: str) -> None:
    try:
        given = json.loads(gh("pr", "view", url, "--json", FIELDS))
    except FileNotFoundError:
        sys.exit("gh is not installed")
    except subprocess.CalledProcessError as error:
        sys.exit(" ".join(error.stderr.split()) or "gh failed")
    pull = defaultdict(list, {key: value for key, value in given.items() if value is not None})
    known = facts(pull)
    told = {
        "text": document(pull, known, changed_lines(pull["url"])),
        "summary": "; ".join(f"{key.lower()}: {value}" for key, value in known.items() if value),
        "hint": pull["url"],
        "wake": wakes(earlier_facts(), known),
    }
    json.dump(told, sys.stdout)


if __name__ == "__main__":
    main(sys.argv[1])
