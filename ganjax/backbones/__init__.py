"""Frozen ImageNet networks, whose features serve losses and metrics."""

import hashlib
from pathlib import Path

import jax
import numpy as np

from ganjax.backbones import resnet, vgg
from ganjax.io import files, tensors
from ganjax.types import Params, PathLike, UserError, require
from ganjax.weights.pytorch import from_torch, unwrap

HUB = {
    "vgg19": "hf://timm/vgg19.tv_in1k/model.safetensors",
    "vgg16": "hf://timm/vgg16.tv_in1k/model.safetensors",
    "resnet18": "hf://timm/resnet18.a1_in1k/model.safetensors",
    "resnet50": "hf://timm/resnet50.a1_in1k/model.safetensors",
}
MEAN, STD = np.array([0.485, 0.456, 0.406], np.float32), np.array([0.229, 0.224, 0.225], np.float32)


def read(path: Path) -> dict[str, np.ndarray]:
    """A PyTorch state dict, in float32, with its convolutions' kernels laid out for JAX."""
    return {
        key: np.ascontiguousarray(from_torch(tensor) if tensor.ndim == 4 else tensor, np.float32)
        for key, tensor in unwrap(tensors.read(path)[0]).items()
    }


def digest(path: Path) -> str:
    """The start of the SHA-256 of a file of weights."""
    with path.open("rb") as file:
        return hashlib.file_digest(file, "sha256").hexdigest()[:12]


def load(name: str, weights: PathLike | None = None) -> Params:
    """A network's weights, from the hub or from a file with torchvision's or timm's keys."""
    require(name in HUB, f"{name} is not one of {', '.join(HUB)}")
    path = files.locate(weights or HUB[name])
    state = read(path)
    try:
        return (vgg if name in vgg.DEPTHS else resnet).convert(name, state)
    except KeyError as error:
        raise UserError(f"{weights or path} is not {name}: it lacks {error}") from error


def features(name: str, params: Params, rgb: jax.Array) -> list[jax.Array]:
    """The last features at each of five resolutions, before their activation, for RGB in [0, 1]."""
    return (vgg if name in vgg.DEPTHS else resnet).features(params, (rgb - MEAN) / STD)
