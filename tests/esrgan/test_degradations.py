import io

import jax
import jax.numpy as jnp
import numpy as np
import pytest
from PIL import Image
from scipy import ndimage

import ganjax
from ganjax import catalog
from ganjax.esrgan import Degradation, degradations, filters, jpeg
from ganjax.esrgan.degradations import Photo
from ganjax.esrgan.networks.discriminators import UNetDiscriminator
from ganjax.esrgan.pairs import Pair
from ganjax.nn.resize import shrink
from ganjax.training import Network
from tests.support import photo

X = photo(64, 64) / np.float32(255)


@pytest.mark.parametrize("quality", [30, 75])
def test_jpeg_does_what_libjpeg_does(quality):
    Image.fromarray(photo(64, 64)).save(file := io.BytesIO(), "JPEG", quality=quality)
    want = np.asarray(Image.open(file)) / 255
    assert np.abs(jax.jit(jpeg.compress)(X, quality) - want).mean() < 0.3 * np.abs(X - want).mean()


def test_blur_matches_scipy():
    kernel = filters.truncate(filters.gaussian(jnp.array([2.0, 1.0]), 0.0, 1.0, False), 10)
    want = ndimage.gaussian_filter(X, (1, 2, 0), mode="mirror", radius=10)
    np.testing.assert_allclose(jax.jit(filters.blur)(X, kernel), want, atol=1e-5)


def test_sinc_passes_only_what_is_below_its_cutoff():
    response = np.abs(np.fft.rfft2(filters.truncate(filters.sinc(np.pi / 2), 10), (64, 64)))[0]
    np.testing.assert_allclose(response[:12], 1, atol=0.2)
    np.testing.assert_allclose(response[20:], 0, atol=0.1)


@pytest.mark.parametrize(
    ("mode", "size", "name"), [(0, 12, "area"), (1, 19, "bilinear"), (1, 60, "bilinear")]
)
def test_a_traced_resize_matches_pytorch(mode, size, name):
    torch = pytest.importorskip("torch")
    want = torch.nn.functional.interpolate(torch.tensor(X[:48, :48]).permute(2, 0, 1)[None], size, mode=name)
    got = jax.jit(filters.resize, static_argnums=3)(X, 48, size, 64, mode)[:size, :size]
    np.testing.assert_allclose(got, want[0].permute(1, 2, 0), atol=1e-5)


def test_degraded_pictures_vary_and_stay_aligned():
    keys = jax.random.split(jax.random.key(0), 128)
    small = np.asarray(jax.jit(jax.vmap(lambda key: Degradation()(key, X, 2)))(keys))
    clean = shrink(X, 2)
    errors = np.abs(small - clean).mean((1, 2, 3))
    assert 0.005 < errors.min() < errors.max() / 2 < 0.1
    shifts = [(y, x) for y in (-1, 0, 1) for x in (-1, 0, 1)]
    assert min(
        shifts, key=lambda s: np.abs(np.roll(small.mean(0), s, (0, 1)) - clean)[2:-2, 2:-2].mean()
    ) == (0, 0)


def pillow(pixels, size, name):
    return np.asarray(Image.fromarray(pixels).resize(size, Image.Resampling[name]))


@pytest.mark.parametrize(("mode", "name"), list(enumerate(["BOX", "BILINEAR", "BICUBIC", "LANCZOS"])))
def test_shrinking_matches_pillow_after_scipys_blur(mode, name):
    shrunk = jax.jit(filters.shrink, static_argnums=1)
    np.testing.assert_allclose(shrunk(X, 4, mode, 0.0)[..., 0], pillow(X[..., 0], (16, 16), name), atol=1e-5)
    want = pillow(ndimage.gaussian_filter(X[..., 0], 2.0), (16, 16), name)
    np.testing.assert_allclose(shrunk(X, 4, mode, 0.5)[4:-4, 4:-4, 0], want[4:-4, 4:-4], atol=1e-3)


def test_a_share_of_photos_stays_clean_and_the_rest_vary():
    damage = Photo(clean_chance=0.3, filter_odds=(0, 0, 0, 1, 0, 0), jpeg_chance=1.0)
    small = jax.jit(jax.vmap(lambda key: damage(key, X, 2)))(jax.random.split(jax.random.key(0), 200))
    errors = np.abs(np.asarray(small) * 255 - pillow(photo(64, 64), (32, 32), "LANCZOS")).mean((1, 2, 3))
    assert np.mean(errors < 0.5) == pytest.approx(0.3, abs=0.08)
    assert 2 * errors[errors > 0.5].min() < errors.max() < 15


def test_whole_pictures_of_any_shape_are_degraded_without_seams_and_alike_each_time():
    high = np.tile(photo(40, 300), (1, 2, 1))
    lanczos = Photo(clean_chance=1.0, filter_odds=(0, 0, 0, 1, 0, 0))
    ((low, _),) = (pair.at(2) for pair in degradations.applied(lanczos, [Pair("wide", high)]))
    assert np.abs(low - pillow(high, (300, 20), "LANCZOS").astype(int))[3:-3, 3:-3].max() <= 1

    def lows(seed, *checksums):
        found = [Pair("a", photo(), None, checksum) for checksum in checksums]
        return [pair.at(4)[0].tobytes() for pair in degradations.applied(Photo(), found, seed)]

    assert lows(0, 1, 2) == lows(0, 2, 1)[::-1]
    assert len({*lows(0, 1, 2), *lows(1, 1)}) == 3


@pytest.mark.parametrize("name", catalog.recipes(["esrgan"]))
def test_every_recipe_takes_a_degradation_by_name_with_its_ranges(name):
    def chosen(**settings):
        return {stage.method.degradation for stage in ganjax.recipe(name, **settings).stages}

    assert chosen(degradation="clean") == {None}
    assert chosen(degradation="real-esrgan") == {Degradation()}
    assert chosen(degradation="photo", jpeg_quality=(60, 90)) == {Photo(jpeg_quality=(60, 90))}
    with pytest.raises(ganjax.UserError, match="jpeg_quality must be a rising range within 1 to 100"):
        chosen(degradation="photo", jpeg_quality=(0, 90))


def test_spectral_norm_finds_the_largest_singular_value():
    network = Network.create(UNetDiscriminator(2), jax.random.key(0), X[None, :9, :9])
    step = jax.jit(lambda n: n.replace(variables=n(n.params, X[None, :9, :9])[1]))
    for _ in range(300):
        network = step(network)
    for name, state in network.variables["spectral"].items():
        matrix = np.reshape(network.params[name]["kernel"], (-1, len(state["vector"])))
        assert np.linalg.norm(matrix @ state["vector"]) == pytest.approx(np.linalg.norm(matrix, 2), rel=5e-3)
