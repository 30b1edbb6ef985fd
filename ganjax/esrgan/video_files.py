"""Upscaling a video or an animation, a few frames at a time."""

import dataclasses
from collections.abc import Iterator
from pathlib import Path

import numpy as np
from tqdm.auto import tqdm

from ganjax.esrgan.model import Upscaler
from ganjax.esrgan.options import GROUP_BYTES, Options, enlarge
from ganjax.io import images, video
from ganjax.jobs import Job, Output, groups


def suffix(source: Path, options: Options) -> str:
    """The suffix of a video's or an animation's result in an output folder."""
    # A format for stills, such as png, suits the folder's animations too, but is not meant for its videos.
    for_stills = options.extension in images.WRITABLE and not images.is_animation(source)
    if options.extension in video.WRITABLE and not for_stills:
        return options.extension
    return video.default_suffix(source, options.encoding)


def upscale(job: Job, model: Upscaler, source: Path, output: Output, options: Options) -> None:
    options = dataclasses.replace(options, kind="photo")  # frames judged one by one could flicker

    def enlarge_all(frames: Iterator[np.ndarray]) -> Iterator[np.ndarray]:
        pictures = map(images.from_array, tqdm(frames, source.name, unit="frame", delay=1, leave=False))
        for group in groups(
            pictures, GROUP_BYTES, lambda picture: options.result_bytes(picture, model.scale)
        ):
            # Most players need even sides.
            yield from (picture.pixels for picture in enlarge(model, group, options, multiple=2))

    with job.outputs.write(output) as path:
        video.transform(source, path, enlarge_all, options.encoding)
    job.done(source, output.path)
