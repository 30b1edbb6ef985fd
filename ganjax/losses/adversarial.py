"""Adversarial losses on logits.

Each is the cost of ranking `favoured` above `other`. A discriminator favours real examples; a generator
calls the same function with the arguments swapped. Both are logits of one shape, and the result is a scalar.
"""

from collections.abc import Callable

import flax.linen as nn
import jax

from ganjax.nn.replicas import mean


def logistic(favoured: jax.Array, other: jax.Array) -> jax.Array:
    """Cross-entropy of calling `favoured` real and `other` fake (Goodfellow et al., 2014).

    L = E[softplus(-favoured)] + E[softplus(other)]
    """
    return mean(nn.softplus(-favoured)) + mean(nn.softplus(other))


def hinge(favoured: jax.Array, other: jax.Array) -> jax.Array:
    """Asks for `favoured` above 1 and `other` below -1 (Lim and Ye, 2017). A generator uses `linear`.

    L = E[max(0, 1 - favoured)] + E[max(0, 1 + other)]
    """
    return mean(nn.relu(1 - favoured)) + mean(nn.relu(1 + other))


def linear(favoured: jax.Array, other: jax.Array) -> jax.Array:
    """The mean of `other` minus the mean of `favoured`: the generator's side of the hinge loss."""
    return mean(other) - mean(favoured)


def least_squares(favoured: jax.Array, other: jax.Array) -> jax.Array:
    """Half the squared distance of `favoured` from 1, and of `other` from 0 (Mao et al., 2017)."""
    return (mean((favoured - 1) ** 2) + mean(other**2)) / 2


def relativistic(favoured: jax.Array, other: jax.Array) -> jax.Array:
    """Logistic loss for ranking each of `favoured` above its partner (Jolicoeur-Martineau, 2018).

    L = E[softplus(other - favoured)]
    """
    return mean(nn.softplus(other - favoured))


def relativistic_average(favoured: jax.Array, other: jax.Array) -> jax.Array:
    """Logistic loss for ranking `favoured` above the mean of `other` (Jolicoeur-Martineau, 2018).

    L = (E[softplus(E[other] - favoured)] + E[softplus(other - E[favoured])]) / 2
    """
    return logistic(favoured - mean(other), other - mean(favoured)) / 2


Loss = Callable[[jax.Array, jax.Array], jax.Array]
GAMES: dict[str, tuple[Loss, Loss]] = {
    "logistic": (logistic, logistic),
    "hinge": (hinge, linear),
    "least_squares": (least_squares, least_squares),
    "relativistic": (relativistic, relativistic),
    "relativistic_average": (relativistic_average, relativistic_average),
}
"""The discriminator's loss and the generator's, by the name of the GAN objective."""
