import sys
from pathlib import Path

import tyro

import ganjax
from ganjax.types import listing


def encode(model: str, inputs: list[str], /, out: Path) -> int:
    """Writes a BiGAN's `codes` and `features` for each picture, with their `names`, to an .npz file.

    Args:
        model: A run folder, a .safetensors file or hf://owner/repo/file.
        inputs: Pictures, folders, .npy or .npz stacks, or data sets such as tfds:NAME.
        out: The .npz file to write.
    """
    report = ganjax.bigan.encode_files(ganjax.load(model), inputs, out)
    print(out)
    return finish(report.failed)


def finish(failed: list[str]) -> int:
    """Lists the failures, and returns the exit status."""
    if failed:
        print(listing(f"ganjax: {len(failed)} file(s) failed", failed), file=sys.stderr)
    return int(bool(failed))


def main(args: list[str]) -> int:
    return tyro.cli(encode, args=args, prog="ganjax encode")
