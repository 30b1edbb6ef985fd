import numpy as np
import pytest

import ganjax
from ganjax.metrics import detection


def test_ranking_counts_ties_as_halves():
    figures = detection.ranking(np.array([1, 2, 2, 3]), np.array([False, False, True, True]))
    assert figures == pytest.approx({"auroc": 3.5 / 4, "auprc": (1 + 2 / 3) / 2})


@pytest.mark.parametrize(
    ("count", "rate", "expected"), [(19, 0.05, 0.05), (30, 0.1, 3 / 31), (2, 1 / 3, 1 / 3)]
)
def test_a_threshold_keeps_its_promise_on_few_examples(count, rate, expected):
    thresholds = [detection.threshold(x, rate) for x in np.random.default_rng(0).random((3000, count))]
    assert 1 - np.mean(thresholds) == pytest.approx(expected, rel=0.06)


def test_a_rate_that_the_examples_cannot_promise_is_refused():
    with pytest.raises(ganjax.UserError, match="at least 99 held-out"):
        detection.threshold(np.arange(98.0), 0.01)
