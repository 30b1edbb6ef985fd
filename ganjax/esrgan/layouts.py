"""PyTorch checkpoints of upscalers, in and out. Each architecture recognises and names its own."""

import itertools
from collections.abc import Iterable
from typing import Any, get_args

from ganjax import jobs
from ganjax.esrgan.model import Upscaler
from ganjax.esrgan.networks.generators import ARCHITECTURES, Architecture
from ganjax.esrgan.networks.generators.architecture import Layout
from ganjax.io import tensors
from ganjax.types import PathLike, UserError, listing, require
from ganjax.weights import pytorch
from ganjax.weights.pytorch import State


def from_pytorch(arrays: State, scale: int | None = None, classes: Iterable[Any] = ()) -> Upscaler:
    """The model in a PyTorch checkpoint, with its architecture and sizes detected.

    Args:
        arrays: the checkpoint's tensors, by dotted name.
        scale: settles what the shapes leave open, such as x2 or x3.
        classes: your own classes. The architectures among them are tried first.

    Returns:
        The model.
    """
    own = [thing for thing in classes if isinstance(thing, type) and issubclass(thing, Architecture)]
    state = pytorch.unwrap(arrays)
    for architecture in (*own, *ARCHITECTURES.values()):
        try:
            if found := architecture.detect(state, scale):
                return _convert(*found, state)
        except UserError:
            raise
        except (KeyError, IndexError, ValueError, ZeroDivisionError) as error:
            fault = f"it lacks {error}" if isinstance(error, KeyError) else "their shapes do not fit together"
            raise _refusal(
                f"its tensors are named as {architecture.__name__}'s, but {fault}", state
            ) from error
    require(
        not pytorch.count(arrays, r"(.*\.)?(exp_avg|momentum_buffer)") or pytorch.count(state, r".*\.weight"),
        "it is a training-state file, which holds the optimizer's state and no network. "
        "Use the generator's file from the same run, such as models/net_g_5000.pth",
    )
    names = ", ".join(architecture.__name__ for architecture in (*own, *ARCHITECTURES.values()))
    raise _refusal(f"its architecture is none of those that ganjax loads: {names}", state)


def _convert(network: Architecture, channels: int, state: State) -> Upscaler:
    blank, state = Upscaler(generator=network, channels=channels), network.import_state(state)
    shapes = blank.variable_shapes()
    key_maps = [network.key_map(layout) or {} for layout in get_args(Layout)]
    key_map = max(key_maps, key=lambda names: pytorch.matches(state, shapes, names))
    variables = pytorch.to_variables(state, shapes, key_map, f"its tensors do not make {blank.summary}")
    params = {"generator": variables.pop("params")}
    return blank.replace(
        generator=network, params=params, variables={"generator": variables} if variables else {}
    )


def _refusal(cause: str, state: State) -> UserError:
    found = [f"{key} {value.shape}" for key, value in itertools.islice(state.items(), 8)]
    return UserError(listing(f"{cause}. It holds {len(state)} tensors, among them", found))


def to_pytorch(model: Upscaler, layout: Layout = "basicsr") -> State:
    """A state dict that gives the same pixels in spandrel, and so in chaiNNer and ComfyUI.

    What the layout cannot express is folded into the weights, or refused.

    Args:
        model: a model of photos.
        layout: for RRDB, BasicSR's names or one of ESRGAN's own two sets. Other architectures have only one.

    Returns:
        The tensors, by PyTorch's names and in its layouts.
    """
    require(
        not model.scaling, "a model of fields cannot be exported: the layout has no place for its scaling"
    )
    if (key_map := model.architecture.key_map(layout)) is None:
        raise UserError(f"{model.summary} has no PyTorch layout, so it cannot be exported")
    return model.architecture.export_state(pytorch.to_state(model.collections["generator"], key_map), layout)


def save_for_pytorch(model: Upscaler | PathLike, path: PathLike, layout: Layout = "basicsr") -> None:
    """Writes an upscaler as a PyTorch state dict, which spandrel, chaiNNer and ComfyUI load.

    Args:
        model: An upscaler, or anything that `ganjax.load` opens.
        path: The .safetensors file to write.
        layout: The names of an RRDB's tensors: BasicSR's, or ESRGAN's own "old" or "new" ones.
    """
    with jobs.reserve(path) as temporary:
        tensors.write(temporary, to_pytorch(Upscaler.expect(model), layout))
