"""Times every benchmark in this checkout and in another, in turn, and fails if any has become slower.

    python experiments/benchmarks/against.py CHECKOUT [--only esrgan/rrdb-128 gmvae ...]

Each checkout runs its own copy of the benchmarks. It needs no PyTorch.
"""

import json
import os
import subprocess
import sys
from pathlib import Path

import esrgan
import gmvae
import tyro

HERE = Path(__file__).resolve().parents[2]
WORK = {
    "esrgan": esrgan.ON_GPU if gmvae.ON_GPU else esrgan.ON_CPU,
    "bigan": ("step",),
    "gmvae": tuple(gmvae.WORK),
    "distaug": ("step", "sample"),
    "facevid": ("plain", "spade"),
}


def milliseconds(checkout: Path, benchmark: str, work: str) -> float:
    script = checkout / "experiments" / "benchmarks" / f"{benchmark}.py"
    done = subprocess.run(
        [sys.executable, script, work, "--contend", "ganjax"],
        env=os.environ | {"PYTHONPATH": str(checkout)},
        input="\n",
        capture_output=True,
        text=True,
    )
    if done.returncode:
        sys.exit(f"{script} {work} failed:\n{done.stderr[-2000:]}")
    return json.loads(done.stdout.partition("RESULT")[2])["ms"]


def main(checkout: Path, /, only: tuple[str, ...] = (), rounds: int = 3, tolerance: float = 0.05) -> None:
    """Prints each side's best time, and their ratio.

    Args:
        checkout: The checkout to compare with.
        only: The benchmarks, or single workloads, to time. By default, all.
        rounds: How many times each side runs.
        tolerance: The fraction by which a time may grow.
    """
    slower = []
    print(f"{'work':24}{'there, ms':>12}{'here, ms':>12}{'ratio':>8}")
    for benchmark, work in ((benchmark, work) for benchmark, works in WORK.items() for work in works):
        name = f"{benchmark}/{work}"
        if only and not {benchmark, name} & set(only):
            continue
        times = [
            [milliseconds(side, benchmark, work) for side in (checkout.resolve(), HERE)]
            for _ in range(rounds)
        ]
        there, here = map(min, zip(*times, strict=True))
        print(f"{name:24}{there:12.1f}{here:12.1f}{here / there:8.2f}", flush=True)
        if here > there * (1 + tolerance):
            slower.append(name)
    if slower:
        sys.exit(f"slower: {', '.join(slower)}")


if __name__ == "__main__":
    tyro.cli(main)
