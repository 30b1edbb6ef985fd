"""Upscaling a video file, a few frames at a time."""

from collections.abc import Iterator
from pathlib import Path

import numpy as np
from tqdm.auto import tqdm

from ganjax.esrgan.model import Upscaler
from ganjax.esrgan.options import GROUP_BYTES, Options, enlarge
from ganjax.io import video
from ganjax.io.images import Picture
from ganjax.jobs import Job, Output, groups


def suffix(source: Path, options: Options) -> str:
    """The suffix of a video's result in an output folder."""
    return next(x for x in (options.extension, ".mp4") if x in video.WRITABLE)


def upscale(job: Job, model: Upscaler, source: Path, output: Output, options: Options) -> None:
    def enlarge_all(frames: Iterator[np.ndarray]) -> Iterator[np.ndarray]:
        pictures = map(Picture, tqdm(frames, source.name, unit="frame", delay=1, leave=False))
        for group in groups(
            pictures, GROUP_BYTES, lambda picture: options.result_bytes(picture, model.scale)
        ):
            # Most players need even sides.
            yield from (picture.pixels for picture in enlarge(model, group, options, multiple=2))

    with job.outputs.write(output) as path:
        video.transform(source, path, enlarge_all)
    job.done(source, output.path)
