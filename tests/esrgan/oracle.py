"""Random networks built by spandrel, and the checks that hold ganjax's architectures to them."""

import jax
import numpy as np
import pytest

import ganjax
from ganjax.esrgan import layouts
from ganjax.io import tensors
from tests.support import assert_same_bits

spandrel, torch = pytest.importorskip("spandrel"), pytest.importorskip("torch")
from spandrel.architectures import DAT, DRCT, ESRGAN, HAT, PLKSR, SPAN, OmniSR, SwinIR  # noqa: E402


def span(scale, width=8, channels=3, **options):
    return SPAN.SPAN(
        num_in_ch=channels, num_out_ch=channels, feature_channels=width, upscale=scale, **options
    )


def realplksr(scale, dim=16, n_blocks=2, **options):
    return PLKSR.RealPLKSR(upscaling_factor=scale, dim=dim, n_blocks=n_blocks, **options)


def esrgan_plus(scale, width=8, depth=2):
    return ESRGAN.ESRGAN(scale=scale, num_filters=width, num_blocks=depth, plus=True)


def _groups(width, groups, blocks, heads, depths="depths"):
    return {"embed_dim": width, depths: [blocks] * groups, "num_heads": [heads] * groups}


def swinir(scale, size=(12, 2, 2, 2), window_size=8, upsampler="pixelshuffle", **options):
    options |= {"img_size": 4 * window_size, "img_range": 255.0 if window_size == 7 else 1.0}
    return SwinIR.SwinIR(
        upscale=scale, **_groups(*size), window_size=window_size, upsampler=upsampler, **options
    )


def hat(scale, size=(12, 2, 2, 2), window_size=8, squeeze_factor=4, **options):
    return HAT.HAT(
        upscale=scale, **_groups(*size), window_size=window_size, squeeze_factor=squeeze_factor, **options
    )


def drct(scale, size=(12, 2, 6, 3), window_size=8, gc=4, **options):
    return DRCT.DRCT(
        upscale=scale, **_groups(*size), window_size=window_size, gc=gc, upsampler="pixelshuffle", **options
    )


def dat(scale, size=(96, 2, 4, 4), split_size=(4, 8), expansion_factor=2, **options):
    return DAT.DAT(
        upscale=scale,
        **_groups(*size, "depth"),
        split_size=list(split_size),
        expansion_factor=expansion_factor,
        **options,
    )


def omnisr(scale, num_feat=16, res_num=2, channels=3, **options):
    return OmniSR.OmniSR(
        up_scale=scale, num_feat=num_feat, res_num=res_num, num_in_ch=channels, num_out_ch=channels, **options
    )


def random_state(network):
    """A state dict in which every weight and statistic matters, and activations stay near 1."""
    torch.manual_seed(0)
    state, trained = network.state_dict(), dict(network.named_parameters())
    for name, value in state.items():
        if name.endswith(("running_var", "temperature")) or (name.endswith("weight") and value.ndim == 1):
            value.uniform_(0.5, 1.5)
        elif name.endswith(("bias_table", "rel_pos_bias.weight")):
            value.normal_()
        elif name.endswith(("bias", "running_mean")):
            value.normal_(0, 0.2)
        elif name in trained:
            value.normal_(0, 0.9 * value[0].numel() ** -0.5)
        if name in ("conv_1.sk.weight", "conv_1.conv.0.weight") and "no_norm" not in state:
            value /= 50  # SPAN's input is multiplied by 255
    return state


def run(theirs, x):
    """What spandrel's descriptor gives for (batch, height, width, channels), before it clamps."""
    _, height, width, _ = x.shape
    right, bottom = theirs.size_requirements.get_padding(width, height)
    padded = torch.nn.functional.pad(torch.tensor(x).permute(0, 3, 1, 2), (0, right, 0, bottom), "reflect")
    y = theirs.model.eval()(padded)
    return y[..., : height * theirs.scale, : width * theirs.scale].permute(0, 2, 3, 1)


def noise(*shape):
    return np.random.default_rng(1).random(shape, np.float32)


def check_pixels(network, folder, size=(19, 27)):
    """Loads the network's file, compares its pixels, and does the same after an export. Returns the model."""
    torch.save({"params": random_state(network)}, folder / "theirs.pth")
    model, theirs = (
        ganjax.load(folder / "theirs.pth"),
        spandrel.ModelLoader().load_from_file(folder / "theirs.pth"),
    )
    x = noise(2, *size, model.channels)
    with torch.no_grad():
        want = run(theirs, x).numpy()
        assert want.std((1, 2)).min() > 0.02, "the network hardly depends on its input"
        np.testing.assert_allclose(model(x), want, atol=1e-4, rtol=0)

        layouts.save_for_pytorch(model, exported := folder / "ours.safetensors")
        np.testing.assert_allclose(run(spandrel.ModelLoader().load_from_file(exported), x), want, atol=2e-5)
    state = tensors.read(exported)
    for name, buffer in theirs.model.named_buffers():
        if name in state and state[name].shape == buffer.shape:
            np.testing.assert_allclose(state[name], buffer, atol=1e-6, err_msg=name)
    assert_same_bits(ganjax.load(exported).params, model.params)
    return model


def both(network):
    """ganjax's model and spandrel's descriptor, with the same random weights."""
    state = random_state(network)
    model = layouts.from_pytorch({name: value.numpy() for name, value in state.items()})
    return model, spandrel.ModelLoader().load_from_state_dict(state)


def check_tiny_picture(network):
    """Compares `upscale` with the descriptor's own call, which has to pad by more than the picture's size."""
    (model, theirs), x = both(network), noise(3, 11, 3)
    want = theirs(torch.tensor(x).permute(2, 0, 1)[None])[0].permute(1, 2, 0)
    np.testing.assert_allclose(ganjax.esrgan.upscale(model, x).clip(0, 1), want, atol=1e-4)


def check_gradients(network, size):
    """Compares the gradient of every weight, to 1e-4 of its largest entry."""
    (model, theirs), x = both(network), noise(2, *size, 3)
    for block in theirs.model.modules():
        if type(block).__name__ == "PLKConv2d":  # which works in place unless it is training
            block.train = lambda mode, block=block: setattr(block, "training", True)
    y = run(theirs, x)
    weight = noise(*y.shape) - 0.5
    (y * torch.tensor(weight)).sum().backward()

    def loss(params):
        return (model.generator.apply({"params": params["generator"]}, x) * weight).sum()

    got = layouts.to_pytorch(model.replace(params=jax.jit(jax.grad(loss))(model.params)), "old")
    want = {name: p.grad.numpy() for name, p in theirs.model.named_parameters() if p.grad is not None}
    assert len(want) >= sum(1 for _ in jax.tree.leaves(model.params)) // 2
    # A bias that a softmax or a norm cancels has only rounding errors for a gradient.
    floor = 1e-5 * np.median([abs(gradient).max() for gradient in want.values()])
    for name, gradient in want.items():
        np.testing.assert_allclose(got[name], gradient, atol=1e-4 * abs(gradient).max() + floor, err_msg=name)
