"""Running a generator over arrays of any sizes, in bounded memory and with few compilations."""

import collections
import dataclasses
import functools
import math
from collections.abc import Sequence
from typing import Any

import flax.linen as nn
import jax
import jax.numpy as jnp
import numpy as np
from tqdm.auto import tqdm

from ganjax.esrgan import packing
from ganjax.esrgan.model import Scaling, Upscaler
from ganjax.esrgan.networks.generators import Compact
from ganjax.esrgan.packing import Placement, Shape
from ganjax.nn import compute, pixels
from ganjax.types import Params, memory_advice, require

HALO = 40
"""The context given to networks that see further. What lies beyond moves a trained RRDB by under 1/255."""
_compiled: dict[Any, list[Shape]] = collections.defaultdict(list)


@dataclasses.dataclass(frozen=True)
class Plane:
    """One pass through the network. A single channel is repeated going in, and averaged coming out."""

    source: np.ndarray
    target: np.ndarray
    scaling: Scaling

    def store(self, rows: slice, columns: slice, values: np.ndarray) -> None:
        target = self.target[rows, columns]
        values = values[: target.shape[0], : target.shape[1]]  # drops what was padded for an unshuffle
        if values.dtype != np.uint8:
            values = values.mean(-1, keepdims=True) if target.shape[-1] == 1 else values
            values = self.scaling.from_unit(values)
            if target.dtype.kind == "u":
                values = np.clip(np.rint(values), 0, np.iinfo(target.dtype).max)
        target[...] = values


def default_tile(generator: nn.Module) -> int:
    """The largest side whose activations fit in 2 GB on a CPU, or else in a third of the device's memory."""
    setting = compute.current()
    memory = (jax.local_devices()[0].memory_stats() or {}).get("bytes_limit", 6e9) / 3
    cell = getattr(generator, "unshuffle", 1)
    enlarged = 1 if isinstance(generator, Compact) else (generator.scale * cell) ** 2
    # About three maps are alive at once, and the dense blocks' are four times as wide.
    values = 3 * getattr(generator, "width", 64) * max(enlarged, 4)
    side = math.sqrt(min(memory, 12e9) / values / jnp.dtype(setting.dtype).itemsize)
    if setting.platform == "cpu" and isinstance(generator, Compact):
        side = min(side, max(512, 28 * generator.reach))  # beyond this, caches cost more than halos save
    return cell * min(max(int(side) // 32 * 32, 128), 2048)


@memory_advice("Give a smaller --tile")
def run(model: Upscaler, planes: Sequence[Plane], tile: int | None, *, to_bytes: bool) -> None:
    """Fills every plane's target. With `to_bytes`, the device does the rounding to uint8."""
    generator = model.generator
    cell = getattr(generator, "unshuffle", 1)  # sizes below count these, so that pieces stay aligned
    maskable = hasattr(generator, "reach")
    reach = math.ceil(getattr(generator, "reach", 1e9) / cell)
    exact = reach <= HALO or isinstance(generator, Compact)
    halo = reach if exact else HALO
    require(tile is None or tile > 0, f"tile must be above zero, not {tile}")
    side = max((tile or default_tile(generator)) // cell, 2 * halo + 16)

    sources = [_pad(plane.source, cell) for plane in planes]
    shapes = [(source.shape[0] // cell, source.shape[1] // cell) for source in sources]
    pieces = [piece for i, shape in enumerate(shapes) for piece in packing.cut(i, shape, side, halo)]
    if maskable:
        sheets = packing.pack(pieces, (side, side), recut=exact)
        known = _compiled[generator, compute.current(), to_bytes]
        canvases = _canvases(list(map(packing.extent, sheets)), side, known)
    else:
        sheets = [[(piece, 0, 0)] for piece in pieces]
        canvases = {piece.shape: piece.shape for piece in pieces}

    def launch(sheet: list[Placement]) -> jax.Array:
        height, width = canvases[packing.extent(sheet)]
        x = np.zeros((1, height * cell, width * cell, model.channels), np.float32)
        mask = np.zeros((*x.shape[:3], 1), bool)
        for piece, top, left in sheet:
            height, width = piece.shape
            where = (0, _slice(top, height, cell), _slice(left, width, cell))
            rows, columns = (_slice(s.read.start, len(s.read), cell) for s in (piece.rows, piece.columns))
            values = sources[piece.picture][rows, columns]
            x[where], mask[where] = planes[piece.picture].scaling.to_unit(values), True
        return _forward(generator, to_bytes, model.on_device["generator"], x, *[mask] * maskable)

    def collect(sheet: list[Placement], output: np.ndarray) -> None:
        zoom = cell * model.scale
        for piece, *corner in sheet:
            spans = piece.rows, piece.columns
            kept = [
                _slice(at + s.start - s.read[0], s.stop - s.start, zoom)
                for at, s in zip(corner, spans, strict=True)
            ]
            rows, columns = (_slice(s.start, s.stop - s.start, zoom) for s in spans)
            planes[piece.picture].store(rows, columns, output[0, kept[0], kept[1]])

    output = launch(sheets[0])
    for i, sheet in enumerate(tqdm(sheets, unit="tile", delay=5, leave=False), 1):
        ready = np.asarray(output)
        if i < len(sheets):
            output = launch(sheets[i])  # the device works on while the host copies
        collect(sheet, ready)


def _canvases(extents: list[Shape], side: int, known: list[Shape]) -> dict[Shape, Shape]:
    """A canvas for each extent. A snug one must save more pixels than its compilation is worth."""

    def snug(extent: Shape) -> Shape:
        return min(extent[0] + -extent[0] % 32, side), min(extent[1] + -extent[1] % 32, side)

    uses, chosen = collections.Counter(map(snug, extents)), {}
    for shape in sorted(uses, key=math.prod, reverse=True):
        fitting = [other for other in known if shape[0] <= other[0] <= side and shape[1] <= other[1] <= side]
        roomy = min([*fitting, (side, side)], key=math.prod)
        # Each new shape is charged twice as much as the last, so that their number stays small.
        charge = (2e4 if compute.current().platform == "cpu" else 2e7) * 2 ** len(known) if known else 0
        chosen[shape] = shape if uses[shape] * (math.prod(roomy) - math.prod(shape)) > charge else roomy
        if chosen[shape] not in known:
            known.append(chosen[shape])
    return {extent: chosen[snug(extent)] for extent in extents}


def _slice(start: int, length: int, unit: int) -> slice:
    return slice(start * unit, (start + length) * unit)


def _pad(x: np.ndarray, multiple: int) -> np.ndarray:
    extra = [(0, -side % multiple) for side in x.shape[:2]]
    return np.pad(x, [*extra, (0, 0)], "reflect") if np.any(extra) else x


@functools.partial(compute.jit, static_argnums=(0, 1))
def _forward(generator: nn.Module, to_bytes: bool, variables: Params, *inputs: jax.Array) -> jax.Array:
    y: Any = generator.apply(variables, *inputs)
    return pixels.to_bytes(y) if to_bytes else y
