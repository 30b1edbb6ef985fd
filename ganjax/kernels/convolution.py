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
    """The parameters of any number of layers, end to end, in the order the kernel reads them."""

    weights: jax.Array  # (rows, 32): by layer, group of outputs, input plane, tap and output channel
    biases: jax.Array  # (channels,) float32
    slopes: jax.Array  # (channels,) float32, of the activation below zero


class Place(NamedTuple):
    """Where one launch finds its operands. A table of these lets one compiled kernel serve every block."""

    weights: Any = 0  # first row in the bank
    channel: Any = 0  # first bias and slope in the bank
    source: Any = 0  # first input plane, which is also the first skip connection
    target: Any = 0  # first output plane
    side: Any = 0  # first plane of the second skip connection, or of the gates


def pack(layer: Layer, kernel: jax.Array, bias: jax.Array | None, slope: jax.Array | float) -> Bank:
    """The bank of kernels (..., 3, 3, I, O) with biases and slopes (..., O); leading axes count layers."""
    channels = (*kernel.shape[:-4], kernel.shape[-1])
    biases, slopes = (
        pad_to_multiple(jnp.broadcast_to(jnp.asarray(vector, jnp.float32), channels), layer.group).ravel()
        for vector in (0.0 if bias is None else bias, slope)
    )
    kernel = pad_to_multiple(pad_to_multiple(kernel.astype(DTYPE), layer.group), PLANE, axis=-2)
    kernel = kernel.reshape(-1, TAPS, layer.inputs, PLANE, layer.groups, layer.group)
    return Bank(kernel.transpose(0, 4, 2, 1, 5, 3).reshape(-1, PLANE), biases, slopes)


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
    """Apply `layer` at the place `places[step]`, where `places` is an int32 table of `Place` rows.

    `source` and `gates` are planes (P, N, H, W, 32). The result is `source` with the target planes
    overwritten if the layer works in place, and otherwise a new array of the output planes. With a mask
    from `pack_mask`, the output is zero wherever the mask is false.
    """
    plan = schedule(layer, source.shape[1:4])
    outputs = (layer.groups * layer.group // layer.plane, *source.shape[1:4], layer.plane)
    buffer = jax.new_ref(source) if layer.in_place else None
    staging = (plan.consumers, layer.group // layer.plane, plan.tiles.rows, PATCH)

    def convolution(operands: tuple[Ref, ...], targets: list[Ref], *scratch: Ref) -> None:
        source, bank, places, step, mask, gates = operands
        source, target = (buffer, buffer) if layer.in_place else (source, *targets)
        if layer.settled is None:
            _await_previous_kernel()
        row = step[0]
        place = Place(*(places[row, field] for field in range(len(Place._fields))))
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
            plgpu.Barrier(num_arrivals=staging[1], num_barriers=plan.consumers),
            *Ring.barriers(plan.stages, plan.consumers),
        ],
        grid=(plan.workers, layer.groups),
        grid_names=("worker", "group"),
        num_threads=plan.consumers + 1,
        thread_name="warpgroup",
        compiler_params=hopper.COMPILER_PARAMS,
    )
    bank = bank._replace(weights=bank.weights.reshape(-1, PATCH, PLANE))
    (results,) = launch((None if layer.in_place else source, bank, places, step.reshape(1), mask, gates))
    return results[0] if buffer is None else jax.freeze(buffer)


def _await_previous_kernel() -> None:
    """Wait for the kernel before this one, and only then let the next one start.

    In that order, a kernel that starts early can rely on everything but its direct predecessor.
    """
    plgpu.griddepcontrol_wait()
    plgpu.griddepcontrol_launch_dependents()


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
        chunk = self.weights.shape[1]
        first_chunk = lax.div(self.place.weights, PATCH) + lax.axis_index("group") * layer.inputs * chunk

        @pl.loop(0, self._turns() * layer.inputs)
        def _(item: jax.Array) -> None:
            turn, plane = lax.div(item, layer.inputs), lax.rem(item, layer.inputs)
            stage, filled = self.ring.claim(item)
            plgpu.copy_gmem_to_smem(  # type: ignore[call-arg]
                self.bank.weights.at[pl.ds(first_chunk + plane * chunk, chunk)],
                self._weights(plane, stage),
                filled,
                predicate=turn == 0 if plan.resident else None,
            )
            if layer.settled is not None:
                pl.when(item == layer.settled)(_await_previous_kernel)
            plgpu.copy_gmem_to_smem(
                self.source.at[self.place.source + plane, *plan.tiles.window(self._tile(turn), halo=1)],
                self.pixels.at[stage, : plan.tiles.rows + 2],
                filled,
            )

    def consume(self) -> None:
        """Compute this warpgroup's strip of each tile."""
        layer, plan = self.layer, self.plan
        if plan.registers:
            plgpu.set_max_registers(plan.registers, action="increase")
        me, group = lax.axis_index("warpgroup"), lax.axis_index("group")
        shape, planes = (plan.tiles.rows * PATCH, layer.group), layer.group // layer.plane
        staging, staged = self.staging.at[me], self.staged.at[me]
        bias, slope = (
            hopper.load(
                vector.at[pl.ds(self.place.channel + group * layer.group, layer.group)],
                plgpu.Layout.WGMMA.reduce(0),
            )
            for vector in (self.bank.biases, self.bank.slopes)
        )

        def spread(vector: jax.Array, axis: int = 1) -> jax.Array:
            return plgpu.layout_cast(lax.broadcast_in_dim(vector, shape, (axis,)), plgpu.Layout.WGMMA)

        def staged_plane(plane: int) -> Ref:
            return staging.at[plane].reshape(shape[0], layer.plane)

        @pl.loop(0, self._turns())
        def _(turn: jax.Array) -> None:
            image, top, left = plan.tiles.corner(self._tile(turn))
            if self.mask is not None:
                inside = hopper.load(
                    self.mask.at[image, lax.div(left, PATCH) + me, pl.ds(top * PATCH, shape[0])],
                    plgpu.Layout.WGMMA.reduce(1),
                )

            def strip(array: Ref, first: jax.Array, plane: int) -> Ref:
                rows, columns = pl.ds(top, plan.tiles.rows), pl.ds(left + me * PATCH, PATCH)
                return array.at[first + group * planes + plane, image, rows, columns]

            def request(array: Ref, first: jax.Array) -> None:
                for plane in range(planes):
                    plgpu.copy_gmem_to_smem(strip(array, first, plane), staging.at[plane], staged)

            def receive() -> list[jax.Array]:
                plgpu.barrier_wait(staged)
                return [hopper.load(staged_plane(plane), plgpu.Layout.WGMMA) for plane in range(planes)]

            def free_staging() -> None:
                plgpu.wait_smem_to_gmem(0, wait_read_only=True)
                if layer.gated:
                    request(self.gates, self.place.side)
                elif layer.skips:
                    request(self.source, self.place.source)

            def add_plane(plane: jax.Array, totals: list[jax.Array]) -> list[jax.Array]:
                # By the second plane the last tile's results have left, so this does not stall.
                pl.when(plane == min(1, layer.inputs - 1))(free_staging)

                def multiply(stage: jax.Array) -> list[jax.Array]:
                    pixels = self.pixels.at[stage, : plan.tiles.rows + 2, pl.ds(me * PATCH, PATCH + 2)]
                    return hopper.accumulate(totals, pixels, self._weights(plane, stage), _taps)

                return self.ring.consume(turn * layer.inputs + plane, multiply)

            def split(array: jax.Array) -> list[jax.Array]:
                return [array[:, plane * layer.plane : (plane + 1) * layer.plane] for plane in range(planes)]

            (total,) = lax.fori_loop(0, layer.inputs, add_plane, [spread(bias)])
            values = split(total)
            if layer.activated or layer.gated:
                signs = [gate.astype(jnp.float32) for gate in receive()] if layer.gated else values
                values = [
                    jnp.where(sign > 0, value, value * below)
                    for value, sign, below in zip(values, signs, split(spread(slope)), strict=True)
                ]
            for skip in range(layer.skips):
                if skip:
                    plgpu.commit_smem()
                    request(self.source, self.place.side)
                values = [
                    base.astype(jnp.float32) + layer.residual_scale * value
                    for base, value in zip(receive(), values, strict=True)
                ]
            if self.mask is not None:
                values = [value * keep for value, keep in zip(values, split(spread(inside, 0)), strict=True)]
            for plane, value in enumerate(values):
                hopper.store(staged_plane(plane), value.astype(layer.dtype), swizzled=not layer.exact)
            plgpu.commit_smem()
            for plane in range(planes):
                plgpu.copy_smem_to_gmem(staging.at[plane], strip(self.target, self.place.target, plane))

        plgpu.wait_smem_to_gmem(0, wait_read_only=True)

    def _turns(self) -> jax.Array:
        return self.plan.tiles.share(lax.axis_index("worker"), self.plan.workers)

    def _tile(self, turn: jax.Array) -> jax.Array:
        tile = lax.axis_index("worker") + turn * self.plan.workers
        return len(self.plan.tiles) - 1 - tile if self.layer.backwards else tile

    def _weights(self, plane: jax.Array, stage: jax.Array) -> Ref:
        return self.weights.at[plane if self.plan.resident else stage]
