import json
from typing import Literal

import tyro

import ganjax


def evaluate(
    model: str,
    /,
    data: str,
    split: Literal["train", "validation", "test"] | None = None,
    low: str | None = None,
    scale: int | None = None,
    alpha: float | None = None,
    codes: dict[str, int] | None = None,
) -> None:
    """Prints a model's scores as one JSON object.

    Args:
        model: A run folder, a .safetensors or .pth file, hf://owner/repo/file, compact-x4 or bicubic.
        data: A folder of pictures, an .npy or .npz file, CIFAR-10's folder, or tfds:NAME.
        split: One part of the data, as the model's run split it. By default its own test part, or all of it.
        low: ESRGAN: a folder of small partners. By default they are shrunk as MATLAB does.
        scale: ESRGAN: the scale of bicubic (4 unless told), or of a checkpoint that could be x2 or x3.
        alpha: ESRGAN, with both generators: 0 is the PSNR one, 1 the GAN one (the default).
        codes: DistAug: augmentations and their codes to score under, such as `rotation 1`.
    """
    options = {"split": split, "low": low, "alpha": alpha, "codes": codes}
    print(json.dumps(ganjax.evaluate(ganjax.load(model, scale=scale), data, **options)))


def main(args: list[str]) -> None:
    tyro.cli(evaluate, args=args, prog="ganjax evaluate")
