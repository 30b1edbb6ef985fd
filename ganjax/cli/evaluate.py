import json
from typing import Literal

import tyro

import ganjax


def evaluate(
    model: str,
    /,
    data: str,
    split: Literal["train", "validation", "test", "all"] | None = None,
    low: str | None = None,
    scale: int | None = None,
    alpha: float | None = None,
    codes: dict[str, int] | None = None,
    backbone: Literal["inception", "dinov2"] | None = None,
    backbone_weights: str | None = None,
    count: int | None = None,
    seed: int | None = None,
    neighbours: str | None = None,
    anomalous: tuple[str, ...] | None = None,
    fps: float | None = None,
    metadata: str | None = None,
) -> None:
    """Prints a model's scores as one JSON object.

    Args:
        model: A run folder, a .safetensors or .pth file, hf://owner/repo/file, compact-x4 or bicubic.
        data: A folder of pictures, an .npy or .npz file, CIFAR-10's folder, or tfds:NAME.
        split: One part of the data, as the model's run split it. By default, one that it was not trained on.
        low: ESRGAN: a folder of small partners. By default they are shrunk as MATLAB does.
        scale: ESRGAN: the scale of bicubic (4 unless told), or of a checkpoint that could be x2 or x3.
        alpha: ESRGAN, with both generators: 0 is the PSNR one, 1 the GAN one (the default).
        codes: DistAug: augmentations and their codes to score under, such as `rotation 1`.
        backbone: BiGAN: adds FID, KID, precision and recall on this network's features.
        backbone_weights: BiGAN: a file or hf:// address for the backbone, such as the standard FID weights.
        count: BiGAN: how many samples those draw, and the most real pictures they use. By default, all.
        seed: BiGAN: the samples' seed.
        neighbours: BiGAN: labelled data for 1-NN accuracy. By default the data's training part, or itself.
        anomalous: BiGAN: the classes that AUROC counts as anomalies. By default, those unseen in training.
        fps: GMVAE, pose tracks: the frame rate. By default, training's.
        metadata: GMVAE, pose tracks: a table of frame rates.
    """
    options = {name: value for name, value in locals().items() if name not in ("model", "data", "scale")}
    print(json.dumps(ganjax.evaluate(ganjax.load(model, scale=scale), data, **options)))


def main(args: list[str]) -> None:
    tyro.cli(evaluate, args=args, prog="ganjax evaluate")
