#!/usr/bin/env bash
# Trains on every host of a Cloud TPU pod. Each needs ganjax[tpu] on its PATH, and the data and WORKDIR at the
# same paths, on a shared file system such as Filestore.
#
#   TPU=NAME ZONE=ZONE experiments/launch/tpu_pod.sh RECIPE WORKDIR [--SETTING VALUE ...]
set -euo pipefail
recipe=${1:?give a recipe} workdir=${2:?give a run folder}
# %q keeps each word one word, and plain text, in the remote shell.
command=$(printf '%q ' ganjax train "$recipe" --workdir "$workdir" --distributed "${@:3}")
exec gcloud compute tpus tpu-vm ssh "${TPU:?set TPU to the name of the pod}" --zone "${ZONE:?set ZONE}" \
    --worker all --command "$command"
