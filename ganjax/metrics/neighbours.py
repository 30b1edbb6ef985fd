"""Nearest neighbours among feature vectors, in blocks, so that memory does not grow with the pairs."""

import functools
from collections.abc import Iterator

import jax
import jax.numpy as jnp
import numpy as np

BLOCK_PAIRS = 1 << 24


def squared_distances(queries: jax.Array, bank: jax.Array) -> jax.Array:
    """(queries, bank) squared Euclidean distances between rows. They are most exact for centred features."""
    products = jnp.matmul(queries, bank.T, precision="highest")
    return jnp.maximum(jnp.square(queries).sum(1)[:, None] - 2 * products + jnp.square(bank).sum(1), 0)


def nearest(queries: np.ndarray, bank: np.ndarray, k: int = 1) -> tuple[np.ndarray, np.ndarray]:
    """The distance from each query to its k-th nearest row of `bank`, and that row's number.

    >>> nearest(np.array([[0.0], [9.0]]), np.array([[1.0], [7.0]]))
    (array([1., 2.], dtype=float32), array([0, 1], dtype=int32))
    """
    found = jax.device_get([_kth(block, rows, k) for block, rows in _blocks(queries, bank)])
    distances, indices = (np.concatenate(parts)[: len(queries)] for parts in zip(*found, strict=True))
    return distances, indices


def within(queries: np.ndarray, bank: np.ndarray, radii: np.ndarray) -> np.ndarray:
    """Whether each query lies in any of the balls of these radii about the rows of `bank`."""
    return np.concatenate([_within(block, rows, radii) for block, rows in _blocks(queries, bank)])[
        : len(queries)
    ]


def nearest_other(rows: np.ndarray) -> np.ndarray:
    """For each row, the number of the nearest other one."""
    first, second = nearest(rows, rows)[1], nearest(rows, rows, 2)[1]
    # A duplicate can come before the row itself.
    return np.where(first == np.arange(len(rows)), second, first)


def _blocks(queries: np.ndarray, bank: np.ndarray) -> Iterator[tuple[np.ndarray, jax.Array]]:
    """Equal blocks of queries, the last padded, each with the bank. Both are centred on the bank's mean."""
    centre = bank.mean(0, dtype=np.float64).astype(np.float32)
    rows = jnp.asarray(bank - centre, jnp.float32)
    size = min(max(BLOCK_PAIRS // len(bank), 1), len(queries))
    for start in range(0, len(queries), size):
        block = (queries[start : start + size] - centre).astype(np.float32)
        yield np.pad(block, ((0, size - len(block)), (0, 0))), rows


@functools.partial(jax.jit, static_argnums=2)
def _kth(queries: jax.Array, bank: jax.Array, k: int) -> tuple[jax.Array, jax.Array]:
    indices = jax.lax.top_k(-squared_distances(queries, bank), k)[1][:, -1]
    return jnp.linalg.norm(queries - bank[indices], axis=1), indices


@jax.jit
def _within(queries: jax.Array, bank: jax.Array, radii: jax.Array) -> jax.Array:
    return (squared_distances(queries, bank) <= radii**2).any(1)
