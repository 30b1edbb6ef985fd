"""Measures of quality, computed on the host."""
