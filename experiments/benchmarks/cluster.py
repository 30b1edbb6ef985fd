"""Times whole `ganjax cluster` commands on simulated DeepLabCut files of 14 parts at 30 frames a second."""

import itertools
import os
import tempfile
from concurrent.futures import ProcessPoolExecutor
from pathlib import Path
from typing import Literal

import numpy as np
import tyro
from commands import GANJAX, timed

Case = Literal["5-minutes", "10-hours", "10-hours-in-60-files"]
FILES_AND_MINUTES = {"5-minutes": (1, 5), "10-hours": (1, 600), "10-hours-in-60-files": (60, 10)}


def write_tracks(folder: Path, count: int, minutes: int) -> None:
    """Five minutes of a mouse, over and over."""
    from ganjax.gmvae.pose.simulation import simulate

    tracks = simulate(300)[0]
    values = np.concatenate([tracks.xy, tracks.confidence[..., None]], -1)[:, 0]
    values = np.hstack([values, (values[:, :5] + values[:, 3:8]) / 2])
    parts = [*tracks.parts, *(f"between_{i}" for i in range(5))]
    header = [
        ["scorer"] + ["simulated"] * 42,
        ["bodyparts", *np.repeat(parts, 3)],
        ["coords"] + ["x", "y", "likelihood"] * 14,
    ]
    rows = [",".join(map(repr, row.ravel().tolist())) for row in values]
    folder.mkdir()
    for i in range(count):
        with (folder / f"{i}.csv").open("w") as file:
            file.writelines(",".join(row) + "\n" for row in header)
            file.writelines(f"{t},{row}\n" for t, row in zip(range(minutes * 1800), itertools.cycle(rows)))


def main(cases: tuple[Case, ...] = ("5-minutes",)) -> None:
    """Prints wall time and peak memory with a cold cache: fitting, then labelling with --model."""
    for case in cases:
        with tempfile.TemporaryDirectory() as scratch:
            root = Path(scratch)
            with ProcessPoolExecutor(1) as pool:  # a child's peak memory starts from its parent's
                pool.submit(write_tracks, root / "tracks", *FILES_AND_MINUTES[case]).result()
            os.environ["JAX_COMPILATION_CACHE_DIR"] = str(root / "cache")
            command = (*GANJAX, "cluster", root / "tracks", "--fps", 30, "--out", root / "out")
            timed(f"{case}, fit", *command)
            timed(f"{case}, label", *command, "--model", root / "out")


if __name__ == "__main__":
    tyro.cli(main)
