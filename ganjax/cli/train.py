import argparse
import logging
from pathlib import Path

import tyro

import ganjax
from ganjax.cli.settings import recipe_from
from ganjax.io import files
from ganjax.types import require


def train(
    recipe: str,
    /,
    workdir: Path,
    distributed: bool = False,
    coordinator: str | None = None,
    processes: int | None = None,
    process_id: int | None = None,
) -> dict:
    """Trains a recipe, or resumes it if the folder holds the same run, and prints the model file's path.

    Any setting that `ganjax recipes RECIPE` prints may follow, in full or abbreviated. The usual ones are
    --data FOLDER, --steps N, --seed N, --batch-size N, --init MODEL and --learning-rate X.

    Args:
        recipe: A name that `ganjax recipes` lists, or --config RUN/config.json to repeat a run.
        workdir: The run folder. All hosts must see the same one.
        distributed: Join the other processes of a TPU pod or Slurm job, or those that meet at --coordinator.
        coordinator: HOST:PORT of process 0.
        processes: The number of processes that meet at --coordinator.
        process_id: The index of this process, from 0.
    """
    cluster = {"coordinator": coordinator, "processes": processes, "process_id": process_id}
    require(distributed or set(cluster.values()) == {None}, "a cluster's address needs --distributed")
    return {"recipe": recipe, "workdir": workdir, "cluster": cluster if distributed else None}


def main(args: list[str]) -> None:
    parser = argparse.ArgumentParser(prog="ganjax train", add_help=False, allow_abbrev=False)
    parser.add_argument("--config")
    stored, args = parser.parse_known_args(args)
    args = [stored.config, *args] if stored.config else args
    given, rest = tyro.cli(train, args=args, prog="ganjax train", return_unknown_args=True)
    from ganjax.training import hosts

    if given["cluster"]:
        hosts.join(**given["cluster"])
    if not hosts.leads():
        logging.getLogger("ganjax").setLevel(logging.WARNING)
    ganjax.fit(recipe_from(given["recipe"], rest), given["workdir"])
    if hosts.leads():
        print(files.shown(given["workdir"] / "model.safetensors"))
