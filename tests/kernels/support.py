import jax
import numpy as np
import pytest

lowers = pytest.mark.skipif(jax.__version_info__ < (0, 11), reason="the kernels need the Pallas of JAX 0.11")


def error(got, want):
    """The norm of the difference over the norm of `want`. NaN counts as infinite."""
    got, want = np.asarray(got, np.float64), np.asarray(want, np.float64)
    return np.nan_to_num(np.linalg.norm(got - want) / np.linalg.norm(want), nan=np.inf)
