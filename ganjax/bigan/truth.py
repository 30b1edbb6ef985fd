"""The true masks of defects, in a folder that is laid out as MVTec AD is."""

import dataclasses
from pathlib import Path
from typing import Self

import numpy as np

from ganjax.data.framing import conform
from ganjax.io import files, images
from ganjax.types import PathLike, listing, require


@dataclasses.dataclass(frozen=True)
class GroundTruth:
    paths: dict[str, Path]
    """By each image's name in its split."""

    @classmethod
    def find(cls, data: PathLike, names: list[str]) -> Self | None:
        """The masks of these images, if the data has a folder `ground_truth` or is the `test` beside one.

        That of `crack/a.jpg` is `ground_truth/crack/a_mask.png` or `a.png`, in any image format.
        """
        root = files.local(data).resolve()
        folder = (root.parent if root.name.lower() == "test" else root) / "ground_truth"
        if not folder.is_dir():
            return None
        present = {path.with_suffix(""): path for path in files.find(folder, images.SUFFIXES)}
        stems = {name: (folder / name).with_suffix("") for name in names}
        found = {name: present.get(Path(f"{stem}_mask")) or present.get(stem) for name, stem in stems.items()}
        missing = [name for name, path in found.items() if path is None]
        require(not missing, listing(f"{folder} has no mask for {len(missing)} image(s)", missing[:10]))
        return cls({name: path for name, path in found.items() if path})

    def read(self, name: str, shape: tuple[int, ...], size: tuple[int, int] | None) -> np.ndarray:
        """Whether each pixel is defective, for an image of this shape that was brought to `size`, if any."""
        values = images.read(self.paths[name]).colour.max(-1, keepdims=True)
        # Black and white may have soft edges, and small numbers are labels.
        mask = values > (values.max() / 2 if values.max() > 127 else 0)
        mask = conform(images.Picture(mask), size, 1, np.uint8)[..., 0] > 127
        require(
            mask.shape == shape,
            f"{self.paths[name]} is {mask.shape[1]}x{mask.shape[0]}, but its image is {shape[1]}x{shape[0]}",
        )
        return mask
