"""Trains `facevid-faces` on talking heads, and scores the mouths of two people that it has not seen.

    python experiments/facevid_mouths.py GRID --workdir runs/mouths

GRID holds one clip for each person, such as the eight from the GRID corpus (Cooke et al., 2006) in
rizkiarm/LipNet. The last two by name are held out, and each is rebuilt from its first frame.

The mouth is a fixed rectangle, centred between the median places of YuNet's two mouth corners. Its height is
the distance between them, and its width 1.5 times that. A moving head also moves the mouth, so a second rival
shifts the first frame rigidly, by whichever amount best fits the true mouth of each frame.
"""

import argparse
import itertools
import json
import shutil
from pathlib import Path

import numpy as np
from scipy import ndimage

import ganjax
from ganjax.data import clips, faces

HELD_OUT = 2


def mouth(corners: np.ndarray) -> tuple[slice, slice]:
    (x, y), gap = corners.mean(0), np.linalg.norm(corners[0] - corners[1])
    return np.s_[round(y - gap / 2) : round(y + gap / 2), round(x - 0.75 * gap) : round(x + 0.75 * gap)]


def l1(guess: np.ndarray, truth: np.ndarray) -> np.ndarray:
    return abs(np.float32(guess) - truth).mean((-3, -2, -1)) / 255


def compare(rebuilt: np.ndarray, frames: np.ndarray, region: tuple[slice, slice]) -> dict[str, float]:
    first, later = frames[0], frames[1:]
    return {
        "mouth": l1(rebuilt[1:, *region], later[:, *region]).mean(),
        "mouth_copy": l1(first[region], later[:, *region]).mean(),
        "frame": l1(rebuilt[1:], later).mean(),
        "frame_copy": l1(first, later).mean(),
    }


def best_shift(frames: np.ndarray, region: tuple[slice, slice]) -> float:
    shifts = itertools.product(np.arange(-4, 4.1, 0.25), repeat=2)
    shifted = (ndimage.shift(np.float32(frames[0]), (*by, 0), order=1, mode="nearest") for by in shifts)
    return np.min([l1(first[region], frames[1:, *region]) for first in shifted], 0).mean()


def score(model: ganjax.facevid.Animator, path: Path) -> dict[str, float]:
    """On the model's crops, as `evaluate` takes them, and on `animate`'s result in the video's own pixels."""
    pictures = list(clips.video_pictures(path))
    corners = np.median([faces.detect(picture)[0].landmarks[3:] for picture in pictures[:: faces.EVERY]], 0)
    left, top, side = np.median(faces.follow(pictures, path), 0)
    region = mouth((corners - [left, top]) * model.size / side)
    crops = np.stack(list(clips.open_clip(path, model.size, "face").frames()))
    rebuilt = ganjax.facevid.animate(model, crops[0], crops, crop="middle", relative=False)
    scores = compare(rebuilt, crops, region) | {"mouth_best_shift": best_shift(crops, region)}

    frames = np.stack([picture.pixels for picture in pictures])
    pasted = compare(ganjax.facevid.animate(model, frames[0], frames, start=0), frames, mouth(corners))
    return scores | {f"pasted_{name}": value for name, value in pasted.items()}


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawTextHelpFormatter)
    parser.add_argument("grid", type=Path)
    parser.add_argument("--workdir", type=Path, required=True)
    args = parser.parse_args()

    paths, seen = sorted(args.grid.glob("*.mpg")), args.workdir / "clips"
    seen.mkdir(parents=True, exist_ok=True)
    for path in paths[:-HELD_OUT]:
        shutil.copyfile(path, seen / path.name)
    model = ganjax.fit(ganjax.recipe("facevid-faces", data=seen, hold_out=0), args.workdir / "run")

    rows = {path.stem: score(model, path) for path in paths[-HELD_OUT:]}
    rows["mean"] = {name: np.mean([row[name] for row in rows.values()]) for name in rows[paths[-1].stem]}
    for person, row in rows.items():
        ratios = {f"{name}_ratio": row[name] / row[f"{name}_copy"] for name in row if f"{name}_copy" in row}
        print(person, json.dumps({name: round(float(x), 4) for name, x in (row | ratios).items()}))


if __name__ == "__main__":
    main()
