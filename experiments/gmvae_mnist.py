"""Trains `gmvae-mnist` with several seeds, and prints each one's accuracy and CPU time."""

import statistics
import time
from pathlib import Path

import tyro

import ganjax


def main(data: str, workdir: Path, seeds: tuple[int, ...] = (0, 1, 2)) -> None:
    """Every seed's last model counts. Labels are read only for the scores.

    Args:
        data: MNIST, with its training and test parts.
        workdir: A folder for the runs.
    """
    scores = []
    for seed in seeds:
        start = time.process_time()
        model = ganjax.fit(ganjax.recipe("gmvae-mnist", data=data, seed=seed), workdir / f"seed_{seed}")
        minutes = (time.process_time() - start) / 60
        test, train = (ganjax.evaluate(model, data, split=split)["accuracy"] for split in ("test", "train"))
        print(f"seed {seed}: test {test:.2%}, training {train:.2%}, {minutes:.1f} CPU minutes", flush=True)
        scores.append(test)
    print(f"median on the test images: {statistics.median(scores):.2%}")


if __name__ == "__main__":
    tyro.cli(main)
