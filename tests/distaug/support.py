import jax
import numpy as np

from ganjax.data.images import Images
from ganjax.distaug import Augmentations, ImageModel, Transformer

SHAPE = (4, 2, 3)
TINY = Transformer(8, 6, heads=2, cycle=("strided", "local", "dense"), stride=5, lookahead=True)
EVERYTHING = Augmentations(True, True, True, True, True, orders=2)


def noise(count, shape=SHAPE):
    return Images(
        np.random.default_rng(0).integers(256, size=(count, *shape), dtype=np.uint8), np.arange(count)
    )


def random_model(transformer=TINY, augmentations=EVERYTHING):
    """A model in which every weight matters."""
    model, rng = (
        ImageModel(transformer=transformer, shape=SHAPE, augmentations=augmentations),
        np.random.default_rng(0),
    )
    shapes = jax.eval_shape(model.fresh, jax.random.key(0))
    params = jax.tree.map(lambda leaf: rng.normal(0, 0.5, leaf.shape).astype(np.float32), shapes)
    return model.replace(params={"transformer": params}, shape=SHAPE)
