#!/usr/bin/env bash
# Trains once for each value of one setting and each seed, in FOLDER/SETTING-VALUE/seed-N. Running it again
# resumes what is unfinished. LAUNCH replaces machine.sh, for example by "sbatch experiments/launch/slurm.sh".
#
#   SEEDS="0 1 2" experiments/launch/sweep.sh RECIPE FOLDER SETTING "VALUE ..." [--SETTING VALUE ...]
set -euo pipefail
recipe=${1:?give a recipe} folder=${2:?give a folder} setting=${3:?give a setting}
read -ra values <<<"${4:?give its values}"
read -ra seeds <<<"${SEEDS:-0}"
launch=("$(dirname "$0")/machine.sh")
[[ -z "${LAUNCH:-}" ]] || read -ra launch <<<"$LAUNCH"

failed=0
for value in "${values[@]}"; do
    for seed in "${seeds[@]}"; do
        status=0
        "${launch[@]}" "$recipe" "$folder/$setting-$value/seed-$seed" "${@:5}" "--$setting" "$value" --seed "$seed" ||
            status=$?
        ((status < 128)) || exit "$status" # a signal ends the sweep; a run that diverges does not
        ((status == 0)) || failed=1
    done
done
exit "$failed"
