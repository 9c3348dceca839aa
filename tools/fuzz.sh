#!/usr/bin/env bash
# Runs every fuzzer in FOLDER/bin for SECONDS, as many at once as there are cores.
# Each keeps its corpus in FOLDER/corpus, so a later run goes on from this one.
#
#   tools/fuzz.sh FOLDER SECONDS
set -euo pipefail
cd "$1"

fuzz() {
    local name=${2#bin/}
    mkdir -p "corpus/$name"
    if "$2" -max_total_time="$1" -timeout=60 -artifact_prefix="$PWD/$name-" "corpus/$name" \
        >"$name.log" 2>&1; then
        echo "$name: $(tail -n 1 "$name.log")"
    else
        tail -n 60 "$name.log"
        echo "$name: FAILED. To replay it, give $PWD/$2 the file that is named above."
        return 1
    fi
}
export -f fuzz

printf '%s\n' bin/fuzz_* | xargs -n 1 -P "$(nproc)" bash -c 'fuzz "$@"' fuzz "$2"
