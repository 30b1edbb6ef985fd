"""Times the Gaussian-mixture VAE's step beside the same networks in PyTorch. Needs the `peers` extra.

    python experiments/benchmarks/gmvae.py [WORK ...] [--contenders NAME ...]

The plain names are `ganjax cluster`'s sizes: 64 windows of 15x43, 32 wide. The "-256" ones are 256 windows of
30x24, 128 wide. "shipped" is eager PyTorch, with TF32 on a GPU. "tuned" adds fused Adam and, on a GPU,
bfloat16, `torch.compile` and a CUDA graph. ganjax's time includes sending each batch to the device.
"""

import shutil

import numpy as np
from race import main
from timing import measure

ON_GPU = bool(shutil.which("nvidia-smi"))
WORK = {
    f"{architecture}{suffix}": (architecture, shape, width)
    for suffix, shape, width in (("", (64, 15, 43), 32), ("-256", (256, 30, 24), 128))
    for architecture in ("conv", "recurrent")
}
LATENT, CLUSTERS, REPEATS = 6, 10, None if ON_GPU else 15


def ours(architecture: str, windows: np.ndarray, width: int) -> dict[str, float]:
    import jax

    from ganjax.gmvae import Autoencoder, Clustering
    from ganjax.gmvae.inputs import Inputs
    from ganjax.gmvae.sources import Examples
    from ganjax.nn.compute import Compute
    from ganjax.training.mesh import DataParallel

    method = Clustering(Autoencoder(architecture, LATENT, width), clusters=CLUSTERS)
    data = Examples(Inputs(windows.shape[1:]), windows, np.arange(len(windows)))
    devices = DataParallel.over(jax.devices()[:1])
    step = devices.compile(method, Compute.choose())
    state = devices.replicate(method.init(jax.random.key(0), data, None))

    def once() -> jax.Array:
        nonlocal state
        state, scalars = step(state, devices.split({"x": windows}), None)
        return scalars["loss"]

    return measure(once, jax.block_until_ready, ON_GPU, REPEATS)


def contend(work: str, contender: str) -> dict[str, float]:
    architecture, shape, width = WORK[work]
    windows = np.random.default_rng(0).normal(size=shape).astype(np.float32)
    if contender == "ganjax":
        return ours(architecture, windows, width)
    from torch_gmvae import Vae, trainer
    from torch_peers import time_calls

    model, tuned = Vae(architecture, shape[1:], width, LATENT, CLUSTERS), contender == "tuned"
    return time_calls(lambda: trainer(model, windows, tuned), tuned, REPEATS)


if __name__ == "__main__":
    main(__doc__, contend, tuple(WORK))
