from pathlib import Path
from typing import Annotated, Literal

import tyro

import ganjax
from ganjax.cli.batch import finish
from ganjax.io.video import CodecName


def upscale(
    inputs: list[Path],
    /,
    out: Path,
    model: str | None = None,
    alpha: float | None = None,
    scale: int | None = None,
    tile: int | None = None,
    precision: Literal["auto", "float32", "bfloat16", "float16", "int8"] = "auto",
    kind: Annotated[Literal["photo", "field"] | None, tyro.conf.arg(name="as")] = None,
    variables: tuple[str, ...] | None = None,
    non_negative: tuple[str, ...] = (),
    keep_location: bool = False,
    outscale: float | None = None,
    width: int | None = None,
    height: int | None = None,
    format: str | None = None,
    quality: int | None = None,
    codec: CodecName | None = None,
    crf: int | None = None,
    suffix: str = "",
    overwrite: bool = False,
) -> int:
    """Enlarges pictures, fields, folders, videos and animations, and prints the files that it wrote.

    Args:
        inputs: Files and folders.
        out: A file for one input file, or else a folder.
        model: A run folder, a .safetensors or .pth file, hf://owner/repo/file, or a name in `weights list`.
            By default, the shipped one of that --scale.
        alpha: For a model with both generators: 0 is the faithful one, 1 the sharp one (the default).
        scale: 2 or 4 for the shipped model; or that of bicubic, or of a checkpoint that could be x2 or x3.
        tile: The largest side that the network sees at once. By default it fits the device's memory.
        precision: The network's arithmetic. By default, the fastest that is known to be sound. On a CPU, int8
            calibrates any convolutional model on the inputs, and says how far it is from float32.
        kind: Whether pictures are photos or fields of measurements. By default their type and range tell.
        variables: Those of a NetCDF or GeoTIFF file to upscale. By default the model's own, or else all.
        non_negative: Those of them that must not fall below zero, if the model does not see to that.
        keep_location: Copies a photo's GPS position, or an aerial photo's map coordinates, into its result.
        outscale: The result's size over the input's, if not the model's scale. The result is resized.
        width: The result's width in pixels. It keeps the input's proportions.
        height: Likewise. With both, the result fits within them.
        format: In a folder: png, jpg, webp, tif, bmp or npy for pictures, or mp4, mov, mkv, webm or gif.
        quality: Of JPEG and WebP, from 1 to 100. 95 unless told.
        codec: Of videos. By default, the most widely played one that holds their size, depth and opacity.
        crf: A video's constant rate factor: lower is better and larger.
        suffix: For an output folder: added to each name, such as _x4.
        overwrite: Replaces files in the output folder that ganjax did not make from the same input.
    """
    options = {name: value for name, value in locals().items() if name not in ("model", "scale")}
    from ganjax import catalog  # not above, so that --help does not wait for JAX

    report = ganjax.esrgan.upscale_files(
        ganjax.load(model or catalog.default_upscaler(scale), scale=scale), **options
    )
    return finish(report, report.written.values())


def main(args: list[str]) -> int:
    return tyro.cli(upscale, args=args, prog="ganjax upscale")
