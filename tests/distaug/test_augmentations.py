import itertools

import jax
import numpy as np
import pytest
from PIL import Image, ImageEnhance, ImageOps

import ganjax
from ganjax.distaug import Augmentations
from ganjax.distaug.model import sequences
from ganjax.distaug.randaugment import OPERATIONS
from tests.distaug.support import EVERYTHING, noise
from tests.support import photo


def by_hand(x, rotation, colour, transposition, reverse, jigsaw):
    for _ in range(rotation):
        x = x[::-1].swapaxes(0, 1)
    x = x[..., ["RGB".index(c) for c in ["RGB", "RBG", "GRB", "GBR", "BRG", "BGR"][colour]]]
    x = x.swapaxes(0, 1) if transposition else x
    x = x[::-1, ::-1] if reverse else x
    h, w = x.shape[0] // 2, x.shape[1] // 2
    tiles, out = [(slice(i, i + h), slice(j, j + w)) for i in (0, h) for j in (0, w)], x.copy()
    for tile, origin in zip(tiles, sorted(itertools.permutations(range(4)))[jigsaw], strict=True):
        out[tile] = x[tiles[origin]]
    return out.ravel()


def test_every_combination_moves_pixels_and_coordinates_as_specified():
    picture, augmentations = noise(1, (4, 6, 3)).stored[0], Augmentations(True, True, True, True, True)
    counts = augmentations.counts(picture.shape)
    assert counts == {"rotation": 4, "colour": 6, "transposition": 2, "reverse": 2, "jigsaw": 24}
    combinations = np.array(list(np.ndindex(*counts.values())))
    codes, layout = dict(zip(counts, combinations.T, strict=True)), augmentations.layout(picture.shape, 1)
    pictures = np.broadcast_to(picture, (len(combinations), *picture.shape))
    values, context, _ = jax.jit(sequences, static_argnums=0)(augmentations, layout, pictures, codes)
    np.testing.assert_array_equal(values, [by_hand(picture, *one) for one in combinations])
    np.testing.assert_array_equal(picture.ravel()[context.places], values)


def test_random_orders_are_fixed_permutations():
    orders = np.asarray(Augmentations(orders=3).order((2, 2, 3), {"orders": np.arange(4)}, 4))
    assert (np.sort(orders) == orders[0]).all()
    assert orders[1].tolist() == [10, 9, 0, 8, 5, 2, 1, 11, 4, 7, 3, 6]  # stored models depend on it


def test_the_ablation_switches_hide_the_transform():
    hidden = Augmentations(rotation=True, condition=False, move_coordinates=False)
    layout = hidden.layout((2, 2, 1), sources=2)
    assert layout.codes == ()
    assert hidden.context(layout, np.array([[2, 0, 3, 1]]), {}).places.tolist() == [[0, 1, 2, 3]]


def draw(augmentations, count):
    batch = {"image": np.broadcast_to(photo(4, 6), (count, 4, 6, 3))}
    return jax.device_get(jax.jit(augmentations.draw)(jax.random.split(jax.random.key(0), count), batch))


def test_codes_are_uniform_or_leave_the_asked_share_alone():
    for name, codes in draw(EVERYTHING, 20_000)[1].items():
        count = EVERYTHING.counts((4, 6, 3))[name]
        np.testing.assert_allclose(np.bincount(codes) / 20_000, np.full(count, 1 / count), atol=0.012)
    pictures, codes = draw(Augmentations(rotation=True, colour=True, unaugmented=0.3, flip=True), 20_000)
    assert np.mean(codes["rotation"] + codes["colour"] == 0) == pytest.approx(0.3, abs=0.012)
    assert (pictures == photo(4, 6)[:, ::-1]).all((1, 2, 3)).mean() == pytest.approx(0.5, abs=0.012)


def test_randaugment_touches_only_the_examples_whose_code_says_so():
    pictures, codes = draw(Augmentations(randaugment=0.7, magnitude=8), 500)
    touched, applied = (pictures != photo(4, 6)).any((1, 2, 3)), codes["randaugment"] == 1
    assert applied.mean() == pytest.approx(0.7, abs=0.06)
    assert not touched[~applied].any()
    assert touched[applied].mean() > 0.95


def test_randaugment_operations_match_pillow():
    image, fill = Image.fromarray(photo(33, 41)), {"fillcolor": (128, 128, 128)}

    def affine(*matrix):
        return image.transform(image.size, Image.Transform.AFFINE, matrix, **fill)

    holed = np.array(image)
    holed[4:28, 8:32] = 128
    want = {
        "auto_contrast": ImageOps.autocontrast(image),
        "equalise": ImageOps.equalize(image),
        "invert": ImageOps.invert(image),
        "posterise": ImageOps.posterize(image, 6),
        "solarise": ImageOps.solarize(image, 102.4),
        "solarise_add": image.point(lambda v: v + 66 * (v < 128)),
        "colour": ImageEnhance.Color(image).enhance(1.54),
        "contrast": ImageEnhance.Contrast(image).enhance(1.54),
        "brightness": ImageEnhance.Brightness(image).enhance(1.54),
        "sharpness": ImageEnhance.Sharpness(image).enhance(1.54),
        "rotate": image.rotate(18, **fill),
        "shear_x": affine(1, 0.18, -0.18 * 16.5, 0, 1, 0),
        "shear_y": affine(1, 0, 0, 0.18, 1, -0.18 * 20.5),
        "shift_x": affine(1, 0, 30, 0, 1, 0),
        "shift_y": affine(1, 0, 0, 0, 1, 30),
        "cutout": holed,
    }
    run = jax.jit(lambda *inputs: {name: operation(*inputs) for name, operation in OPERATIONS.items()})
    for name, got in run(np.float32(image), np.float32(0.6), np.float32([16 / 33, 20 / 41])).items():
        assert np.mean(abs(np.clip(np.round(got), 0, 255) - np.asarray(want[name])) <= 1) > 0.995, name


def test_augmentations_that_do_not_fit_the_pictures_are_refused():
    with pytest.raises(ganjax.UserError, match="even height and width"):
        Augmentations(jigsaw=True).counts((5, 4, 3))
