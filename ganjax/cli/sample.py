from pathlib import Path

import tyro

import ganjax
from ganjax.types import require


def sample(
    model: str,
    /,
    out: Path,
    count: int = 64,
    seed: int = 0,
    label: str | None = None,
    temperature: float | None = None,
    codes: dict[str, int] | None = None,
    complete: Path | None = None,
) -> None:
    """Draws new pictures from a model, and writes them as a grid.

    Args:
        model: A run folder, a .safetensors file or hf://owner/repo/file.
        out: The picture to write.
        count: How many to draw.
        seed: The same seed gives the same pictures.
        label: The class or cluster to draw from, if the model has any.
        temperature: DistAug: below 1 is tamer, and 0 always takes the likeliest value. 1 unless told.
        codes: DistAug: augmentations and their codes to draw under, such as `rotation 1 source 1`.
        complete: DistAug: a picture whose top half every sample keeps.
    """
    import numpy as np

    from ganjax.io import images
    from ganjax.viz import grids

    require(complete is None or complete.resolve() != out.resolve(), f"{out} would overwrite the input")
    images.check_format(out, images.Picture(np.zeros((1, 1, 3), np.uint8)))
    options = {"label": label, "temperature": temperature, "codes": codes, "complete": complete}
    pictures = ganjax.sample(ganjax.load(model), count, seed=seed, **options)
    images.write(out, images.Picture(grids.sheet(pictures)))
    print(out)


def main(args: list[str]) -> None:
    tyro.cli(sample, args=args, prog="ganjax sample")
