"""Upscaling any picture with any model: how depth, channels, alpha and holes reach the network."""

import collections
import dataclasses
from collections.abc import Sequence

import numpy as np
from PIL import Image

from ganjax.esrgan import tiling
from ganjax.esrgan.model import Scaling, Upscaler, brightening
from ganjax.esrgan.networks.generators import Bicubic
from ganjax.esrgan.tiling import Plane
from ganjax.io import images
from ganjax.io.images import Picture
from ganjax.nn import compute
from ganjax.nn.resize import bicubic, fill_holes
from ganjax.types import require
from ganjax.weights import Model

MAX_OUTPUT_BYTES = 8 << 30


def upscale(
    model: Model, image: np.ndarray, *, alpha: float | None = None, tile: int | None = None
) -> np.ndarray:
    """Enlarges a (height, width) or (height, width, channels) array.

    uint8, uint16 and floating-point arrays keep their type; other integers become floats. The last of two or
    four unsigned channels is opacity. Floats are never clipped, and NaN stays NaN.

    Args:
        alpha: for a model with both generators, 0 is the PSNR one and 1 the GAN one.
        tile: the largest side that the network sees at once, overlap included. None fits it to the device.
    """
    (large,) = upscale_pictures(prepare(model, alpha), [images.from_array(image)], tile)
    return large.pixels[..., 0] if np.ndim(image) == 2 and large.pixels.shape[-1] == 1 else large.pixels


def prepare(model: Model, alpha: float | None = None) -> Upscaler:
    """The model to upscale with, blended if `alpha` is given."""
    upscaler = Upscaler.expect(model)
    return upscaler if alpha is None else upscaler.blend(alpha)


def check(model: Upscaler, picture: Picture) -> None:
    """Raises `UserError` if the model cannot upscale the picture."""
    channels = picture.pixels.shape[-1]
    if model.scaling:
        require(
            channels == model.channels,
            f"it has {channels} channel(s), but the model is for {model.channels}-channel fields",
        )
        require(
            picture.has_alpha or not picture.is_photo,
            "it is a photo, but the model is for floating-point fields",
        )
    elif not isinstance(model.generator, Bicubic):
        # A grey or RGB model can take any picture channel by channel.
        outputs = getattr(model.generator, "out_channels", None) or model.channels
        fits = model.channels == outputs in (1, 3) or model.channels in (channels, picture.colour.shape[-1])
        require(fits, f"it has {channels} channel(s), but the model is {model.summary}")
    size = picture.pixels.nbytes * model.scale**2
    require(
        size <= MAX_OUTPUT_BYTES,
        f"too large: the result would pass the limit of {MAX_OUTPUT_BYTES >> 30} GiB",
    )


def upscale_pictures(model: Upscaler, pictures: Sequence[Picture], tile: int | None = None) -> list[Picture]:
    """Enlarges pictures together, so that small ones share the device."""
    jobs = [_Job(model, picture) for picture in pictures]
    groups = collections.defaultdict(list)
    for plane in (plane for job in jobs for plane in job.planes):
        precise = plane.target.dtype != np.uint8
        groups[precise, not precise and plane.source.shape[-1] == model.channels].append(plane)
    for (precise, to_bytes), planes in groups.items():
        with compute.using(compute.default(precise_data=precise)):
            tiling.run(model, planes, tile, to_bytes=to_bytes)
    return [job.finish() for job in jobs]


class _Job:
    """A picture's result, and the passes through the network that fill it."""

    def __init__(self, model: Upscaler, picture: Picture) -> None:
        check(model, picture)
        self.has_alpha = picture.has_alpha
        if picture.pixels.shape[-1] == model.channels:  # such a model takes alpha as one more channel
            picture = dataclasses.replace(picture, has_alpha=False)
        self.model, self.picture = model, picture
        colour, dtype = _without_holes(picture), picture.pixels.dtype
        if dtype not in (np.uint8, np.uint16):
            dtype = dtype if dtype.kind == "f" else np.result_type(dtype, np.float32)
        height, width, channels = colour.shape
        outputs = getattr(model.generator, "out_channels", None) if channels == model.channels else None
        shape = (height * model.scale, width * model.scale, (outputs or channels) + picture.has_alpha)
        self.result = dataclasses.replace(picture, pixels=np.empty(shape, dtype))

        self.planes, target = [], self.result.colour
        if isinstance(model.generator, Bicubic):
            target[...] = bicubic(colour, *shape[:2])
        elif channels == model.channels and (model.scaling or channels != 3 or _is_photo(picture)):
            self.planes = [Plane(colour, target, model.scaling or _scaling(picture, colour))]
        else:
            for c in range(channels):
                plane = colour[..., c : c + 1]
                self.planes.append(Plane(plane, target[..., c : c + 1], _scaling(picture, plane)))

    def finish(self) -> Picture:
        small, large, scale = self.picture.pixels, self.result.pixels, self.model.scale
        if self.picture.has_alpha:  # a network would add texture to it, and make solid areas faintly clear
            alpha = Image.fromarray(np.ascontiguousarray(small[..., -1]))
            large[..., -1] = alpha.resize(large.shape[1::-1], Image.Resampling.BICUBIC)
        if large.dtype.kind == "f":
            if self.planes and not self.model.scaling and not _is_photo(self.picture):
                for plane in self.planes:  # a photo model's slight bias must not shift a measurement
                    before, after = (x.mean(dtype=np.float64) for x in (plane.source, plane.target))
                    plane.target[...] += before - after
            if (holes := ~np.isfinite(small)).any():
                blocks = large.reshape(len(small), scale, -1, scale, large.shape[-1])
                np.copyto(blocks, np.nan, where=holes[:, None, :, None])
        return dataclasses.replace(self.result, has_alpha=self.has_alpha)


def _is_photo(picture: Picture) -> bool:
    """Floating-point RGB or grey within [0, 1] counts too."""
    pixels = picture.pixels
    in_range = pixels.dtype.kind == "f" and pixels.min() >= 0 and 0.25 <= pixels.max() <= 1
    return picture.is_photo or bool(in_range and pixels.shape[-1] in (1, 3))


def _without_holes(picture: Picture) -> np.ndarray:
    """The colour, with neighbours' values where it is missing or fully clear. Hidden colours would fringe."""
    colour = picture.colour
    if picture.has_alpha and (clear := picture.pixels[..., -1:] == 0).any():
        return np.rint(fill_holes(np.where(clear, np.float32(np.nan), colour))).astype(colour.dtype)
    if colour.dtype in (np.uint8, np.uint16):
        return colour
    values = colour.astype(np.result_type(colour.dtype, np.float32), copy=False)
    return values if (known := np.isfinite(values)).all() else fill_holes(np.where(known, values, np.nan))


def _scaling(picture: Picture, values: np.ndarray) -> Scaling:
    """How a photo model sees values that it was not told the range of."""
    if values.dtype.kind == "u":
        return Scaling((0,), (np.iinfo(values.dtype).max / brightening(values),))
    if _is_photo(picture):
        return Scaling((0,), (1,))
    low, high = float(values.min()), float(values.max())
    return Scaling((low,), (high - low or 1e-30,))
