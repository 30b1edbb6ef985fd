"""Everything that changes during training, as one pytree."""

import zlib
from typing import Any, Self

import flax.linen as nn
import jax
import jax.numpy as jnp
from flax import struct

from ganjax.nn import compute
from ganjax.types import Params, PyTree
from ganjax.weights.trees import flatten, matching


class Network(struct.PyTreeNode):
    """A Flax module with its weights and optimizer state, much like Flax's `TrainState`."""

    module: nn.Module = struct.field(pytree_node=False)
    params: Params
    variables: Params
    """Collections other than parameters, such as batch statistics."""
    ema: Params | None = None
    """The exponential moving average of the parameters, if the method keeps one."""
    opt_state: PyTree = None
    frozen: frozenset[str] = struct.field(pytree_node=False, default=frozenset())
    """The paths of the parameters that optimizers leave as they are."""

    @classmethod
    def create(cls, module: nn.Module, key: jax.Array, *example: Any) -> Self:
        """Initialises a module by calling it on example inputs. `Optimizer.attach` makes it trainable."""
        variables = dict(compute.once(module.init, key, *example))
        return cls(module, variables.pop("params"), variables)

    def __call__(self, params: Params, *inputs: Any) -> Any:
        """Applies the module with these parameters, and returns its output and the updated variables."""
        return self.module.apply({"params": params, **self.variables}, *inputs, mutable=list(self.variables))

    @property
    def final_params(self) -> Params:
        """The parameters to export: the moving average if there is one."""
        return self.params if self.ema is None else self.ema


class State(struct.PyTreeNode):
    """All that a method's `step` reads and changes, and all that a checkpoint holds.

    Random numbers come from `key_for`, as a function of the step, so the key itself never changes.
    """

    step: jax.Array
    """The steps taken in this stage."""
    horizon: jax.Array
    """The length that schedules are laid out for. The loop sets it once; lengthening a run leaves it."""
    key: jax.Array
    networks: dict[str, Network]
    """Each network by name, such as `generator`."""
    extras: Params
    """Whatever else the method carries from `init` to `export`."""

    @classmethod
    def create(cls, key: jax.Array, networks: dict[str, Network], extras: Params | None = None) -> Self:
        """The state before the first step."""
        return cls(jnp.int32(0), jnp.int32(2**31 - 1), key, networks, extras or {})

    def key_for(self, stream: str) -> jax.Array:
        """Returns this step's PRNG key for a named stream. Adding a stream does not change the others."""
        return jax.random.fold_in(jax.random.fold_in(self.key, zlib.crc32(stream.encode())), self.step)

    def freeze(self, *patterns: str) -> Self:
        """Returns a state whose optimizers skip the matching leaves, such as `generator/first/bias`."""
        chosen = matching(flatten({name: n.params for name, n in self.networks.items()}), *patterns)
        networks = {
            name: n.replace(frozen=frozenset(p for p in flatten(n.params) if f"{name}/{p}" in chosen))
            for name, n in self.networks.items()
        }
        return self.replace(networks=networks)

    def advance(self, **networks: Network) -> Self:
        """Returns the state of the next step, with the named networks replaced."""
        return self.replace(step=self.step + 1, networks=self.networks | networks)
