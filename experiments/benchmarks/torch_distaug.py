"""The 15M sparse transformer in PyTorch, with a sampler that caches keys and values."""

from collections.abc import Callable

import numpy as np
import torch
from torch import Tensor, nn
from torch.nn import functional
from torch_peers import DEVICE, GPU

WIDTH, DEPTH, HEADS, STRIDE = 256, 32, 2, 96


class Block(nn.Module):
    def __init__(self, strided: bool) -> None:
        super().__init__()
        self.strided, self.drop = strided, nn.Dropout(0.005)
        self.attention_norm, self.mlp_norm = nn.LayerNorm(WIDTH), nn.LayerNorm(WIDTH)
        self.qkv, self.merge = nn.Linear(WIDTH, 2 * WIDTH), nn.Linear(WIDTH, WIDTH)
        self.expand, self.contract = nn.Linear(WIDTH, 2 * WIDTH), nn.Linear(2 * WIDTH, WIDTH)

    def project(self, x: Tensor) -> list[Tensor]:
        parts = self.qkv(self.attention_norm(x)).split([WIDTH // 2, WIDTH // 2, WIDTH], -1)
        return [part.unflatten(-1, (HEADS, -1)) for part in parts]

    def finish(self, x: Tensor, attended: Tensor) -> Tensor:
        x = x + self.drop(self.merge(attended.reshape(x.shape)))
        return x + self.drop(self.contract(functional.gelu(self.expand(self.mlp_norm(x)))))

    def forward(self, x: Tensor, band: Tensor) -> Tensor:
        q, k, v = (part.unflatten(1, (-1, STRIDE)) for part in self.project(x))
        if self.strided:
            columns = (part.permute(0, 2, 3, 1, 4).flatten(0, 1) for part in (q, k, v))
            y = functional.scaled_dot_product_attention(*columns, is_causal=True)
            return self.finish(x, y.unflatten(0, (len(x), STRIDE)).permute(0, 3, 1, 2, 4))
        k, v = (
            torch.cat([part.roll(1, 1), part], 2) for part in (k, v)
        )  # the first row wraps round: same cost
        rows = (part.flatten(0, 1).transpose(1, 2) for part in (q, k, v))
        return self.finish(x, functional.scaled_dot_product_attention(*rows, attn_mask=band).transpose(1, 2))


class Transformer(nn.Module):
    def __init__(self) -> None:
        super().__init__()
        self.value, self.start = nn.Embedding(256, WIDTH), nn.Parameter(torch.zeros(1, 1, WIDTH))
        self.axes = nn.ParameterList(torch.zeros(*shape, WIDTH) for shape in ((32, 1, 1), (32, 1), (3,)))
        self.blocks = nn.ModuleList(Block(i % 4 == 0) for i in range(DEPTH))
        self.output = nn.Sequential(nn.LayerNorm(WIDTH), nn.Linear(WIDTH, 256, bias=False))

    def positions(self) -> Tensor:
        return sum(self.axes).flatten(0, 2)


def trainer(pictures: np.ndarray, tuned: bool) -> Callable[[], object]:
    network, values = Transformer().to(DEVICE), torch.tensor(pictures, device=DEVICE).flatten(1).long()
    for block in network.blocks if tuned and GPU else ():
        block.compile(dynamic=False)
    adam = torch.optim.AdamW(network.parameters(), 3.5e-4, fused=tuned or None, capturable=tuned and GPU)
    params = [p.data for p in network.parameters()]
    ema = [p.clone() for p in params]
    gap = torch.arange(STRIDE, device=DEVICE)[:, None] + STRIDE - torch.arange(2 * STRIDE, device=DEVICE)
    band = (gap >= 0) & (gap < STRIDE)

    def step() -> None:
        adam.zero_grad()
        with torch.autocast(DEVICE, torch.bfloat16, enabled=GPU, cache_enabled=False):
            x = (network.value(values) + network.positions())[:, :-1]
            x = torch.cat([network.start.expand(len(x), 1, -1), x], 1)
            for block in network.blocks:
                x = block(x, band)
            loss = functional.cross_entropy(network.output(x).flatten(0, 1), values.flatten())
        loss.backward()
        nn.utils.clip_grad_norm_(network.parameters(), 1.0)
        adam.step()
        torch._foreach_lerp_(ema, params, 0.001)

    return step


def sampler(count: int, rows: int) -> Callable[[], object]:
    options = {"device": DEVICE, "dtype": torch.bfloat16 if GPU else torch.float32}
    network = Transformer().eval().to(**options)

    @torch.inference_mode()
    def sample() -> Tensor:
        shapes = [
            (STRIDE, count, HEADS, rows) if b.strided else (1, count, HEADS, STRIDE) for b in network.blocks
        ]
        caches = [
            [torch.zeros(*shape, n // HEADS, **options) for n in (WIDTH // 2, WIDTH)] for shape in shapes
        ]
        x, positions, drawn = network.start[0].expand(count, -1), network.positions(), []
        for index in range(rows * STRIDE):
            for block, (keys, values) in zip(network.blocks, caches, strict=True):
                seen, group = divmod(index, len(keys))
                q, keys[group, :, :, seen % STRIDE], values[group, :, :, seen % STRIDE] = block.project(x)
                window = (cache[group, :, :, : seen + 1] for cache in (keys, values))
                x = block.finish(x, functional.scaled_dot_product_attention(q[:, :, None], *window))
            drawn.append(torch.multinomial(network.output(x).float().softmax(-1), 1)[:, 0])
            x = network.value(drawn[-1]) + positions[index]
        return torch.stack(drawn).cpu()

    return sample
