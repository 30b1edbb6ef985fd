"""Losses that the systems share. Each is a mean over the whole batch, under `jit` and `pmap` alike."""
