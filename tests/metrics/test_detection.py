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


def test_pixel_figures_match_scikit_learn_and_aupro_matches_its_definition():
    masks = np.zeros((2, 20, 20), bool)
    defects = [np.s_[0, 2:12, 2:12], np.s_[0, 15:17, 15:17], np.s_[1, [3, 4], [3, 4]]]
    for defect in defects:
        masks[defect] = True
    maps = np.random.default_rng(0).integers(200, size=masks.shape) + 90.0 * masks
    parts = [detection.PixelCounts(), detection.PixelCounts()]
    for part, plane, mask in zip(parts, maps, masks, strict=True):
        part.add(plane, mask)
    got, want = detection.PixelCounts.ranking(parts), detection.ranking(maps.ravel(), masks.ravel())
    assert (got["pixel_auroc"], got["pixel_ap"]) == pytest.approx((want["auroc"], want["auprc"]))

    levels = np.arange(300, -1, -1)
    false = [np.mean(maps[~masks] >= level) for level in levels]
    overlap = [np.mean([np.mean(maps[defect] >= level) for defect in defects]) for level in levels]
    area = np.interp(np.linspace(1e-9, 0.3, 10_000), false, overlap).mean()
    assert got["aupro"] == pytest.approx(area, abs=1e-3)
