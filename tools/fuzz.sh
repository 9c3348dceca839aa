#!/usr/bin/env bash
# Runs every fuzzer in FOLDER/bin for SECONDS, as many at once as there are cores.
# Each keeps its corpus in FOLDER/corpus, so a later run goes on from this one. It also gets
# the inputs in tests/fuzz/seeds.
#
#   tools/fuzz.sh FOLDER SECONDS
set -euo pipefail
SEEDS=$(dirname "$(readlink -f "$0")")/../tests/fuzz/seeds
cd "$1"

fuzz() {
    local name=${2#bin/} status=0 seeds=() input
    mkdir -p "corpus/$name"
    [[ ! -d $SEEDS/$name ]] || seeds=("$SEEDS/$name")
    "$2" -max_total_time="$1" -timeout=60 -artifact_prefix="$PWD/$name-" "corpus/$name" \
        "${seeds[@]}" >"$name.log" 2>&1 || status=$?
    if ((status == 0)); then
        echo "$name: $(tail -n 1 "$name.log")"
        return
    fi
    tail -n 60 "$name.log"
    if ((status > 128)); then
        echo "$name: FAILED, killed by SIG$(kill -l "$status")."
    else
        echo "$name: FAILED, with exit status $status."
    fi
    input=$(sed -n 's/.*Test unit written to //p' "$name.log")
    if [[ -n $input ]]; then
        echo "$name: to replay it: $PWD/$2 $input"
    else
        echo "$name: it kept no input, so this is no error that libFuzzer catches."
    fi
    return 1
}
export -f fuzz
export SEEDS

printf '%s\n' bin/fuzz_* | xargs -n 1 -P "$(nproc)" bash -c 'fuzz "$@"' fuzz "$2"
