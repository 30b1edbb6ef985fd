"""Running a generator over arrays of any sizes, in bounded memory and with few compilations.

Sizes here count cells, which are squares of the architecture's `size_multiple`, so that tiles stay aligned.
"""

import collections
import dataclasses
import functools
import itertools
import math
import warnings
from collections.abc import Iterator, Sequence
from typing import Any, NamedTuple

import flax.linen as nn
import jax
import jax.extend
import jax.numpy as jnp
import numpy as np
from tqdm.auto import tqdm

from ganjax.esrgan import blending, packing
from ganjax.esrgan.model import Scaling, Upscaler
from ganjax.esrgan.packing import Shape
from ganjax.nn import compute, int8, pixels
from ganjax.types import Params, PyTree, memory_advice, require

OVERLAP = 80
"""The most pixels that blended tiles share. Small ones share a fifth of their side."""
_compiled: dict[Any, list[Shape]] = collections.defaultdict(list)


@dataclasses.dataclass(frozen=True)
class Plane:
    """One pass through the network. A single channel is repeated going in, and averaged coming out."""

    source: np.ndarray
    target: np.ndarray
    scaling: Scaling

    def store(self, rows: slice, columns: slice, values: np.ndarray, share: np.ndarray | None = None) -> None:
        """Writes part of the network's output, or moves what is there towards it by a share."""
        target = self.target[rows, columns]
        unpadded = np.s_[: target.shape[0], : target.shape[1]]
        values = values[unpadded]
        if values.dtype != np.uint8:
            values = values.mean(-1, keepdims=True) if target.shape[-1] == 1 else values
            values = self.scaling.from_unit(values)
        if share is not None:
            values = share[unpadded] * values + (1 - share[unpadded]) * np.where(
                share[unpadded] < 1, target, 0
            )
        if target.dtype.kind == "u" and values.dtype.kind == "f":
            values = np.clip(np.rint(values), 0, np.iinfo(target.dtype).max)
        target[...] = values


class _Tile(NamedTuple):
    """Part of a plane, and its place on a canvas."""

    plane: Plane
    read: tuple[range, range]
    """The rows and columns of cells that the network sees."""
    kept: tuple[slice, slice]
    """The rows and columns of output pixels that it gives."""
    corner: tuple[int, int] = (0, 0)
    bands: tuple[blending.Band, blending.Band] | None = None
    """Set if it is cross-faded with its neighbours."""


_Canvas = tuple[Shape, list[_Tile]]


def default_tile(model: Upscaler) -> int:
    """The largest side whose activations fit in 2 GB on a CPU, or else in a third of the device's memory."""
    side = math.sqrt(_pixels_that_fit(model))
    if (halo := model.architecture.halo) is not None:  # beyond this, caches cost more than halos save
        least = 1024 if _integers(model) else 512
        side = min(
            side, max(least, 28 * halo) if compute.current().platform == "cpu" else max(2048, 48 * halo)
        )
    return max(int(side) // 32 * 32, 128)


def _integers(model: Upscaler) -> PyTree:
    return model.integer_layers if compute.current().int8 else None


def _pixels_that_fit(model: Upscaler) -> float:
    memory = min((jax.local_devices()[0].memory_stats() or {}).get("bytes_limit", 6e9) / 3, 12e9)
    floats = model.architecture.floats_per_pixel or _traced_floats_per_pixel(model.generator, model.channels)
    return memory / floats / jnp.dtype(compute.current().dtype).itemsize


@functools.cache
def _traced_floats_per_pixel(generator: nn.Module, channels: int, side: int = 256) -> float:
    """An estimate of the live activations: four times the largest array that the network makes."""

    def sizes(jaxpr: Any) -> Iterator[int]:
        yield from (getattr(v.aval, "size", 0) for equation in jaxpr.eqns for v in equation.outvars)
        for inner in jax.extend.core.subjaxprs(jaxpr):
            yield from sizes(inner)

    with compute.reference():
        x = jax.ShapeDtypeStruct((1, side, side, channels), jnp.float32)
        variables = Upscaler(generator=generator, channels=channels).variable_shapes()
        return 4 * max(sizes(jax.make_jaxpr(generator.apply)(variables, x).jaxpr), default=x.size) / side**2


@memory_advice("Give a smaller --tile")
def run(model: Upscaler, planes: Sequence[Plane], tile: int | None, *, to_bytes: bool) -> None:
    """Fills every plane's target.

    Args:
        model: the upscaler.
        planes: the passes through its network.
        tile: the largest side that the network sees at once, in pixels. None fits it to the device.
        to_bytes: has the device do the rounding to uint8.
    """
    require(tile is None or tile > 0, f"tile must be above zero, not {tile}")
    architecture, cell = model.architecture, model.architecture.size_multiple
    zoom, masked = cell * model.scale, architecture.maskable and architecture.halo is not None
    canvases = list(_packed(model, planes, tile, to_bytes) if masked else _gridded(model, planes, tile))
    weights = model.on_device.get("generator", {}), _integers(model)

    def launch(shape: Shape, tiles: list[_Tile]) -> tuple[jax.Array, jax.Array | None]:
        x = np.zeros((1, shape[0] * cell, shape[1] * cell, model.channels), np.float32)
        mask = np.zeros((*x.shape[:3], 1), bool)
        for plane, read, _, corner, _ in tiles:
            values = plane.scaling.to_unit(plane.source[*(_slice(r.start, len(r), cell) for r in read)])
            rows, columns = (_slice(at, len(r), cell) for at, r in zip(corner, read, strict=True))
            x[:, rows, columns], mask[:, rows, columns] = architecture.pad(values[None]), True
        return _forward(model.generator, to_bytes, weights, x, *[mask] * masked)

    def collect(tiles: list[_Tile], output: np.ndarray) -> None:
        for plane, read, kept, corner, bands in tiles:
            offsets = [(at - r.start) * zoom for at, r in zip(corner, read, strict=True)]
            rows, columns = (slice(k.start + by, k.stop + by) for k, by in zip(kept, offsets, strict=True))
            plane.store(*kept, output[0, rows, columns], blending.share(*bands) if bands else None)

    output = launch(*canvases[0])
    for i, (_, tiles) in enumerate(tqdm(canvases, unit="tile", delay=5, leave=False), 1):
        ready, overflowed = jax.device_get(output)
        if overflowed:
            warnings.warn(f"{model.summary} overflows float16, so it runs again in float32", stacklevel=1)
            with compute.using(dataclasses.replace(compute.current(), dtype="float32")):
                return run(model, planes, tile, to_bytes=to_bytes)
        if i < len(canvases):
            output = launch(*canvases[i])  # the device works on while the host copies
        collect(tiles, ready)


def _packed(model: Upscaler, planes: Sequence[Plane], tile: int | None, to_bytes: bool) -> Iterator[_Canvas]:
    """Tiles of any sizes, side by side on canvases of a few shapes."""
    architecture, cell = model.architecture, model.architecture.size_multiple
    halo = math.ceil((architecture.halo or 0) / cell)
    side = max((tile or default_tile(model)) // cell, 2 * halo + 16)
    pieces = [p for i, plane in enumerate(planes) for p in packing.cut(i, _cells(model, plane), side, halo)]
    canvases = packing.plan(
        pieces,
        side,
        _compiled[model.generator, compute.current(), to_bytes, bool(_integers(model))],
        packing.ON_CPU if compute.current().platform == "cpu" else packing.ON_ACCELERATOR,
        recut=architecture.halo == architecture.receptive_radius,
    )

    def placed(piece: packing.Piece, top: int, left: int) -> _Tile:
        rows, columns = (
            _slice(s.start, s.stop - s.start, cell * model.scale) for s in (piece.rows, piece.columns)
        )
        return _Tile(
            planes[piece.picture], (piece.rows.read, piece.columns.read), (rows, columns), (top, left)
        )

    return ((shape, list(itertools.starmap(placed, sheet))) for shape, sheet in canvases)


def _gridded(model: Upscaler, planes: Sequence[Plane], tile: int | None) -> Iterator[_Canvas]:
    """Tiles of one shape for each plane, a canvas each.

    They carry the whole halo where that leaves most of a tile. Otherwise no tiling gives the network's own
    result, so a plane runs whole if it can with twice a tile's memory, and in cross-faded tiles if not.
    """
    halo, cell = model.architecture.halo, model.architecture.size_multiple
    side = tile or default_tile(model)
    fade = halo is None or halo > max(side // 4, OVERLAP // 2)
    overlap = math.ceil(np.clip(side // 5, 16, OVERLAP) / cell) if fade else 2 * math.ceil((halo or 0) / cell)
    side = max(side // cell, overlap + math.ceil(max(2 * model.architecture.min_size, 16) / cell))
    whole = 2 * _pixels_that_fit(model) / cell**2 if fade and not tile else 0
    for plane in planes:
        shape = _cells(model, plane)
        largest = max(shape) if math.prod(shape) <= whole else side
        axes = [blending.bands(length, largest, overlap, cell * model.scale, fade=fade) for length in shape]
        for rows, columns in itertools.product(*axes):
            bands = (rows, columns) if fade and max(shape) > largest else None
            tiles = [_Tile(plane, (rows.read, columns.read), (rows.kept, columns.kept), bands=bands)]
            yield (len(rows.read), len(columns.read)), tiles


def _cells(model: Upscaler, plane: Plane) -> Shape:
    least, cell = model.architecture.min_size, model.architecture.size_multiple
    height, width = (math.ceil(max(side, least) / cell) for side in plane.source.shape[:2])
    return height, width


def _slice(start: int, length: int, unit: int) -> slice:
    return slice(start * unit, (start + length) * unit)


@functools.partial(compute.jit, static_argnums=(0, 1))
def _forward(
    generator: nn.Module, to_bytes: bool, weights: tuple[Params, PyTree], *inputs: jax.Array
) -> tuple[jax.Array, jax.Array | None]:
    """The output, and in float16 whether it overflowed, which bytes would hide."""
    variables, integers = weights
    network = functools.partial(int8.apply, generator.apply, integers) if integers else generator.apply
    y: Any = network(variables, *inputs)
    overflowed = ~jnp.isfinite(y).all() if compute.current().dtype == "float16" else None
    return pixels.to_bytes(y) if to_bytes else y, overflowed
