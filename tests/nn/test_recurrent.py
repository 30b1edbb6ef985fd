import jax
import numpy as np

from ganjax.nn import compute
from ganjax.nn.recurrent import BiGRU


def test_an_accelerators_single_loop_equals_a_cpus_two():
    rng, layer = np.random.default_rng(0), BiGRU(4)
    x = rng.normal(size=(5, 3, 2)).astype(np.float32)
    shapes = jax.eval_shape(layer.init, jax.random.key(0), x)
    params = jax.tree.map(lambda leaf: rng.normal(0, 0.5, leaf.shape).astype(np.float32), shapes)

    def on(platform):
        with compute.using(compute.Compute(platform, "float32")):
            return jax.jit(jax.value_and_grad(lambda *a: (layer.apply(*a) ** 3).sum(), (0, 1)))(params, x)

    for got, want in zip(jax.tree.leaves(on("gpu")), jax.tree.leaves(on("cpu")), strict=True):
        np.testing.assert_allclose(got, want, rtol=1e-4, atol=1e-5)
