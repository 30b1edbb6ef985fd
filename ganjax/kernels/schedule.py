"""What one launch of the convolution computes, and how it is fitted onto the chip."""

import dataclasses
from typing import Any

import jax.numpy as jnp
from jax.experimental import pallas as pl

from ganjax.kernels.hopper import PATCH, PIXEL_BYTES, PROCESSORS, SHARED_BYTES, Tiles
from ganjax.kernels.planes import DTYPE, PLANE

TAPS = 9
TILE_ROWS = (32, 24, 16, 8)
TILE_COLUMNS = 2 * PATCH  # two consumers; more are no faster
RESERVED_BYTES = 4096  # barriers, and the alignment of each buffer


@dataclasses.dataclass(frozen=True)
class Layer:
    """A 3x3 convolution with zero padding and a bias, then an activation, a gate or skip connections.

    Attributes:
        inputs: The number of input planes.
        outputs: The number of output channels.
        activated: Multiply negative results by their channel's slope.
        gated: Multiply results by the slope where the gate is negative, which is the activation's gradient.
        skips: How many times the result v becomes `skip + residual_scale * v`, at most twice.
        compensated: Add what rounding took from the last skip connection, which the carry planes hold, and
            leave there what it takes from this result. Rounding errors then do not pile up along a chain.
        exact: Give float32, in planes as wide as a group, for a network's last layer.
        in_place: Write into the source buffer.
        descending: Take the tiles from last to first. After a layer that ascended, this starts with
            the pixels that are still in the cache.
    """

    inputs: int
    outputs: int
    activated: bool = False
    gated: bool = False
    skips: int = 0
    residual_scale: float = 1.0
    compensated: bool = False
    exact: bool = False
    in_place: bool = False
    descending: bool = False

    @property
    def group(self) -> int:
        """The output channels that one block of the grid computes. 64 keep the tensor cores full."""
        if self.exact:
            return min(2 * PLANE, pl.cdiv(self.outputs, 8) * 8)
        return PLANE if pl.cdiv(self.outputs, PLANE) % 2 else 2 * PLANE

    @property
    def groups(self) -> int:
        return pl.cdiv(self.outputs, self.group)

    @property
    def plane(self) -> int:
        """The channels in an output plane."""
        return self.group if self.exact else PLANE

    @property
    def planes(self) -> int:
        """The output planes in a group."""
        return self.group // self.plane

    @property
    def dtype(self) -> Any:
        return jnp.float32 if self.exact else DTYPE


@dataclasses.dataclass(frozen=True)
class Schedule:
    """The shape of a launch.

    Attributes:
        tiles: The tiles, each eight pixels wide per consumer.
        stages: The length of the ring.
        resident: Whether all the layer's weights stay in shared memory, or pass through the ring.
    """

    layer: Layer
    tiles: Tiles
    stages: int
    resident: bool

    @property
    def consumers(self) -> int:
        return self.tiles.columns // PATCH

    @property
    def workers(self) -> int:
        """The blocks of the grid that share the tiles of one group of outputs."""
        return min(len(self.tiles), max(1, PROCESSORS // self.layer.groups))

    @property
    def weight_slots(self) -> int:
        return self.layer.inputs if self.resident else self.stages

    @property
    def stage_rows(self) -> int:
        """A tile, its halo, and two spare rows that make each stage start where the swizzle repeats."""
        return self.tiles.rows + 4

    @property
    def registers(self) -> int | None:
        """The registers that a consumer's threads take over from the producer, if they need any."""
        accumulators = self.tiles.rows * PATCH * self.layer.group // 128
        return 232 if accumulators > 64 else None

    @property
    def shared_bytes(self) -> int:
        layer, tiles = self.layer, self.tiles
        pixels = self.stages * self.stage_rows * (tiles.columns + 2) * PIXEL_BYTES
        weights = self.weight_slots * TAPS * layer.group * PIXEL_BYTES
        staging = tiles.rows * tiles.columns * layer.group * jnp.dtype(layer.dtype).itemsize
        return pixels + weights + staging + RESERVED_BYTES

    @property
    def cost(self) -> int:
        """The busiest processor's time, in rows of pixels. A tile's fixed costs are worth about four."""
        return pl.cdiv(len(self.tiles), self.workers) * (self.tiles.rows + 4)


def schedule(layer: Layer, images: tuple[int, ...]) -> Schedule:
    """The cheapest schedule that fits in shared memory, for images of (batch, height, width)."""
    candidates = [
        Schedule(layer, Tiles(images, rows, TILE_COLUMNS), stages, resident)
        for rows in TILE_ROWS
        for resident in (True, False)
        for stages in (6, 5, 4, 3, 2)
    ]
    return min((plan for plan in candidates if plan.shared_bytes <= SHARED_BYTES), key=lambda plan: plan.cost)
