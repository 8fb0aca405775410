# `command` is searched in each part of the parsed line, so `^` is the start of any command in it,
# with quotes, wrappers and git's global options taken off.
rules:
  - id: git-push
    tool: shell
    command: '^git push(?!.* (--dry-run|-n)( |$))( |$)|^git push .*(--no-dry-run|(-o|--push-option) -)'
    verdict: ask
    reason: publishes commits

  - id: git-reset-hard
    tool: shell
    command: '^git reset( \S+)* --hard( |$)'
    verdict: ask
    reason: discards uncommitted changes

  - id: git-clean-force
    tool: shell
    command: '^git clean(?!.* (-[a-z]*n|--dry-run))( \S+)* (-[a-zA-Z]*f|--force)'
    verdict: ask
    reason: deletes untracked files

  - id: git-branch-force-delete
    tool: shell
    command: '^git branch(?=.* (-[a-zA-Z]*[dD]|--delete))(?=.* (-[a-zA-Z]*[fD]|--force))'
    verdict: ask
    reason: deletes a branch, merged or not

  - id: git-history-rewrite
    tool: shell
    command: '^git[ -]filter-(branch|repo)( |$)'
    verdict: ask
    reason: rewrites the repository's history

  - id: rm-rf-wide
    tool: shell
    rm: wide
    verdict: ask
    reason: deletes the project, its history, or something outside it

  - id: pipe-to-shell
    tool: shell
    command: '^(curl|wget) .*\| (ba|z|da|k)?sh( |$)|^((ba|z|da|k)?sh|eval|source|\.) .*([$<]\(|`) *(curl|wget) '
    verdict: ask
    reason: runs a download unseen

  - id: pipe-to-interpreter
    tool: shell
    command: '^(curl|wget) .*\| (python[\d.]*|node|ruby|perl|php)( -\w)*( -( .*)?)?$|^(python[\d.]*|node|ruby|perl|php) (-\w )*.?([$<]\(|`) *(curl|wget) '
    verdict: ask
    reason: runs a download unseen

  - id: rsync-delete
    tool: shell
    command: '^rsync(?!.* (-[a-zA-Z]*n[a-zA-Z]*|--dry-run)( |$)).* --(del|delete[a-z-]*|remove-source-files)( |$)'
    verdict: ask
    reason: deletes what the other side lacks

  - id: publish-package
    tool: shell
    command: '^(?!.* --dry-run( |$))((npm|pnpm|yarn|bun|cargo|uv|poetry|hatch|flit)( -\S+( [^-\s]\S*)?){0,6} (un)?publish|twine upload|(gem|docker|podman) push)( |$)'
    verdict: ask
    reason: publishes a release

  - id: forge-change
    tool: shell
    command: '^(gh|glab)( -\S+( [^-\s]\S*)?){0,6} ((pr|mr) merge|release (create|delete)|repo (delete|archive))( |$)'
    verdict: ask
    reason: merges, releases or deletes on the forge

  - id: base64-to-shell
    tool: shell
    command: '(^|\| )base64 [^|]*(-[a-z]*[dD]|--decode).*\| (ba|z|da|k)?sh( |$)|^((ba|z|da|k)?sh|eval) .*([$<]\(|`).*\bbase64 (-[dD]|--decode)'
    verdict: ask
    reason: runs encoded text unseen

  - id: git-hooks-write
    tool: [write, edit]
    path: '**/.git/hooks/**'
    verdict: deny
    reason: a git hook runs later, unseen

  - id: shell-touches-chi
    tool: shell
    touches: chi_dirs
    skip_read_only: true
    verdict: ask
    reason: may change chi's own files, or git's hooks

  - id: chi-answer-piped
    tool: shell
    command: '\| chi( scratch)?( -.*)?$|^chi( scratch)?( -[^|;&]*)? ?<'
    verdict: ask
    scopes: [once, session]
    reason: could answer a question that is meant for the user

  - id: chi-answer-http
    tool: shell
    command: '^(curl|wget|http|xh) (?=.*(localhost|127\.0\.0\.1|\[::1\])).*/(answer|questions?)\b|^(curl|nc|socat) .*samagotchi/sessions/'
    verdict: ask
    scopes: [once, session]
    reason: could answer a question that is meant for the user

  - id: chi-broadcast
    tool: shell
    command: '^chi broadcast( |$)'
    verdict: ask
    reason: writes to other sessions in the user's name

  - id: chi-context-cmd
    tool: shell
    command: '^chi context add .*--cmd\b'
    verdict: ask
    scopes: [once]
    reason: sets up a command that keeps running, unchecked

  - id: chi-bundle-change
    tool: shell
    command: '^chi bundle ((install|upgrade|uninstall)|trash .*--empty)( |$)'
    verdict: ask
    scopes: [once]
    reason: changes the code or the rules that later sessions run with

  - id: chi-config-change
    tool: shell
    command: '^chi config (set|unset|edit)( |$)'
    verdict: ask
    scopes: [once]
    reason: changes chi's own configuration, guardrails included

  - id: memory-remove
    memory: remove
    verdict: ask
    scopes: [once]
    reason: removes a memory

  - id: prompt-memory-write
    memory: prompt
    verdict: ask
    scopes: [once]
    reason: changes the system prompt of later sessions

  - id: model-overlay-write
    memory: overlay
    verdict: ask
    scopes: [once]
    reason: changes what one model is told in later sessions

  - id: git-rebase
    tool: shell
    command: '^git rebase( |$)'
    modes: [strict]
    verdict: ask
    reason: rewrites commits

  - id: write-outside-repo
    tool: [write, edit]
    path: outside_repo
    modes: [strict]
    verdict: ask
    reason: changes a file outside this repository

  - id: git-outside-repo
    tool: shell
    git: outside_repo
    modes: [strict]
    verdict: ask
    scopes: [once, session, rule]
    reason: changes another checkout

  - id: git-discard-worktree
    tool: shell
    git: discards
    verdict: ask
    scopes: [once, session]
    reason: discards uncommitted changes

  - id: git-stash-drop
    tool: shell
    command: '^git stash (drop|clear)( |$)'
    models: small
    verdict: ask
    scopes: [once, session]
    reason: discards stashed changes
