import jax
import numpy as np
import pytest

import ganjax
from ganjax.distaug import Augmentations, ImageModel
from ganjax.distaug.model import sequences
from ganjax.distaug.networks import _drop
from tests.distaug.support import noise, random_model

MODEL = random_model()
VARIABLES = {"params": MODEL.params["transformer"]}
CODES = {name: np.int32([0, 1]) for name in MODEL.codes(None, 2)}
forward = jax.jit(MODEL.transformer.apply)


@pytest.fixture(scope="module")
def inputs():
    return jax.jit(lambda x: sequences(MODEL.augmentations, MODEL.layout, x, CODES)[:2])(noise(2).stored)


def visible(pattern, length, stride):
    gap = np.arange(length)[:, None] - np.arange(length)
    return (gap >= 0) & {"dense": True, "local": gap < stride, "strided": gap % stride == 0}[pattern]


def test_the_network_matches_a_plain_pytorch_one(inputs):
    torch = pytest.importorskip("torch")
    functional, (values, context) = torch.nn.functional, inputs
    w = jax.tree.map(torch.tensor, VARIABLES["params"])
    row, column, channel = np.unravel_index(np.asarray(context.places), MODEL.shape)

    def position(tables):
        return tables["row"][row] + tables["column"][column] + tables["channel"][channel]

    start = sum(w["start"][name][code] for name, code in CODES.items())
    x = w["value"][np.int64(values)] + position(w["position"])
    x = torch.cat([start[:, None], x[:, :-1]], 1) + position(w["lookahead"])
    for layer in range(6):
        b = jax.tree.map(lambda leaf, i=layer // 3: leaf[i], w[f"block{layer % 3}"])

        def dense(name, h, b=b):
            return h @ b[name]["kernel"] + b[name]["bias"]

        h = functional.layer_norm(x, (8,), b["attention_norm"]["scale"], b["attention_norm"]["bias"])
        q, k, v = (
            part.unflatten(-1, (2, -1)).transpose(1, 2) for part in dense("qkv", h).split([4, 4, 8], -1)
        )
        mask = torch.tensor(visible(MODEL.transformer.cycle[layer % 3], 24, 5))
        x = x + dense(
            "merge", functional.scaled_dot_product_attention(q, k, v, mask).transpose(1, 2).flatten(2)
        )
        h = dense("expand", functional.layer_norm(x, (8,), b["mlp_norm"]["scale"], b["mlp_norm"]["bias"]))
        x = x + dense("contract", h * torch.sigmoid(1.702 * h))
    want = functional.layer_norm(x, (8,), w["norm"]["scale"], w["norm"]["bias"], 1e-6) @ w["output"]
    np.testing.assert_allclose(forward(VARIABLES, values, context), want, atol=1e-4)


def test_no_output_depends_on_its_own_token_or_a_later_one(inputs):
    values, context = np.asarray(inputs[0]), inputs[1]
    before = np.asarray(forward(VARIABLES, values, context))
    for place in range(values.shape[1]):
        changed = values.copy()
        changed[:, place] += 1
        moved = (np.asarray(forward(VARIABLES, changed, context)) != before).any((0, 2))
        assert moved.tolist() == [i > place for i in range(len(moved))]


def test_cached_logits_equal_the_full_pass(inputs):
    values, context = inputs

    @jax.jit
    def cached():
        return MODEL.transformer.apply(VARIABLES, context, lambda i, x: (values[:, i], x), method="generate")

    np.testing.assert_allclose(cached().swapaxes(0, 1), forward(VARIABLES, values, context), atol=1e-4)


def test_dropout_keeps_the_mean_and_drops_independently():
    y = np.asarray(
        jax.jit(_drop, static_argnums=2)(np.ones((2, 500, 200), np.float32), np.uint32([1, 9**9]), 0.25)
    )
    assert set(np.unique(y)) == {0, np.float32(4 / 3)}
    assert y.mean() == pytest.approx(1, abs=0.005)
    for a, b in ((y[0], y[1]), (y[:, 1:], y[:, :-1]), (y[..., 1:], y[..., :-1])):
        assert abs(np.corrcoef(a.ravel(), b.ravel())[0, 1]) < 0.01


@pytest.mark.parametrize(
    ("name", "millions"),
    [
        ("2m", 2.4),
        ("10m", 9.6),
        ("15m", 14.9),
        ("58m", 59.2),
        ("152m", 151.6),
        ("imagenet64-152m", 151.6),
        ("imagenet64-303m", 303.0),
    ],
)
def test_published_sizes(name, millions):
    recipe = ganjax.recipe(f"distaug-{name}")
    shape, network = (*recipe.task.selection.size, 3), recipe.stages[0].method.transformer
    model = ImageModel(transformer=network, shape=shape, augmentations=Augmentations())
    count = sum(leaf.size for leaf in jax.tree.leaves(jax.eval_shape(model.fresh, jax.random.key(0))))
    assert count / 1e6 == pytest.approx(millions, abs=0.06)
