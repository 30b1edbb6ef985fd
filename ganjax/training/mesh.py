"""Data parallelism: batches are split over all devices, and the state is on each."""

import dataclasses
from collections.abc import Callable, Sequence
from typing import Any

import jax
import jax.numpy as jnp
from jax.sharding import AxisType, NamedSharding, PartitionSpec

from ganjax.nn import compute
from ganjax.training.recipe import Method
from ganjax.training.state import State
from ganjax.types import Batch, PyTree, Scalars


@dataclasses.dataclass(frozen=True)
class DataParallel:
    mesh: jax.sharding.Mesh

    @classmethod
    def over(cls, devices: Sequence[Any] | None = None) -> "DataParallel":
        """A mesh of these devices, or of all."""
        devices = devices or jax.devices()
        return cls(jax.make_mesh((len(devices),), ("data",), (AxisType.Auto,), devices=devices))

    @property
    def replicated(self) -> NamedSharding:
        return NamedSharding(self.mesh, PartitionSpec())

    def replicate(self, tree: PyTree) -> PyTree:
        """The tree on every device. Each leaf gets a buffer of its own, as donation needs."""
        tree = jax.device_put(tree, self.replicated)
        return jax.jit(lambda t: jax.tree.map(jnp.copy, t), out_shardings=self.replicated)(tree)

    def split(self, batch: Batch) -> Batch:
        """The batch, shared out among the devices."""
        return jax.device_put(batch, NamedSharding(self.mesh, PartitionSpec("data")))

    def compile(self, method: Method, how: compute.Compute) -> Callable[..., tuple[State, Scalars]]:
        """The method's step on this mesh. It consumes the state that it is given."""
        step = compute.jit(method.step, donate_argnums=0, out_shardings=self.replicated)

        def run(state: State, batch: Batch, frozen: PyTree) -> tuple[State, Scalars]:
            with jax.set_mesh(self.mesh), compute.using(how):
                return step(state, batch, frozen)

        return run
