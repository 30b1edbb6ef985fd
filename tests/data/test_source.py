import numpy as np
import pytest

import ganjax
from ganjax.data.images import Images
from ganjax.data.mixture import Mixture
from ganjax.data.source import batch_at, every_example
from ganjax.io.threads import prefetch


class Numbers:
    def __len__(self):
        return 10

    def read(self, indices, seeds):
        return {"index": indices, "seed": seeds}


def test_each_epoch_visits_every_example_once_in_a_new_order():
    epochs = np.concatenate([batch_at(Numbers(), 0, step, 4)["index"] for step in range(10)]).reshape(4, 10)
    assert (np.sort(epochs) == np.arange(10)).all()
    assert len({tuple(epoch) for epoch in epochs}) == 4


def test_a_batch_depends_on_seed_and_step_alone():
    a, b, c = (batch_at(Numbers(), seed, 7, 25) for seed in (1, 2, 1))
    assert all((a[key] == c[key]).all() and (a[key] != b[key]).any() for key in a)


def test_prefetch_keeps_the_order():
    assert list(prefetch(lambda x: -x, range(20), threads=3)) == [-x for x in range(20)]


@pytest.mark.parametrize("size", [1, 4, 10, 13])
def test_evaluation_sees_every_example_once(size):
    batches = list(every_example(Numbers(), size))
    assert {len(batch["index"]) for batch, _ in batches} == {size}
    assert np.concatenate([batch["index"][:count] for batch, count in batches]).tolist() == list(range(10))


def numbered(first, count, classes=("a",), side=1):
    pixels = np.tile(np.arange(first, first + count, dtype=np.uint8)[:, None, None, None], (1, side, 1, 1))
    return Images(pixels, np.arange(count), np.zeros(count, np.int32), classes)


MIXTURE = Mixture({"main": numbered(0, 10), "b": numbered(100, 7), "c": numbered(200, 3)}, (0.2, 0.5))


@pytest.mark.parametrize("source", [Numbers(), MIXTURE])
def test_hosts_shares_make_up_the_batch(source):
    shares = [batch_at(source, 0, 3, 12, slice(start, start + 4)) for start in (0, 4, 8)]
    joined = {key: np.concatenate([share[key] for share in shares]) for key in shares[0]}
    np.testing.assert_equal(joined, batch_at(source, 0, 3, 12))


def test_a_mixture_draws_by_its_shares_and_says_from_where():
    batch = batch_at(MIXTURE, 0, 0, 20_000)
    values = batch["image"].ravel()
    np.testing.assert_array_equal(batch["source"], values // 100)
    want = np.repeat([0.3 / 10, 0.2 / 7, 0.5 / 3], [10, 7, 3])
    np.testing.assert_allclose(np.unique(values, return_counts=True)[1] / 20_000, want, rtol=0.15)
    assert (len(MIXTURE), MIXTURE.shape, "label" in batch) == (10, (1, 1, 1), True)


def test_a_mixture_refuses_other_shapes_and_drops_labels_that_mean_other_things():
    with pytest.raises(ganjax.UserError, match=r"b: image uint8 \(2, 1, 1\)"):
        Mixture({"a": numbered(0, 3), "b": numbered(0, 3, side=2)}, (0.5,))
    with pytest.raises(ganjax.UserError, match="in all below 1"):
        Mixture({"a": numbered(0, 3), "b": numbered(0, 3)}, (1.0,))
    mixture = Mixture({"a": numbered(0, 3), "b": numbered(0, 3, ("z",))}, (0.5,))
    assert (mixture.labels, set(batch_at(mixture, 0, 0, 4))) == (None, {"image", "source"})
