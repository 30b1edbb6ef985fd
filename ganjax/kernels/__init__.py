"""Pallas Mosaic GPU kernels. Only `selection` is cheap to import."""
