"""Penalties on a network's weights, and on a discriminator's gradient with respect to its inputs."""

from collections.abc import Callable

import jax
import jax.numpy as jnp

from ganjax.nn.replicas import mean
from ganjax.types import Params


def l2(params: Params) -> jax.Array:
    """Half the sum of squares of every kernel, so that its gradient is the kernel. Biases are left out."""
    squares = [jnp.square(leaf).sum() for leaf in jax.tree.leaves(params) if leaf.ndim > 1]
    return sum(squares, jnp.zeros(())) / 2


def gradient_penalty(score: Callable[..., jax.Array], *inputs: jax.Array) -> jax.Array:
    """The squared norm of the gradient of an example's score with respect to its inputs, on average.

    On real examples this is R1, and on generated ones R2 (Mescheder et al., 2018). An example's score must
    not depend on the others.

    >>> float(gradient_penalty(lambda x: 3 * x.sum(1), jnp.ones((5, 2))))
    18.0
    """
    gradients = jax.grad(lambda xs: score(*xs).sum())(inputs)
    return sum((mean(jnp.square(g).reshape(len(g), -1).sum(1)) for g in gradients), jnp.zeros(()))


def automatic_gamma(height: int, width: int, batch_size: int) -> float:
    """A weight for R1 and R2 that grows with the pixels and falls with the batch, as in Karras et al. (2020).

    Their constant, for StyleGAN2, is a hundredth of this one, which suits a joint discriminator.
    """
    return 0.02 * height * width / batch_size
