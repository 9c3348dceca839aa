#!/usr/bin/env bash
# The steps of action.yml. The inputs come as INPUT_ARCHIVE, INPUT_SHA256 and INPUT_DEVICE.
#
#   github-action.sh plan      give the cache's folder and key
#   github-action.sh build     build an archive, in that folder
#   github-action.sh install   unpack the archive, install the provider, and set up the later steps
set -euo pipefail
source=$(dirname "$(dirname "$(readlink -f "$0")")")
cache=$RUNNER_TEMP/uroce-archive
archive=${INPUT_ARCHIVE-} sha256=${INPUT_SHA256-} device=${INPUT_DEVICE:-true}

# A message stays on one line, so that no input can become a command to the runner.
fail() {
    local message=${*//%/%25}
    message=${message//$'\r'/%0D}
    echo "::error title=uroce::${message//$'\n'/%0A}"
    exit 1
}

check_inputs() {
    [[ $(uname -s) == Linux ]] || fail "uroce needs Linux, and this runner has $(uname -s)."
    [[ $device == true || $device == false ]] || fail "device is \"$device\": give true or false."
    [[ -z $sha256 || $sha256 =~ ^[[:xdigit:]]{64}$ ]] ||
        fail "sha256 is \"$sha256\": give 64 hexadecimal digits."
    [[ -z $sha256 || -n $archive ]] || fail "sha256 is given, but no archive."
}

install_packages() {
    local as_root=()
    command -v apt-get >/dev/null ||
        fail "There is no apt-get here. In an earlier step, install this system's equivalents of: $*."
    ((EUID == 0)) || as_root=(sudo -n)
    "${as_root[@]}" true 2>/dev/null ||
        fail "This user is not root and cannot use sudo. Add these packages to the image: $*."
    echo "Installing $*"
    local apt=("${as_root[@]}" env DEBIAN_FRONTEND=noninteractive apt-get -qq -y
        -o DPkg::Lock::Timeout=120)
    # An image's package lists are often good enough, and fetching them takes longer than the rest.
    "${apt[@]}" install --no-install-recommends "$@" &>/dev/null && return
    "${apt[@]}" update || true # Some other source may be broken.
    "${apt[@]}" install --no-install-recommends "$@" || fail "apt-get could not install: $*."
}

# The runner's copy of an action has no git history, so the key is made from the files.
plan() {
    local sum
    sum=$(cd "$source" && find . \( -name .git -o -name __pycache__ -o -path './build*' \) -prune -o \
        -type f -print0 | LC_ALL=C sort -z | xargs -0 sha256sum | sha256sum)
    printf '%s\n' "cache=$cache" "key=uroce-$(uname -m)-${sum%% *}" >>"$GITHUB_OUTPUT"
}

# Docker gives the system on which the build is tested, and leaves the runner's packages alone.
build() {
    rm -rf "$cache"
    mkdir -p "$cache"
    if docker buildx version &>/dev/null && docker info &>/dev/null; then
        docker buildx build --target archive --output "$cache" "$source"
    else
        "$source/dev" archive && cp "$source"/build/package/uroce-*.tar.gz "$cache"
    fi || fail "The build failed. Give the action a release's archive instead."
}

download() {
    local protocols='=https'
    [[ -z $sha256 ]] || protocols+=,http
    [[ $1 == https://* || $1 == http://* ]] || fail "The archive's URL is not https or http: $1"
    [[ $1 == https://* || -n $sha256 ]] || fail "Anyone on the way can change $1: give its sha256."
    command -v curl >/dev/null || install_packages curl ca-certificates
    curl --fail --silent --show-error --location --globoff --retry 3 --proto "$protocols" \
        --output "$2" "$1" || fail "Cannot download $1."
}

# unpack FOLDER
unpack() {
    local file=$archive said
    if [[ -z $archive ]]; then
        file=$(printf '%s\n' "$cache"/uroce-*.tar.gz | sort -V | tail -n 1)
    elif [[ $archive == *://* ]]; then
        file=$1.tar.gz
        download "$archive" "$file"
    fi
    [[ -f $file ]] || fail "There is no file $file. A relative path starts in $PWD."
    if [[ -n $sha256 ]]; then
        said=$(sha256sum <"$file")
        [[ ${said%% *} == "${sha256,,}" ]] ||
            fail "The sha256 of $archive is ${said%% *}, and not $sha256."
    fi
    { tar -xz --no-same-owner --strip-components=1 -C "$1" <"$file" && [[ -f $1/bin/uroce ]]; } ||
        fail "${archive:-$file} is not a uroce archive, which has bin/uroce under one top folder."
    said=$("$1/bin/uroce" --version 2>&1) ||
        fail "The archive's uroce does not start on this $(uname -m) runner with" \
            "$(getconf GNU_LIBC_VERSION 2>/dev/null || echo no glibc). It needs its own" \
            "architecture, and glibc 2.34 or later. $said"
    echo "$said is in $1"
}

has_provider() {
    grep -q '^ok  *provider ' <<<"$(uroce doctor --socket "$socket")"
}

# The daemon lasts as long as the caller of `uroce env`, which here stays on as `sleep`. At the job's
# end the runner kills the processes that have its RUNNER_TRACKING_ID. The daemon lacks that, so it
# goes by itself a moment later, and removes its files.
start_device() {
    local variables
    # shellcheck disable=SC2016 # The inner shell expands it.
    variables=$(setsid sh -c 'env -u RUNNER_TRACKING_ID uroce env --plain --socket "$0" &&
        exec sleep infinity >/dev/null 2>&1' "$socket" </dev/null &)
    [[ -n $variables ]] || fail "The device did not start. \`uroce doctor\` checks the machine."
    echo "$variables" >>"$GITHUB_ENV"
}

install() {
    local folder socket
    folder=$(mktemp -d "$RUNNER_TEMP/uroce.XXXXXXXX")
    socket=@uroce/job-${folder##*.} # Jobs that share a machine have a device each.
    chmod 755 "$folder"
    unpack "$folder"
    PATH=$folder/bin:$PATH
    has_provider || install_packages libibverbs1 ibverbs-providers librdmacm1
    has_provider || fail "rdma-core does not work here: $(uroce doctor --socket "$socket")"
    [[ $device == false ]] || start_device
    echo "$folder/bin" >>"$GITHUB_PATH"
    echo "PYTHONPATH=$folder/lib/python${PYTHONPATH:+:$PYTHONPATH}" >>"$GITHUB_ENV"
    echo "folder=$folder" >>"$GITHUB_OUTPUT"
}

check_inputs
case ${1-} in
plan) plan ;;
build) build ;;
install) install ;;
*) fail "Give plan, build or install." ;;
esac
