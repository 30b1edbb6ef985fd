"""The checkpoint's layout. Outputs are compared with upstream's code by experiments/facevid_upstream.py."""

import dataclasses
import logging

import jax
import numpy as np
import pytest
from scipy import ndimage

import ganjax
from ganjax import weights
from ganjax.cli import main
from ganjax.facevid import (
    Animator,
    Canonical,
    DenseMotion,
    Discriminator,
    Estimator,
    FaceVid,
    Generator,
    Geometry,
    Networks,
    upstream,
)
from tests.facevid.support import draw, noise, random_model
from tests.support import assert_same_bits

SMALL = Networks(
    Generator(2, 1, 3, 2, 1, motion=DenseMotion(2, 1, 2)),
    Canonical(1, 1, 2),
    Estimator(1),
    Geometry(4, "upstream"),
)


def test_published_sizes():
    def millions(tree):
        sizes = [leaf.size for path, leaf in weights.flatten(tree).items() if path.endswith("kernel")]
        return pytest.approx(sum(sizes) / 1e6, abs=0.06)

    plain = Animator(networks=Networks(), size=256).shapes()
    assert (millions(plain["canonical"]), millions(plain["estimator"])) == (41.9, 30.2)
    for decoder, size in (("plain", 7.5), ("spade", 55.36)):
        module, inputs = Networks(Generator(decoder=decoder)).examples(256)["generator"]
        params = jax.eval_shape(module.init, jax.random.key(0), *inputs)["params"]
        warp_head = [params["motion"], params["decode"].pop("flatten"), params["decode"].pop("mix")]
        assert (millions(params["appearance"]), millions(warp_head), millions(params["decode"])) == (
            0.83,
            44.8,
            size,
        )


@pytest.mark.parametrize(
    ("network", "path", "name"),
    [
        ("generator", "appearance/down1/norm/var", "down_blocks.1.norm.running_var"),
        ("generator", "motion/squeeze/norm/scale", "dense_motion_network.norm.weight"),
        ("generator", "decode/spade_up1/skip_norm/hidden/bias", "decoder.up_1.norm_s.mlp_shared.0.bias"),
        ("generator", "decode/spade3/conv0/kernel", "decoder.G_middle_3.conv_0.weight"),
        ("canonical", "up2/kernel", "predictor.up_blocks.up2.conv.weight"),
        ("estimator", "block2_0/skip/norm/mean", "block4.norm4.running_mean"),
        ("estimator", "block2_5/conv3/norm/bias", "block5.b5_4.norm3.bias"),
        ("estimator", "yaw/kernel", "fc_roll.weight"),
        ("discriminator", "scale1/norm2_scale", "discs.1.down_blocks.2.norm.weight"),
    ],
)
def test_names(network, path, name):
    assert upstream.key(network, path, spade=network == "generator") == name


def state_dict(network, variables):
    found = {}
    for path, array in weights.flatten({c: v for c, v in variables.items() if c != "spectral"}).items():
        tensor = array.transpose(-1, -2, *range(array.ndim - 2)) if array.ndim > 1 else array
        found[upstream.key(network, path.split("/", 1)[1])] = tensor
    return found


@pytest.fixture(scope="module")
def checkpoint():
    torch = pytest.importorskip("torch")
    model = random_model(SMALL, 256)
    found = {
        theirs: state_dict(ours, {"params": model.params[ours], **model.variables[ours]})
        for ours, theirs in upstream.NAMES.items()
    }
    found["kp_detector"]["down.weight"] = np.zeros((3, 1, 13, 13))
    trained = [array for name, array in found["generator"].items() if "running" not in name]
    found["optimizer_generator"] = {
        "state": {i: {"exp_avg": -x, "exp_avg_sq": x * x} for i, x in enumerate(trained)}
    }

    def tensors(node):
        return (
            {k: tensors(v) for k, v in node.items()} if isinstance(node, dict) else torch.tensor(node.copy())
        )

    return model, tensors(found) | {"epoch": 3}, torch.save


def test_a_checkpoint_starts_training_and_says_what_is_fresh(checkpoint, tmp_path, caplog):
    model, content, save = checkpoint
    save(content, tmp_path / "a.pth.tar")
    loaded = ganjax.load(tmp_path / "a.pth.tar")
    assert (loaded.networks, loaded.posed) == (SMALL, True)
    assert_same_bits((loaded.params, loaded.variables), (model.params, model.variables))
    with caplog.at_level(logging.INFO, "ganjax"):
        state = FaceVid(None, Discriminator(1, 1)).init(jax.random.key(0), noise(256), loaded)
    assert (
        "the discriminator, the canonical's optimizer, the estimator's optimizer, the discriminator's"
        in caplog.text
    )
    assert_same_bits(
        state.networks["generator"].opt_state[1].mu, jax.tree.map(np.negative, model.params["generator"])
    )


def test_spectral_normalisation_resumes_from_the_stored_vectors(checkpoint):
    torch, content = pytest.importorskip("torch"), checkpoint[1]
    layers = {"down_blocks.0.conv": torch.nn.Conv2d(3, 2, 4), "conv": torch.nn.Conv2d(2, 1, 1)}
    discriminator = {}
    for name, layer in layers.items():
        torch.nn.utils.spectral_norm(layer)(torch.zeros(1, layer.in_channels, 4, 4))
        discriminator |= layer.state_dict(prefix=f"discs.1.{name}.")
    flat = weights.flatten(content | {"discriminator": discriminator, "optimizer_generator": {}})
    found = upstream.from_checkpoint({path.replace("/", "."): np.asarray(x) for path, x in flat.items()})
    kernel, value = (found.extras["discriminator"][c]["scale1"]["conv0"] for c in ("params", "spectral"))
    want = layers["down_blocks.0.conv"].weight.detach().permute(2, 3, 1, 0)
    np.testing.assert_allclose(kernel["kernel"] / value["value"], want, rtol=1e-5)


@pytest.mark.parametrize(
    ("network", "change", "message"),
    [
        ("kp_detector", "jacobian.weight", "surplus +jacobian.weight"),
        ("he_estimator", "fc_t.bias", "misshapen +fc_t.bias"),
    ],
)
def test_a_checkpoint_that_does_not_fit_is_refused(checkpoint, network, change, message, tmp_path):
    _, content, save = checkpoint
    save(
        content | {network: content[network] | {change: content["generator"]["first.conv.bias"]}},
        tmp_path / "a.pth",
    )
    with pytest.raises(ganjax.UserError, match=message):
        ganjax.load(tmp_path / "a.pth")


def test_convert_writes_a_checkpoint_that_pytorch_loads_and_that_reads_back(tmp_path, monkeypatch):
    torch, discriminator = pytest.importorskip("torch"), Discriminator(2, 2)
    shapes = jax.eval_shape(discriminator.init, jax.random.key(0), np.zeros((1, 32, 32, 3), np.float32))
    model = random_model(SMALL, 256).replace(
        discriminator=discriminator, extras={"discriminator": draw(shapes)}
    )
    monkeypatch.setattr("ganjax.cli.weights._load", lambda *_: [model])  # reading it would trace it again
    assert main(["weights", "convert", "MODEL", "--out", str(tmp_path / "a.pth.tar")]) == 0

    loaded = ganjax.load(tmp_path / "a.pth.tar")
    assert (loaded.networks, loaded.discriminator, loaded.crop) == (SMALL, discriminator, "face")
    assert_same_bits(loaded.collections, model.collections)
    jax.tree.map(lambda a, b: np.testing.assert_allclose(a, b, rtol=1e-4), loaded.extras, model.extras)

    content = torch.load(tmp_path / "a.pth.tar", weights_only=True)
    impulse = np.pad([[1.0]], 6)
    np.testing.assert_allclose(
        content["kp_detector"]["down.weight"][2, 0],
        ndimage.gaussian_filter(impulse, 1.5, mode="constant"),
        1e-5,
    )
    layer, prefix = (
        torch.nn.utils.spectral_norm(torch.nn.Conv2d(3, 2, 4)).eval(),
        "discs.1.down_blocks.0.conv.",
    )
    layer.load_state_dict(
        {k.removeprefix(prefix): v for k, v in content["discriminator"].items() if prefix in k}
    )
    layer(torch.zeros(1, 3, 4, 4))
    kernel, value = (model.extras["discriminator"][c]["scale1"]["conv0"] for c in ("params", "spectral"))
    np.testing.assert_allclose(
        layer.weight.detach().permute(2, 3, 1, 0), kernel["kernel"] / value["value"], 1e-4
    )
    (group,) = content["optimizer_generator"]["param_groups"]
    assert len(group["params"]) == len(weights.flatten(model.params["generator"]))


@pytest.mark.parametrize(
    ("change", "message"),
    [
        ({"geometry": Geometry(4)}, "--convention upstream"),
        ({"generator": SMALL.generator.clone(carry_pixels=True)}, "cannot build(.|\n)*carry_pixels"),
    ],
)
def test_a_model_that_the_port_cannot_run_is_not_written(change, message, tmp_path):
    model = random_model(SMALL, 256).replace(networks=dataclasses.replace(SMALL, **change))
    with pytest.raises(ganjax.UserError, match=message):
        ganjax.facevid.save_for_pytorch(model, tmp_path / "a.pth.tar")
    assert not list(tmp_path.iterdir())
