import numpy as np
import pytest
from skimage.metrics import structural_similarity

from ganjax.metrics import fidelity
from tests.support import photo


def test_ssim_matches_scikit_image_and_skips_holes():
    a, b = np.float64(photo()[..., 0]), np.float64(photo()[..., 1])
    options = {"data_range": 255, "gaussian_weights": True, "use_sample_covariance": False}
    assert fidelity.ssim(a, b, 255) == pytest.approx(structural_similarity(a, b, **options))
    a[:, 30:] = np.nan
    assert fidelity.ssim(a, b, 255) == pytest.approx(structural_similarity(a[:, :30], b[:, :30], **options))
