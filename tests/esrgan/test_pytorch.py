"""Networks and checkpoints against spandrel's PyTorch implementations."""

import jax
import numpy as np
import pytest

import ganjax
from ganjax.esrgan import RRDB, Compact, layouts
from ganjax.esrgan.model import Scaling
from ganjax.io import tensors
from ganjax.nn import compute
from tests.support import assert_same_bits, random_model


@pytest.fixture(scope="module")
def torch():
    pytest.importorskip("spandrel")
    return pytest.importorskip("torch")


def noise(*shape):
    return np.random.default_rng(1).random(shape, np.float32)


def in_spandrel(path, x):
    import spandrel
    import torch

    network = spandrel.ModelLoader().load_from_file(path).model
    return network(torch.tensor(x).permute(0, 3, 1, 2)).permute(0, 2, 3, 1), network


@pytest.mark.parametrize(
    ("generator", "platform"),
    [
        (RRDB(depth=2), "cpu"),
        (RRDB(width=16, depth=2, remat=True), "tpu"),
        (Compact(width=48, depth=2), "cpu"),
        (Compact(scale=3, width=8, depth=2, remat=True), "tpu"),
    ],
)
def test_outputs_and_gradients_match(torch, tmp_path, generator, platform):
    model, x = random_model(generator), noise(2, 7, 6, 3)
    layouts.save_for_pytorch(model, tmp_path / "m.safetensors")
    want, network = in_spandrel(tmp_path / "m.safetensors", x)
    weight = noise(*want.shape) - 0.5
    (want * torch.tensor(weight)).sum().backward()

    def run(params):
        return generator.apply({"params": params["generator"]}, x)

    with compute.using(compute.Compute(platform, "float32")):  # accelerators regroup the sums
        got, gradients = jax.jit(lambda p: (run(p), jax.vjp(run, p)[1](weight)[0]))(model.params)
    np.testing.assert_allclose(got, want.detach(), atol=1e-4)
    gradients = layouts.to_pytorch(model.replace(params=gradients), "old")
    for name, parameter in network.named_parameters():
        np.testing.assert_allclose(
            gradients[name], parameter.grad, atol=1e-4 * parameter.grad.abs().max(), err_msg=name
        )


@pytest.mark.parametrize(
    ("scale", "unshuffle", "channels", "outputs"),
    [(1, 1, 3, 3), (2, 1, 1, 1), (3, 1, 3, 3), (4, 1, 1, 3), (8, 1, 3, 3), (2, 2, 3, 3), (1, 4, 3, 3)],
)
def test_pytorchs_own_files_of_every_scale_load(torch, tmp_path, scale, unshuffle, channels, outputs):
    from spandrel.architectures.ESRGAN import ESRGAN

    torch.manual_seed(0)
    shuffle = {"shuffle_factor": unshuffle} if unshuffle > 1 else {}
    sizes = {"in_nc": channels * unshuffle**2, "out_nc": outputs, "num_filters": 8, "num_blocks": 2}
    network = ESRGAN(scale=scale * unshuffle, **sizes, **shuffle)
    torch.save(network.state_dict(), tmp_path / "m.pth", _use_new_zipfile_serialization=scale > 2)
    model, x = ganjax.load(tmp_path / "m.pth", scale=3 if scale == 3 else None), noise(9, 7, channels)
    want = network(torch.tensor(x).permute(2, 0, 1)[None])[0].permute(1, 2, 0).detach()
    np.testing.assert_allclose(ganjax.esrgan.upscale(model, x), want, atol=1e-4)

    for layout in ("old", "new", "basicsr") if scale != 3 else ():
        layouts.save_for_pytorch(model, path := tmp_path / f"{layout}.safetensors", layout)
        np.testing.assert_allclose(in_spandrel(path, x[None])[0][0].detach(), want, atol=1e-6)
        assert_same_bits(ganjax.load(path).params, model.params)


def test_a_small_growth_and_missing_biases_are_folded_in(torch, tmp_path):
    model, x = random_model(RRDB(2, 8, growth=4, depth=2, use_bias=False)), noise(1, 6, 5, 3)
    layouts.save_for_pytorch(model, tmp_path / "m.safetensors")
    np.testing.assert_allclose(in_spandrel(tmp_path / "m.safetensors", x)[0].detach(), model(x), atol=1e-5)


@pytest.mark.parametrize(
    ("model", "message"),
    [
        (random_model(RRDB(2, 8, 40, 1)), "growth"),
        (random_model(RRDB(2, 8, 4, 1, residual_scale=0.1)), "residual scale"),
        (random_model(RRDB(3, 8, 4, 1)), "x3"),
        (random_model(Compact(2, 4, 1), 1).replace(scaling=Scaling((0.0,), (9.0,))), "fields"),
    ],
)
def test_what_the_layout_cannot_express_is_refused(model, message):
    with pytest.raises(ganjax.UserError, match=message):
        layouts.to_pytorch(model)


def test_real_models_match_pytorchs_stored_outputs(data):
    reference = np.load(data / "sr/weights/torch_reference_outputs.npz")
    paths = sorted((data / "sr/weights").glob("realesr*"))
    assert len(paths) == 3
    for path in paths:
        got = ganjax.load(path)(reference["input"][None])[0]
        np.testing.assert_allclose(got, reference[path.name.split(".")[0]], atol=1e-4)


@pytest.mark.parametrize(
    "prefix", ["params.", "state_dict.module.", "model.netG.", "anything.", "model_state_dict."]
)
@pytest.mark.parametrize("generator", [RRDB(1, 4, 32, 1), Compact(2, 4, 1)])
def test_wrappers_are_opened(prefix, generator):
    model = random_model(generator)
    state = {prefix + key: value for key, value in layouts.to_pytorch(model, "old").items()}
    assert_same_bits(layouts.from_pytorch(state).params, model.params)


def test_ema_weights_win():
    plain, ema = (random_model(Compact(2, 4, 1), seed=seed) for seed in (0, 1))
    parts = {"params": plain, "params_ema": ema}
    state = {f"{name}.{k}": v for name, model in parts.items() for k, v in layouts.to_pytorch(model).items()}
    assert_same_bits(layouts.from_pytorch(state).params, ema.params)


@pytest.mark.parametrize(
    ("change", "message"),
    [
        (
            lambda s: {"layers.0.attn.weight": np.zeros((4, 4))},
            r"(?s)ganjax loads: RRDB, Compact.*layers.0.attn.weight \(4, 4\)",
        ),
        (lambda s: {"optimizers.0.state.0.exp_avg": np.zeros(2)}, "a training-state file"),
        (lambda s: {k: v for k, v in s.items() if k != "model.0.weight"}, "named as RRDB's, but it lacks"),
        (lambda s: s | {"extra.weight": np.zeros(2)}, "surplus +extra.weight"),
        (
            lambda s: {k: v for k, v in s.items() if "RDB2.conv3" not in k},
            "missing +model.1.sub.0.RDB2.conv3",
        ),
    ],
)
def test_anything_else_is_refused_with_what_was_found(tmp_path, change, message):
    state = change(layouts.to_pytorch(random_model(RRDB(2, 4, 4, 1)), "old"))
    tensors.write(tmp_path / "m.safetensors", state)
    with pytest.raises(ganjax.UserError, match=message):
        ganjax.load(tmp_path / "m.safetensors")


def test_a_hub_address_is_downloaded(tmp_path, monkeypatch):
    layouts.save_for_pytorch(random_model(Compact(2, 4, 1)), tmp_path / "m.safetensors")
    served = {("owner/repo", "sub/m.safetensors"): str(tmp_path / "m.safetensors")}
    monkeypatch.setattr("huggingface_hub.hf_hub_download", lambda *address, revision: served[address])
    assert ganjax.load("hf://owner/repo/sub/m.safetensors").scale == 2
    with pytest.raises(ganjax.UserError, match="could not be downloaded"):
        ganjax.load("hf://owner/repo/other.pth")
