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
        data: Folders of pictures, .npy or .npz files, CIFAR-10's folder, or tfds:NAME.
        out: A folder for a table of scores. ESRGAN adds a row for each picture, and crops side by side.
        overwrite: Replaces files there that are not results of these models and data.
        split: One part of the data, as the model's run split it. By default, one that it was not trained on.
        low: ESRGAN: a folder of small partners. By default they are shrunk as MATLAB does.
        scale: ESRGAN: the scale of a checkpoint that could be x2 or x3, or of a baseline alone (4).
        alpha: ESRGAN, with both generators: 0 is the PSNR one, 1 the GAN one (the default).
        metrics: ESRGAN: more scores, beside PSNR and SSIM.
        degradation: ESRGAN: how the small pictures are made. All models get the same ones.
        variables: ESRGAN: those of a NetCDF or GeoTIFF file. By default the model's own, or else all.
        codes: DistAug: augmentations and their codes to score under, such as `rotation 1`.
        backbone: BiGAN: adds FID, KID, precision and recall on this network's features.
        backbone_weights: BiGAN: a file or hf:// address for the backbone, such as the standard FID weights.
        count: BiGAN: how many samples those draw, and the most real pictures they use. By default, all.
        seed: BiGAN: the samples' seed. ESRGAN: the degradations'.
        neighbours: BiGAN: labelled data for 1-NN accuracy. By default the data's training part, or itself.
        anomalous: BiGAN: the classes that AUROC counts as anomalies. By default, those unseen in training.
        fps: GMVAE, pose tracks: the frame rate. By default, training's.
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
