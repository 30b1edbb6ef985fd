"""Every architecture at two sizes and every scale, with its variants, its gradients and its training.

It is too slow for the usual suite, so pytest runs it only when it is named.
"""

import numpy as np
import pytest

import ganjax
from ganjax.esrgan import layouts
from ganjax.training import Adam
from tests.esrgan import oracle
from tests.support import logged, photo, tiny_esrgan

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


def test_swinir_after_a_pixel_unshuffle(tmp_path):
    network = oracle.swinir(4, start_unshuffle=2)
    network.conv_first = oracle.torch.nn.Sequential(oracle.torch.nn.Identity(), network.conv_first)
    assert oracle.check_pixels(network, tmp_path, size=(32, 48)).scale == 2  # spandrel takes no odd size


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


@pytest.fixture
def pictures(tmp_path):
    """Too few to hold any out, and small, so that a run's time goes to its steps."""
    np.save(tmp_path / "pictures.npy", photo(64, 64).reshape(2, 32, 64, 3)[:, :, :32])
    return tmp_path / "pictures.npy"


@pytest.mark.parametrize("build", BUILDERS, ids=name)
def test_it_learns_from_scratch(tmp_path, pictures, build):
    generator = oracle.both(build(2))[0].generator
    generator = generator.clone(remat=True) if hasattr(generator, "remat") else generator
    settings = {"psnr.generator": generator, "psnr.steps": 30, "gan.steps": 0, "psnr.optimizer": Adam(1e-3)}
    ganjax.fit(tiny_esrgan(data=pictures, batch_size=4, log_every=3, **settings), tmp_path / "run")
    losses = [row["loss"] for row in logged(tmp_path / "run") if "loss" in row]
    assert losses[-1] < 0.8 * losses[0]


@pytest.mark.parametrize("build", BUILDERS, ids=name)
def test_a_file_is_finetuned_blended_and_exported(tmp_path, pictures, build):
    oracle.torch.save(oracle.random_state(build(2)), tmp_path / "start.pth")
    settings = {"crop": 32, "batch_size": 4, "halvings": 1, "discriminator.width": 4, "network": "none"}
    recipe = ganjax.recipe(
        "esrgan-finetune",
        data=pictures,
        degradation="clean",
        init=tmp_path / "start.pth",
        steps=10,
        **settings,
    )
    ganjax.fit(recipe, tmp_path / "run")
    tuned, x = ganjax.load(tmp_path / "run"), oracle.noise(1, 19, 27, 3)
    layouts.save_for_pytorch(tuned.blend(0.5), tmp_path / "blend.safetensors")
    want = oracle.run(
        oracle.spandrel.ModelLoader().load_from_file(tmp_path / "blend.safetensors"), x
    ).detach()
    np.testing.assert_allclose(tuned.blend(0.5)(x), want, atol=1e-4)
    assert abs(tuned.blend(0)(x) - want.numpy()).max() > 2e-4
