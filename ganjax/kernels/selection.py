"""Whether the fused kernels run here. This module does not import Pallas, which is slow to load."""

import os

import jax

# A kernel that compiles can still be wrong on another chip or compiler, so only checked pairs are selected.
CHECKED_CARDS = ("H100",)
CHECKED_JAX = ("0.11",)


def capability() -> float | None:
    """The compute capability of this process's NVIDIA GPUs, or None without one."""
    device = jax.local_devices()[0]
    return float(device.compute_capability) if "cuda" in device.client.platform_version else None


def obstacle() -> str | None:
    """Why the fused kernels are not used in this process, or None when they are."""
    if os.environ.get("GANJAX_KERNELS") == "0":
        return "turned off by GANJAX_KERNELS=0"
    device = jax.local_devices()[0]
    if device.platform != "gpu":
        return f"they need an NVIDIA GPU, and JAX is running on {device.platform}"
    if not any(card in device.device_kind.split() for card in CHECKED_CARDS):
        return f"results are checked on {', '.join(CHECKED_CARDS)} only, and this is {device.device_kind}"
    if ".".join(jax.__version__.split(".")[:2]) not in CHECKED_JAX:
        return f"results are checked with JAX {', '.join(CHECKED_JAX)} only, and this is {jax.__version__}"
    return None
