"""Times each upscaler architecture at its published size beside spandrel's, on a CPU.

    python experiments/benchmarks/architectures.py [NAME ...] [--contenders NAME ...]

All get the same 128x128 picture at x4. ganjax loads the weights that spandrel's network starts with.
"""

import functools

import numpy as np
import torch
from race import main
from spandrel.architectures import DAT, DRCT, ESRGAN, HAT, PLKSR, SPAN, OmniSR, SwinIR
from timing import measure

GROUPS = {"embed_dim": 180, "num_heads": [6] * 6, "upscale": 4, "upsampler": "pixelshuffle"}
NETWORKS = {
    "span": lambda: SPAN.SPAN(num_in_ch=3, num_out_ch=3),
    "realplksr": PLKSR.RealPLKSR,
    "dysample": lambda: PLKSR.RealPLKSR(dysample=True, layer_norm=True),
    "esrgan-plus": lambda: ESRGAN.ESRGAN(plus=True),
    "omnisr": lambda: OmniSR.OmniSR(res_num=5),
    "swinir": lambda: SwinIR.SwinIR(**GROUPS, depths=[6] * 6, window_size=8, mlp_ratio=2),
    "hat": lambda: HAT.HAT(**GROUPS, depths=[6] * 6, window_size=16, mlp_ratio=2),
    "drct": lambda: DRCT.DRCT(**GROUPS),
    "dat": lambda: DAT.DAT(**GROUPS, depth=[6] * 6, split_size=[8, 32]),
}


def contend(name: str, contender: str) -> dict[str, float]:
    network, x = NETWORKS[name]().eval(), np.random.default_rng(0).random((1, 128, 128, 3), np.float32)
    timed = functools.partial(measure, on_gpu=False, repeats=9 if name in ("span", "omnisr") else 2)
    if contender == "ganjax":
        import jax

        from ganjax.esrgan import layouts

        jax.config.update("jax_enable_compilation_cache", False)
        model = layouts.from_pytorch({key: value.numpy() for key, value in network.state_dict().items()})
        return timed(lambda: model(x), jax.block_until_ready)
    layout = torch.channels_last if contender == "tuned" else torch.contiguous_format
    network, picture = network.to(memory_format=layout), torch.tensor(x).permute(0, 3, 1, 2)
    picture = picture.contiguous(memory_format=layout)
    with torch.inference_mode():
        return timed(lambda: network(picture), id)


if __name__ == "__main__":
    main(__doc__, contend, list(NETWORKS))
