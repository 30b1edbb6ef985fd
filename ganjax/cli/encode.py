from pathlib import Path

import tyro

import ganjax
from ganjax.cli.batch import finish


def encode(model: str, inputs: list[str], /, out: Path) -> int:
    """Writes a BiGAN's `codes` and `features` for each image, with their `names`, to an .npz file.

    Args:
        model: A run folder, a .safetensors file or hf://owner/repo/file.
        inputs: Images, folders, .npy or .npz stacks, or data sets such as tfds:NAME.
        out: The .npz file to write.
    """
    report = ganjax.bigan.encode_files(ganjax.load(model), inputs, out)
    return finish(report, [out])


def main(args: list[str]) -> int:
    return tyro.cli(encode, args=args, prog="ganjax encode")
