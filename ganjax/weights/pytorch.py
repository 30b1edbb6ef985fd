"""PyTorch's conventions for naming and laying out tensors."""

from collections.abc import Mapping

import numpy as np

_WRAPPERS = ("model_state_dict", "state_dict", "params_ema", "params-ema", "params", "model", "net")


def unwrap(arrays: Mapping[str, np.ndarray]) -> dict[str, np.ndarray]:
    """The network's own state dict, out of a training checkpoint. EMA weights win over plain ones."""
    for wrapper in _WRAPPERS:
        inner = {k.removeprefix(f"{wrapper}."): v for k, v in arrays.items() if k.startswith(f"{wrapper}.")}
        if inner and not next(iter(inner))[0].isdigit():  # `model.0` is a layer, not a wrapper
            return unwrap(inner)
    inner = {key.partition(".")[2]: value for key, value in arrays.items()}
    shared = len({key.partition(".")[0] for key in arrays}) == 1  # such as `module.`
    if shared and not any(key[:1].isdigit() or "." not in key for key in inner):
        return unwrap(inner)
    return dict(arrays)


def from_torch(tensor: np.ndarray) -> np.ndarray:
    """A tensor in float32; a convolution's goes from (out, in, height, width) to (height, width, in, out)."""
    return np.ascontiguousarray(tensor.transpose(2, 3, 1, 0) if tensor.ndim == 4 else tensor, np.float32)


def to_torch(array: np.ndarray) -> np.ndarray:
    """The inverse of `from_torch`."""
    return array.transpose(3, 2, 0, 1) if array.ndim == 4 else array
