"""Checkpoints of the PyTorch port, zhanglonghao1992/One-Shot_Free-View_Neural_Talking_Head_Synthesis."""

import re

import jax
import numpy as np

from ganjax.facevid.geometry import Geometry
from ganjax.facevid.model import Animator, Networks
from ganjax.facevid.networks.detectors import Canonical, Estimator
from ganjax.facevid.networks.discriminator import Discriminator
from ganjax.facevid.networks.generator import Generator
from ganjax.facevid.networks.motion import DenseMotion
from ganjax.types import Params, UserError, require
from ganjax.weights import flatten, pytorch, unflatten
from ganjax.weights.pytorch import State, count

SIZE = 256
NAMES = {"generator": "generator", "canonical": "kp_detector", "estimator": "he_estimator"}
_HOURGLASS = "dense_motion_network.hourglass"
# Our layer's path, and theirs. A block that they wrap holds its layers as `conv` and `norm`.
_LAYERS = {
    "generator": [
        (r"appearance/stem", "first.conv"),
        (r"appearance/down(\d+)", r"down_blocks.\1.conv"),
        (r"appearance/lift", "second"),
        (r"appearance/block(\d+)/(\w+)", r"resblocks_3d.3dr\1.\2"),
        (r"motion/squeeze", "dense_motion_network.compress"),
        (r"motion/down(\d+)", rf"{_HOURGLASS}.encoder.down_blocks.\1.conv"),
        (r"motion/up(\d+)", rf"{_HOURGLASS}.decoder.up_blocks.\1.conv"),
        (r"motion/blend", f"{_HOURGLASS}.decoder.conv"),
        (r"motion/(\w+)", r"dense_motion_network.\1"),
        (r"decode/flatten", "third.conv"),
        (r"decode/mix", "fourth"),
        (r"decode/block(\d+)/(\w+)", r"resblocks_2d.2dr\1.\2"),
        (r"decode/up(\d+)", r"up_blocks.\1.conv"),
        (r"decode/stem", "decoder.fc"),
        (r"decode/output", "final"),
    ],
    "spade": [
        (r"decode/output", "decoder.conv_img"),
        (r"decode/spade(\d+)(.*)", r"decoder.G_middle_\1\2"),
        (r"decode/spade_up(\d+)(.*)", r"decoder.up_\1\2"),
        (r"(decoder.*)/skip_norm(.*)", r"\1.norm_s\2"),
        (r"(decoder.*)/skip", r"\1.conv_s"),
        (r"(decoder.*)/(conv|norm)(\d)(.*)", r"\1.\2_\3\4"),
        (r"(decoder.*)/hidden", r"\1.mlp_shared.0"),
        (r"(decoder.*)/(gamma|beta)", r"\1.mlp_\2"),
    ],
    "canonical": [
        (r"(down|up)(\d+)", r"predictor.\1_blocks.\1\2.conv"),
        (r"lift", "predictor.conv"),
        (r"output", "kp"),
    ],
    "estimator": [
        (r"stem", "conv1"),
        *((f"widen{stage}", f"conv{stage + 2}") for stage in range(4)),
        (r"block0_(\d+)/(\w+)", r"block1.b1_\1.\2"),
        *(
            (
                f"block{stage}_{i}/(\\w+)",
                f"block{2 * stage + 1}.b{2 * stage + 1}_{i - 1}.\\1" if i else f"block{2 * stage}.\\1",
            )
            for stage in (1, 2, 3)
            for i in range(Estimator.blocks[stage])
        ),
        ("yaw", "fc_roll"),  # sic
        ("pitch", "fc_pitch"),
        ("roll", "fc_yaw"),
        ("translation", "fc_t"),
        ("expression", "fc_exp"),
    ],
    "discriminator": [
        (r"scale1/conv(\d+)", r"discs.1.down_blocks.\1.conv"),
        (r"scale1/norm(\d+)", r"discs.1.down_blocks.\1.norm"),
        (r"scale1/output", "discs.1.conv"),
    ],
}
_BUFFERS = r"(running_mean|running_var|num_batches_tracked|weight_u|weight_v|^down\.weight)$"


def key(network: str, path: str, *, spade: bool = False) -> str:
    """Their name for one of our parameters or batch statistics."""
    layer, leaf = re.sub(r"_(scale|bias)$", r"/\1", path).rsplit("/", 1)
    normalises = layer.endswith("/norm")
    layer = layer.removesuffix("/norm")
    for ours, theirs in (_LAYERS["spade"] if spade else []) + _LAYERS[network]:
        layer = match.expand(theirs) if (match := re.fullmatch(ours, layer)) else layer
    if normalises:
        layer = re.sub(r"(conv|compress)(\d*)$", r"norm\2", layer.replace(".skip", ".conv4"))
    return str(pytorch.keys(f"{layer}/{leaf}", {}))


def keys(network: str, variables: Params, spade: bool) -> dict[str, str]:
    """Their name for each path in a network's collections. `spade` is whether the generator has SPADE."""
    paths = (path for tree in variables.values() for path in flatten(tree))
    return {path: key(network, path, spade=spade and network == "generator") for path in paths}


def trained(state: State) -> list[str]:
    """The keys of a state dict that are parameters, which is what an optimizer numbers."""
    return [name for name in state if not re.search(_BUFFERS, name)]


def from_checkpoint(arrays: State) -> Animator:
    """The model in a `.pth.tar` file, with its discriminator and Adam's moments if it has them."""
    states = {ours: _below(arrays, theirs) for ours, theirs in NAMES.items()}
    missing = [NAMES[name] for name, state in states.items() if not state]
    require(not missing, f"this face-vid2vid checkpoint lacks {' and '.join(missing)}")
    try:
        networks = implied_networks(**states)
    except KeyError as error:
        raise UserError(f"this face-vid2vid checkpoint lacks {error}") from error
    model = Animator(networks=networks, size=SIZE, crop="face", posed=True)
    shapes, discriminator = model.shapes(), None
    if stored := _below(arrays, "discriminator"):
        width = len(stored["discs.1.down_blocks.0.conv.bias"])
        discriminator = Discriminator(width, count(stored, r"discs\.1\.down_blocks\.\d+\.conv\.bias"))
        example = jax.ShapeDtypeStruct((1, SIZE, SIZE, 3), "float32")
        shapes["discriminator"] = jax.eval_shape(discriminator.init, jax.random.key(0), example)
        states["discriminator"] = {k: v for k, v in stored.items() if k.startswith("discs.1.")}

    found: Params = {}
    extras: Params = {}
    for name, state in states.items():
        theirs = NAMES.get(name, name)
        wanted = {collection: tree for collection, tree in shapes[name].items() if collection != "spectral"}
        names = keys(name, wanted, networks.generator.decoder == "spade")
        names = {path: key + "_orig" * (f"{key}_orig" in state) for path, key in names.items()}
        found[name] = _convert(state, wanted, names, f"its {theirs} is not one that ganjax knows")
        if moments := _moments(_below(arrays, f"optimizer_{theirs}.state"), state, wanted["params"], names):
            extras.setdefault("adam", {})[name] = moments
    if discriminator:
        extras["discriminator"] = found.pop("discriminator")
    params = {name: variables.pop("params") for name, variables in found.items()}
    return model.replace(params=params, variables=found, extras=extras, discriminator=discriminator)


def _below(arrays: State, name: str) -> dict[str, np.ndarray]:
    found = {k.removeprefix(f"{name}."): v for k, v in arrays.items() if k.startswith(f"{name}.")}
    return {k.removeprefix("module."): v for k, v in found.items()}


def implied_networks(generator: Params, canonical: Params, estimator: Params) -> Networks:
    """The sizes that the tensors imply. Only the beta's configuration has no shrinking blur."""
    channels = len(generator["resblocks_3d.3dr0.conv1.bias"])
    motion = DenseMotion(
        width=len(generator[f"{_HOURGLASS}.encoder.down_blocks.0.conv.bias"]) // 2,
        levels=count(generator, r".*encoder\.down_blocks\.\d+\.conv\.bias"),
        squeeze=len(generator["dense_motion_network.compress.bias"]),
    )
    lift, beta = canonical["predictor.conv.weight"], "down.weight" not in canonical
    return Networks(
        Generator(
            width=len(generator["first.conv.bias"]),
            levels=count(generator, r"down_blocks\.\d+\.conv\.bias"),
            channels=channels,
            depth=len(generator["second.bias"]) // channels,
            blocks=count(generator, r"resblocks_3d\.3dr\d+\.conv1\.bias"),
            decoder="spade" if "decoder.fc.bias" in generator else "plain",
            motion=motion,
        ),
        Canonical(
            width=len(canonical["predictor.down_blocks.down0.conv.bias"]) // 2,
            levels=count(canonical, r"predictor\.down_blocks\.down\d+\.conv\.bias"),
            depth=len(lift) // lift.shape[1],
            shrink=1 if beta else canonical["down.weight"].shape[-1] // 4 + 1,
        ),
        Estimator(len(estimator["conv1.bias"])),
        Geometry(len(canonical["kp.bias"]), "beta" if beta else "upstream"),
    )


def _convert(state: State, shapes: Params, keys: dict[str, str], heading: str) -> Params:
    """A network's variables, with the singular values that its spectral normalisation had reached."""
    tensors = {name: t for name, t in state.items() if not re.search(r"(weight_[uv]|^down\.weight)$", name)}
    variables = pytorch.to_variables(tensors, shapes, keys, heading)
    spectral: Params = {}
    for path, name in keys.items():
        if name.endswith("_orig"):
            u, v = (np.asarray(state[name.removesuffix("orig") + letter], np.float32) for letter in "uv")
            layer, value = path.removesuffix("kernel"), u @ state[name].reshape(len(u), -1) @ v
            spectral |= {f"{layer}vector": u, f"{layer}value": np.asarray(value)}
    return variables | ({"spectral": unflatten(spectral)} if spectral else {})


def _moments(adam: State, state: State, shapes: Params, keys: dict[str, str]) -> Params:
    """Adam's state, which numbers the parameters in the order of the state dict. Empty if any is missing."""
    names = trained(state)
    if not all(f"{i}.exp_avg_sq" in adam for i in range(len(names))):
        return {}
    moments: Params = {}
    for ours, theirs in (("mu", "exp_avg"), ("nu", "exp_avg_sq")):
        tensors = {name: adam[f"{i}.{theirs}"] for i, name in enumerate(names)}
        moments |= pytorch.to_variables(
            tensors, {ours: shapes}, keys, "its optimizer does not fit its network"
        )
    return moments
