#!/bin/sh
# Takes a sender's first device away in mid-transfer. It goes on over its second, and loses no byte.
# With `remove` as its argument, the device is removed instead of taken down.
# It needs a C compiler and libibverbs-dev.
set -eu
action=${1:-down}
case $action in
    down | remove) ;;
    *) echo "usage: $0 [down | remove]" >&2 && exit 2 ;;
esac
folder=$(mktemp -d)
trap 'rm -r "$folder"' EXIT
cc -O2 -Wall -o "$folder/failover" "$(dirname "$0")/failover.c" -libverbs
mkfifo "$folder/gate"

# Two nodes, with two devices each. The rails are rxe0 to rxe2, and rxe1 to rxe3.
uroce run --only rxe2 --only rxe3 -- "$folder/failover" receive 127.1.0.2 &
receiver=$!
{
    uroce run --only rxe0 --only rxe1 -- "$folder/failover" send 127.1.0.2 "$folder/gate" ||
        kill $receiver
} | while read -r line; do
    echo "$line"
    # The sender waits there until the gate has been opened and closed again.
    if [ "$line" = halfway ]; then uroce device "$action" rxe0 3>"$folder/gate"; fi
done
wait $receiver
