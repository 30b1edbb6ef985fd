"""Generative models on one functional JAX core.

Names are imported on first use, so that `ganjax --help` does not wait for JAX.
"""

import importlib
from typing import TYPE_CHECKING, Any

from ganjax.types import UserError

if TYPE_CHECKING:
    from ganjax import esrgan, weights
    from ganjax.catalog import evaluate, fit, load, recipe

__all__ = ["UserError", "esrgan", "evaluate", "fit", "load", "recipe", "weights"]


def __getattr__(name: str) -> Any:
    if name in ("esrgan", "weights"):
        return importlib.import_module(f"ganjax.{name}")
    if name in __all__:
        return getattr(importlib.import_module("ganjax.catalog"), name)
    raise AttributeError(f"module 'ganjax' has no attribute {name!r}")
