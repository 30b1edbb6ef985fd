"""From gradients to new parameters."""

import dataclasses

import jax
import jax.numpy as jnp
import optax

from ganjax.nn import replicas
from ganjax.training.schedules import Constant, Schedule
from ganjax.training.state import Network, State
from ganjax.types import Params, require, require_fraction, require_positive
from ganjax.weights.trees import map_paths


@dataclasses.dataclass(frozen=True)
class Adam:
    """Adam with a scheduled rate. For another optimizer, or to freeze layers, override `direction`."""

    learning_rate: float = 2e-4
    schedule: Schedule = Constant()
    b1: float = 0.9
    b2: float = 0.999
    clip: float | None = None
    """The largest global norm of the gradient."""
    weight_decay: float | None = None
    """Decoupled, as in AdamW. It spares parameters named `bias` or `scale`, and those of one axis."""

    def __post_init__(self) -> None:
        require_positive(self, "learning_rate", "clip")
        require((self.weight_decay or 0) >= 0, "weight_decay must not be negative")
        require_fraction(self, "b1", "b2")

    def direction(self) -> optax.GradientTransformation:
        """Turns gradients into the update for a rate of -1."""
        clip = optax.identity() if self.clip is None else optax.clip_by_global_norm(self.clip)
        decay = [optax.add_decayed_weights(self.weight_decay, _decays)] if self.weight_decay else []
        return optax.chain(clip, optax.scale_by_adam(self.b1, self.b2), *decay)

    def attach(self, network: Network, *, ema: bool = False) -> Network:
        """The network with fresh optimizer state, and a moving average if asked."""
        opt_state = jax.jit(self.direction().init)(network.params)
        return network.replace(opt_state=opt_state, ema=network.params if ema else None)

    def rate(self, state: State) -> jax.Array:
        """The learning rate at this step."""
        return self.learning_rate * self.schedule(state.step, state.horizon)

    def update(self, network: Network, gradients: Params, rate: jax.Array) -> Network:
        """The network after one step down the gradients of all replicas."""
        updates, opt_state = self.direction().update(
            replicas.average(gradients), network.opt_state, network.params
        )
        params = jax.tree.map(lambda p, u: p - rate * u, network.params, updates)
        return network.replace(params=params, opt_state=opt_state)


def _decays(params: Params) -> Params:
    """Names matter because stacking layers for a scan gives their vectors a second axis."""
    return map_paths(lambda path, leaf: leaf.ndim > 1 and not path.endswith(("bias", "scale")), params)


def update_ema(network: Network, decay: float, step: jax.Array) -> Network:
    """Moves the average towards the parameters. It forgets faster early on, for short runs' sake."""
    share = 1 - jnp.minimum(decay, (1 + step) / (10 + step))
    return network.replace(ema=jax.tree.map(lambda e, p: e + share * (p - e), network.ema, network.params))
