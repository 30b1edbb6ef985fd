"""The gradient of 3x3 convolutions with respect to their weights, for many layers in one launch.

A job pairs two planes of features with two planes of gradients, and sums their products over the pixels
for all nine taps. Each of three warpgroups holds one row of the taps; a fourth copies tiles.
"""

from collections.abc import Iterator

import jax
import jax.numpy as jnp
import numpy as np
from jax import lax
from jax.experimental import pallas as pl
from jax.experimental.mosaic import gpu as mgpu
from jax.experimental.pallas import mosaic_gpu as plgpu

from ganjax.kernels import hopper
from ganjax.kernels.hopper import PATCH, PROCESSORS, MemRef, Ref, Ring, Tiles
from ganjax.kernels.planes import PLANE

PAIR = 2 * PLANE
ROWS, COLUMNS, STAGES = 16, 16, 3


def weight_gradients(
    features: jax.Array, gradients: jax.Array, starts: np.ndarray, reach: list[int]
) -> list[jax.Array]:
    """Correlate runs of feature planes with runs of gradient planes.

    Args:
        features: The convolutions' inputs, planes (P, N, H, W, 32).
        gradients: The gradients of their outputs, planes (Q, N, H, W, 32).
        starts: (runs, 2): the first feature plane and the first gradient plane of each run.
        reach: For each gradient plane of a run, how many feature planes it depends on.

    Returns:
        For each gradient plane of a run, float32 (runs, 3, 3, 32 * reach, 32).
    """
    pairs = [(f, g) for g in range(0, len(reach), 2) for f in range(0, max(reach[g : g + 2]), 2)]
    jobs = jnp.asarray((starts[:, None] + np.array(pairs)).reshape(-1, 2), jnp.int32)
    blocks = correlate(features, gradients, jobs).reshape(len(starts), len(pairs), 3, 3, PAIR, 2, PLANE)
    return [
        jnp.concatenate(
            [blocks[:, pairs.index((f, g - g % 2)), ..., g % 2, :] for f in range(0, planes, 2)], axis=-2
        )[..., : planes * PLANE, :]
        for g, planes in enumerate(reach)
    ]


@jax.jit
def correlate(features: jax.Array, gradients: jax.Array, jobs: jax.Array) -> jax.Array:
    """Float32 (jobs, 3, 3, 64, 64) for `jobs` (jobs, 2): the first plane of each pair in each array."""
    tiles = Tiles(features.shape[1:4], ROWS, COLUMNS)
    workers = _workers(len(jobs), len(tiles))

    def correlation(features: Ref, gradients: Ref, jobs: Ref, sums: Ref, *scratch: Ref) -> None:
        feature_stages, gradient_stages, filled, drained = scratch
        ring = Ring(STAGES, filled, drained)
        job, worker, row = (lax.axis_index(name) for name in ("job", "worker", "warpgroup"))
        turns = tiles.share(worker, workers)

        def produce() -> None:
            plgpu.set_max_registers(40, action="decrease")
            feature_pair, gradient_pair = pl.ds(jobs[job, 0], 2), pl.ds(jobs[job, 1], 2)

            @pl.loop(0, turns)
            def _(turn: jax.Array) -> None:
                tile = worker + turn * workers
                stage, barrier = ring.claim(turn)
                with_halo = features.at[feature_pair, *tiles.window(tile, halo=1)]
                plgpu.copy_gmem_to_smem(with_halo, feature_stages.at[stage], barrier)
                without = gradients.at[gradient_pair, *tiles.window(tile)]
                plgpu.copy_gmem_to_smem(without, gradient_stages.at[stage], barrier)

        def consume() -> None:
            plgpu.set_max_registers(152, action="increase")

            def add_tile(turn: jax.Array, totals: list[jax.Array]) -> list[jax.Array]:
                def multiply(stage: jax.Array) -> list[jax.Array]:
                    shifted = feature_stages.at[stage, :, pl.ds(row, ROWS)]
                    return hopper.accumulate(totals, shifted, gradient_stages.at[stage], _row_of_taps)

                return ring.consume(turn, multiply)

            totals = lax.fori_loop(0, turns, add_tile, [hopper.zeros(PAIR, PAIR)] * 3)
            for column, total in enumerate(totals):
                sums[job, worker, row, column] = total

        lax.cond(row == 3, produce, consume)

    return plgpu.kernel(
        correlation,
        out_type=jax.ShapeDtypeStruct((len(jobs), workers, 3, 3, PAIR, PAIR), jnp.float32),
        scratch_types=[
            hopper.shared(STAGES, 2, ROWS + 2, COLUMNS + 2),
            hopper.shared(STAGES, 2, ROWS, COLUMNS),
            *Ring.barriers(STAGES, consumers=3),
        ],
        grid=(workers, len(jobs)),
        grid_names=("worker", "job"),
        num_threads=4,
        thread_name="warpgroup",
        compiler_params=hopper.COMPILER_PARAMS,
    )(features, gradients, jobs).sum(1)


def _row_of_taps(features: MemRef, gradients: MemRef) -> Iterator[tuple[int, MemRef, MemRef]]:
    """Products over pixels of features (2, rows, columns + 2, 32) and gradients (2, rows, columns, 32)."""

    def strip(planes: MemRef, left: int) -> MemRef:
        return mgpu.memref_slice(planes, (slice(None), slice(None), mgpu.ds(left, PATCH)))

    for left in range(0, COLUMNS, PATCH):
        by_pixel = mgpu.memref_transpose(strip(gradients, left), (1, 0, 2, 3))
        for column in range(3):
            yield column, mgpu.memref_transpose(strip(features, left + column), (0, 1, 3, 2)), by_pixel


def _workers(jobs: int, tiles: int) -> int:
    """How many blocks share one job's tiles. Starting a block and adding its sums costs about three tiles."""
    return min(
        range(1, min(tiles, PROCESSORS) + 1),
        key=lambda workers: pl.cdiv(jobs * workers, PROCESSORS) * (pl.cdiv(tiles, workers) + 3),
    )
