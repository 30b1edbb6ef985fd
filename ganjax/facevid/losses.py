"""face-vid2vid's own losses, and the frozen network that can label head poses."""

import dataclasses
from typing import NamedTuple

import jax
import jax.numpy as jnp
import numpy as np

from ganjax import backbones
from ganjax.backbones import resnet, vgg
from ganjax.facevid.geometry import ANGLES, degrees
from ganjax.facevid.networks.landmarks import COMPONENTS
from ganjax.io import files
from ganjax.losses.perceptual import Perceptual
from ganjax.nn import replicas, warp
from ganjax.types import Params, PyTree, UserError

_KNOTS = warp.grid(*[np.linspace(-1, 1, 5, dtype=np.float32)] * 2).reshape(-1, 2)


@dataclasses.dataclass(frozen=True)
class EarlyPerceptual(Perceptual):
    """Compares features after the activation: for VGG19, relu1_1 to relu5_1."""

    levels: tuple[float, float, float, float, float] = (1.0, 1.0, 1.0, 1.0, 1.0)

    def features(self, frozen: PyTree, rgb: jax.Array) -> list[jax.Array]:
        if self.network in vgg.DEPTHS:
            found = vgg.features(frozen, (rgb - backbones.MEAN) / backbones.STD, layer=0)
        else:
            found = super().features(frozen, rgb)
        return list(map(jax.nn.relu, found))


class Distortion(NamedTuple):
    """A random affine map plus a thin-plate spline, for each example."""

    affine: jax.Array
    spline: jax.Array

    @classmethod
    def draw(cls, keys: jax.Array, amount: float = 1) -> "Distortion":
        noise = amount * jax.vmap(lambda key: jax.random.normal(key, (3 + len(_KNOTS), 2)))(keys)
        return cls(jnp.eye(3, 2) + 0.05 * noise[:, :3], 0.005 * noise[:, 3:])

    def move(self, points: jax.Array) -> jax.Array:
        """W(points), for (batch, count, 2) points."""
        squared = ((points[:, :, None] - _KNOTS) ** 2).sum(-1)
        basis = [points, jnp.ones_like(points[..., :1]), squared * jnp.log(squared + 1e-12) / 2]
        return jnp.matmul(jnp.concatenate(basis, -1), jnp.concatenate(self, 1), precision="highest")

    def apply(self, frames: jax.Array) -> jax.Array:
        """The frames that show at p what these show at W(p)."""
        places = warp.grid(*map(warp.centres, frames.shape[1:3])).reshape(1, -1, 2)
        return warp.grid_sample(frames, self.move(jnp.asarray(places)), reflect=True).reshape(frames.shape)


def equivariance(points: jax.Array, distorted: jax.Array, distortion: Distortion) -> jax.Array:
    """How far the keypoints found in a distorted frame, mapped back, lie from the frame's own."""
    return replicas.mean(abs(points[..., :2] - distortion.move(distorted[..., :2])))


def keypoint_prior(points: jax.Array) -> jax.Array:
    """Keeps distinct keypoints apart, and their mean depth near 0.33."""
    squared = ((points[:, :, None] - points[:, None]) ** 2).sum(-1)
    crowding = (jax.nn.relu(0.1 - squared) * (1 - np.eye(points.shape[1]))).sum((1, 2))
    return replicas.mean(crowding + abs(points[..., 2].mean(1) - 0.33))


def facial_components(output: jax.Array, target: jax.Array) -> jax.Array:
    """The RMS error around the eyes and the mouth of face crops, which are small but move most."""
    squared = ((warp.grid(*map(warp.centres, output.shape[1:3]))[:, :, None] - COMPONENTS) ** 2).sum(-1)
    weights = np.exp(-squared / (2 * 0.12**2)).sum(-1, keepdims=True)
    errors = ((output - target) ** 2 * (weights / weights.mean())).mean((1, 2, 3))
    return replicas.mean(jnp.sqrt(errors + 1e-8))


def load_hopenet(spec: str) -> Params:
    """Hopenet (Ruiz et al., 2018): a ResNet-50 with a head for each angle."""
    state = backbones.read(files.locate(spec))
    try:
        heads = [(state[f"fc_{angle}.weight"].T, state[f"fc_{angle}.bias"]) for angle in ANGLES]
        return {"trunk": resnet.convert("resnet50", state), "heads": heads}
    except KeyError as error:
        raise UserError(f"{spec} is not Hopenet: it lacks {error}") from error


def hopenet(weights: Params, frames: jax.Array) -> jax.Array:
    """The frames' yaw, pitch and roll in degrees."""
    resized = jax.image.resize(frames, (len(frames), 224, 224, 3), "linear", antialias=False)
    features = jax.nn.relu(backbones.features("resnet50", weights["trunk"], resized)[-1])
    pooled = features.mean((1, 2), dtype=jnp.float32)
    return jnp.stack([degrees(pooled @ kernel + bias) for kernel, bias in weights["heads"]], -1)
