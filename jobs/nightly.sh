#!/bin/sh
# nightly.sh PARAMETERS.yaml: runs notebooks/relabel.ipynb once, unless the last run is still going.
# Paths in the parameters start from their file's folder. The executed notebook and its log go to nights/ there.
set -eu
notebook="$(cd "$(dirname "$0")/../notebooks" && pwd)/relabel.ipynb"
cd "$(dirname "${1:?give a file of parameters, such as jobs/nightly.yaml}")"
parameters="$(basename "$1")"
night="nights/${parameters%.*}-$(date +%Y-%m-%d-%H%M%S)"
mkdir -p nights

exec 9>"nights/$parameters.lock"
if ! flock --nonblock 9; then
    echo "The last run of $1 is still going, so this one is skipped." >&2
    exit 1
fi
# Cron mails whatever is printed, so only a failure prints.
if ! papermill "$notebook" "$night.ipynb" --parameters_file "$parameters" --log-output --no-progress-bar >"$night.log" 2>&1; then
    tail -n 5 "$night.log" >&2
    echo "The run failed. See $PWD/$night.ipynb" >&2
    exit 1
fi
