"""Does conditioning on the augmentation help? Trains one small transformer on a few CIFAR-10 pictures, per arm.

    python experiments/distaug_ablation.py TRAIN --test TEST --workdir runs/ablation [--SETTING VALUE ...]

Each arm's model is its best on the validation pictures, and is then scored once on TEST. The curves go to
ablation.png in the folder. Settings are those of `ganjax train`, and apply to every arm.
"""

import argparse
import dataclasses
import json
from pathlib import Path

from matplotlib.figure import Figure

import ganjax
from ganjax import config
from ganjax.cli.settings import recipe_from
from ganjax.distaug import Augmentations

SETTINGS = (
    "--size 16 16 --subset 64 --selection.validation 128 --samples 0 --batch-size 4 --steps 1500 --eval-every 250 "
    "--heads 2 --cycle local local --stride 64 --learning-rate 3e-3"
)
CONDITIONED = Augmentations(rotation=True, transposition=True, colour=True)
ARMS = {
    "none": Augmentations(),
    # Moved coordinates would tell the network the transform too, so the unconditioned arm has neither.
    "unconditioned": dataclasses.replace(CONDITIONED, condition=False, move_coordinates=False),
    "conditioned": CONDITIONED,
    "codes-only": dataclasses.replace(CONDITIONED, move_coordinates=False),
    "coordinates-only": dataclasses.replace(CONDITIONED, condition=False),
}


def main() -> None:
    parser = argparse.ArgumentParser(
        description=__doc__, formatter_class=argparse.RawTextHelpFormatter, allow_abbrev=False
    )
    parser.add_argument("train")
    parser.add_argument("--test")
    parser.add_argument("--workdir", type=Path, required=True)
    parser.add_argument("--arms", nargs="+", choices=ARMS, default=list(ARMS)[:3])
    args, rest = parser.parse_known_args()

    figure = Figure(figsize=(9, 3.4), layout="constrained")
    left, right = figure.subplots(1, 2, sharey=True)
    for arm in args.arms:
        recipe = recipe_from("distaug-demo", [*SETTINGS.split(), "--data", args.train, *rest])
        recipe = config.override(recipe, {"augmentations": ARMS[arm]})
        model = ganjax.fit(recipe, args.workdir / arm)
        rows = list(map(json.loads, (args.workdir / arm / "metrics.jsonl").read_text().splitlines()))
        for axes, name in ((left, "loss"), (right, "bits_per_dim")):
            curve = {row["step"]: row[name] for row in rows if name in row}
            axes.plot(list(curve), list(curve.values()), label=arm)
        test = ganjax.evaluate(model, args.test) if args.test else None
        print(json.dumps({"arm": arm, "validation": min(curve.values()), "test": test}), flush=True)
    left.set(title="Training", xlabel="step", ylabel="bits/dim")
    right.set(title="Held out", xlabel="step")
    right.legend(frameon=False)
    figure.savefig(args.workdir / "ablation.png", dpi=100)


if __name__ == "__main__":
    main()
