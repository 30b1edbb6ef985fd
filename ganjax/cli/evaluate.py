import json
import sys
from typing import Any, Literal

import tyro

from ganjax import comparison


def evaluate(
    models: tuple[str, ...],
    /,
    data: tuple[str, ...],
    out: str | None = None,
    overwrite: bool = False,
    split: Literal["train", "validation", "test", "all"] | None = None,
    low: str | None = None,
    scale: int | None = None,
    alpha: float | None = None,
    metrics: tuple[Literal["lpips", "dists", "niqe", "ms_ssim"], ...] | None = None,
    degradation: Literal["clean", "photo", "real-esrgan"] | None = None,
    variables: tuple[str, ...] | None = None,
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
    """Prints a line of JSON with the scores of each model on each data set.

    Args:
        models: Run folders, .safetensors or .pth files, hf://owner/repo/file, or names in `weights list`.
        data: Folders of images, .npy or .npz files, CIFAR-10's folder, or tfds:NAME.
        out: A folder for a table of scores. ESRGAN adds a row for each image, and crops side by side.
        overwrite: Replaces files there that are not results of these models and data.
        split: The split to score, as the model's run made it. By default, one that it was not trained on.
        low: ESRGAN: a folder of paired low-resolution images. By default MATLAB's bicubic resize makes them.
        scale: ESRGAN: the scale of a checkpoint that could be x2 or x3, or of bicubic or lanczos alone (4).
        alpha: ESRGAN: network interpolation, from the PSNR generator (0) to the GAN one (1, the default).
        metrics: ESRGAN: metrics to add to PSNR and SSIM.
        degradation: ESRGAN: how the low-resolution inputs are made. All models get the same inputs.
        variables: ESRGAN: the NetCDF or GeoTIFF variables to score. By default the model's own, or else all.
        codes: DistAug: augmentations and their codes to score under, such as `rotation 1`.
        backbone: BiGAN: adds FID, KID, precision and recall on this network's features.
        backbone_weights: BiGAN: a file or hf:// address for the backbone, such as the standard FID weights.
        count: BiGAN: the number of samples and of real images for FID and KID. By default, the data's size.
        seed: BiGAN: the seed of the samples. ESRGAN: the seed of the degradations.
        neighbours: BiGAN: labelled data for 1-NN accuracy. By default the training split, or the data itself.
        anomalous: BiGAN: the classes that AUROC counts as anomalies. By default, those unseen in training.
        fps: GMVAE, pose tracks: the frame rate. By default, the one that the model was trained with.
        metadata: GMVAE, pose tracks: a table of frame rates.
    """
    rows = comparison.compare(**locals())
    if len(rows) > 1:
        print(_table(*comparison.columns(rows)), file=sys.stderr)
    for row in rows:
        print(json.dumps({k: v for k, v in row.items() if len(rows) > 1 or k not in ("model", "data")}))


def _table(header: list[str], rows: list[list[Any]]) -> str:
    cells = [header, *([f"{x:.4f}" if isinstance(x, float) else f"{x}" for x in row] for row in rows)]
    widths = [max(map(len, column)) for column in zip(*cells, strict=True)]
    return "\n".join("  ".join(map(str.ljust, row, widths)).rstrip() for row in cells)


def main(args: list[str]) -> None:
    tyro.cli(evaluate, args=args, prog="ganjax evaluate")
