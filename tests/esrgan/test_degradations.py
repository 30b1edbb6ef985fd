import io

import jax
import jax.numpy as jnp
import numpy as np
import pytest
from PIL import Image
from scipy import ndimage

from ganjax.esrgan import Degradation, filters, jpeg
from ganjax.esrgan.networks.discriminators import UNetDiscriminator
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


def test_spectral_norm_finds_the_largest_singular_value():
    network = Network.create(UNetDiscriminator(2), jax.random.key(0), X[None, :9, :9])
    step = jax.jit(lambda n: n.replace(variables=n(n.params, X[None, :9, :9])[1]))
    for _ in range(300):
        network = step(network)
    for name, state in network.variables["spectral"].items():
        matrix = np.reshape(network.params[name]["kernel"], (-1, len(state["vector"])))
        assert np.linalg.norm(matrix @ state["vector"]) == pytest.approx(np.linalg.norm(matrix, 2), rel=5e-3)
