"""What the built-in methods share: a loss of named terms, and an optimizer for each network."""

import dataclasses
from collections.abc import Collection, Mapping
from typing import Any

import jax
import optax

from ganjax import config
from ganjax.losses.terms import Loss
from ganjax.training.optimizers import Optax, Optimizer, wrap
from ganjax.training.state import Network, State
from ganjax.types import Params, PyTree, Scalars, require


class _Declared:
    """Not a dataclass, so that a method may declare these fields in any place among its own."""

    optimizer: Optimizer
    loss: Loss


@dataclasses.dataclass(frozen=True, kw_only=True)
class GradientMethod(_Declared):
    """A base for methods. A subclass is a frozen dataclass with the fields `optimizer` and `loss`.

    `optimizer` may be given as any optax transformation, and `loss` as a plain mapping of terms.
    """

    optimizers: Mapping[str, Optimizer] = config.Members()
    """By a network's name, the optimizer that it has in place of `optimizer`."""

    def __post_init__(self) -> None:
        object.__setattr__(self, "optimizer", wrap(self.optimizer))
        optimizers = {name: wrap(optimizer) for name, optimizer in self.optimizers.items()}
        for optimizer in (self.optimizer, *optimizers.values()):
            require(
                isinstance(optimizer, Optimizer),
                f"an optimizer is an Adam or a transformation such as optax.lion(1e-4), not {optimizer!r}"
                + ("; a mapping by network goes in `optimizers`" if isinstance(optimizer, Mapping) else ""),
            )
        object.__setattr__(self, "optimizers", config.Members(optimizers))
        object.__setattr__(self, "loss", Loss(self.loss))

    def load_frozen(self) -> PyTree:
        """The frozen weights of the loss's terms, which reach `step` as `frozen`."""
        return self.loss.load()

    def optimizer_for(self, name: str) -> Optimizer:
        """The optimizer of the network of this name."""
        return self.optimizers.get(name, self.optimizer)

    def attach(self, networks: Mapping[str, Network], *, ema: Collection[str] = ()) -> dict[str, Network]:
        """All the method's networks with fresh optimizer state, and a moving average for those in `ema`."""
        for name in self.optimizers:
            require(
                name in networks,
                f"{type(self).__name__} has no network {name} for an optimizer, only {', '.join(networks)}. "
                f"For one stage alone, set STAGE.optimizers.{name}",
            )
        return {name: self.optimizer_for(name).attach(n, ema=name in ema) for name, n in networks.items()}

    def update(
        self,
        state: State,
        name: str,
        gradients: Params,
        loss: jax.Array,
        variables: Params | None = None,
        *,
        factor: Any = 1,
    ) -> Network:
        """A network after one step of its optimizer.

        Args:
            state: The state before the step.
            name: The network's name in `state.networks`.
            gradients: The gradients of its loss.
            loss: The value of that loss, which some transformations need.
            variables: Its new batch statistics and the like, if it has any.
            factor: A further factor on the learning rate.
        """
        network, optimizer = state.networks[name], self.optimizer_for(name)
        network = network if variables is None else network.replace(variables=variables)
        return optimizer.update(network, gradients, factor * optimizer.rate(state), value=loss)

    def rates(self, state: State) -> Scalars:
        """The learning rates to log. A transformation's is known only through `optax.inject_hyperparams`."""
        rates = {}
        for name, network in state.networks.items():
            optimizer = self.optimizer_for(name)
            own: Any = 1
            if isinstance(optimizer, Optax):
                found = optax.tree.get_all_with_path(network.opt_state, "hyperparams")
                own = found[0][1].get("learning_rate") if len(found) == 1 else None
            if own is not None:
                rates[f"{name}_" * (name in self.optimizers) + "learning_rate"] = own * optimizer.rate(state)
        return rates


def wrap_optimizers(method: Any) -> None:
    """Wraps an optax transformation in each field of a dataclass whose default is an `Optimizer`."""
    for field in dataclasses.fields(method):
        if isinstance(field.default, Optimizer):
            object.__setattr__(method, field.name, wrap(getattr(method, field.name)))
