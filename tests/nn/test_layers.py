import jax
import jax.numpy as jnp
import numpy as np
import pytest
from jax import lax

from ganjax.nn import compute, layers

PLATFORMS = [compute.Compute("cpu", "float32"), compute.Compute("tpu", "float32")]


def plain(x, kernel):
    return lax.conv_general_dilated(x, kernel, (1, 1), "SAME", dimension_numbers=("NHWC", "HWIO", "NHWC"))


def assert_same_function(ours, definition, *shapes):
    args = [np.random.default_rng(0).normal(size=shape).astype(np.float32) for shape in shapes]

    def with_gradients(function):
        def run(*args):
            y, pull = jax.vjp(function, *args)
            return function(*args), y, *pull(jnp.cos(jnp.arange(y.size).reshape(y.shape)))

        return jax.jit(run)(*args)

    for got, want in zip(with_gradients(ours), with_gradients(definition), strict=True):
        np.testing.assert_allclose(got, want, atol=2e-5 * np.abs(want).max())


@pytest.mark.parametrize("size", [(1, 1), (7, 5), (8, 3)])
def test_winograd_is_a_convolution(size):
    assert_same_function(layers.conv, plain, (2, *size, 64), (3, 3, 64, 32))


@pytest.mark.parametrize("how", PLATFORMS)
@pytest.mark.parametrize("scale", [2, 3])
def test_enlarging_conv_is_nearest_then_a_convolution(how, scale):
    with compute.using(how):
        assert_same_function(
            lambda x, k: layers.enlarging_conv(x, k, scale=scale),
            lambda x, k: plain(layers.nearest(x, scale), k),
            (2, 5, 3, 4),
            (3, 3, 4, 6),
        )


def test_a_change_of_precision_recompiles():
    conv, x, kernel = jax.jit(layers.conv), jnp.ones((1, 4, 4, 1)), jnp.ones((3, 3, 1, 1))
    assert conv(x, kernel).dtype == "float32"
    with compute.using(compute.Compute.choose("bfloat16")):
        assert conv(x, kernel).dtype == "bfloat16"


def test_deep_data_keeps_float32_on_accelerators(monkeypatch):
    monkeypatch.setattr(jax, "default_backend", lambda: "tpu")
    assert [compute.Compute.choose(precise_data=deep).dtype for deep in (False, True)] == [
        "bfloat16",
        "float32",
    ]
