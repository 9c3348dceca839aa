#!/bin/sh
# Runs a verbs program on a link that loses, duplicates and reorders its packets.
# It needs a C compiler and libibverbs-dev.
set -eu
folder=$(mktemp -d)
trap 'rm -r "$folder"' EXIT
cc -O2 -Wall -o "$folder/program" "$(dirname "$0")/checked_transfers.c" -libverbs

# A seed picks the same packets on every run, so a failure can be repeated.
for seed in 1 2 3; do
    if ! uroce run --loss 2% --duplicate 1% --reorder 1% --seed $seed -- "$folder/program"; then
        uroce why
        echo "--seed $seed failed" >&2
        exit 1
    fi
done
uroce stats | grep -w '^retransmitted'
