"""The two sets that `bigan-anomaly`'s settings were chosen on, as folders in MVTec AD's layout.

    python experiments/inspection/sets.py tiles SOURCE OUT --benchmark TILES
    python experiments/inspection/sets.py elpv SOURCE OUT

SOURCE is a clone of github.com/abin24/Magnetic-tile-defect-datasets., or the folder with labels.csv in one of
github.com/zae-bayern/elpv-dataset. The tiles have the benchmark's training images and no test image of it.
"""

import argparse
import shutil
from pathlib import Path

import numpy as np

COUNTS = {"Free": 100, "Blowhole": 36, "Break": 36, "Crack": 33, "Fray": 8, "Uneven": 36}


def tiles(source: Path, benchmark: Path, random: np.random.Generator) -> dict[str, list[Path]]:
    train = sorted(benchmark.glob("train/good/*.jpg"))
    taken = {path.name for path in benchmark.glob("t*/*/*.jpg")}
    folders = {"train/good": [train[i] for i in random.permutation(len(train))]}
    for kind, count in COUNTS.items():
        rest = [path for path in sorted(source.glob(f"MT_{kind}/Imgs/*.jpg")) if path.name not in taken]
        chosen = [rest[i] for i in random.permutation(len(rest))[:count]]
        masks = {f"ground_truth/{kind}": [path.with_suffix(".png") for path in chosen]}
        folders |= {"test/good": chosen} if kind == "Free" else {f"test/{kind}": chosen} | masks
    return folders


def elpv(source: Path, random: np.random.Generator) -> dict[str, list[Path]]:
    """Monocrystalline cells that are labelled as certainly sound or certainly defective."""
    rows = [line.split() for line in (source / "labels.csv").read_text().splitlines()]
    good, bad = (
        [source / name for name in random.permutation([row[0] for row in rows if row[1:] == [label, "mono"]])]
        for label in ("0.0", "1.0")
    )
    return {"train/good": good[:80] + good[130:150], "test/good": good[80:130], "test/defective": bad[:50]}


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawTextHelpFormatter)
    parser.add_argument("name", choices=("tiles", "elpv"))
    parser.add_argument("source", type=Path)
    parser.add_argument("out", type=Path)
    parser.add_argument("--benchmark", type=Path)
    args, generator = parser.parse_args(), np.random.default_rng(0)
    found = (
        elpv(args.source, generator) if args.name == "elpv" else tiles(args.source, args.benchmark, generator)
    )
    for folder, paths in found.items():
        (args.out / folder).mkdir(parents=True)
        for path in paths:
            shutil.copy(path, args.out / folder)
