"""A loss as a sum of named, weighted terms."""

import dataclasses
import math
import numbers
from collections.abc import Callable, Mapping
from typing import Any, Self

import jax
import jax.numpy as jnp

from ganjax import config
from ganjax.nn import replicas
from ganjax.types import PyTree, Scalars, naming, require


@dataclasses.dataclass(frozen=True)
class Term:
    """One summand of a loss: `weight * mean(function(*inputs))`."""

    weight: float | None = dataclasses.field(metadata={"principal": True})
    """0 or None turns the term off, so that it is not computed and its frozen weights are not loaded."""
    function: Callable[..., jax.Array] | None = dataclasses.field(default=None, metadata={"inline": True})
    """Gives a scalar, or values to average. If it has a method `load`, as `Perceptual` has, it gets that
    method's result before its inputs. None for one of the method's own terms, such as `adversarial`."""
    inputs: tuple[str, ...] | None = None
    """The function's arguments, among those that the method offers. None for `output` and `target`."""

    def __post_init__(self) -> None:
        weight = 0 if self.weight is None else self.weight
        sound = isinstance(weight, numbers.Real) and 0 <= float(weight) < math.inf
        require(sound, f"a term's weight must be a number and not negative, not {weight!r}")
        if isinstance(self.inputs, str):
            object.__setattr__(self, "inputs", (self.inputs,))

    @property
    def arguments(self) -> tuple[str, ...]:
        """The names of what its function takes."""
        return () if self.function is None else self.inputs or ("output", "target")


class Loss(config.Members[Term]):
    """A mapping of names to terms, Σ weight · term. Each term is logged under its name, unweighted.

    A bare number stands for `Term(number)`. `|` adds terms, or changes one's weight or function:

    >>> from ganjax.losses.pixel import l1, l2
    >>> loss = Loss({"pixel": Term(1.0, l1), "kl": 0.5}) | {"pixel": l2, "size": Term(0.1, abs, "output")}
    >>> terms = loss.terms(None, output=jnp.full(2, 3.0), target=jnp.ones(2), kl=jnp.array([1.0, 3.0]))
    >>> jax.tree.map(float, terms), round(float(loss.total(terms)), 3)
    ({'kl': 2.0, 'pixel': 4.0, 'size': 3.0}, 5.3)
    """

    def __init__(self, terms: Mapping[str, Any] | None = None) -> None:
        terms = terms or {}
        require(isinstance(terms, Mapping), f"a loss is a mapping of names to terms, not {terms!r}")
        for name in terms:
            require(name.isidentifier() and name not in _LOGGED, f"a term cannot be called {name!r}")
        super().__init__({name: _changed(name, Term(1.0), term) for name, term in terms.items()})

    def __or__(self, changes: Mapping[str, Any]) -> Self:
        return super().__or__({k: _changed(k, self.get(k, Term(1.0)), v) for k, v in changes.items()})

    def uses(self, name: str) -> bool:
        """Whether a term that is on has this name, or takes an input of this name."""
        return any(name in (key, *term.arguments) for key, term in self.items() if term.weight)

    def load(self) -> dict[str, PyTree]:
        """The frozen weights of the terms that have any, by name."""
        functions: dict[str, Any] = {name: term.function for name, term in self.items() if term.weight}
        return {name: function.load() for name, function in functions.items() if hasattr(function, "load")}

    def terms(self, frozen: PyTree, /, **offered: Any) -> Scalars:
        """The unweighted value of each term that is on.

        Args:
            frozen: What `load` gave.
            offered: The inputs that terms may take, and the method's own terms. One of the latter that is
                None does not apply to this run, and is left out.
        """
        values = {}
        for name, term in self.items():
            if not term.weight:
                continue
            for wanted in term.arguments or [name]:
                require(
                    wanted in offered and (offered[wanted] is not None or term.function is None),
                    f"the loss term {name} needs {wanted if term.function else 'a function'}; this method "
                    f"offers {', '.join(key for key, x in offered.items() if x is not None)}",
                )
            arguments = [offered[wanted] for wanted in term.arguments or [name]]
            if hasattr(term.function, "load"):
                arguments.insert(0, (frozen or {}).get(name))
            value = term.function(*arguments) if term.function else arguments[0]
            require(value is not None or not term.function, f"the loss term {name} returns nothing")
            if value is not None:
                values[name] = replicas.mean(jnp.asarray(value))
        return values

    def total(self, terms: Scalars) -> jax.Array:
        """The weighted sum of these terms' values."""
        require(terms, "the loss has no term with a weight above zero")
        return sum((self[name].weight * value for name, value in terms.items()), jnp.zeros(()))


_LOGGED = ("loss", "step", "stage", "learning_rate")
"""Names that a row of metrics has already."""


def _changed(name: str, term: Term, change: Any) -> Term:
    if isinstance(change, Term):
        return change
    with naming(name):
        return dataclasses.replace(term, **{"function" if callable(change) else "weight": change})
