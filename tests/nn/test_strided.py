import jax
import numpy as np
import pytest

from ganjax.nn import compute, strided
from ganjax.nn.layers import small_conv

torch = pytest.importorskip("torch")
functional = torch.nn.functional
CASES = {
    "halving": (
        strided.halving_conv,
        5,
        lambda x, k: functional.conv2d(x, k.permute(3, 2, 0, 1), None, 2, 2),
    ),
    "doubling": (
        strided.doubling_conv,
        5,
        lambda x, k: functional.conv_transpose2d(x, k.permute(2, 3, 0, 1), None, 2, 2, 1),
    ),
    "small": (small_conv, 3, lambda x, k: functional.conv2d(x, k.permute(3, 2, 0, 1), None, 1, 1)),
}


@pytest.mark.parametrize("platform", ["cpu", "gpu"])
@pytest.mark.parametrize("name", CASES)
def test_values_and_two_orders_of_gradients_match_pytorch(name, platform):
    ours, size, theirs = CASES[name]
    random = np.random.default_rng(0)
    x, kernel = (
        random.normal(0, 0.3, shape).astype(np.float32)
        for shape in ((2, 5, 6, 2), (size, size, 2, 9 if name == "halving" else 3))
    )

    def steepness(kernel):
        slope = jax.grad(lambda x: jax.numpy.sin(ours(x, kernel)).sum())(x)
        return (slope**2).sum(), (ours(x, kernel), slope)

    with compute.using(compute.Compute(platform, "float32")):
        second, (y, first) = jax.jit(jax.grad(steepness, has_aux=True))(kernel)

    tx, tk = (torch.tensor(a, requires_grad=True) for a in (x, kernel))
    ty = theirs(tx.permute(0, 3, 1, 2), tk).permute(0, 2, 3, 1)
    (slope,) = torch.autograd.grad(ty.sin().sum(), tx, create_graph=True)
    slope.square().sum().backward()
    for got, want in ((y, ty), (first, slope), (second, tk.grad)):
        np.testing.assert_allclose(got, want.detach(), atol=2e-5 * want.abs().max().item())
