"""The Gaussian-mixture VAE's networks and step in PyTorch. Tests hold them to ganjax's."""

import math
from collections.abc import Callable

import numpy as np
import torch
from torch import nn
from torch.nn.functional import silu


class Conv(nn.Module):
    def __init__(self, frames: int, features: int, width: int, latent: int) -> None:
        super().__init__()
        quarter, self.frames, self.width = math.ceil(frames / 4), frames, width
        self.mix, self.unmix = nn.Linear(features, width), nn.Linear(width, features)
        self.down = nn.ModuleList(nn.Conv1d(width, width, 3, 2, 1) for _ in range(2))
        self.up = nn.ModuleList(nn.Conv1d(width, 2 * width, 3, 1, 1) for _ in range(2))
        self.pool, self.head = nn.Linear(quarter * width, 2 * width), nn.Linear(2 * width, 2 * latent)
        self.grow = nn.ModuleList([nn.Linear(latent, 2 * width), nn.Linear(2 * width, quarter * width)])

    def encode(self, x: torch.Tensor) -> torch.Tensor:
        h = silu(self.mix(x)).mT
        for conv in self.down:
            h = silu(conv(h))
        return self.head(silu(self.pool(h.mT.flatten(1))))

    def decode(self, z: torch.Tensor) -> torch.Tensor:
        h = silu(self.grow[1](silu(self.grow[0](z))))
        for conv in self.up:
            h = silu(conv(h.reshape(len(z), -1, self.width).mT)).mT
        return self.unmix(h.reshape(len(z), -1, self.width))[:, : self.frames]


class Recurrent(nn.Module):
    def __init__(self, frames: int, features: int, width: int, latent: int) -> None:
        super().__init__()
        self.frames = frames
        self.encoder, self.decoder = (nn.GRU(n, width, 2, bidirectional=True) for n in (features, latent))
        self.head, self.unmix = nn.Linear(2 * width, 2 * latent), nn.Linear(2 * width, features)

    def encode(self, x: torch.Tensor) -> torch.Tensor:
        last = self.encoder(x.transpose(0, 1))[1]
        return self.head(torch.cat([last[-2], last[-1]], 1))

    def decode(self, z: torch.Tensor) -> torch.Tensor:
        return self.unmix(self.decoder(z.expand(self.frames, -1, -1))[0]).transpose(0, 1)


class Vae(nn.Module):
    def __init__(
        self, architecture: str, shape: tuple[int, int], width: int, latent: int, clusters: int
    ) -> None:
        super().__init__()
        self.network = {"conv": Conv, "recurrent": Recurrent}[architecture](*shape, width, latent)
        self.logits, self.means = (
            nn.Parameter(torch.zeros(clusters)),
            nn.Parameter(torch.randn(clusters, latent)),
        )
        self.log_precision = nn.Parameter(torch.zeros(clusters, 1, latent))
        self.shear = nn.Parameter(torch.zeros(clusters, latent, latent))

    def forward(self, x: torch.Tensor, noise: torch.Tensor) -> torch.Tensor:
        """The negative ELBO."""
        mean, log_variance = self.network.encode(x).float().chunk(2, 1)
        log_variance = (log_variance - 3).clamp(-16, 8)
        y = self.network.decode(mean + (log_variance / 2).exp() * noise).float()
        reconstruction = ((x - y).square() + math.log(2 * math.pi)).sum((1, 2)) / 2
        with torch.autocast(x.device.type, enabled=False):
            whiteners = torch.diag_embed((self.log_precision[:, 0] / 2).exp()) + self.shear.triu(1)
            distance = ((mean - self.means[:, None]) @ whiteners).square().sum(2).T
            blur = log_variance.exp() @ whiteners.square().sum(2).T
            joint = self.logits.log_softmax(0) + (self.log_precision.sum((1, 2)) - distance - blur) / 2
        return (reconstruction - joint.logsumexp(1) - (log_variance + 1).sum(1) / 2).mean()


def trainer(model: Vae, windows: np.ndarray, tuned: bool) -> Callable[[], object]:
    """A step with clipping and Adam, on a batch that is already on the device."""
    gpu = torch.cuda.is_available()
    x = torch.as_tensor(windows, device="cuda" if gpu else "cpu")
    model.to(x.device)
    torch.backends.cuda.matmul.allow_tf32 = True
    optimizer = torch.optim.Adam(model.parameters(), 1e-3, fused=tuned or None, capturable=tuned and gpu)
    loss = torch.compile(model, dynamic=False) if tuned and gpu else model  # cuDNN's GRUs stay as they are

    def step() -> None:
        optimizer.zero_grad()
        with torch.autocast(x.device.type, torch.bfloat16, enabled=tuned and gpu, cache_enabled=False):
            value = loss(x, torch.randn(len(x), model.means.shape[1], device=x.device))
        value.backward()
        nn.utils.clip_grad_norm_(model.parameters(), 100.0, foreach=tuned or None)
        optimizer.step()

    return step
