# Sourced by bin/chi and bin/test, with $bin set to this folder.
root=$(CDPATH= cd -P -- "$bin/.." && pwd) || exit 1

# need_venv EXTRAS: returns at once if .venv is current and has these extras.
need_venv() {
    stamp=$root/.venv/installed-$1
    if [ -f "$stamp" ] && read -r built_for <"$stamp" && [ "$built_for" = "$root" ] &&
        [ -x "$root/.venv/bin/python" ] && [ -x "$root/.venv/bin/chi" ] &&
        [ ! "$root/pyproject.toml" -nt "$stamp" ] && [ ! "$root/requirements.lock" -nt "$stamp" ]
    then
        return
    fi
    for python in python3 python3.14 python3.13 python3.12 python3.11 python; do
        if "$python" -I -c 'import sys; sys.exit(sys.version_info < (3, 11))' 2>/dev/null; then
            "$python" -I "$root/bin/make_venv.py" "$1" </dev/null >&2 || exit 1
            return
        fi
    done
    echo "chi needs Python 3.11 or newer on PATH" >&2
    exit 1
}
