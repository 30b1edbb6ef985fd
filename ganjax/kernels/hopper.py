"""What both kernels need of a Hopper chip: a ring of shared-memory stages, and products of shifted windows.

A tile and its halo are copied to shared memory once, and the nine taps of a convolution read windows of
that copy. The tensor cores take a matrix as groups of eight rows at a fixed stride, which is a window eight
pixels wide, and they undo the swizzle by address, so the window may start at any pixel. Pallas only slices
a swizzled buffer at multiples of eight rows, so the windows are cut one level down, in Mosaic GPU.
"""

import dataclasses
from collections.abc import Callable, Iterable, Sequence
from typing import Any

import jax
import jax.numpy as jnp
from jax import lax
from jax.experimental import pallas as pl
from jax.experimental.mosaic import gpu as mgpu
from jax.experimental.pallas import mosaic_gpu as plgpu
from jaxlib.mlir.dialects import nvvm

from ganjax.kernels.planes import DTYPE, PLANE

Ref = Any  # a Pallas reference, or a view of one
MemRef = Any  # the same thing inside Mosaic GPU

PROCESSORS = 132  # on an H100 SXM; on a smaller card the schedule is less even, never wrong
SHARED_BYTES = 227 * 1024
PIXEL_BYTES = 2 * PLANE
PATCH = 8  # one tensor-core instruction covers 8x8 pixels
SWIZZLED = (plgpu.SwizzleTransform(PIXEL_BYTES),)  # type: ignore[abstract]
UNSWIZZLED = 16
COMPILER_PARAMS = plgpu.CompilerParams(
    lowering_semantics=plgpu.LoweringSemantics.Lane, unsafe_no_auto_barriers=True
)


def shared(*shape: int) -> Any:
    """A swizzled shared-memory buffer of (*shape, 32) features."""
    return plgpu.SMEM((*shape, PLANE), DTYPE, transforms=SWIZZLED)


def zeros(rows: int, columns: int) -> jax.Array:
    """An empty accumulator."""
    return plgpu.layout_cast(jnp.zeros((rows, columns), jnp.float32), plgpu.Layout.WGMMA)


def load(ref: Ref, layout: Any) -> jax.Array:
    """Read `ref` into registers in the given layout, whether or not that has bank conflicts."""
    return plgpu.load(ref, layout=layout, optimized=False)  # type: ignore[call-arg]


def store(ref: Ref, value: jax.Array, swizzled: bool) -> None:
    """Write a matrix in the accumulators' layout to shared memory, whether or not that has bank conflicts."""

    @plgpu.inline_mgpu(arg_types=(plgpu.RefType(SWIZZLED if swizzled else ()), plgpu.Layout.WGMMA))
    def run(_: Any, ref: MemRef, value: Any) -> None:
        value.store_untiled(ref, swizzle=PIXEL_BYTES if swizzled else UNSWIZZLED, optimized=False)

    run(ref, value)


def accumulate(
    totals: Sequence[jax.Array],
    left: Ref,
    right: Ref,
    products: Callable[[MemRef, MemRef], Iterable[tuple[int, MemRef, MemRef]]],
) -> list[jax.Array]:
    """Add `a @ b` to `totals[i]` for each (i, a, b) of `products(left, right)`, and wait for the result.

    `a` and `b` are views shaped (row tiles, column tiles, rows, columns), as `mgpu.wgmma` takes them.
    """
    layout, buffer = plgpu.Layout.WGMMA, plgpu.RefType(SWIZZLED)

    @plgpu.inline_mgpu(
        arg_types=([layout] * len(totals), buffer, buffer),
        return_type=[plgpu.ShapeDtypeStruct(total.shape, total.dtype, layout=layout) for total in totals],
    )
    def run(_: Any, values: list[Any], left: MemRef, right: MemRef) -> list[Any]:
        sums = [mgpu.WGMMAAccumulator.from_registers(value) for value in values]
        for i, a, b in products(left, right):
            sums[i] = mgpu.wgmma(sums[i], a, b, swizzle=PIXEL_BYTES)
        nvvm.wgmma_commit_group_sync_aligned()
        nvvm.wgmma_wait_group_sync_aligned(0)
        # Without the barrier, the compiler is free to read the registers before the wait.
        return [mgpu.optimization_barrier(total.value) for total in sums]

    return run(list(totals), left, right)


@dataclasses.dataclass(frozen=True)
class Ring:
    """Stages that one warpgroup fills from global memory while the others multiply.

    Items are numbered from zero in the order they are filled, and item i lives in stage i % stages.
    """

    stages: int
    filled: Ref
    drained: Ref

    @staticmethod
    def barriers(stages: int, consumers: int) -> list[Any]:
        """The scratch space for `filled` and `drained`. Two copies fill a stage."""
        return [plgpu.Barrier(num_arrivals=count, num_barriers=stages) for count in (2, consumers)]

    def claim(self, item: jax.Array) -> tuple[jax.Array, Ref]:
        """Wait until the item's stage is free; give the stage, and the barrier for its copies."""
        stage = lax.rem(item, self.stages)
        pl.when(item >= self.stages)(lambda: plgpu.barrier_wait(self.drained.at[stage]))
        return stage, self.filled.at[stage]

    def consume(self, item: jax.Array, use: Callable[[jax.Array], list[jax.Array]]) -> list[jax.Array]:
        """Wait for the item, call `use(stage)`, and hand the stage back."""
        stage = lax.rem(item, self.stages)
        plgpu.barrier_wait(self.filled.at[stage])
        result = use(stage)
        plgpu.barrier_arrive(self.drained.at[stage])
        return result


@dataclasses.dataclass(frozen=True)
class Tiles:
    """A batch of images cut into tiles of `rows` by `columns` pixels. Copies clip the ragged edges."""

    images: tuple[int, ...]  # batch, height, width
    rows: int
    columns: int

    @property
    def grid(self) -> tuple[int, int, int]:
        batch, height, width = self.images
        return batch, pl.cdiv(height, self.rows), pl.cdiv(width, self.columns)

    def __len__(self) -> int:
        batch, down, across = self.grid
        return batch * down * across

    def share(self, worker: jax.Array, workers: int) -> jax.Array:
        """How many tiles a worker gets when they are dealt in turn: worker, worker + workers, ..."""
        return lax.div(len(self) - 1 - worker + workers, workers)

    def corner(self, tile: jax.Array) -> tuple[jax.Array, jax.Array, jax.Array]:
        """The image, the top row and the left column of a tile."""
        _, down, across = self.grid
        band = lax.div(tile, across)
        return lax.div(band, down), lax.rem(band, down) * self.rows, lax.rem(tile, across) * self.columns

    def window(self, tile: jax.Array, halo: int = 0) -> tuple[Any, ...]:
        """The index of a tile and its halo in a plane. What lies outside the image reads as zero."""
        image, top, left = self.corner(tile)
        return image, pl.ds(top - halo, self.rows + 2 * halo), pl.ds(left - halo, self.columns + 2 * halo)
