import functools

import numpy as np
from scipy import ndimage

from ganjax import weights
from ganjax.data.clips import Clip, Pairs
from ganjax.data.faces import Face
from ganjax.facevid import Animator, Canonical, DenseMotion, Estimator, Generator, Geometry, Networks
from tests.support import photo

SIZE = 16
TINY = Networks(
    Generator(2, 1, channels=2, depth=2, blocks=0, side=3, motion=DenseMotion(2, 1, 1, 3), carry_pixels=True),
    Canonical(1, 1, 2, 2),
    Estimator(2, (0,)),
    Geometry(4),
)


def draw(shapes):
    """Arrays in which every weight matters."""
    rng = np.random.default_rng(0)

    def one(path, leaf):
        if path.endswith(("var", "scale", "value")):
            return rng.uniform(0.7, 1.3, leaf.shape).astype(np.float32)
        spread = np.prod(leaf.shape[:-1]) ** -0.5 if path.endswith("kernel") else 0.1
        return rng.normal(
            0, spread / (10 if "translation" in path or "expression" in path else 1), leaf.shape
        ).astype("f")

    return weights.trees.map_paths(one, shapes)


@functools.cache
def random_model(networks=TINY, size=SIZE):
    variables = draw(Animator(networks=networks, size=size).shapes())
    params = {name: tree.pop("params") for name, tree in variables.items()}
    return Animator(networks=networks, size=size, posed=True, params=params, variables=variables)


def noise(size=SIZE, count=4):
    rng = np.random.default_rng(0)
    pixels = rng.integers(256, size=(count, size, size, 3), dtype=np.uint8)
    return Pairs([Clip.of("noise", pixels, poses=np.float32(rng.normal(0, 20, (count, 3))))], size)


def scene(*squares):
    """A dark photo of 100x60 with white squares, each (x, y, side), that stand for faces."""
    pixels = photo(60, 100) // 2
    for x, y, side in squares:
        pixels[y - side // 2 : y + side // 2, x - side // 2 : x + side // 2] = 255
    return pixels


def find_squares(picture):
    """Stands in for `faces.detect`, which needs a download."""
    boxes = ndimage.find_objects(ndimage.label(picture.colour.min(-1) > 240)[0])
    found = [
        Face(np.array([x.start + x.stop, y.start + y.stop]) / 2, y.stop - y.start, None) for y, x in boxes
    ]
    return sorted(found, key=lambda face: -face.height)
