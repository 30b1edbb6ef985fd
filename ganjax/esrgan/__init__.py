"""ESRGAN super-resolution."""

import lazy_loader

# The names in __init__.pyi are imported on first use, so that upscaling never loads optax or Orbax.
__getattr__, __dir__, __all__ = lazy_loader.attach_stub(__name__, __file__)
