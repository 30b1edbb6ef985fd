import jax
import numpy as np
import pytest

import ganjax
from ganjax import backbones
from ganjax.io import files
from tests.support import photo


@pytest.mark.parametrize("name", ["resnet18", "resnet50"])
def test_resnets_match_timm_on_the_hubs_weights(name):
    torch, timm = pytest.importorskip("torch"), pytest.importorskip("timm")
    try:
        path = files.locate(backbones.HUB[name])
    except ganjax.UserError as error:
        pytest.skip(str(error))
    x = photo(64, 64)[None] / np.float32(255)
    theirs = timm.create_model(name, checkpoint_path=path).eval()
    normalised = torch.tensor((x - backbones.MEAN) / backbones.STD).permute(0, 3, 1, 2)
    wanted = theirs.forward_intermediates(normalised, intermediates_only=True)
    ours = jax.jit(backbones.features, static_argnums=0)(name, backbones.load(name), x)
    for got, want in zip(ours, wanted, strict=True):
        want = want.detach().permute(0, 2, 3, 1).numpy()
        np.testing.assert_allclose(np.maximum(got, 0), want, atol=1e-4 * want.max())
