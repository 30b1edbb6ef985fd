import numpy as np

from ganjax.data.source import batch_at, prefetch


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
