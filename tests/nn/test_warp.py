import jax
import numpy as np
import pytest

from ganjax.nn import warp

torch = pytest.importorskip("torch")


@pytest.mark.parametrize(("sides", "padding"), [((3, 4, 5), "zeros"), ((4, 6), "reflection")])
def test_sampling_matches_pytorch_with_its_gradients(sides, padding):
    rng = np.random.default_rng(0)
    x = rng.normal(size=(2, *sides, 3)).astype(np.float32)
    places = rng.uniform(-1.6, 1.6, (2, *[7] * len(sides), len(sides))).astype(np.float32)
    dy = rng.normal(size=(*places.shape[:-1], 3)).astype(np.float32)

    @jax.jit
    def both_passes(*inputs):
        y, backward = jax.vjp(lambda *a: warp.grid_sample(*a, reflect=padding == "reflection"), *inputs)
        return y, *backward(dy)

    a, b = (torch.tensor(array, requires_grad=True) for array in (x, places))
    y = torch.nn.functional.grid_sample(
        a.movedim(-1, 1), b, padding_mode=padding, align_corners=False
    ).movedim(1, -1)
    y.backward(torch.tensor(dy))
    for got, want in zip(both_passes(x, places), (y.detach(), a.grad, b.grad), strict=True):
        np.testing.assert_allclose(got, want, atol=2e-5)
