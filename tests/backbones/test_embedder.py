import jax
import numpy as np
import pytest

import ganjax
from ganjax import backbones
from ganjax.backbones import dinov2, inception
from ganjax.backbones.embedder import HUB, Embedder
from ganjax.io import files, tensors
from tests.support import photo

torch, timm = pytest.importorskip("torch"), pytest.importorskip("timm")


def from_hub(name):
    try:
        return files.locate(HUB[name])
    except ganjax.UserError as error:
        pytest.skip(str(error))


def on_meta(name, state, **options):
    """timm's network with these weights, spared the time of drawing random ones."""
    with torch.device("meta"):
        network = timm.create_model(name, **options)
    network.load_state_dict({key: torch.tensor(value) for key, value in state.items()}, assign=True)
    return network.eval().requires_grad_(False)


def test_inception_matches_timm_on_the_hubs_weights():
    theirs, x = on_meta("inception_v3", tensors.read(from_hub("inception"))[0]), photo(40, 56)[None]
    large = torch.nn.functional.interpolate(torch.tensor(x).permute(0, 3, 1, 2).float(), 299, mode="bilinear")
    ours = Embedder.load("inception")
    np.testing.assert_allclose(ours(x), theirs.forward_features(large / 127.5 - 1).mean((2, 3)), atol=1e-4)
    assert "not the standard FID weights" in ours.label


def test_standard_fid_weights_are_recognised_and_resized_as_tensorflow_1_did():
    assert inception.is_standard({"fc.bias": np.zeros(1008)})
    ramp = inception._legacy_bilinear(32) @ np.arange(32)
    np.testing.assert_allclose(ramp, np.minimum(np.arange(299) * 32 / 299, 31), atol=1e-5)


def test_dinov2_matches_timm_on_the_hubs_weights():
    state = dinov2._original_keys(tensors.read(from_hub("dinov2"))[0])
    state = {key: value for key, value in state.items() if "attention" not in key and "mask" not in key}
    token, grid = np.split(state["pos_embed"], [1], 1)
    grid = torch.nn.functional.interpolate(torch.tensor(grid.mT).reshape(1, -1, 37, 37), 16, mode="bicubic")
    state["pos_embed"] = np.concatenate([token, grid.flatten(2).mT], 1)
    theirs, x = on_meta("vit_small_patch14_dinov2", state, img_size=224), photo(224, 224)[None]
    normalised, ours = (x / np.float32(255) - backbones.MEAN) / backbones.STD, Embedder.load("dinov2")
    np.testing.assert_allclose(
        ours(x), theirs(given := torch.tensor(normalised).permute(0, 3, 1, 2)), atol=1e-4
    )

    want = np.stack(theirs.get_intermediate_layers(given, [0, 1]))
    got = jax.jit(lambda params: dinov2.patches(dinov2.in_bfloat16(params), normalised, (1, 2)))(ours.params)
    assert np.linalg.norm(got - want) < 0.01 * np.linalg.norm(want)


@pytest.mark.parametrize("name", HUB)
def test_weights_of_another_network_are_refused(name, tmp_path):
    tensors.write(path := tmp_path / "other.safetensors", {"fc.bias": np.zeros(1000)})
    with pytest.raises(ganjax.UserError, match=f"other.safetensors cannot serve as {name}: it lacks"):
        Embedder.load(name, path)
