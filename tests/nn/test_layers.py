"""The plain definitions against PyTorch. `test_fast_paths.py` holds the fast paths to them."""

import jax
import jax.numpy as jnp
import numpy as np
import pytest

from ganjax.nn import compute, layers


@pytest.mark.parametrize(
    ("shape", "kernel", "options"),
    [
        ((2, 9, 4), (3, 4, 5), {"stride": 2, "padding": 1}),
        ((2, 7, 6, 4), (5, 3, 2, 6), {"padding": (2, 0), "groups": 2}),
        ((2, 7, 6, 2), (4, 4, 2, 3), {"stride": 2, "padding": 1}),
        ((1, 3, 4, 5, 2), (3, 3, 3, 2, 3), {"padding": 1}),
    ],
)
def test_conv_is_pytorchs(shape, kernel, options):
    torch = pytest.importorskip("torch")
    x, kernel, bias = (torch.randn(size) for size in (shape, kernel, kernel[-1:]))
    theirs = getattr(torch.nn.functional, f"conv{x.ndim - 2}d")
    want = theirs(x.movedim(-1, 1), kernel.movedim((-1, -2), (0, 1)), bias, **options).movedim(1, -1)
    with compute.reference():
        got = layers.conv(x.numpy(), kernel.numpy(), bias.numpy(), **options)
    np.testing.assert_allclose(got, want, atol=1e-4)


@pytest.mark.parametrize(("size", "stride", "extra"), [(5, 2, 1), (4, 2, 0), (3, 3, 2)])
def test_conv_transpose_is_pytorchs(size, stride, extra):
    torch = pytest.importorskip("torch")
    x, kernel = torch.randn(2, 5, 6, 2), torch.randn(size, size, 2, 3)
    want = torch.nn.functional.conv_transpose2d(
        x.movedim(-1, 1), kernel.permute(2, 3, 0, 1), None, stride, (size - 1) // 2, extra
    )
    with compute.reference():
        got = layers.conv_transpose(x.numpy(), kernel.numpy(), stride=stride)
    np.testing.assert_allclose(got, want.movedim(1, -1), atol=1e-4)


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
