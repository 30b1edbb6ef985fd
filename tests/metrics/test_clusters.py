import numpy as np
import pytest
from scipy import stats
from sklearn.neighbors import NearestNeighbors

from ganjax.metrics import clusters


def test_neighbour_entropy_matches_scikit_learn_and_leaves_the_point_out():
    rng = np.random.default_rng(0)
    codes, labels = rng.normal(size=(300, 3)), rng.integers(4, size=300)
    around = labels[NearestNeighbors(n_neighbors=7).fit(codes).kneighbors(return_distance=False)]
    want = np.mean([stats.entropy(np.bincount(row)) for row in around])
    assert clusters.neighbour_entropy(codes, labels, 7) == pytest.approx(want)


def test_collapse_does_not_look_good():
    truth = np.arange(400) % 4
    codes = np.random.default_rng(0).normal(size=(400, 3)) * [1, 1, 0.01] + np.outer(truth, [50, 0, 0])
    good = clusters.monitors(codes, np.eye(4)[truth] * 0.8 + 0.05)
    want = {"clusters_used": 4, "confidence": 0.85, "dead_units": 1 / 3, "neighbour_entropy": 0}
    assert good == pytest.approx(want | {"neighbour_information": np.log(4)})
    collapsed = clusters.monitors(np.zeros((400, 3)), np.eye(4)[0 * truth])
    assert (collapsed["clusters_used"], collapsed["neighbour_information"], collapsed["dead_units"]) == (
        1,
        0,
        1,
    )
    assert clusters.monitors(codes[:3], np.eye(4)[:3])["clusters_used"] == pytest.approx(3)


def test_accuracy_matches_clusters_to_labels_one_to_one():
    assert clusters.accuracy(np.array([0, 0, 0, 0, 1, 1]), np.array([7, 7, 3, 3, 5, 5])) == pytest.approx(
        4 / 6
    )
