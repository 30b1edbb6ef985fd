"""The reference BiGAN's training step in PyTorch."""

from collections.abc import Callable

import torch
from torch import nn
from torch.nn import functional
from torch_peers import DEVICE, GPU


def _tower(last: int) -> list[nn.Module]:
    layers = [nn.Conv2d(3, 32, 5, padding=2), nn.LeakyReLU(0.1)]
    for width in (32, last):
        halve = nn.Conv2d(32, width, 5, stride=2, padding=2, bias=False)
        layers += [halve, nn.BatchNorm2d(width), nn.LeakyReLU(0.1), nn.Dropout()]
    return [*layers, nn.Flatten()]


def _generator() -> nn.Module:
    layers = [nn.Linear(100, 1024), nn.ReLU(), nn.Unflatten(1, (64, 4, 4))]
    for inputs, width in ((64, 64), (64, 128), (128, 256)):
        layers += [
            nn.ConvTranspose2d(inputs, width, 5, 2, 2, 1, bias=False),
            nn.BatchNorm2d(width),
            nn.ReLU(),
        ]
    return nn.Sequential(*layers, nn.ConvTranspose2d(256, 3, 5, 2, 2, 1), nn.Tanh())


class _Discriminator(nn.Module):
    def __init__(self) -> None:
        super().__init__()
        self.picture = nn.Sequential(*_tower(64))
        self.code = nn.Sequential(nn.Linear(100, 512), nn.LeakyReLU(0.1), nn.Dropout())
        self.joint = nn.Sequential(
            nn.Linear(16_896, 1024), nn.LeakyReLU(0.1), nn.Dropout(), nn.Linear(1024, 1)
        )

    def forward(self, x: torch.Tensor, z: torch.Tensor) -> torch.Tensor:
        return self.joint(torch.cat([self.picture(x), self.code(z)], 1)).float()


def trainer(batch: int, tuned: bool) -> Callable[[], None]:
    layout = torch.channels_last if tuned else torch.contiguous_format
    networks = _generator(), nn.Sequential(*_tower(128), nn.Linear(32_768, 100)), _Discriminator()
    generator, encoder, discriminator = (network.to(DEVICE, memory_format=layout) for network in networks)
    options = {"fused": True, "capturable": GPU} if tuned else {}
    judge, players = (
        torch.optim.Adam(nn.ModuleList(group).parameters(), 1e-4, (0.5, 0.999), **options)
        for group in ([discriminator], [generator, encoder])
    )
    for network in networks if tuned and GPU else ():
        network.compile(dynamic=False)
    x = (2 * torch.rand(batch, 3, 64, 64) - 1).to(DEVICE, memory_format=layout)

    def half() -> torch.autocast:
        return torch.autocast(DEVICE, torch.bfloat16, enabled=tuned and GPU, cache_enabled=False)

    def descend(optimizer: torch.optim.Adam, favoured: tuple, other: tuple) -> None:
        discriminator.requires_grad_(optimizer is judge)
        optimizer.zero_grad()
        with half():
            above, below = discriminator(*favoured), discriminator(*other)
        (functional.softplus(-above).mean() + functional.softplus(below).mean()).backward()
        optimizer.step()

    def step() -> None:
        z = torch.randn(batch, 100, device=DEVICE)
        with half():
            generated, code = generator(z), encoder(x)
        descend(judge, (x, code.detach()), (generated.detach(), z))
        descend(players, (generated, z), (x, code))

    return step
