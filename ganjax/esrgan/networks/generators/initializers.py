"""Initial parameters of 3x3 convolutions, alone or stacked for a scan."""

import math

import jax
import jax.numpy as jnp

from ganjax.types import Params

HE = 2.0
PYTORCH = 1 / 3
"""Variances of initial weights, times fan-in: He's, and that of PyTorch's default."""


def conv_params(key: jax.Array, inputs: int, outputs: int, variance: float = PYTORCH, *stack: int) -> Params:
    """A normal kernel (*stack, 3, 3, inputs, outputs), and a bias of zeros."""
    noise = jax.random.normal(key, (math.prod(stack) * 9 * inputs * outputs,))
    kernel = noise.reshape(*stack, 3, 3, inputs, outputs) * math.sqrt(variance / (9 * inputs))
    return {"kernel": kernel, "bias": jnp.zeros((*stack, outputs))}
