"""PyTorch checkpoints of ESRGAN and compact networks, in and out.

A layout maps each of our leaves to PyTorch's keys for it. Stacked leaves have an array of keys.
"""

import itertools
import math
import re
from collections.abc import Mapping
from typing import Literal

import numpy as np

from ganjax.esrgan.model import Upscaler
from ganjax.esrgan.networks.generators import RRDB, Compact
from ganjax.io import tensors
from ganjax.types import Params, PathLike, UserError, listing, require
from ganjax.weights import check_match, flatten, unflatten
from ganjax.weights.pytorch import from_torch, to_torch, unwrap

Layout = Literal["old", "new", "basicsr"]
State = Mapping[str, np.ndarray]
_DENSE = {
    "old": "model.1.sub.{i}.RDB{j}.conv{k}.0",
    "new": "RRDB_trunk.{i}.RDB{j}.conv{k}",
    "basicsr": "body.{i}.rdb{j}.conv{k}",
}


def _keys(network: RRDB | Compact, layout: str) -> dict[str, np.ndarray]:
    """PyTorch's keys, by our path."""
    if isinstance(network, Compact):
        body = np.arange(1, network.depth + 1) * 2
        layers = {"first": np.array(0), "body": body, "last": np.array(2 * network.depth + 2)}
        names = {ours: "body." + numbers.astype(str) for ours, numbers in layers.items()}
        slopes = {
            f"{ours}/slope": "body." + (layers[ours] + 1).astype(str) + ".weight"
            for ours in ("first", "body")
        }
        return _with_suffixes(names, True) | {path: np.asarray(keys) for path, keys in slopes.items()}

    ups = range(1, len(network.factors) + 1)
    first, trunk, up, hr, last = {
        "old": (
            "model.0",
            f"model.1.sub.{network.depth}",
            "model.{three_n}",
            f"model.{3 * len(ups) + 2}",
            f"model.{3 * len(ups) + 4}",
        ),
        "new": ("conv_first", "trunk_conv", "upconv{n}", "HRconv", "conv_last"),
        "basicsr": ("conv_first", "conv_body", "conv_up{n}", "conv_hr", "conv_last"),
    }[layout]
    plain = {"first": first, "trunk": trunk, "hr": hr, "last": last} | {
        f"up{n}": up.format(n=n, three_n=3 * n) for n in ups
    }
    dense = {
        f"blocks/conv{k}": [
            [_DENSE[layout].format(i=i, j=j, k=k) for j in (1, 2, 3)] for i in range(network.depth)
        ]
        for k in range(1, 6)
    }
    return _with_suffixes(plain | dense, network.use_bias)


def _with_suffixes(layers: Mapping, use_bias: bool) -> dict[str, np.ndarray]:
    suffixes = {"kernel": ".weight"} | ({"bias": ".bias"} if use_bias else {})
    return {
        f"{ours}/{leaf}": np.asarray(np.asarray(theirs) + suffix)
        for ours, theirs in layers.items()
        for leaf, suffix in suffixes.items()
    }


def from_pytorch(arrays: State, scale: int | None = None) -> Upscaler:
    """The model in a checkpoint's tensors. `scale` settles what the shapes leave open, such as x2 or x3."""
    state = unwrap(arrays)
    require(not any(".conv1x1." in key for key in state), "it is an ESRGAN+ network, which is not supported")
    layout = next(
        (name for name, key in _DENSE.items() if key.format(i=0, j=1, k=1) + ".weight" in state), "compact"
    )
    try:
        network, channels = _compact(state) if layout == "compact" else _rrdb(state, layout, scale)
    except (KeyError, IndexError, ZeroDivisionError) as error:
        found = [f"{key} {value.shape}" for key, value in itertools.islice(state.items(), 8)]
        lacking = f"it lacks {error}" if layout != "compact" else "it is not an ESRGAN or compact network"
        raise UserError(listing(f"{lacking}. It holds {len(state)} tensors, among them", found)) from error

    keys = _keys(network, layout)
    wanted = {key: path for path, names in keys.items() for key in names.ravel().tolist()}
    blank = Upscaler(generator=network, channels=channels)
    shapes = {path: leaf.shape[keys[path].ndim :] for path, leaf in flatten(blank.shapes()).items()}
    expected = {key: to_torch(np.broadcast_to(0, shapes[path])) for key, path in wanted.items()}
    check_match(expected, state, f"its tensors do not make {blank.summary}")
    params = {
        path: np.stack([from_torch(state[key]) for key in names.ravel()]).reshape(*names.shape, *shapes[path])
        for path, names in keys.items()
    }
    return blank.replace(generator=network, params={"generator": unflatten(params)})


def _count(state: State, pattern: str) -> int:
    return sum(bool(re.fullmatch(pattern, key)) for key in state)


def _rrdb(state: State, layout: str, scale: int | None) -> tuple[RRDB, int]:
    depth = _count(state, _DENSE[layout].format(i=r"\d+", j=1, k=1) + ".weight")
    ups = (
        _count(state, r"model\.\d+\.weight") - 3
        if layout == "old"
        else _count(state, r"(upconv|conv_up)\d\.weight")
    )
    first, last = ("model.0", f"model.{3 * ups + 4}") if layout == "old" else ("conv_first", "conv_last")
    (width, inputs, *_), outputs = state[f"{first}.weight"].shape, len(state[f"{last}.weight"])
    # Four channels in and one out is an unshuffled grey picture, unless the stated scale says otherwise.
    unshuffle = {4 * outputs: 2, 16 * outputs: 4}.get(inputs, 1) if scale != 2**ups else 1
    channels = inputs // unshuffle**2
    network = RRDB(
        scale=3 if scale == 3 and ups == unshuffle == 1 else 2**ups // unshuffle,
        width=width,
        growth=len(state[_DENSE[layout].format(i=0, j=1, k=1) + ".weight"]),
        depth=depth,
        use_bias=f"{first}.bias" in state,
        out_channels=None if outputs == channels else outputs,
        unshuffle=unshuffle,
    )
    return network, channels


def _compact(state: State) -> tuple[Compact, int]:
    depth = _count(state, r"body\.\d+\.bias") - 2
    width, channels = state["body.0.weight"].shape[0], state["body.0.weight"].shape[1]
    outputs = len(state[f"body.{2 * depth + 2}.weight"])
    return Compact(scale=math.isqrt(outputs // channels), width=width, depth=depth), channels


def to_pytorch(model: Upscaler, layout: Layout = "basicsr") -> dict[str, np.ndarray]:
    """A state dict that gives the same pixels in spandrel, and so in chaiNNer and ComfyUI.

    The compact network has one layout. What no layout can express is folded into the weights, or refused.
    """
    network, params = model.generator, model.params.get("generator", {})
    require(
        not model.scaling, "a model of fields cannot be exported: the layout has no place for its scaling"
    )
    if isinstance(network, RRDB):
        network, params = _standard(network, params)
    elif not isinstance(network, Compact):
        raise UserError(f"only RRDB and Compact networks can be exported, not {type(network).__name__}")
    leaves = flatten(params)
    return {
        str(key): to_torch(np.asarray(leaves[path])[index])
        for path, keys in _keys(network, layout).items()
        for index, key in np.ndenumerate(keys)
    }


def save_for_pytorch(model: Upscaler, path: PathLike, layout: Layout = "basicsr") -> None:
    """Writes `to_pytorch`'s state dict as a safetensors file."""
    tensors.write(path, to_pytorch(model, layout))


def _standard(network: RRDB, params: Params) -> tuple[RRDB, Params]:
    """The same function as a network with biases and growth 32."""
    require(network.scale != 3, "a x3 RRDB cannot be exported: other programs would take it for x2")
    require(
        network.growth <= 32, f"the layout fixes growth at 32; less can be padded, but not {network.growth}"
    )
    # The scale of a block's outer residual also multiplies its input, which no weight can make up for.
    require(
        network.residual_scale == 0.2,
        f"the layout fixes the residual scale at 0.2, not {network.residual_scale}",
    )
    width, growth = network.width, network.growth
    layers = {name: _with_bias(layer) for name, layer in params.items() if name != "blocks"}
    blocks = {name: _with_bias(layer) for name, layer in params["blocks"].items()}

    # Unused growth channels get zero weights.
    for k, layer in enumerate(blocks[f"conv{k}"] for k in range(1, 6)):
        inputs = np.concatenate([np.arange(width), *(width + 32 * i + np.arange(growth) for i in range(k))])
        outputs = layer["bias"].shape[-1]
        kernel = np.zeros((network.depth, 3, 3, 3, width + 32 * k, 32 if k < 4 else width), np.float32)
        kernel[..., inputs, :outputs] = layer["kernel"]
        layer.update(
            kernel=kernel, bias=np.pad(layer["bias"], ((0, 0), (0, 0), (0, kernel.shape[-1] - outputs)))
        )
    return network.clone(growth=32, use_bias=True), {**layers, "blocks": blocks}


def _with_bias(layer: Params) -> Params:
    shape = layer["kernel"].shape
    return {"bias": np.zeros((*shape[:-4], shape[-1]), np.float32), **layer}
