"""Sources of examples, and batches as a pure function of seed and step."""

import functools
import zlib
from collections.abc import Iterator
from typing import Protocol

import numpy as np

from ganjax.io.threads import prefetch
from ganjax.types import Batch


class Source(Protocol):
    """Examples by number."""

    @property
    def precise(self) -> bool:
        """Whether values have more than 8 bits, and so need float32 arithmetic."""

    def __len__(self) -> int: ...

    def read(self, indices: np.ndarray, seeds: np.ndarray) -> Batch:
        """The examples, in their stored type. Each has a random uint64, to choose a crop or a frame with."""


def batch_at(source: Source, seed: int, step: int, size: int, share: slice = slice(None)) -> Batch:
    """The batch for a step, or one host's share of it.

    Every epoch visits each example once, in an order of its own.
    """
    epoch, place = divmod(step * size, len(source))
    runs = [_order(seed, epoch, len(source))[place : place + size]]
    while missing := size - sum(map(len, runs)):
        runs.append(_order(seed, epoch + len(runs), len(source))[:missing])
    return source.read(np.concatenate(runs)[share], np.random.PCG64([seed, 1, step]).random_raw(size)[share])


def every_example(source: Source, size: int) -> Iterator[tuple[Batch, int]]:
    """Each example once, in order, in batches of one size, with the number in each that are not padding.

    An example's seed, and so its crop, does not depend on the size.
    """
    seeds = np.random.PCG64(0).random_raw(len(source))

    def read(start: int) -> tuple[Batch, int]:
        indices = np.minimum(np.arange(start, start + size), len(source) - 1)
        return source.read(indices, seeds[indices]), min(size, len(source) - start)

    return prefetch(read, range(0, len(source), size))


def digest(facts: object) -> str:
    """A checksum of some facts about data, for a fingerprint. They must print alike on every machine."""
    return f"{zlib.crc32(str(facts).encode()):08x}"


@functools.lru_cache(maxsize=2)
def _order(seed: int, epoch: int, count: int) -> np.ndarray:
    return np.random.default_rng([seed, 0, epoch]).permutation(count)
