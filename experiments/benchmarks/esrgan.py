"""Times ganjax beside PyTorch, as shipped and tuned, on whatever device is here. Needs the `peers` extra.

    python experiments/benchmarks/esrgan.py [WORK ...] [--jobs N] [--contenders NAME ...]

"xla" is ganjax with its fused kernels off.
"""

import shutil

from race import main
from timing import WORK

ON_GPU = ("rrdb-128", "rrdb-512", "rrdb-1080p", "compact-1080p", "l1-32", "l1-64", "gan")
ON_CPU = ("rrdb-128", "rrdb-256", "compact-512", "l1-32", "compact-l1", "gan")


def contend(work: str, contender: str) -> dict[str, float]:
    if contender in ("shipped", "tuned"):
        import torch_peers

        return torch_peers.run(WORK[work], tuned=contender == "tuned")
    import ours

    return ours.run(WORK[work])


if __name__ == "__main__":
    main(__doc__, contend, ON_GPU if shutil.which("nvidia-smi") else ON_CPU)
