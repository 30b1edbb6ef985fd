import collections

import jax
import jax.numpy as jnp
import numpy as np
import optax
import pytest
from hypothesis import given
from hypothesis import strategies as st

import ganjax
from ganjax import weights
from ganjax.esrgan import RRDB, Compact
from tests.support import assert_same_bits, photo, random_model

SHAPES = st.recursive(
    st.builds(np.zeros, st.lists(st.integers(1, 3), max_size=2)),
    lambda inner: (
        st.dictionaries(st.sampled_from("abc"), inner, min_size=1) | st.lists(inner, min_size=1, max_size=3)
    ),
    max_leaves=8,
).map(lambda tree: {"root": tree})


def filled(tree, seed):
    rng = np.random.default_rng(seed)
    return jax.tree.map(lambda leaf: rng.normal(size=leaf.shape).astype(np.float32), tree)


def assert_close(a, b):
    jax.tree.map(lambda x, y: np.testing.assert_allclose(x, y, atol=1e-5), a, b)


@given(SHAPES, st.floats(-1, 2))
def test_interpolation_averaging_and_task_arithmetic_agree(shapes, alpha):
    a, b = filled(shapes, 0), filled(shapes, 1)
    assert_same_bits(weights.interpolate(a, b, 0), a)
    assert_same_bits(weights.interpolate(a, b, 1), b)
    blend = weights.interpolate(a, b, alpha)
    assert_close(blend, weights.add(a, weights.difference(b, a), scale=alpha))
    assert_close(blend, weights.average([a, b], [1 - alpha, alpha]))
    assert_same_bits(a, filled(shapes, 0))


@given(SHAPES, st.data())
def test_graft_select_mask_and_patterned_alpha_agree(shapes, draws):
    a, b = filled(shapes, 0), filled(shapes, 1)
    pattern = draws.draw(st.sampled_from(list(weights.flatten(a))))
    want = jax.tree.map(lambda chosen, x, y: y if chosen else x, weights.mask(a, pattern), a, b)
    assert_same_bits(weights.graft(a, b, pattern), want)
    assert_same_bits(weights.graft(a, weights.select(b, pattern)), want)
    assert_same_bits(weights.interpolate(a, b, {pattern: 1}), want)


def test_leaves_pair_by_name_and_keep_their_types():
    a = collections.OrderedDict(x=jnp.ones(2, jnp.bfloat16), y=np.float16([4]), count=np.int32(7))
    b = collections.OrderedDict(count=np.int32(9), y=np.float32([0]), x=jnp.zeros(2))
    blend = weights.interpolate(a, b, 0.25)
    assert {k: (v.tolist(), v.dtype.name) for k, v in blend.items()} == {
        "x": ([0.75, 0.75], "bfloat16"),
        "y": ([3], "float16"),
        "count": (7, "int32"),
    }


@pytest.mark.parametrize(
    ("operation", "message"),
    [
        (lambda t: weights.select(t, "typo"), "matches no leaf"),
        (lambda t: weights.rename(t, {"a|b": "c"}), "would lose"),
        (lambda t: weights.rename(t, {"^b": "a/b"}), "would lose"),
        (lambda t: weights.interpolate(t, t, float("nan")), "finite"),
        (lambda t: weights.graft(t, {"a": np.ones(2), "c": 1}), r"(?s)surplus +c.*misshapen +a"),
    ],
)
def test_mistakes_are_errors(operation, message):
    with pytest.raises(ganjax.UserError, match=message):
        operation({"a": 1.0, "b": 2.0})


def test_a_mask_freezes_layers_in_optax():
    params = {"first": jnp.ones(2), "last": jnp.ones(2)}
    optimizer = optax.selective_transform(optax.sgd(1.0), freeze_mask=weights.mask(params, "first"))
    updates, _ = optimizer.update(params, optimizer.init(params))
    assert jax.tree.map(lambda u: u.tolist(), updates) == {"first": [0, 0], "last": [-1, -1]}


@pytest.mark.parametrize(
    ("generator", "inputs", "outputs"),
    [(Compact(2, 8, 1), 1, 4), (RRDB(2, 8, 4, 1, unshuffle=2), 4, 1)],
)
def test_an_rgb_model_made_grey_gives_the_mean_of_its_colours(generator, inputs, outputs):
    model, grey = random_model(generator), photo(8, 8)[None, ..., :1]
    params = weights.change_inputs(model.params, "first", 1, group=inputs)
    params = weights.change_outputs(params, "last", 1, group=outputs)
    want = model(grey.repeat(3, -1)).mean(-1, keepdims=True)
    np.testing.assert_allclose(model.replace(params=params, channels=1)(grey), want, atol=1e-5)
