"""Every architecture at two sizes and every scale, with its variants, and the gradients of one size.

It is too slow for the usual suite, so pytest runs it only when it is named.
"""

import pytest

from tests.esrgan import oracle

STEPPED, ANY = (1, 2, 3, 4, 8), (1, 2, 3, 4, 5, 8)
SIZES = [
    (oracle.span, ANY, {}),
    (oracle.span, ANY, {"width": 48, "norm": False}),
    (oracle.realplksr, ANY, {}),
    (oracle.realplksr, ANY, {"dim": 64, "n_blocks": 3, "dysample": True, "layer_norm": True}),
    (oracle.esrgan_plus, (1, 2, 4, 8), {}),
    (oracle.esrgan_plus, (1, 2, 4, 8), {"width": 64, "depth": 3}),
    (oracle.swinir, STEPPED, {}),
    (oracle.swinir, ANY, {"size": (60, 3, 3, 6), "mlp_ratio": 2, "upsampler": "pixelshuffledirect"}),
    (oracle.swinir, (2, 4, 8), {"upsampler": "nearest+conv", "resi_connection": "3conv"}),
    (oracle.hat, STEPPED, {}),
    (oracle.hat, STEPPED, {"size": (60, 1, 3, 6), "window_size": 16, "squeeze_factor": 30, "mlp_ratio": 2}),
    (oracle.drct, STEPPED, {}),
    (oracle.drct, STEPPED, {"size": (180, 1, 6, 6), "window_size": 16, "gc": 32}),
    (oracle.dat, STEPPED, {}),
    (
        oracle.dat,
        ANY,
        {
            "size": (60, 1, 6, 6),
            "split_size": (8, 32),
            "resi_connection": "3conv",
            "upsampler": "pixelshuffledirect",
        },
    ),
    (oracle.omnisr, ANY, {}),
    (oracle.omnisr, ANY, {"num_feat": 64, "res_num": 1, "block_num": 2, "window_size": 4}),
]
VARIANTS = [
    (oracle.span, 2, {"channels": 1, "norm": False}),
    (oracle.realplksr, 4, {"dysample": True}),
    (oracle.realplksr, 2, {"kernel_size": 13, "split_ratio": 0.5, "use_ea": False, "layer_norm": True}),
    (oracle.swinir, 1, {"upsampler": "", "in_chans": 1}),
    (oracle.swinir, 1, {"upsampler": "", "window_size": 7}),
    (oracle.hat, 2, {"overlap_ratio": 0.25, "in_chans": 1}),
    (oracle.drct, 2, {"img_size": 8}),
    (oracle.dat, 2, {"size": (96, 3, 2, 2), "split_size": (8, 16), "expansion_factor": 4, "in_chans": 1}),
    (oracle.omnisr, 2, {"pe": False, "channels": 1}),
]
BUILDERS = list(dict.fromkeys(build for build, *_ in SIZES))


def name(value):
    return ",".join(value) or "small" if isinstance(value, dict) else getattr(value, "__name__", None)


@pytest.mark.parametrize(
    ("build", "scale", "options"),
    [(build, scale, options) for build, scales, options in SIZES for scale in scales] + VARIANTS,
    ids=name,
)
def test_pixels(tmp_path, build, scale, options):
    oracle.check_pixels(build(scale, **options), tmp_path, size=(37, 21))


@pytest.mark.parametrize(
    ("build", "options"),
    [*((build, {}) for build in BUILDERS), (oracle.realplksr, {"dysample": True, "layer_norm": True})],
    ids=name,
)
def test_gradients(build, options):
    # With more pixels, some leaky ReLU has an input of about 1e-8, where the slope depends on the precision.
    size = (9, 11) if build is oracle.esrgan_plus else (19, 27)
    oracle.check_gradients(build(2, **options), size)


@pytest.mark.parametrize("build", BUILDERS, ids=name)
def test_a_picture_smaller_than_a_window(build):
    oracle.check_tiny_picture(build(2))
