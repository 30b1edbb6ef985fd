"""The generators, their fast paths, and the discriminators."""
