"""What NetCDF and GeoTIFF files have in common: named variables on one grid, at some times and levels."""

import abc
import dataclasses
from collections.abc import Iterable, Sequence
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np

from ganjax.types import import_extra, require


@dataclasses.dataclass(frozen=True)
class Variable:
    name: str
    units: str = ""
    standard_name: str = ""
    """As the CF conventions list it, such as eastward_wind."""


class Grid(NamedTuple):
    """The coordinates of the centres of a frame's rows and columns, in the file's units."""

    ys: np.ndarray
    xs: np.ndarray

    def coarser(self, scale: int) -> "Grid":
        """The grid of its whole blocks of `scale` by `scale` cells."""
        return Grid(*(x[: len(x) // scale * scale].reshape(-1, scale).mean(1) for x in self))


class Series(abc.ABC):
    """An open file. Each time and level is a frame, which is read only when it is asked for."""

    variables: tuple[Variable, ...]
    shape: tuple[int, int]
    """A frame's rows and columns."""
    dtype: np.dtype
    """A frame's type: float64 if the file stores that, and otherwise float32."""
    steps: tuple[int, int]
    """For rows and for columns, -1 if the file stores them from the south or from the east, and else 1."""
    wraps: bool
    """Whether the columns go once round the globe."""
    grid: Grid | None
    """Laid out as by `read`. None if the file has no coordinates along its rows and columns."""

    def __len__(self) -> int:
        return 1

    def label(self, index: int) -> str:
        """A frame's place in the file, such as `month=7 level=850`."""
        return ""

    def time(self, index: int) -> str | int:
        """A frame's date as text that sorts or, if the file has no dates, its time's place in the file."""
        return 0

    def read(self, index: int) -> np.ndarray:
        """(rows, columns, variables) in physical units, with north up and NaN in the holes."""
        values = self._read(index)[:: self.steps[0], :: self.steps[1]].astype(self.dtype)
        values[~(np.abs(values) < 9.9e36)] = np.nan  # NetCDF's own fill value, which needs no declaring
        return values

    def write(self, path: Path, frames: Iterable[np.ndarray], scale: int) -> None:
        """Writes a file like this one on a finer grid. The frames come in order, laid out as by `read`."""
        self._write(path, (frame[:: self.steps[0], :: self.steps[1]] for frame in frames), scale)

    @abc.abstractmethod
    def _read(self, index: int) -> np.ndarray: ...

    @abc.abstractmethod
    def _write(self, path: Path, frames: Iterable[np.ndarray], scale: int) -> None: ...


def choose(offered: Sequence[str], wanted: Sequence[str] | None) -> list[str]:
    """The wanted variables, or else all that a file has."""
    require(offered, "it has no variable on a grid")
    missing = [name for name in wanted or () if name not in offered]
    require(
        not missing,
        f"it has no variable {', '.join(missing)} on its grid; choose among {', '.join(offered)} "
        "with --variables",
    )
    require(len(set(wanted or ())) == len(wanted or ()), "--variables names one twice")
    return list(wanted or offered)


def library(name: str) -> Any:
    """One of the `fields` extra's modules."""
    return import_extra(name, "fields", "reading its grid and variables")
