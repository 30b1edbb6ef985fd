"""BiGAN: a generator and its inverse, for samples, codes and anomaly scores."""

import lazy_loader

# The names in __init__.pyi are imported on first use.
__getattr__, __dir__, __all__ = lazy_loader.attach_stub(__name__, __file__)
