"""Attention over many keys. `tests/nn/test_fast_paths.py` holds the blocked path to the definition."""

import jax
import jax.extend
import jax.numpy as jnp
import numpy as np
import pytest

from ganjax.distaug import fast
from ganjax.distaug.attention import attend
from ganjax.nn import compute
from ganjax.nn.compute import Compute
from tests.kernels.support import error

A100 = Compute("gpu", "bfloat16", capability=8.0)
PATTERNS = [("dense", 264, 8), ("local", 520, 260), ("strided", 520, 2)]


def results(how, pattern, length, stride):
    """The output and the gradients, of inputs that bfloat16 holds exactly."""
    rng = np.random.default_rng(0)
    *qkv, dy = (
        rng.normal(size=(1, length, 2, w)).astype(jnp.bfloat16).astype(how.dtype) for w in (3, 3, 9, 9)
    )

    def run(*qkv):
        y, backward = jax.vjp(lambda *qkv: attend(*qkv, pattern, stride), *qkv)
        return y, *backward(dy)

    with compute.using(how):
        return compute.once(run, *qkv)


def assert_is_the_definition(how, *case):
    wanted = results(Compute(how.platform, "float32", fast_paths=False), *case)
    assert max(map(error, results(how, *case), wanted)) < 0.01


@pytest.mark.parametrize("pattern", ["dense", "local", "strided"])
def test_no_array_of_the_gradient_grows_faster_than_the_length(pattern):
    def sizes(jaxpr):
        yield from (v.aval.size for equation in jaxpr.eqns for v in equation.outvars)
        for inner in jax.extend.core.subjaxprs(jaxpr):
            yield from sizes(inner)

    def largest(length):
        x = jax.ShapeDtypeStruct((1, length, 1, 8), np.float32)
        return max(sizes(jax.make_jaxpr(jax.grad(lambda x: attend(x, x, x, pattern, 16).sum()))(x).jaxpr))

    assert largest(1 << 15) <= 4 * largest(1 << 13)


def test_blocks_keep_their_accuracy_in_bfloat16():
    assert_is_the_definition(Compute("tpu", "bfloat16"), *PATTERNS[0])


@pytest.mark.parametrize("case", PATTERNS)
def test_cudnn_is_asked_for_the_definition(case, monkeypatch):
    asked, real = [], jax.nn.dot_product_attention

    def by_xla(q, k, v, implementation, **options):
        asked.append((implementation, q.shape[-1]))
        return real(*(x.astype(jnp.float32) for x in (q, k, v)), **options).astype(q.dtype)

    monkeypatch.setattr(jax.nn, "dot_product_attention", by_xla)
    assert_is_the_definition(A100, *case)
    assert asked == [("cudnn", 16)]


@pytest.mark.parametrize(
    ("how", "length", "width"),
    [
        (A100, 256, 8),
        (A100, 512, 136),
        (Compute("gpu", "float32", capability=8.0), 512, 8),
        (Compute("gpu", "bfloat16", capability=7.5), 512, 8),
        (Compute("tpu", "bfloat16"), 512, 8),
    ],
)
def test_cudnn_declines_what_it_cannot_do_or_would_not_help(how, length, width):
    x = np.zeros((1, length, 1, width), how.dtype)
    assert fast.cudnn(how, x, x, x, "dense", 8) is None


@pytest.mark.gpu
@pytest.mark.parametrize("case", PATTERNS)
def test_a_gpu_computes_the_definition(case):
    assert_is_the_definition(Compute.choose("bfloat16"), *case)
