import json
import subprocess

import pytest

from chi.bundles import catalog
from chi.core.errors import ChiError
from chi.services.upgrading import InstallOrigin, install_again, newest_commit


def test_a_clone_is_told_to_pull(chi):
    result = chi.here("update")
    assert (result.code, " pull`" in result.err) == (1, True)


def test_bundles_that_came_with_chi_are_upgraded_and_a_profile_gains_members(chi):
    assert chi.here("bundle", "install", "dev").code == 0
    assert chi.here("bundle", "uninstall", "mcp").code == 0
    record = catalog.bundles_dir() / "btw" / catalog.RECORD
    record.write_text(json.dumps(json.loads(record.read_text()) | {"version": "0.0.1"}))
    (catalog.bundles_dir() / "skills").rename(chi.home / "skills")

    def statuses(*flags):
        lines = chi.here("update", "--no-gem", *flags).out.splitlines()[1:]
        return {line.split()[1]: " ".join(line.split()[4:]) for line in lines}

    assert statuses("--dry-run").items() >= {"btw": "would upgrade", "skills": "would add"}.items()
    assert statuses().items() >= {"btw": "upgraded", "skills": "added"}.items()
    assert set(statuses().values()) == {"up to date"} and "mcp" not in statuses()


def test_an_outdated_worker_is_named_and_left_running(chi, monkeypatch):
    session = chi.new()
    chi.say(session, "Hi")
    assert "worker" not in chi.here("update", "--no-chi").out
    monkeypatch.setattr("chi.cli.update.VERSION", "99")
    assert f"chi sessions restart {session[:8]}" in chi.here("update", "--no-chi").out
    assert chi.pid(session)


def test_a_git_source_is_asked_for_its_newest_commit(workspace):
    def git(*words):
        who = ("-c", "user.name=t", "-c", "user.email=t@example.com")
        return subprocess.check_output(["git", *who, *words], cwd=workspace, text=True).strip()

    git("init", "-qb", "main")
    git("commit", "-qm", "one", "--allow-empty")
    git("tag", "-am", "tag", "v1")
    first = git("rev-parse", "HEAD")
    git("commit", "-qm", "two", "--allow-empty")

    source = InstallOrigin("git", workspace.as_uri(), commit=first)
    assert newest_commit(source) == newest_commit(source._replace(ref="main")) != first
    assert newest_commit(source._replace(ref="v1")) == first
    assert newest_commit(source._replace(ref=first)) == first


def test_a_source_that_is_gone_is_named(workspace):
    with pytest.raises(ChiError, match="gone is gone"):
        install_again(InstallOrigin("folder", (workspace / "gone").as_uri()))
