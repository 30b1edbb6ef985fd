from pathlib import Path

import tyro

import ganjax
from ganjax.cli.batch import finish
from ganjax.types import UserError


def upscale(
    inputs: list[Path],
    /,
    out: Path,
    model: str = "compact-x4",
    alpha: float | None = None,
    scale: int | None = None,
    tile: int | None = None,
) -> int:
    """Enlarges pictures, folders and videos, and prints the files that it wrote.

    Args:
        inputs: Files and folders.
        out: A file for one input file, or else a folder.
        model: A run folder, a .safetensors or .pth file, hf://owner/repo/file, compact-x4 or bicubic.
        alpha: For a model with both generators: 0 is the smooth PSNR one, 1 the sharp GAN one (the default).
        scale: The scale of bicubic, or of a PyTorch checkpoint that could be x2 or x3.
        tile: The largest side that the network sees at once. By default it fits the device's memory.
    """
    report = ganjax.esrgan.upscale_files(ganjax.load(model, scale=scale), inputs, out, alpha=alpha, tile=tile)
    if list(report.failed) == inputs[:1] and len(inputs) == 1:
        raise UserError(report.failed[inputs[0]])
    return finish(report.written.values(), report.failed.values(), len(report.written))


def main(args: list[str]) -> int:
    return tyro.cli(upscale, args=args, prog="ganjax upscale")
