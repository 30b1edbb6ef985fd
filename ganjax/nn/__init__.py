"""Layers, resampling and execution settings that the systems share."""
