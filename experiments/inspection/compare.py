"""`bigan-anomaly` as it is, beside PatchCore in 20 lines of PyTorch, on a folder in MVTec AD's layout.

    python experiments/inspection/compare.py DATA RUN [--only quality | speed]

A time is the mean over every fifth test image, from its decoded pixels to its score and full-size map.
"""

import argparse
import json
import time
from collections.abc import Callable
from pathlib import Path

import numpy as np
import timm
import torch
from PIL import Image
from scipy.ndimage import gaussian_filter
from torch.nn import functional

import ganjax
from ganjax import backbones
from ganjax.bigan import evaluation
from ganjax.cli import keep_freed_memory
from ganjax.data import datasets
from ganjax.io import files

Measure = Callable[[np.ndarray], tuple[float, np.ndarray]]


def patchcore(normal: list[np.ndarray], shares: list[float]) -> dict[str, Measure]:
    """The nearest normal patch in ResNet-18's layers 2 and 3, among a random share of all patches."""
    network = timm.create_model("resnet18", checkpoint_path=files.locate(backbones.HUB["resnet18"]))
    network = network.eval().requires_grad_(False).to(memory_format=torch.channels_last)

    def patches(pixels: np.ndarray) -> torch.Tensor:
        rgb = np.asarray(Image.fromarray(pixels.squeeze()).resize((256, 256)).convert("RGB")) / np.float32(
            255
        )
        x = torch.tensor((rgb - backbones.MEAN) / backbones.STD)[None].permute(0, 3, 1, 2)
        layers = network.forward_intermediates(x, indices=[2, 3], stop_early=True, intermediates_only=True)
        pooled = [functional.interpolate(functional.avg_pool2d(y, 3, 1, 1), 32) for y in layers]
        return torch.cat(pooled, 1)[0].flatten(1).T

    def measure(pixels: np.ndarray, memory: torch.Tensor) -> tuple[float, np.ndarray]:
        distances = torch.cdist(patches(pixels), memory).amin(1).reshape(32, 32).numpy()
        plane = Image.fromarray(gaussian_filter(distances, 1)).resize(pixels.shape[1::-1], Image.BILINEAR)
        return float(distances.max()), np.asarray(plane)

    known = torch.cat([patches(pixels) for pixels in normal])
    known = known[np.random.default_rng(0).permutation(len(known))[: round(max(shares) * len(known))]]
    memories = {share: known[: round(share * 1024 * len(normal))] for share in shares}
    return {f"PatchCore, {s:.0%} of the patches": lambda x, m=m: measure(x, m) for s, m in memories.items()}


def main(args: argparse.Namespace) -> None:
    keep_freed_memory()  # as the command line does; PyTorch gains from it too
    start = time.process_time(), time.perf_counter()
    model = ganjax.fit(ganjax.recipe("bigan-anomaly", data=args.data), args.run)
    print(f"training: {time.process_time() - start[0]:.0f} s of CPU, {time.perf_counter() - start[1]:.0f} s")
    parts = datasets.open(args.data)
    train, test = ([parts[name].whole(i) for i in range(len(parts[name]))] for name in ("train", "test"))
    rivals = patchcore(train, args.shares)

    if args.only != "speed":
        print("ganjax", json.dumps(ganjax.evaluate(model, args.data)), flush=True)
        kinds = tuple(name for name in parts["test"].classes if name != "good")
        for name, measure in rivals.items():
            print(
                name,
                json.dumps(evaluation.against_truth(map(measure, test), parts["test"], kinds, args.data)),
            )
    if args.only != "quality":
        contenders = {"ganjax": lambda x: ganjax.bigan.examine(model, [x])} | rivals
        for name, function in [*contenders.items()] * 2:  # twice in turn, to show the noise
            function(test[0])
            start = time.process_time(), time.perf_counter()
            count = len([function(pixels) for pixels in test[::5]])
            cpu, wall = time.process_time() - start[0], time.perf_counter() - start[1]
            print(f"{name}: {1000 * wall / count:.1f} ms an image, {1000 * cpu / count:.1f} ms of CPU")


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawTextHelpFormatter)
    parser.add_argument("data", type=Path)
    parser.add_argument("run", type=Path)
    parser.add_argument("--shares", type=float, nargs="+", default=[0.1, 0.01])
    parser.add_argument("--only", choices=("quality", "speed"))
    main(parser.parse_args())
