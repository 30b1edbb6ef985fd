"""Whether the fused kernels run here. Pallas is slow to load, so only a first self-check imports it."""

import concurrent.futures
import contextlib
import functools
import hashlib
import logging
import os
from pathlib import Path

import jax
import jaxlib

from ganjax.io import files
from ganjax.types import UserError

log = logging.getLogger(__name__)

HOPPER = 9.0
_PASSED = "passed"


def capability() -> float | None:
    """The compute capability of this process's NVIDIA GPUs, or None without one."""
    device = jax.local_devices()[0]
    return float(device.compute_capability) if "cuda" in device.client.platform_version else None


def obstacle() -> str | None:
    """Why the fused kernels are not even tried in this process, or None when they are."""
    if os.environ.get("GANJAX_KERNELS") == "0":
        return "turned off by GANJAX_KERNELS=0"
    if capability() != HOPPER:
        device = jax.local_devices()[0].device_kind
        return f"they need a Hopper GPU, such as an H100 or H200, and JAX is running on {device}"
    return None


@functools.cache
def failure() -> str | None:
    """How the kernels failed their self-check, or None if they passed.

    A kernel that compiles can still be wrong on another chip or compiler. So the check runs once for each
    card, version of JAX and version of the kernels, and its verdict is kept in the user's cache.
    """
    path = _verdict_file()
    verdict = path.read_text("utf-8") if os.access(path, os.R_OK) else _check(path)
    if verdict == _PASSED:
        return None
    log.warning(f"the fused kernels failed their self-check, so XLA runs: {verdict}. To retry, delete {path}")
    return verdict


def _verdict_file() -> Path:
    device = jax.local_devices()[0]
    machine = device.device_kind, device.client.platform_version, jax.__version__, jaxlib.__version__
    sources = [path.read_bytes() for path in sorted(Path(__file__).parent.glob("*.py"))]
    return (
        files.cache("kernels") / f"{hashlib.sha256(repr((machine, sources)).encode()).hexdigest()[:16]}.txt"
    )


def _check(path: Path) -> str:
    log.info("checking the fused kernels against XLA, once for this GPU and JAX")
    try:
        from ganjax.kernels import self_check

        # The caller is tracing a network, perhaps on a mesh. A new thread has none of that state.
        with concurrent.futures.ThreadPoolExecutor(1) as thread:
            verdict = thread.submit(self_check.disagreement).result() or _PASSED
    except Exception as error:  # Pallas is experimental, and another JAX may break it in any way
        verdict = f"{type(error).__name__}: {error}".splitlines()[0]
    if "RESOURCE_EXHAUSTED" not in verdict:  # a GPU that is full now says nothing about the next time
        with contextlib.suppress(UserError):  # without a writable cache, each process checks
            files.write(path, verdict.encode())
    return verdict
