"""Frozen batch normalisation as part of the convolution before it."""

import numpy as np

from ganjax.types import Params


def fold_batch_norm(state: dict[str, np.ndarray], layer: str, norm: str, epsilon: float = 1e-5) -> Params:
    """The kernel and bias that do the work of two layers of a PyTorch state dict."""
    gain = state[f"{norm}.weight"] / np.sqrt(state[f"{norm}.running_var"] + epsilon)
    bias = state[f"{norm}.bias"] - gain * state[f"{norm}.running_mean"]
    return {"kernel": state[f"{layer}.weight"] * gain, "bias": bias}
