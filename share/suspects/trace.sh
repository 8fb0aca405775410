#!/usr/bin/env bash
# Runs the test command in $1 so that pytest or Node also prints the lines under suspicion.
here=$(dirname "$0")
export PYTHONPATH=${PYTHONPATH:+$PYTHONPATH:}$here PYTHONDONTWRITEBYTECODE=1
export PYTEST_PLUGINS=${PYTEST_PLUGINS:+$PYTEST_PLUGINS,}chi_suspects
export NODE_OPTIONS="${NODE_OPTIONS:-} --require \"$here/chi_suspects.cjs\""
eval "$1"
