#!/usr/bin/env bash
# Trains on all the devices of this machine, and keeps the log beside the run, unless that is in a bucket.
#
#   experiments/launch/machine.sh RECIPE WORKDIR [--SETTING VALUE ...]
set -euo pipefail
recipe=${1:?give a recipe} workdir=${2:?give a run folder}
[[ $workdir != *://* ]] || exec ganjax train "$recipe" --workdir "$workdir" "${@:3}"
mkdir -p -- "$workdir"
# With exec, a scheduler's SIGTERM reaches ganjax itself, which saves before it stops.
exec ganjax train "$recipe" --workdir "$workdir" "${@:3}" 2> >(trap '' INT TERM; exec tee -a -- "$workdir/train.log" >&2)
