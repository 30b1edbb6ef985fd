import jax
import numpy as np
import pytest
from scipy.special import log_expit, log_softmax

import ganjax
from ganjax.io import tensors
from ganjax.losses import adversarial, contrastive, penalties
from ganjax.losses.perceptual import Perceptual


def test_relativistic_average_is_the_papers_formula_halved():
    real, fake = np.random.default_rng(0).normal(size=(2, 9)).astype(np.float32)
    want = -(log_expit(real - fake.mean()).mean() + log_expit(real.mean() - fake).mean()) / 2
    assert adversarial.relativistic_average(real, fake) == pytest.approx(want, rel=1e-6)


def test_adversarial_losses_match_pytorchs():
    torch = pytest.importorskip("torch")
    functional = torch.nn.functional
    real, fake = np.random.default_rng(0).normal(0, 2, (2, 9)).astype(np.float32)
    r, f, ones = torch.tensor(real), torch.tensor(fake), torch.ones(9)
    entropy, margin = functional.binary_cross_entropy_with_logits, functional.margin_ranking_loss
    wanted = {
        adversarial.logistic: entropy(r, ones) + entropy(f, 0 * ones),
        adversarial.hinge: margin(r, 0 * r, ones, 1) + margin(f, 0 * f, -ones, 1),
        adversarial.linear: f.mean() - r.mean(),
        adversarial.least_squares: (functional.mse_loss(r, ones) + functional.mse_loss(f, 0 * ones)) / 2,
        adversarial.relativistic: entropy(r - f, ones),
    }
    for loss, want in wanted.items():
        assert jax.jit(loss)(real, fake) == pytest.approx(want.item(), rel=1e-5)


def test_info_nce_is_the_cross_entropy_of_similarities():
    a, b = np.random.default_rng(0).normal(size=(2, 5, 3)).astype(np.float32)
    want = -np.diag(log_softmax(a @ b.T / 0.2, 1)).mean()
    assert jax.jit(contrastive.info_nce)(a, b) == pytest.approx(want, rel=1e-5)


def test_penalties_have_their_closed_forms():
    x, z = np.arange(6, dtype=np.float32).reshape(2, 3), np.ones((2, 4), np.float32)
    steepness = jax.jit(lambda: penalties.gradient_penalty(lambda x, z: (x**2).sum(1) + 3 * z.sum(1), x, z))
    assert steepness() == pytest.approx((4 * x**2).sum(1).mean() + 4 * 9)
    assert penalties.l2({"kernel": x, "bias": x[0]}) == (x**2).sum() / 2


@pytest.fixture(scope="module")
def vgg(tmp_path_factory):
    """torchvision's VGG19 with random weights, and a .pth file of it."""
    torch, torchvision = pytest.importorskip("torch"), pytest.importorskip("torchvision")
    torch.manual_seed(0)
    features = torchvision.models.vgg.make_layers(torchvision.models.vgg.cfgs["E"])
    for layer in features:
        if isinstance(layer, torch.nn.Conv2d):
            torch.nn.init.kaiming_normal_(layer.weight)
    path = tmp_path_factory.mktemp("vgg") / "vgg19.pth"
    torch.save(features.state_dict(prefix="features."), path)
    return features, str(path)


@pytest.mark.parametrize(("distance", "channels"), [("l1", 3), ("l2", 2)])
def test_perceptual_loss_matches_pytorch_at_conv5_4(vgg, distance, channels):
    import torch

    def seen(x):
        x = torch.tensor(x).permute(0, 3, 1, 2)
        x = x if channels == 3 else x.reshape(-1, 1, 32, 32).expand(-1, 3, -1, -1)
        mean, std = torch.tensor([[0.485, 0.456, 0.406], [0.229, 0.224, 0.225]])[..., None, None]
        return vgg[0][:35]((x - mean) / std)

    a, b = np.random.default_rng(0).random((2, 1, 32, 32, channels), np.float32)
    loss = Perceptual(weights=vgg[1], distance=distance)
    want = (seen(a) - seen(b)).abs().pow(int(distance[1])).mean().item()
    assert jax.jit(loss)(loss.load(), a, b) == pytest.approx(want, rel=1e-4)


def test_weights_of_another_network_are_refused_with_the_choices(tmp_path):
    tensors.write(path := tmp_path / "other.safetensors", {"weight": np.zeros(1)})
    with pytest.raises(ganjax.UserError, match=r"(?s)is not vgg19.*--perceptual.weights.*resnet18.*none"):
        Perceptual(weights=str(path)).load()
