"""A variational autoencoder with a Gaussian-mixture prior, which clusters what it encodes."""

import lazy_loader

# The names in __init__.pyi are imported on first use.
__getattr__, __dir__, __all__ = lazy_loader.attach_stub(__name__, __file__)
