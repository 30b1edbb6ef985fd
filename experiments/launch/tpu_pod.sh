#!/usr/bin/env bash
# Trains on every host of a Cloud TPU pod, and shows the hosts' logs until the run ends. Each host needs
# ganjax[tpu]. WORKDIR and the data are gs:// addresses, or paths on a file system that all hosts share.
#
# The run outlives this script and its connection, and the same command shows it again. Each host keeps its
# log in ~/ganjax-logs, and copies it to WORKDIR at the end.
#
#   TPU=NAME ZONE=ZONE experiments/launch/tpu_pod.sh RECIPE WORKDIR [--SETTING VALUE ...]
#   TPU=NAME ZONE=ZONE experiments/launch/tpu_pod.sh stop
# shellcheck disable=SC2154,SC2329
set -euo pipefail
: "${TPU:?set TPU to the name of the pod}" "${ZONE:?set ZONE}"

# These functions run on each host. The lock is held for as long as the run goes on.

start() {
    local launch=$1 workdir=$2
    shift 2
    exec 9>>"$state/lock"
    [[ ! -e "$state/$launch.log" ]] || return 0 # only the answer to an earlier try was lost
    if ! flock --nonblock 9; then
        [[ "$(<"$state/command")" == "$*" ]] || echo "the pod is busy with: $(<"$state/command")"
        return 0
    fi
    echo "$*" >"$state/command"
    rm -f "$state/status"
    ln -sf "$launch.log" "$state/latest"
    : >"$state/$launch.log"
    export -f train
    setsid --fork bash -c 'train "$@"' - "$launch" "$workdir" "$@" &>>"$state/latest" </dev/null
}

train() {
    local copy=${2%/}/$HOSTNAME-$1.log
    PATH=$PATH:~/.local/bin "${@:3}" &
    echo $! >"$state/pid"
    wait $!
    echo $? >"$state/status"
    if [[ $copy == gs://* ]]; then
        gcloud storage cp --no-user-output-enabled "$(realpath "$state/latest")" "$copy"
    else
        cp -- "$state/latest" "$copy"
    fi
}

follow() {
    flock --shared "$state/lock" true &
    tail --lines "$1" --follow --sleep-interval 0.2 --pid $! "$state/latest"
}

status() {
    cat "$state/status" 2>/dev/null || echo 1 # the host has restarted
}

stop() {
    flock --shared --nonblock "$state/lock" true || kill "$(<"$state/pid")"
}

# These run here. %q keeps each word one word, and plain text, in the remote shell.

on_hosts() {
    gcloud compute tpus tpu-vm ssh "$TPU" --zone "$ZONE" --worker all --command "
        export state=~/ganjax-logs && mkdir -p \"\$state\"
        $(declare -f start train follow status stop)
        $(printf '%q ' "$@")"
}

failures=0
lost() {
    if ((++failures > ${RETRIES:-20})); then
        echo "$TPU cannot be reached. If it is up, the same command shows its run or resumes it." >&2
        exit 255
    fi
    echo "No connection to $TPU; trying again." >&2
    sleep "${RETRY_SECONDS:-15}"
}

if [[ "$*" == stop ]]; then
    on_hosts stop
    exit
fi
recipe=${1:?give a recipe} workdir=${2:?give a run folder} launch=$(date -u +%Y%m%d-%H%M%S)-$$
command=(ganjax train "$recipe" --workdir "$workdir" --distributed "${@:3}")

until answer=$(on_hosts start "$launch" "$workdir" "${command[@]}"); do lost; done
if grep --max-count 1 '^the pod is busy' <<<"$answer" >&2; then
    exit 2
fi

lines=+1
until SECONDS=0 && on_hosts follow "$lines"; do
    ((SECONDS < 600)) || failures=0 # that connection had worked
    lines=10
    lost
done
until answer=$(on_hosts status); do lost; done
exit "$(grep -x '[0-9][0-9]*' <<<"$answer" | sort -n | tail -n 1)"
