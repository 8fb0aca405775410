name: github-pr
version: 1.0.0
description: Attaches the branch's pull request, and follows its reviews and checks
trust_level: reviewed
plugin: {file: plugin.py}
needs:
  - {command: gh, why: it reads pull requests, hint: install GitHub's CLI and run gh auth login}
context_providers:
  - match: '^https://(?:github\.[\w.-]+|[\w-]+\.ghe\.com)/[\w.-]+/[\w.-]+/pull/(\d+)'
    name: "pr-{1}"
    cmd: "{python} -I {bundle_dir}/scripts/pull_request.py {url}"
    why: a pull request of this work
    every_seconds: 300
