"""The contract of `Architecture`, on networks from outside the package."""

import flax.linen as nn
import jax
import jax.numpy as jnp
import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

import ganjax
from ganjax.esrgan import RRDB, Compact, Upscaler, blending, layouts, tiling, upscale
from ganjax.esrgan.networks.generators import Architecture
from ganjax.nn.layers import Conv, nearest, pixel_shuffle
from tests.support import assert_same_bits, photo, random_model


class Pooling(nn.Module):
    """It declares nothing, and every pixel sees the whole picture."""

    scale: int = 2

    def __call__(self, x):
        return nearest(0.5 + 0.5 * (x - x.mean((1, 2), keepdims=True)), self.scale)


class Windows(Architecture):
    """A 5x5 convolution, and then the mean of each 4x4 window."""

    scale: int = 2
    width: int = 4
    receptive_radius = 5
    size_multiple = 4
    min_size = 6

    @nn.compact
    def forward(self, x):
        h = Conv(self.width, 5, name="wide")(x)
        h = nn.BatchNorm(True, name="norm")(h + nearest(nn.avg_pool(h, (4, 4), (4, 4)), 4))
        return pixel_shuffle(nn.Dense(x.shape[-1] * self.scale**2, name="last")(h), self.scale)

    @classmethod
    def detect(cls, state, scale):
        return (cls(2, len(state["head.0.bias"])), 3) if "head.0.bias" in state else None

    def key_map(self, layout):
        return {"wide": "head.0", "norm": "head.1"}


@pytest.fixture(scope="module")
def windows():
    variables = {
        "batch_stats": {"norm": {"mean": np.float32([0, 1, 0, -1]) / 9, "var": np.float32([1, 2, 3, 4])}}
    }
    return random_model(Windows()).replace(variables={"generator": variables})


@pytest.fixture
def shapes(monkeypatch):
    """The shapes that the network is run on."""
    seen, forward = [], tiling._forward
    monkeypatch.setattr(tiling, "_forward", lambda *args: seen.append(args[3].shape[1:3]) or forward(*args))
    return seen


def test_a_module_that_declares_nothing_runs_whole(shapes):
    model, picture = Upscaler(generator=Pooling()), np.tile(photo(8, 300), (1, 12, 1))
    picture[:, :1800] //= 4
    np.testing.assert_allclose(upscale(model, picture), 255 * model(picture[None])[0], atol=0.51)
    assert shapes == [picture.shape[:2]]


@pytest.mark.parametrize("dtype", [np.uint8, np.uint16])
def test_beyond_its_memory_it_runs_in_tiles_with_no_seam(shapes, monkeypatch, dtype):
    monkeypatch.setattr(tiling, "_pixels_that_fit", lambda model: 160**2)
    model, peak = Upscaler(generator=Pooling()), np.iinfo(dtype).max
    ramp = (np.indices((300, 410)).sum(0) / 710 * peak).astype(dtype)[..., None].repeat(3, -1)
    error = upscale(model, ramp) / peak - model(ramp[None])[0]
    assert len(shapes) > 4
    assert len(set(shapes)) == 1
    assert np.abs(error).max() > 25 / 255  # tiles do disagree
    steps = [np.abs(np.diff(error, axis=axis)).max() for axis in (0, 1)]
    assert max(steps) < (1 + 2 * (dtype == np.uint8)) / 255  # bytes are rounded again for each tile


def test_tiles_align_to_windows_and_give_the_whole_pictures_result(windows, shapes):
    for picture in (photo(70, 101) / np.float32(255), photo(2, 3) / np.float32(255)):
        np.testing.assert_allclose(
            upscale(windows, picture, tile=42, kind="photo"), windows(picture[None])[0], atol=1e-5
        )
    assert len(shapes) > 4
    assert len(set(shapes)) == 2


@given(st.integers(1, 400), st.integers(1, 20), st.integers(1, 60), st.integers(1, 4), st.booleans())
def test_bands_share_out_every_pixel_and_keep_away_from_cuts(length, halo, spare, zoom, fade):
    total, bands = (
        np.zeros(length * zoom),
        blending.bands(length, 2 * halo + spare, 2 * halo, zoom, fade=fade),
    )
    margin = halo * zoom // (1 + fade)
    for band in bands:
        assert len(band.read) == len(bands[0].read) <= 2 * halo + spare
        assert band.kept.start >= (band.read.start * zoom + margin if band.read.start else 0)
        assert band.kept.stop <= band.read.stop * zoom - margin * (band.read.stop < length)
        assert band.weight.min() > 0
        np.testing.assert_allclose(band.earlier, total[band.kept], atol=1e-6)
        total[band.kept] += band.weight
    np.testing.assert_allclose(total, 1, atol=1e-6)


@pytest.mark.parametrize("generator", [Compact(2, 8, 2), RRDB(2, 4, 4, 1, unshuffle=2)])
def test_no_output_sees_beyond_the_declared_radius(generator):
    model, side = random_model(generator), 2 * generator.receptive_radius + 9
    x = np.random.default_rng(0).random((1, side, 2, 3), np.float32)
    seen = np.flatnonzero(np.abs(jax.grad(lambda x: model(x)[0, side].sum())(x)).sum((0, 2, 3)))
    assert 0.8 <= np.abs(seen - side // 2).max() / generator.receptive_radius <= 1


def test_an_architecture_of_your_own_goes_to_pytorch_and_back(windows, tmp_path):
    torch = pytest.importorskip("torch")
    head = torch.nn.Sequential(torch.nn.Conv2d(3, 4, 5, padding=2), torch.nn.BatchNorm2d(4))
    theirs = torch.nn.ModuleDict({"head": head, "last": torch.nn.Linear(4, 12)}).eval()
    theirs.load_state_dict({key: torch.tensor(value) for key, value in layouts.to_pytorch(windows).items()})
    h = head[0](x := torch.rand(1, 3, 8, 12))
    h = head[1](h + torch.nn.functional.interpolate(torch.nn.functional.avg_pool2d(h, 4), scale_factor=4))
    want = torch.nn.functional.pixel_shuffle(theirs["last"](h.movedim(1, -1)).movedim(-1, 1), 2)
    np.testing.assert_allclose(windows(x.movedim(1, -1).numpy()), want.movedim(1, -1).detach(), atol=1e-5)

    torch.save({"params": theirs.state_dict()}, tmp_path / "m.pth")
    assert_same_bits(ganjax.load(tmp_path / "m.pth", classes=[Windows]).collections, windows.collections)
    with pytest.raises(ganjax.UserError, match=r"Pooling .* has no PyTorch layout"):
        layouts.to_pytorch(Upscaler(generator=Pooling()))


def test_a_recipe_takes_an_architecture_by_name():
    first, second = ganjax.recipe("esrgan", scale=2, generator="compact", depth=3).stages
    assert (first.method.generator, second.method.generator) == (Compact(2, depth=3), None)
    with pytest.raises(ganjax.UserError, match="rrdb, compact"):
        ganjax.recipe("esrgan", generator="edsr")


def test_blend_works_under_jit_and_grad():
    psnr, gan = (random_model(Compact(2, 4, 1), seed=seed) for seed in (0, 1))
    model, x = gan.replace(extras={"psnr": psnr.params["generator"]}), jnp.full((1, 4, 4, 3), 0.5)
    value, slope = jax.jit(jax.value_and_grad(lambda alpha: model.blend(alpha)(x).sum()))(0.3)
    before, at, after = (model.blend(alpha)(x).sum() for alpha in (0.299, 0.3, 0.301))
    np.testing.assert_allclose([value, slope], [at, (after - before) / 0.002], rtol=0.01)
