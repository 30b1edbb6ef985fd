#!/usr/bin/env bash
# Trains on a Slurm cluster, one task to a GPU. A job that is pre-empted or runs out of time saves, and
# resumes when it is requeued or submitted again. WORKDIR must be on a file system that all nodes share.
#
#   sbatch [--nodes N ...] experiments/launch/slurm.sh RECIPE WORKDIR [--SETTING VALUE ...]
#
#SBATCH --job-name=ganjax
#SBATCH --nodes=2
#SBATCH --ntasks-per-node=8
#SBATCH --gpus-per-node=8
#SBATCH --cpus-per-task=8
#SBATCH --time=24:00:00
#SBATCH --signal=TERM@180
#SBATCH --requeue
#SBATCH --open-mode=append
set -euo pipefail
recipe=${1:?give a recipe} workdir=${2:?give a run folder}
exec srun --kill-on-bad-exit ganjax train "$recipe" --workdir "$workdir" --distributed "${@:3}"
