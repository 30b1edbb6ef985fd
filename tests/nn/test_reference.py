"""Under `compute.reference`, every network goes through every transformation of JAX."""

from functools import partial

import jax
import jax.numpy as jnp
import numpy as np
import pytest

from ganjax import bigan, esrgan, facevid, gmvae
from ganjax.backbones import resnet, vgg
from ganjax.bigan.networks.given import Given
from ganjax.distaug import Transformer
from ganjax.distaug.networks import Context, Layout
from ganjax.gmvae.inputs import Inputs
from ganjax.nn import compute
from tests.facevid.support import TINY
from tests.support import random_model


def run(module, *inputs, training=()):
    """The module's output, with zeros for its variables."""
    shapes = jax.eval_shape(module.init, jax.random.key(0), *inputs)
    variables = jax.tree.map(lambda leaf: np.zeros(leaf.shape, leaf.dtype), shapes)
    return module.apply(variables, *inputs, mutable=training)[0]


def bidirectional(generator, encoder, discriminator, x):
    given = Given((16, 16, 3), 4, jnp.zeros((x.shape[0], 0)))
    z, _ = run(encoder, x, given)
    return run(discriminator, run(generator, z, given), z, given)[0]


def autoencoder(architecture, x):
    modules = gmvae.Autoencoder(architecture, 2, 4).modules(Inputs((6, 3)))
    return run(modules["decoder"], run(modules["encoder"], x)[0], x)


def transformer(x):
    places = jnp.broadcast_to(jnp.arange(12), x.shape)
    network = Transformer(8, 3, cycle=("strided", "local", "dense"))
    context = Context(Layout((2, 2, 3)), places, {})
    variables = jax.eval_shape(network.init, jax.random.key(0), places, context)
    return network.apply(jax.tree.map(lambda leaf: jnp.full(leaf.shape, x.sum()), variables), places, context)


def animation(x):
    points = TINY.geometry.place(run(TINY.canonical, x, TINY.geometry), run(TINY.estimator, x, TINY.geometry))
    picture, _ = run(TINY.generator, x, points, -points, TINY.geometry)
    return run(facevid.Discriminator(2, 1), picture)[0][-1]


def backbones(x):
    layer = {"kernel": np.zeros((3, 3, 3, 3), np.float32), "bias": np.zeros(3, np.float32)}
    x = vgg.features({"levels": [[layer]] * 2}, x)[-1]
    return resnet.features({"stem": layer, "stages": [[{"layers": [layer] * 2, "shortcut": None}]]}, x)[-1]


NETWORKS = {
    "rrdb": (partial(run, esrgan.RRDB(2, 4, 4, 1, unshuffle=2)), "n, 2*h, 2*w, 3"),
    "compact": (partial(run, esrgan.Compact(3, 4, 2, remat=True)), "n, h, w, 3"),
    "vgg discriminator": (
        partial(run, esrgan.VGGDiscriminator(2, 1), training="batch_stats"),
        "n, 16, 16, 3",
    ),
    "u-net discriminator": (partial(run, esrgan.UNetDiscriminator(2), training="spectral"), "n, 16, 16, 3"),
    "reference bigan": (
        partial(
            bidirectional,
            bigan.ReferenceGenerator(2),
            bigan.ReferenceEncoder(2),
            bigan.ReferenceDiscriminator(2),
        ),
        "n, 16, 16, 3",
    ),
    "residual bigan": (
        partial(
            bidirectional,
            bigan.ResidualGenerator(2),
            bigan.ResidualEncoder(2),
            bigan.ResidualDiscriminator(2),
        ),
        "n, 16, 16, 3",
    ),
    **{f"{name} vae": (partial(autoencoder, name), "n, 6, 3") for name in ("conv", "recurrent", "dense")},
    "transformer": (transformer, "n, 12"),
    "face-vid2vid": (animation, "n, 16, 16, 3"),
    "backbones": (backbones, "n, 16, 16, 3"),
}


@pytest.mark.parametrize("name", NETWORKS)
def test_every_network_can_be_transformed_and_exported(name):
    function, spec = NETWORKS[name]
    function, shape = jax.jit(function), jax.export.symbolic_shape(spec)
    x = np.zeros([size if isinstance(size, int) else 2 for size in shape], np.float32)

    def hessian_vector_product(v):
        return jax.jvp(jax.grad(lambda x: (function(x) ** 2).sum()), (x,), (v,))[1]

    with compute.reference():
        assert "custom_vjp" not in str(jax.make_jaxpr(function)(x))
        assert jax.eval_shape(jax.vmap(hessian_vector_product), np.stack([x] * 3)).shape == (3, *x.shape)
        exported = jax.export.export(function)(jax.ShapeDtypeStruct(shape, np.float32))
    assert exported.out_avals[0].shape[0] == shape[0]


def test_an_exported_model_and_its_jvp_agree_with_the_fast_paths():
    model = random_model(esrgan.RRDB(2, 4, 4, 1))
    x, v = np.random.default_rng(0).random((2, 1, 5, 7, 3), np.float32)
    with compute.reference():
        spec = jax.ShapeDtypeStruct(jax.export.symbolic_shape("n, h, w, 3"), np.float32)
        exported = jax.export.export(jax.jit(model.__call__))(spec)
        _, slope = jax.jvp(lambda x: model(x).sum(), (x,), (v,))
    np.testing.assert_allclose(exported.call(x), model(x), atol=1e-5)

    def total(x):
        with compute.using(compute.Compute("gpu", "float32")):  # as a model of fields does on an accelerator
            return model(x).sum()

    with compute.using(compute.Compute("gpu", "bfloat16")):
        np.testing.assert_allclose((jax.grad(total)(x) * v).sum(), slope, rtol=1e-4)


def test_a_choice_of_precision_inside_the_reference_keeps_the_fast_paths_off():
    with compute.reference():
        assert not compute.Compute.choose("bfloat16").fast_paths
    assert compute.Compute.choose("bfloat16").fast_paths
