"""The converter between PyTorch's state dicts and Flax's variables, for both directions."""

import re
from collections.abc import Mapping
from typing import Any

import jax
import numpy as np

from ganjax.types import Params
from ganjax.weights.trees import check_match, flatten, unflatten

State = Mapping[str, np.ndarray]
"""A state dict: tensors by PyTorch's names, and in its layouts."""
KeyMap = Mapping[str, Any]
"""PyTorch's name for each of a network's modules or leaves, by its path within a collection.

The longest path that leads to a leaf is replaced. The rest is joined with dots, and the leaf takes PyTorch's
name for it, so what is named alike needs no entry. A stack of layers has a list of names, nested once for
each leading axis. Kernels are transposed, and every other leaf keeps its shape.
"""

_LEAVES = dict.fromkeys(("kernel", "scale", "slope", "embedding"), "weight") | {
    "mean": "running_mean",
    "var": "running_var",
}
_WRAPPERS = ("model_state_dict", "state_dict", "params_ema", "params-ema", "params", "model", "net")


def unwrap(arrays: State) -> dict[str, np.ndarray]:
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


def count(state: State, pattern: str) -> int:
    """How many keys a regular expression matches in full."""
    return sum(bool(re.fullmatch(pattern, key)) for key in state)


def nest(path: str, names: Any, inner: KeyMap) -> dict[str, Any]:
    """The key map of a module or of a stack of them, given that of the paths within it.

    >>> nest("body", ["blocks.0", "blocks.1"], {"gate": "attn.0"})
    {'body': ['blocks.0', 'blocks.1'], 'body/gate': ['blocks.0.attn.0', 'blocks.1.attn.0']}
    """
    prefixes = np.char.add(names, ".")
    return {path: names} | {
        f"{path}/{ours}": np.char.add(
            np.reshape(prefixes, np.shape(names) + (1,) * np.ndim(theirs)), theirs
        ).tolist()
        for ours, theirs in inner.items()
    }


def keys(path: str, key_map: KeyMap) -> np.ndarray:
    """PyTorch's key for a leaf, or an array of keys for a stacked one.

    >>> keys("body/norm/scale", {"body": ["blocks.0", "blocks.1"]}).tolist()
    ['blocks.0.norm.weight', 'blocks.1.norm.weight']
    """
    ours = path.split("/")
    theirs = [*ours[:-1], _LEAVES.get(ours[-1], ours[-1])]
    for n in range(len(ours), 0, -1):
        if (prefix := "/".join(ours[:n])) in key_map:
            return np.asarray(np.char.add(key_map[prefix], "".join(f".{name}" for name in theirs[n:])))
    return np.asarray(".".join(theirs))


def to_state(variables: Params, key_map: KeyMap) -> dict[str, np.ndarray]:
    """A network's variables as a state dict.

    Args:
        variables: trees by collection, as Flax's `apply` takes them.
        key_map: PyTorch's names.

    Returns:
        The tensors, which may be views of the variables.
    """
    return {
        str(key): to_torch(leaf[index]) if _is_kernel(path) else np.asarray(leaf[index])
        for tree in variables.values()
        for path, leaf in ((path, np.asarray(leaf)) for path, leaf in flatten(tree).items())
        for index, key in np.ndenumerate(keys(path, key_map))
    }


def to_variables(state: State, shapes: Params, key_map: KeyMap, heading: str) -> Params:
    """The inverse of `to_state`.

    Args:
        state: the tensors. Batch normalisation's counters are ignored.
        shapes: the shapes that the variables must have, by collection.
        key_map: PyTorch's names.
        heading: begins the `UserError` that lists every missing, surplus and misshapen tensor.

    Returns:
        The variables, in float32, which may be views of the tensors.
    """
    state = {key: tensor for key, tensor in state.items() if not key.endswith("num_batches_tracked")}
    check_match(_expected(shapes, key_map), state, heading)

    def leaf(path: str, shape: tuple[int, ...]) -> np.ndarray:
        found = [from_torch(state[k]) if _is_kernel(path) else state[k] for k in keys(path, key_map).ravel()]
        return np.asarray(found[0] if len(found) == 1 else found, np.float32).reshape(shape)

    return {
        collection: unflatten({path: leaf(path, want.shape) for path, want in flatten(tree).items()})
        for collection, tree in shapes.items()
    }


def matches(state: State, shapes: Params, key_map: KeyMap) -> int:
    """How many of a state dict's keys a key map accounts for."""
    return len(state.keys() & _expected(shapes, key_map).keys())


def from_torch(kernel: np.ndarray) -> np.ndarray:
    """A kernel of a dense layer or a convolution, from PyTorch's (out, in, ...) to (..., in, out)."""
    return kernel.transpose(*range(2, kernel.ndim), 1, 0)


def to_torch(kernel: np.ndarray) -> np.ndarray:
    """The inverse of `from_torch`."""
    return kernel.transpose(-1, -2, *range(kernel.ndim - 2))


def _expected(shapes: Params, key_map: KeyMap) -> State:
    return to_state(jax.tree.map(lambda leaf: np.broadcast_to(0, leaf.shape), shapes), key_map)


def _is_kernel(path: str) -> bool:
    return path.rpartition("/")[2] == "kernel"
