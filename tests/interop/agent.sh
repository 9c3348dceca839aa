#!/usr/bin/env bash
# agent.sh FOLDER: runs in the guest, so that one boot serves many tests. It starts the commands
# in FOLDER/N.job as they appear, and leaves N.out and N.status beside each.
cd "$1" || exit
# From memory, programs start faster than from the shared folder, and any user may run them.
mkdir /run/uroce && cp -r bin lib /run/uroce && chmod -R a+rX /run/uroce || exit
PATH=/run/uroce/bin:$PATH
exec {never}<> <(:) # To pause on: under emulation, starting `sleep` costs more than it waits.
next=0
until [[ -e stop ]]; do
    if [[ -e $next.job ]]; then
        (
            (eval "$(<"$next.job")") >"$next.out" 2>&1
            echo $? >"$next.status"
        ) &
        next=$((next + 1))
    else
        read -rt 0.05 -u "$never"
    fi
done
exit 0
