"""Generative models on one functional JAX core."""

import lazy_loader

# The names in __init__.pyi are imported on first use, so that `ganjax --help` does not wait for JAX.
__getattr__, __dir__, __all__ = lazy_loader.attach_stub(__name__, __file__)
