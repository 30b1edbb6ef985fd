import numpy as np
import pytest
from scipy.io import loadmat

import ganjax
from ganjax.esrgan import evaluation, pairs
from ganjax.nn.resize import shrink
from tests.support import wind


@pytest.mark.parametrize(("name", "psnr", "ssim"), [("Set5", 28.42, 0.8101), ("Set14", 25.99, 0.7023)])
def test_bicubic_gives_the_published_scores(data, name, psnr, ssim):
    scores = ganjax.evaluate(ganjax.load("bicubic"), data / "sr" / name)
    assert (round(scores["psnr"], 2), round(scores["ssim"], 4)) == (psnr, ssim)


def test_each_pair_gets_matlabs_scores(data):
    matlab = loadmat(data / "sr/matlab/result_Set14_SRF_4.mat")
    scores = [
        evaluation.score(ganjax.load("bicubic"), [pair]) for pair in pairs.open(data / "sr/Set14")["train"]
    ]
    np.testing.assert_allclose([s["psnr"] for s in scores], matlab["PSNR_table"][:, 0], atol=1e-4)
    np.testing.assert_allclose([s["ssim"] for s in scores], matlab["SSIM_table"][:, 0], atol=5e-6)


def test_fields_are_scored_per_channel_in_their_units(tmp_path):
    np.save(tmp_path / "wind.npy", field := wind(1))
    model = ganjax.load("bicubic")
    scores = ganjax.evaluate(model, tmp_path)
    error = (ganjax.esrgan.upscale(model, shrink(field, 4)) - field)[4:-4, 4:-4]
    rmse, ranges = np.sqrt(np.nanmean(error**2, (0, 1))), np.nanmax(field, (0, 1)) - np.nanmin(field, (0, 1))
    np.testing.assert_allclose(scores["rmse"], rmse, rtol=1e-5)
    np.testing.assert_allclose(scores["range"], ranges, rtol=1e-5)
    np.testing.assert_allclose(scores["channel_psnr"], 20 * np.log10(ranges / rmse), rtol=1e-5)
