from pathlib import Path
from typing import Any

import tyro

import ganjax
from ganjax.io import files
from ganjax.types import require


def sample(
    model: str,
    /,
    out: Path,
    count: int = 64,
    seed: int = 0,
    label: str | None = None,
    temperature: float | None = None,
    frames: int | None = None,
    codes: dict[str, int] | None = None,
    complete: Path | None = None,
) -> None:
    """Draws new pictures from a model.

    Args:
        model: A run folder, a .safetensors file or hf://owner/repo/file.
        out: A picture for a grid, a folder for a file each, an .npy file for the array, or for BiGAN a .gif
            file for walks through the codes.
        count: How many to draw.
        seed: The same seed gives the same pictures.
        label: The class or cluster to draw from, if the model has any.
        temperature: BiGAN and DistAug: below 1 is tamer, and 0 always takes the likeliest. 1 unless told.
        frames: The length of a .gif file, at 20 frames a second. 60 unless told.
        codes: DistAug: augmentations and their codes to draw under, such as `rotation 1 source 1`.
        complete: DistAug: a picture whose top half every sample keeps.
    """
    from ganjax.viz import samples

    out = out.expanduser()
    options: dict[str, Any] = {
        "label": label,
        "temperature": temperature,
        "codes": codes,
        "complete": complete,
    }
    if out.suffix.lower() == ".gif":
        require(
            codes is None and complete is None, "a .gif file is a BiGAN's walk, without codes or complete"
        )
        files.check_outputs([out])
        given = {name: value for name, value in (options | {"frames": frames}).items() if value is not None}
        samples.write_animation(out, ganjax.bigan.walk(ganjax.load(model), count, seed=seed, **given))
    else:
        require(frames is None, f"frames is for a .gif file, and {out} is not one")
        samples.check_destination(out, [complete] if complete else [])
        samples.write(out, ganjax.sample(ganjax.load(model), count, seed=seed, **options))
    print(out)


def main(args: list[str]) -> None:
    tyro.cli(sample, args=args, prog="ganjax sample")
