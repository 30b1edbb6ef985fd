"""Times animation at 256x256 beside the PyTorch port's own frame-by-frame loop, with random weights.

    FACEVID_UPSTREAM=CHECKOUT python experiments/benchmarks/facevid.py [plain] [spade]

CHECKOUT is your own copy of zhanglonghao1992/One-Shot_Free-View_Neural_Talking_Head_Synthesis.
A call animates frames that are in memory, from one source; it includes copies to and from the device.
There is no "tuned" contender.
"""

import shutil
import sys
from pathlib import Path

import numpy as np
from race import main
from timing import measure

ON_GPU = bool(shutil.which("nvidia-smi"))
FRAMES = np.random.default_rng(0).integers(256, size=(128 if ON_GPU else 3, 256, 256, 3), dtype=np.uint8)


def contend(work: str, contender: str) -> dict[str, float]:
    if contender == "shipped":
        sys.path.append(str(Path(__file__).parents[1]))
        from facevid_upstream import animate, build

        networks, frames = build(work), FRAMES / np.float32(255)
        return measure(lambda: animate(networks, frames[0], frames), np.asarray, ON_GPU, repeats=1)

    import jax

    from ganjax import facevid

    model = facevid.Animator(networks=facevid.Networks(facevid.Generator(decoder=work)), size=256)
    rng = np.random.default_rng(0)
    variables = jax.tree.map(lambda leaf: rng.random(leaf.shape, np.float32) / leaf.size**0.5, model.shapes())
    params = {name: tree.pop("params") for name, tree in variables.items()}
    model = model.replace(params=params, variables=variables, size=256)
    return measure(lambda: facevid.animate(model, FRAMES[0], FRAMES), np.asarray, ON_GPU, repeats=1)


if __name__ == "__main__":
    main(__doc__, contend, ("plain", "spade"), skip={("plain", "tuned"), ("spade", "tuned")})
