"""Training examples: pairs of frames, flipped and recoloured alike, with a distortion for the driver."""

import functools
from typing import NamedTuple

import jax
import jax.numpy as jnp
import numpy as np

from ganjax.facevid import losses
from ganjax.facevid.losses import Distortion
from ganjax.nn import replicas
from ganjax.nn.pixels import to_unit
from ganjax.types import Batch, Params

_YIQ = np.array([[0.299, 0.587, 0.114], [0.596, -0.274, -0.322], [0.211, -0.523, 0.312]], np.float32)
_OWN = 0.1
"""The strength of each frame's own distortion, beside the one that a pair shares."""


class Examples(NamedTuple):
    source: jax.Array
    driving: jax.Array
    angles: jax.Array | None
    """(batch, 2, 3): the yaw, pitch and roll of both, if they are known."""
    distortion: Distortion


def prepare(
    batch: Batch, key: jax.Array, *, flips: bool, jitter: float, hopenet: Params | None, distort: float = 0
) -> Examples:
    """Hopenet's weights, if given, supply the angles in place of the batch's labels."""
    frames, angles = to_unit(batch["frames"]), batch.get("poses")
    flip_keys, colour_keys, distortion_keys = (
        replicas.example_keys(k, len(frames)) for k in jax.random.split(key, 3)
    )
    if flips:
        flip = jax.vmap(jax.random.bernoulli)(flip_keys)[:, None, None]
        frames = jnp.where(flip[..., None, None], frames[..., ::-1, :], frames)
        angles = None if angles is None else jnp.where(flip, angles * jnp.array([-1, 1, -1]), angles)
    if jitter:
        frames = jax.vmap(functools.partial(_recolour, amount=jitter))(colour_keys, frames)
    if distort:
        frames = _distort(jax.random.fold_in(key, 3), frames, distort)
    if hopenet:
        angles = losses.hopenet(hopenet, jax.lax.collapse(frames, 0, 2)).reshape(-1, 2, 3)
    return Examples(frames[:, 0], frames[:, 1], angles, Distortion.draw(distortion_keys))


def _distort(key: jax.Array, frames: jax.Array, amount: float) -> jax.Array:
    """One distortion of both frames makes a new face, and a slighter one of each makes new motion."""
    shared, *own = (replicas.example_keys(k, len(frames)) for k in jax.random.split(key, 3))
    face, motions = Distortion.draw(shared, amount), [Distortion.draw(keys, amount * _OWN) for keys in own]
    both = [Distortion(face.affine + m.affine - jnp.eye(3, 2), face.spline + m.spline) for m in motions]
    return jnp.stack([distortion.apply(frames[:, i]) for i, distortion in enumerate(both)], 1)


def _recolour(key: jax.Array, frames: jax.Array, amount: float) -> jax.Array:
    """One random change of brightness, contrast, saturation and hue, for all these frames."""
    brightness, contrast, saturation, hue = jax.random.uniform(key, (4,), minval=-amount, maxval=amount)
    cos, sin = (1 + saturation) * jnp.cos(2 * np.pi * hue), (1 + saturation) * jnp.sin(2 * np.pi * hue)
    turn = np.linalg.inv(_YIQ) @ jnp.array([[1, 0, 0], [0, cos, -sin], [0, sin, cos]]) @ _YIQ
    coloured = (1 + brightness) * (frames[..., None, :] * turn).sum(-1)
    return jnp.clip(coloured + contrast * (coloured - coloured.mean()), 0, 1)
