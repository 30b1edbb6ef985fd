"""Fuzzes a reader of untrusted files with atheris, which needs `pip install atheris`.

    python experiments/fuzz.py TARGET FOLDER -max_total_time=120

FOLDER holds the files to start from, and gains those that reach new code. A reader may return or raise
`UserError`. Anything else is a finding: another error, a crash, 20 seconds or 2 GB.
"""

import contextlib
import io
import sys
import tempfile
import zipfile
from pathlib import Path

import atheris

with atheris.instrument_imports(include=["ganjax", "pickletools"]):
    from ganjax.data import arrays
    from ganjax.io import cifar, tensors, tracks
    from ganjax.io.tracks import text  # noqa: F401 (so that it is instrumented)
    from ganjax.types import UserError


def _zipped(content: bytes) -> bytes:
    """A PyTorch archive around a pickle. Changing the archive itself would only break its checksums."""
    with zipfile.ZipFile(file := io.BytesIO(), "w") as archive:
        archive.writestr("model/data.pkl", content)
        for key in range(3):
            archive.writestr(f"model/data/{key}", bytes(96))
    return file.getvalue()


TARGETS = {
    "pickle": (".pth", _zipped, tensors.read),
    "weights": (".pth", bytes, tensors.read),
    "cifar": ("", bytes, cifar.read),
    "csv": (".csv", bytes, tracks.read),
    "hdf5": (".h5", bytes, tracks.read),  # in a child process, so without guidance
    "numpy": (".npy", bytes, lambda path: list(map(tracks.from_array, arrays.open(path).values()))),
}

if __name__ == "__main__":
    suffix, wrap, read = TARGETS[sys.argv.pop(1)]
    with tempfile.NamedTemporaryFile(suffix=suffix) as scratch:

        def attempt(content: bytes) -> None:
            Path(scratch.name).write_bytes(wrap(content))
            with contextlib.suppress(UserError):
                read(Path(scratch.name))

        atheris.Setup([*sys.argv, "-timeout=20", "-rss_limit_mb=2048", "-malloc_limit_mb=1000000"], attempt)
        atheris.Fuzz()
