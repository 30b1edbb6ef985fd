"""How a model of photos does on measurements and on photos, in each type that they may be stored in.

Usage: python experiments/photo_or_field.py SET5_HR_FOLDER
"""

import sys
from pathlib import Path

import numpy as np
from scipy import ndimage

import ganjax
from ganjax.io import images
from ganjax.metrics import fidelity
from ganjax.nn.resize import shrink


def main(folder: Path) -> None:
    model = ganjax.load("compact-x4")
    smooth = ndimage.gaussian_filter(np.random.default_rng(0).normal(size=(256, 256, 1)), (16, 16, 0))
    truth = 29_400 + 200 * (smooth - smooth.min()) / np.ptp(smooth)
    small = shrink(truth, 4)
    fields = {
        "uint16": (np.rint(small).astype(np.uint16), 1),
        "int16": (np.rint(small).astype(np.int16), 1),
        "floats in [0, 1]": (np.float32(small / 65535), 65535),
        "per cent": (np.float32(small / 655.35), 655.35),
    }
    for label, upscaler in {
        "alpha 1": model,
        "alpha 0": model.blend(0),
        "bicubic": ganjax.load("bicubic"),
    }.items():
        for name, (field, unit) in fields.items():
            error = ganjax.esrgan.upscale(upscaler, field).astype(float) * unit - truth
            print(f"field, {label}, {name}: RMSE {np.sqrt(np.mean(error**2)):.2f}")

    photos = [images.read(path).pixels for path in sorted(folder.glob("*.png"))]
    photos = [photo[: len(photo) // 4 * 4, : photo.shape[1] // 4 * 4] for photo in photos]
    forms = {  # the type, and the values of black and white
        "uint8": (np.uint8, 0, 255),
        "uint16": (np.uint16, 0, 65535),
        "12 bits in uint16": (np.uint16, 0, 4095),
        "float32": (np.float32, 0, 1),
        "uint16, a tenth of the contrast": (np.uint16, 30_000, 36_553),
    }
    for name, (dtype, black, white) in forms.items():
        scores = []
        for photo in photos:
            stored = shrink(photo, 4) / 255 * (white - black) + black
            stored = (stored if dtype == np.float32 else np.rint(stored)).astype(dtype)
            large = (ganjax.esrgan.upscale(model, stored).astype(float) - black) / (white - black) * 255
            error = (large.clip(0, 255) - photo)[4:-4, 4:-4]
            scores.append(fidelity.psnr(np.mean(error**2), 255))
        print(f"photos, {name}: RGB PSNR {np.mean(scores):.2f} dB")


if __name__ == "__main__":
    main(Path(sys.argv[1]))
