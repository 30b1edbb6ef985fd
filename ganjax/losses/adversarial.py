"""Adversarial losses on logits.

Each is the cost of ranking `favoured` above `other`. A discriminator favours real examples; a generator
calls the same function with the arguments swapped.
"""

import flax.linen as nn
import jax

from ganjax.nn.replicas import mean


def logistic(favoured: jax.Array, other: jax.Array) -> jax.Array:
    """Cross-entropy of calling `favoured` real and `other` fake (Goodfellow et al., 2014)."""
    return mean(nn.softplus(-favoured)) + mean(nn.softplus(other))


def relativistic_average(favoured: jax.Array, other: jax.Array) -> jax.Array:
    """Logistic loss for ranking `favoured` above the mean of `other` (Jolicoeur-Martineau, 2018)."""
    return logistic(favoured - mean(other), other - mean(favoured)) / 2
