"""The fused 3x3 convolution: bias, activation and skip connections in one pass over planes.

Each block of the grid stays on its processor and works through many tiles. One warpgroup copies a tile
plane by plane into a ring of stages; each of the others multiplies a strip eight pixels wide.
"""

import dataclasses
import functools
from collections.abc import Iterator
from typing import Any, NamedTuple

import jax
import jax.numpy as jnp
from jax import lax
from jax.experimental import pallas as pl
from jax.experimental.mosaic import gpu as mgpu
from jax.experimental.pallas import mosaic_gpu as plgpu

from ganjax.kernels import hopper
from ganjax.kernels.hopper import PATCH, MemRef, Ref, Ring
from ganjax.kernels.planes import DTYPE, PLANE, pad_to_multiple
from ganjax.kernels.schedule import TAPS, TILE_COLUMNS, TILE_ROWS, Layer, Schedule, schedule


class Bank(NamedTuple):
    """The parameters of a stack of like layers, in the order the kernel reads them."""

    weights: jax.Array  # (layers, groups, input planes, 9 * group / 8, 8, 32): by tap, output and input
    biases: jax.Array  # (layers, groups, group), float32
    slopes: jax.Array  # the same, of the activation below zero


class Place(NamedTuple):
    """Where a launch finds its operands. As these are data, one compiled kernel serves every dense block."""

    layer: Any = 0  # in the bank
    source: Any = 0  # first input plane, which is also the first skip connection
    target: Any = 0  # first output plane
    side: Any = 0  # first plane of the second skip connection, or of the gates
    carry: Any = 0  # first plane of the rounding errors that a compensated layer passes on


def pack(layer: Layer, kernel: jax.Array, bias: jax.Array | None, slope: jax.Array | float) -> Bank:
    """The bank of kernels (..., 3, 3, I, O) with biases and slopes (..., O); leading axes count layers."""

    def grouped(vector: jax.Array | float) -> jax.Array:
        vector = jnp.broadcast_to(jnp.asarray(vector, jnp.float32), (*kernel.shape[:-4], layer.outputs))
        return pad_to_multiple(vector, layer.group).reshape(-1, layer.groups, layer.group)

    weights = pad_to_multiple(pad_to_multiple(kernel.astype(DTYPE), layer.group), PLANE, axis=-2)
    weights = weights.reshape(-1, TAPS, layer.inputs, PLANE, layer.groups, layer.group)
    weights = weights.transpose(0, 4, 2, 1, 5, 3)
    weights = weights.reshape(*weights.shape[:3], -1, PATCH, PLANE)
    return Bank(weights, grouped(0.0 if bias is None else bias), grouped(slope))


def pack_mask(mask: jax.Array | None) -> jax.Array | None:
    """A boolean (N, H, W, 1) as float32 (N, strips, pixels), padded so that no tile reads past its end."""
    if mask is None:
        return None
    batch, _, width, _ = mask.shape
    mask = jnp.pad(mask[..., 0], ((0, 0), (0, max(TILE_ROWS)), (0, -width % TILE_COLUMNS)))
    strips = mask.reshape(*mask.shape[:2], -1, PATCH).swapaxes(1, 2)
    return strips.reshape(batch, strips.shape[1], -1).astype(jnp.float32)


@functools.partial(jax.jit, static_argnums=0)
def convolve(
    layer: Layer,
    source: jax.Array,
    bank: Bank,
    places: jax.Array,
    step: jax.Array,
    mask: jax.Array | None = None,
    gates: jax.Array | None = None,
) -> jax.Array:
    """Apply `layer` at the `Place` whose fields are `places[0] + step * places[1]`.

    `source` and `gates` are planes (P, N, H, W, 32). The result is `source` with the target planes
    overwritten if the layer works in place, and otherwise a new array of the output planes. With a mask
    from `pack_mask`, the output is zero wherever the mask is false.
    """
    plan = schedule(layer, source.shape[1:4])
    outputs = (layer.groups * layer.planes, *source.shape[1:4], layer.plane)
    buffer = jax.new_ref(source) if layer.in_place else None
    staging = (plan.consumers, layer.planes, plan.tiles.rows, PATCH)

    def convolution(operands: tuple[Ref, ...], targets: list[Ref], *scratch: Ref) -> None:
        source, bank, places, step, mask, gates = operands
        source, target = (buffer, buffer) if layer.in_place else (source, *targets)
        place = Place(*(places[0, i] + step[0] * places[1, i] for i in range(len(Place._fields))))
        *buffers, filled, drained = scratch
        ring = Ring(plan.stages, filled, drained)
        block = _Block(layer, plan, place, bank, source, target, mask, gates, ring, *buffers)
        lax.cond(lax.axis_index("warpgroup") == plan.consumers, block.produce, block.consume)

    launch = plgpu.kernel(
        convolution,
        out_type=[[] if layer.in_place else [jax.ShapeDtypeStruct(outputs, layer.dtype)]],
        scratch_types=[
            hopper.shared(plan.stages, plan.stage_rows, plan.tiles.columns + 2),
            hopper.shared(plan.weight_slots, TAPS * layer.group // PATCH, PATCH),
            plgpu.SMEM((*staging, layer.plane), layer.dtype) if layer.exact else hopper.shared(*staging),
            plgpu.Barrier(num_arrivals=layer.planes, num_barriers=plan.consumers),
            *Ring.barriers(plan.stages, plan.consumers),
        ],
        grid=(plan.workers, layer.groups),
        grid_names=("worker", "group"),
        num_threads=plan.consumers + 1,
        thread_name="warpgroup",
        compiler_params=hopper.COMPILER_PARAMS,
    )
    (results,) = launch((None if layer.in_place else source, bank, places, step.reshape(1), mask, gates))
    return results[0] if buffer is None else jax.freeze(buffer)


def _taps(strip: MemRef, weights: MemRef) -> Iterator[tuple[int, MemRef, MemRef]]:
    """The nine products of a strip (rows + 2, 10, 32) and one plane's weights (9 * group / 8, 8, 32)."""
    rows, tiles = strip.type.shape[0] - 2, weights.type.shape[0] // TAPS
    for tap in range(TAPS):
        window = mgpu.memref_slice(strip, (mgpu.ds(tap // 3, rows), mgpu.ds(tap % 3, PATCH)))
        matrix = mgpu.memref_unsqueeze(mgpu.memref_slice(weights, mgpu.ds(tap * tiles, tiles)), 0)
        yield 0, mgpu.memref_unsqueeze(window, 1), mgpu.memref_transpose(matrix, (0, 1, 3, 2))


@dataclasses.dataclass(frozen=True)
class _Block:
    """One block of the grid: a share of the tiles, for one group of output channels."""

    layer: Layer
    plan: Schedule
    place: Place
    # Global memory.
    bank: Any  # a Bank of references
    source: Ref
    target: Ref
    mask: Ref
    gates: Ref
    # Shared memory.
    ring: Ring
    pixels: Ref
    weights: Ref
    staging: Ref  # per consumer: skip connections and gates on their way in, then results on their way out
    staged: Ref

    def produce(self) -> None:
        """Copy each input plane of each tile, with its weights, into the ring."""
        layer, plan = self.layer, self.plan
        if plan.registers:
            plgpu.set_max_registers(40, action="decrease")

        @pl.loop(0, self._turns() * layer.inputs)
        def _(item: jax.Array) -> None:
            turn, plane = lax.div(item, layer.inputs), lax.rem(item, layer.inputs)
            stage, filled = self.ring.claim(item)
            plgpu.copy_gmem_to_smem(  # type: ignore[call-arg]
                self.bank.weights.at[self.place.layer, lax.axis_index("group"), plane],
                self.weights_of(plane, stage),
                filled,
                predicate=turn == 0 if plan.resident else None,
            )
            plgpu.copy_gmem_to_smem(
                self.source.at[self.place.source + plane, *plan.tiles.window(self._tile(turn), halo=1)],
                self.pixels.at[stage, : plan.tiles.rows + 2],
                filled,
            )

    def consume(self) -> None:
        """Compute this warpgroup's strip of each tile."""
        if self.plan.registers:
            plgpu.set_max_registers(self.plan.registers, action="increase")
        bias, slope = (
            hopper.load(vector.at[self.place.layer, lax.axis_index("group")], plgpu.Layout.WGMMA.reduce(0))
            for vector in (self.bank.biases, self.bank.slopes)
        )

        @pl.loop(0, self._turns())
        def _(turn: jax.Array) -> None:
            strip = _Strip(self, lax.axis_index("warpgroup"), *self.plan.tiles.corner(self._tile(turn)))
            inside = strip.read_mask()  # early, so that it arrives during the products
            total = strip.multiply(turn * self.layer.inputs, bias)
            strip.write(strip.finish(total, slope, inside))

        plgpu.wait_smem_to_gmem(0, wait_read_only=True)

    def weights_of(self, plane: jax.Array, stage: jax.Array) -> Ref:
        return self.weights.at[plane if self.plan.resident else stage]

    def _turns(self) -> jax.Array:
        return self.plan.tiles.share(lax.axis_index("worker"), self.plan.workers)

    def _tile(self, turn: jax.Array) -> jax.Array:
        tile = lax.axis_index("worker") + turn * self.plan.workers
        return len(self.plan.tiles) - 1 - tile if self.layer.descending else tile


@dataclasses.dataclass(frozen=True)
class _Strip:
    """One consumer's part of a tile, eight pixels wide. In registers, a matrix of pixels by channels."""

    block: _Block
    consumer: jax.Array
    # The tile's corner.
    image: jax.Array
    top: jax.Array
    left: jax.Array

    def read_mask(self) -> jax.Array | None:
        """One for each pixel inside the mask, and zero for the others."""
        if self.block.mask is None:
            return None
        strip, pixels = lax.div(self.left, PATCH) + self.consumer, pl.ds(self.top * PATCH, self._pixels)
        return hopper.load(self.block.mask.at[self.image, strip, pixels], plgpu.Layout.WGMMA.reduce(1))

    def multiply(self, first_item: jax.Array, bias: jax.Array) -> jax.Array:
        """The bias plus the convolution, over the ring's items from `first_item` on."""
        block, inputs = self.block, self.block.layer.inputs
        with_halo = pl.ds(0, block.plan.tiles.rows + 2), pl.ds(self.consumer * PATCH, PATCH + 2)

        def add_plane(plane: jax.Array, totals: list[jax.Array]) -> list[jax.Array]:
            def add_taps(stage: jax.Array) -> list[jax.Array]:
                pixels, weights = block.pixels.at[stage, *with_halo], block.weights_of(plane, stage)
                return hopper.accumulate(totals, pixels, weights, _taps)

            # By the second plane the last tile's results have left, so this does not stall.
            pl.when(plane == min(1, inputs - 1))(self._reuse_staging)
            return block.ring.consume(first_item + plane, add_taps)

        return lax.fori_loop(0, inputs, add_plane, [self._spread(bias, axis=1)])[0]

    def finish(self, total: jax.Array, slope: jax.Array, inside: jax.Array | None) -> list[jax.Array]:
        """Apply the activation or gate, the skip connections and the mask; give the output planes."""
        layer, place = self.block.layer, self.block.place
        values = self._split(total)
        if layer.activated or layer.gated:
            signs = self._receive() if layer.gated else values
            slopes = self._split(self._spread(slope, axis=1))
            values = [jnp.where(s > 0, v, a * v) for v, s, a in zip(values, signs, slopes, strict=True)]
        for skip in range(layer.skips):
            bases = self._fetch(place.side) if skip else self._receive()
            values = [x + layer.residual_scale * v for v, x in zip(values, bases, strict=True)]
        if layer.compensated:
            values = [v + lost for v, lost in zip(values, self._fetch(place.carry), strict=True)]
        if inside is not None:
            values = [v * m for v, m in zip(values, self._split(self._spread(inside, axis=0)), strict=True)]
        return values

    def write(self, values: list[jax.Array]) -> None:
        """Start copying the output planes to their place."""
        layer, place = self.block.layer, self.block.place
        if layer.compensated:
            self._send([v - v.astype(layer.dtype).astype(jnp.float32) for v in values], place.carry)
            plgpu.wait_smem_to_gmem(0, wait_read_only=True)
        self._send(values, place.target)

    def _send(self, values: list[jax.Array], first: jax.Array) -> None:
        block, layer = self.block, self.block.layer
        for plane, value in enumerate(values):
            hopper.store(self._matrix(plane), value.astype(layer.dtype), swizzled=not layer.exact)
        plgpu.commit_smem()
        for plane in range(layer.planes):
            target = self._within(block.target, first + plane)
            plgpu.copy_smem_to_gmem(block.staging.at[self.consumer, plane], target)

    def _reuse_staging(self) -> None:
        """Wait for the last results to leave, and ask for the gates or the first skip connection."""
        plgpu.wait_smem_to_gmem(0, wait_read_only=True)
        if self.block.layer.gated:
            self._request(self.block.gates, self.block.place.side)
        elif self.block.layer.skips:
            self._request(self.block.source, self.block.place.source)

    def _request(self, array: Ref, first: jax.Array) -> None:
        staging, staged = self.block.staging.at[self.consumer], self.block.staged.at[self.consumer]
        for plane in range(self.block.layer.planes):
            plgpu.copy_gmem_to_smem(self._within(array, first + plane), staging.at[plane], staged)

    def _receive(self) -> list[jax.Array]:
        plgpu.barrier_wait(self.block.staged.at[self.consumer])
        matrices = map(self._matrix, range(self.block.layer.planes))
        return [hopper.load(matrix, plgpu.Layout.WGMMA).astype(jnp.float32) for matrix in matrices]

    def _fetch(self, first: jax.Array) -> list[jax.Array]:
        plgpu.commit_smem()  # what was staged has been read, so these planes may take its place
        self._request(self.block.source, first)
        return self._receive()

    @property
    def _pixels(self) -> int:
        return self.block.plan.tiles.rows * PATCH

    def _within(self, array: Ref, plane: jax.Array) -> Ref:
        """This strip of an array in global memory. `plane` is given for the first group of outputs."""
        plane += lax.axis_index("group") * self.block.layer.planes
        rows = pl.ds(self.top, self.block.plan.tiles.rows)
        return array.at[plane, self.image, rows, pl.ds(self.left + self.consumer * PATCH, PATCH)]

    def _matrix(self, plane: int) -> Ref:
        return self.block.staging.at[self.consumer, plane].reshape(self._pixels, self.block.layer.plane)

    def _spread(self, vector: jax.Array, axis: int) -> jax.Array:
        matrix = lax.broadcast_in_dim(vector, (self._pixels, self.block.layer.group), (axis,))
        return plgpu.layout_cast(matrix, plgpu.Layout.WGMMA)

    def _split(self, matrix: jax.Array) -> list[jax.Array]:
        width = self.block.layer.plane
        return [matrix[:, first : first + width] for first in range(0, matrix.shape[1], width)]
