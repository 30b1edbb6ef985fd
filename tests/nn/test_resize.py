import jax
import numpy as np
import pytest

from ganjax.io import images
from ganjax.nn.resize import bicubic, fill_holes, shrink
from tests.support import photo, wind


@pytest.mark.parametrize("scale", [2, 3, 4])
def test_set5_equals_matlabs_files_bit_for_bit_on_host_and_device(data, scale):
    for path in sorted((data / "sr/Set5/HR").iterdir()):
        want = images.read(data / f"sr/Set5/LR_bicubic/X{scale}/{path.stem}x{scale}.png").pixels
        high = images.read(path).pixels[: len(want) * scale, : want.shape[1] * scale]
        np.testing.assert_array_equal(shrink(high, scale), want)
    np.testing.assert_array_equal(jax.jit(shrink, static_argnums=1)(high, scale), want)


def test_floats_equal_matlabs_both_ways(data):
    matlab = np.load(data / "sr/matlab/imresize_x4_float64.npz")
    true, small, large = (matlab[f"woman_im_{name}_y"][..., None] for name in ("gt", "l", "b"))
    np.testing.assert_allclose(bicubic(true, *small.shape[:2]), small, atol=1e-11)
    np.testing.assert_allclose(bicubic(small, *true.shape[:2]), large, atol=1e-11)


def test_the_inside_matches_jaxs_resize_at_an_odd_ratio():
    x = photo().astype(np.float32)
    want = jax.image.resize(x, (27, 71, 3), "cubic")
    np.testing.assert_allclose(bicubic(x, 27, 71)[3:-3, 3:-3], want[3:-3, 3:-3], atol=0.01)


def test_holes_are_filled_from_their_surroundings_and_do_not_spread():
    field = wind(0)
    filled, holes = fill_holes(field), np.isnan(field)
    np.testing.assert_array_equal(filled[~holes], field[~holes])
    assert (filled >= np.nanmin(field, (0, 1)) - 1e-4).all()
    assert (filled <= np.nanmax(field, (0, 1)) + 1e-4).all()
    np.testing.assert_allclose(jax.jit(fill_holes)(field), filled, rtol=1e-5)
    assert 0 < np.isnan(shrink(field, 4)).mean() <= 1.2 * holes.mean()
