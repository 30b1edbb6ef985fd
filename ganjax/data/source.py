"""Sources of examples, and batches as a pure function of seed and step."""

import functools
import zlib
from collections.abc import Iterator
from typing import Protocol

import numpy as np

from ganjax.io.threads import prefetch
from ganjax.types import Batch


class Source(Protocol):
    """A data set with a length, whose examples can be read by index in any order."""

    @property
    def precise(self) -> bool:
        """Whether values have more than 8 bits, and so need float32 arithmetic."""

    def __len__(self) -> int: ...

    def read(self, indices: np.ndarray, seeds: np.ndarray) -> Batch:
        """Returns the examples at `indices` as named arrays, in their stored type.

        `seeds` holds a random uint64 for each example, with which to choose a crop or a frame.
        """


def batch_at(source: Source, seed: int, step: int, size: int, share: slice = slice(None)) -> Batch:
    """Returns the training batch of a step. Every epoch visits each example once, in a new order.

    Args:
        source: The examples.
        seed: The seed of the order and of the crops.
        step: The step, from 0.
        size: The batch size, over all hosts.
        share: The slice of the batch that this host reads.
    """
    epoch, place = divmod(step * size, len(source))
    runs = [_order(seed, epoch, len(source))[place : place + size]]
    while missing := size - sum(map(len, runs)):
        runs.append(_order(seed, epoch + len(runs), len(source))[:missing])
    return source.read(np.concatenate(runs)[share], np.random.PCG64([seed, 1, step]).random_raw(size)[share])


def every_example(source: Source, size: int) -> Iterator[tuple[Batch, int]]:
    """Yields each example once, in order, as pairs of a batch and the number of real examples in it.

    The last batch is padded to `size`. An example's seed, and so its crop, does not depend on `size`.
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
