"""A weighted mixture of several sources of examples."""

import dataclasses
import functools
from collections.abc import Mapping
from typing import Any

import numpy as np

from ganjax.data.source import Source
from ganjax.types import Batch, listing, require


@dataclasses.dataclass(frozen=True)
class Mixture:
    """Each example comes from a source drawn by its seed, and carries that source's index as `source`.

    The first source is the main one. It gives the length of an epoch, and any attribute not defined here.
    Labels are passed on only if all sources have the same classes.
    """

    sources: Mapping[str, Source]
    shares: tuple[float, ...]
    """The probability of each source but the main one, which has the rest."""

    def __post_init__(self) -> None:
        require(
            len(self.shares) == len(self.sources) - 1 and min(self.shares) > 0 and sum(self.shares) < 1,
            f"{len(self.sources) - 1} more source(s) need as many shares, above 0 and in all below 1",
        )
        forms = {}
        for name, source in self.sources.items():
            example = self._read(source, np.zeros(1, np.int64), np.zeros(1, np.uint64))
            forms[name] = ", ".join(f"{key} {x.dtype} {x.shape[1:]}" for key, x in sorted(example.items()))
        mismatch = [f"{name}: {form}" for name, form in forms.items()]
        require(len(set(forms.values())) == 1, listing("the sources' examples differ", mismatch))

    @property
    def main(self) -> Source:
        return next(iter(self.sources.values()))

    @functools.cached_property
    def classes(self) -> tuple[str, ...]:
        return getattr(self.main, "classes", ()) if self._alike else ()

    @functools.cached_property
    def _alike(self) -> bool:
        return len({getattr(source, "classes", None) for source in self.sources.values()}) == 1

    @functools.cached_property
    def _edges(self) -> np.ndarray:
        return np.cumsum([1 - sum(self.shares), *self.shares[:-1]])

    @property
    def labels(self) -> np.ndarray | None:
        return self.__getattr__("labels") if self.classes else None

    @property
    def precise(self) -> bool:
        return any(source.precise for source in self.sources.values())

    def __getattr__(self, name: str) -> Any:
        if name.startswith("_") or name == "sources":
            raise AttributeError(name)
        return getattr(self.main, name)

    def __len__(self) -> int:
        return len(self.main)

    def read(self, indices: np.ndarray, seeds: np.ndarray) -> Batch:
        # The seed's high half picks the source and its low half the row. Crops get it scrambled.
        chosen = np.searchsorted(self._edges, (seeds >> 32) / 2**32, side="right").astype(np.int32)
        scrambled = (seeds ^ seeds >> 31) * np.uint64(0x9E3779B97F4A7C15)
        batch = {"source": chosen}
        for i, source in enumerate(self.sources.values()):
            if (here := chosen == i).any():
                rows = (
                    ((seeds[here] & 0xFFFFFFFF) * len(source) >> 32).astype(np.int64) if i else indices[here]
                )
                for key, values in self._read(source, rows, scrambled[here]).items():
                    if key not in batch:
                        batch[key] = np.empty((len(indices), *values.shape[1:]), values.dtype)
                    batch[key][here] = values
        return batch

    def _read(self, source: Source, rows: np.ndarray, seeds: np.ndarray) -> Batch:
        batch = source.read(rows, seeds)
        return {key: values for key, values in batch.items() if key != "label" or self._alike}
