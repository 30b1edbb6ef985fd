import json
from pathlib import Path
from typing import Literal

import tyro

import ganjax
from ganjax.cli.batch import finish
from ganjax.io import files
from ganjax.types import require


def anomalies(
    model: str,
    inputs: list[str],
    /,
    out: Path,
    false_alarms: float | None = None,
    maps: bool = True,
    normal: str | None = None,
    score: Literal["novelty", "region", "egbad"] | None = None,
    overwrite: bool = False,
) -> int:
    """Scores pictures with a BiGAN that was trained on normal ones, and prints a summary as JSON.

    Args:
        model: A run folder, a .safetensors file or hf://owner/repo/file.
        inputs: Pictures, folders, .npy or .npz stacks, or data sets such as tfds:NAME.
        out: The folder for scores.csv, and for heat maps under maps/.
        false_alarms: The share of normal pictures that may be called anomalous. By default, the model's.
        maps: Whether to write the heat maps.
        normal: Normal pictures that the model was not trained on, to set the threshold anew.
        score: With --normal: another score than the model's.
        overwrite: Replaces the results of other inputs, and files that ganjax did not write.
    """
    require(normal or not score, "another score needs its own threshold; give normal pictures with --normal")
    loaded = ganjax.load(model)
    if normal:
        loaded = ganjax.bigan.calibrate(loaded, normal, **({"score": score} if score else {}))
    report = ganjax.bigan.examine_files(
        loaded, inputs, out, false_alarms=false_alarms, maps=maps, overwrite=overwrite
    )
    summary = {
        "pictures": len(report.scores),
        "anomalous": len(report.anomalous),
        "threshold": report.threshold,
        "scores": files.shown(out / "scores.csv"),
    }
    return finish(report, [json.dumps(summary)])


def main(args: list[str]) -> int:
    return tyro.cli(anomalies, args=args, prog="ganjax anomalies")
