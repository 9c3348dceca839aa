#!/usr/bin/env bash
# Runs this machine's apt-get for a root that tools/debian-root.sh made, as it knows the way to the
# mirror.
#
#   tools/apt-for-root.sh ABSOLUTE_FOLDER ARGUMENT...
exec apt-get -qq -o Dir="$1" -o Dir::State::status="$1/var/lib/dpkg/status" \
    -o APT::Sandbox::User=root "${@:2}"
