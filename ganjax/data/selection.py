"""Which of a data set's pictures a run uses, for what, and in what shape."""

import dataclasses
from typing import Any

import numpy as np

from ganjax.data import datasets
from ganjax.data.datasets import Split
from ganjax.data.framing import frame
from ganjax.data.images import Images
from ganjax.types import PathLike, UserError, naming, require, require_positive


@dataclasses.dataclass(frozen=True)
class Parts:
    train: Images
    validation: Images | None
    test: Images | None
    """Converted as it is read, so that a run which never scores it pays nothing."""
    fingerprint: str


@dataclasses.dataclass(frozen=True)
class Selection:
    size: tuple[int, int] | None = None
    """Pictures are scaled to cover this height and width, and cropped about their centre."""
    crop: tuple[int, int] | None = None
    """An example is then a random patch of this height and width."""
    channels: int | None = None
    """None for the pictures' own. 2 and 4 keep opacity."""
    classes: tuple[str, ...] | None = None
    """Keeps only these."""
    subset: int | None = None
    """Trains on only so many examples. Those held out are the same whatever it is."""
    validation: float = 0.04
    """The share held out, or from 1 up the number, if the data has no validation part of its own."""
    test: float = 0
    """Likewise."""
    split_seed: int = 0
    """Decides the splits and the subset, so that runs with different seeds are judged alike."""

    def __post_init__(self) -> None:
        require_positive(self, "channels", "subset")
        require(min((*(self.size or ()), *(self.crop or ()), 1)) > 0, "size and crop must be above zero")
        require(min(self.validation, self.test, self.split_seed) >= 0, "the splits must not be negative")

    def split(self, data: PathLike, validation: PathLike | None = None) -> Parts:
        """The data's three parts. `validation` names other data to serve as the second."""
        found = self._parts(data, own_validation=validation is not None)
        require("train" in found, f"{data} has no training part")
        if validation is not None:
            other = datasets.choose(datasets.open(validation), validation, datasets.FOR_VALIDATION)
            found["validation"] = self._of_classes(other, validation).relabel(found["train"].classes)
        train = self._frame(found["train"], data)
        like = dataclasses.replace(self, channels=train.shape[2])
        held_out, test = found.get("validation"), found.get("test")
        if held_out is not None:
            held_out = like._frame(held_out, validation or data, dtype=train.dtype)
            require(
                held_out.shape == train.shape,
                f"the validation pictures are {held_out.shape}, but the others {train.shape}; set --size",
            )
        if test is not None:
            test = like._frame(test, data, dtype=train.dtype, keep=False)
        used = [part for part in (train, held_out) if part is not None]
        return Parts(train, held_out, test, " ".join(f"{len(p)}-{p.fingerprint}" for p in used))

    def open(self, spec: PathLike, split: Split | None = None) -> Images:
        """One part, as `split` makes it. By default, the data's own test or validation part, or all of it."""
        if split is None:
            return self._frame(datasets.choose(datasets.open(spec), spec, datasets.FOR_SCORING), spec)
        return self._frame(datasets.choose(self._parts(spec), spec, (split,)), spec)

    def _parts(self, data: PathLike, *, own_validation: bool = False) -> dict[Split, Images]:
        found = {name: self._of_classes(part, data) for name, part in datasets.open(data).items()}
        if "train" not in found:
            return found
        pool = found["train"]
        order = np.random.default_rng(self.split_seed).permutation(len(pool))
        shares: dict[Split, float] = {
            "test": self.test,
            "validation": 0 if own_validation else self.validation,
        }
        for name, share in shares.items():
            if name not in found and (count := round(share if share >= 1 else share * len(pool))):
                found[name], order = pool.take(np.sort(order[:count])), order[count:]
        require(
            len(order) >= (self.subset or 1),
            f"{data} has {len(pool)} pictures, which leaves {len(order)} to train on"
            + (f", not the subset of {self.subset}" if self.subset else "; hold fewer out"),
        )
        return found | {"train": pool.take(np.sort(order[: self.subset]))}

    def _of_classes(self, found: Images, spec: PathLike) -> Images:
        if self.classes is None:
            return found
        if found.labels is None:
            raise UserError(f"{spec} has no labels to choose classes by")
        unknown = [name for name in self.classes if name not in found.classes]
        require(not unknown, f"{spec} has no class {', '.join(unknown)}; it has {', '.join(found.classes)}")
        chosen = found.take(np.isin(found.labels, [found.classes.index(name) for name in self.classes]))
        require(chosen, f"a part of {spec} has no pictures of {', '.join(self.classes)}")
        return chosen

    def _frame(self, found: Images, spec: PathLike, **options: Any) -> Images:
        with naming(spec):
            return frame(found, self.size, self.crop, self.channels, **options)
